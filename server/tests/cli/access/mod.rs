//! Tokens, over gRPC. `tests/node/access.test.js` holds the same of HTTP.

mod calls;
mod feed;
mod finding;
mod reach;
mod tokens;

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use anabranch_engine::{Config, Engine, MemoryStore};
use anabranch_proto::{Credentials, Remote};
use anabranch_server::access::Secret;
use anabranch_server::{Server, ServerOptions};
use anabranch_types::*;
use jsonwebtoken::{EncodingKey, Header};
use serde_json::{Value, json};

const SECRET: &str = "a secret for tests, and long enough";
const SPACE: &Name = &Name::DEFAULT_NAMESPACE;

struct Guarded {
    engine: Engine,
    url: String,
    _server: Server,
}

impl Guarded {
    async fn start() -> Guarded {
        let engine = Engine::open(Arc::new(MemoryStore::default()), Config::default()).unwrap();
        let secret = Secret::new(SECRET.as_bytes()).ok();
        let options = ServerOptions { secret, ..ServerOptions::default() };
        let server = Server::start(engine.clone(), options).await.unwrap();
        Guarded { engine, url: format!("http://{}", server.address()), _server: server }
    }

    fn bearing(&self, token: String) -> Remote {
        Remote::with_credentials(&self.url, Credentials::default().token(token)).unwrap()
    }

    fn narrowed(&self, claim: Value) -> Remote {
        self.bearing(sign(json!({"exp": from_now(600.0), "anabranch": claim})))
    }
}

fn sign(claims: Value) -> String {
    let key = EncodingKey::from_secret(SECRET.as_bytes());
    jsonwebtoken::encode(&Header::default(), &claims, &key).unwrap()
}

fn from_now(seconds: f64) -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64() + seconds
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn stream(text: &str) -> StreamRef {
    text.parse().unwrap()
}

fn data() -> Entry {
    Entry::Data(Data::text("a line"))
}

fn batch(to: &str, entry: Entry) -> Append {
    Append::new(stream(to), vec![entry])
}

fn job(queue: &str) -> NewJob {
    NewJob { queue: name(queue), payload: Data::text("a job"), link: None, options: <_>::default() }
}

fn refusal<T>(answer: Result<T>) -> Option<ErrorKind> {
    answer.err().map(|error| error.kind().clone())
}
