//! A connection to NATS, and requests that end when it breaks. `async-nats` reconnects by itself.

use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Error, ErrorKind, Result};
use async_nats::connection::State;
use async_nats::jetstream::response::Response;
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{
    Client, ConnectErrorKind, ConnectOptions, Event, HeaderMap, Request, RequestErrorKind, Subject,
};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::brokers::address::Address;
use crate::connection::CONNECT_TIMEOUT;

/// Pulls that are limited in bytes, and reads of a stream's next message, came with this version.
const OLDEST_VERSION: (i64, i64) = (2, 9);
/// A server that is silent for this long is taken to be gone.
const ANSWER_TIME: Duration = Duration::from_secs(10);
const LONGEST_RECONNECT_PAUSE: Duration = Duration::from_millis(500);

pub struct Connection {
    pub address: Address,
    pub client: Client,
    pub context: jetstream::Context,
    /// The latest reason why the requests that are out will get no answer.
    trouble: watch::Receiver<Option<(ErrorKind, String)>>,
}

impl Connection {
    pub async fn open(url: &str) -> Result<Connection> {
        let address = Address::parse(url, "nats", "tls")?;
        let (tell, trouble) = watch::channel(None);
        let tell = Arc::new(tell);
        let options = options_of(&address)?.event_callback(move |event| {
            if let Some(trouble) = trouble_in(event) {
                tell.send_replace(Some(trouble));
            }
            std::future::ready(())
        });
        let client = options.connect(address.url.as_str()).await.map_err(|error| {
            let kind = match error.kind() {
                ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                    ErrorKind::Unauthenticated
                }
                ConnectErrorKind::Configuration | ConnectErrorKind::ServerParse => {
                    ErrorKind::Invalid
                }
                _ => ErrorKind::Unavailable,
            };
            address.error(kind, error)
        })?;
        let (major, minor) = OLDEST_VERSION;
        if !client.is_server_compatible(major, minor, 0) {
            let version = client.server_info().version;
            let fault = format!("the server is NATS {version}, and a queue needs {major}.{minor}");
            return Err(address.error(ErrorKind::Unusable, fault));
        }
        Ok(Connection { address, context: jetstream::new(client.clone()), client, trouble })
    }

    /// Makes a call of JetStream's API.
    pub async fn api<T: DeserializeOwned>(
        &self,
        call: String,
        request: &impl Serialize,
    ) -> Result<Answer<'_, T>> {
        let body = serde_json::to_vec(request);
        let body = body.map_err(|error| self.address.error(ErrorKind::Invalid, error))?;
        self.request(format!("$JS.API.{call}").into(), HeaderMap::new(), body.into()).await
    }

    pub async fn request<T: DeserializeOwned>(
        &self,
        subject: Subject,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Answer<'_, T>> {
        let address = &self.address;
        let request = Request::new().headers(headers).payload(body).timeout(None);
        let reply = self.while_connected(async {
            self.client.send_request(subject, request).await.map_err(|error| match error.kind() {
                RequestErrorKind::NoResponders => address.error(
                    ErrorKind::Unavailable,
                    "nothing answers: JetStream is off or starting, or the queue's stream is gone",
                ),
                RequestErrorKind::MaxPayloadExceeded => address.error(ErrorKind::TooLarge, error),
                _ => address.error(ErrorKind::Indeterminate, error),
            })
        });
        let response = serde_json::from_slice(&reply.await?.payload).map_err(|error| {
            address
                .error(ErrorKind::Indeterminate, format!("an answer is not JetStream's: {error}"))
        })?;
        Ok(Answer { address, response })
    }

    /// Waits for `answer` only while it can still come. NATS tells a request nothing of a broken
    /// connection or a missing permission.
    pub async fn while_connected<T>(&self, answer: impl Future<Output = Result<T>>) -> Result<T> {
        let mut trouble = self.trouble.clone();
        trouble.mark_unchanged();
        if self.client.connection_state() != State::Connected {
            return Err(self.address.error(ErrorKind::Unavailable, "the connection is broken"));
        }
        let (kind, cause) = tokio::select! {
            biased;
            answer = answer => return answer,
            Ok(()) = trouble.changed() => trouble.borrow().clone().unwrap_or_else(silence),
            () = sleep(ANSWER_TIME) => silence(),
        };
        Err(self.address.error(kind, cause))
    }
}

fn silence() -> (ErrorKind, String) {
    (ErrorKind::Indeterminate, format!("no answer within {ANSWER_TIME:?}"))
}

fn trouble_in(event: Event) -> Option<(ErrorKind, String)> {
    match event {
        Event::Disconnected => Some((ErrorKind::Indeterminate, "the connection broke".into())),
        // It may be another request that the server refused, so this one may have been stored.
        Event::ServerError(error) => Some((ErrorKind::Indeterminate, error.to_string())),
        _ => None,
    }
}

fn options_of(address: &Address) -> Result<ConnectOptions> {
    let options = match (address.user.clone(), address.password.clone()) {
        (Some(user), Some(password)) => ConnectOptions::with_user_and_password(user, password),
        (Some(token), None) => ConnectOptions::with_token(token),
        (None, None) => ConnectOptions::new(),
        (None, Some(_)) => {
            let fault = "write credentials as TOKEN@ or USER:PASSWORD@";
            return Err(address.error(ErrorKind::Invalid, fault));
        }
    };
    let pause = |tries: usize| {
        (Duration::from_millis(20) * tries.saturating_sub(1) as u32).min(LONGEST_RECONNECT_PAUSE)
    };
    let options = options
        .connection_timeout(CONNECT_TIMEOUT)
        // Two unanswered pings end a connection, so one to a machine that has vanished is soon replaced.
        .ping_interval(ANSWER_TIME)
        .reconnect_delay_callback(pause);
    Ok(address.authorities.iter().cloned().fold(options, ConnectOptions::add_root_certificates))
}

/// What JetStream said, which may be a refusal that the caller expects.
pub struct Answer<'a, T> {
    address: &'a Address,
    response: Response<T>,
}

impl<T> Answer<'_, T> {
    pub fn accepted(self) -> Result<T> {
        match self.response {
            Response::Ok(answer) => Ok(answer),
            Response::Err { error } => Err(explain(self.address, &error)),
        }
    }

    /// Gives `None` for a refusal with one of these codes.
    pub fn unless(self, expected: &[ErrorCode]) -> Result<Option<T>> {
        match &self.response {
            Response::Err { error } if expected.contains(&error.error_code()) => Ok(None),
            _ => self.accepted().map(Some),
        }
    }

    pub fn is_refused_as(&self, text: &str) -> bool {
        matches!(&self.response, Response::Err { error } if error.to_string().contains(text))
    }
}

fn explain(address: &Address, error: &jetstream::Error) -> Error {
    let kind = match error.error_code() {
        ErrorCode::STREAM_NOT_FOUND => ErrorKind::NotFound,
        ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM => ErrorKind::TooLarge,
        // A full account has room again once workers have finished some jobs.
        ErrorCode::ACCOUNT_RESOURCES_EXCEEDED => ErrorKind::Unavailable,
        // The rest have the statuses of HTTP. 409 is a copy of the same publish that is still in flight.
        _ if matches!(error.code(), 409 | 429 | 500..) => ErrorKind::Unavailable,
        _ => ErrorKind::Unusable,
    };
    address.error(kind, error)
}
