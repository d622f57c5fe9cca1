//! What a client can ask about the server itself: what its token allows, and who holds which shard.

use std::time::SystemTime;

use anabranch_cluster::{ShardStatus, shard_of};
use anabranch_types::{Name, Reach};
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::{IntoResponse, Response};
use clap::ValueEnum;
use schemars::JsonSchema;
use serde::Serialize;

use crate::access::{Grant, Right};
use crate::http::headers::NO_STORE;
use crate::http::{App, Caller, Refusal, json_reply};
use crate::json::{Time, milliseconds, time};

/// What the caller's token allows. On a server with no secret, that is everything.
#[derive(Serialize, JsonSchema)]
pub struct Session {
    /// The server's clock.
    time: Time,
    version: &'static str,
    /// The namespace that this request's other calls would be in.
    namespace: Name,
    all_namespaces: bool,
    /// Each right that the token has. One with `admin` has them all.
    rights: Vec<&'static str>,
    all_workflows: bool,
    workflows: Vec<Name>,
    workflow_prefixes: Vec<Name>,
    all_queues: bool,
    queues: Vec<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires: Option<Time>,
    /// Whether the server is one of a cluster.
    cluster: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Shards {
    /// The shard that holds the request's namespace. A server that is in no cluster has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    shard: Option<usize>,
    shards: Vec<Shard>,
}

#[derive(Serialize, JsonSchema)]
struct Shard {
    shard: usize,
    database: String,
    /// Rises whenever the shard is taken or given up.
    epoch: i64,
    /// Left out if the shard is free, or held by a program that has no address.
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<String>,
    /// How long ago its owner renewed its lease. Left out if the shard is free.
    #[serde(skip_serializing_if = "Option::is_none")]
    renewed_ms: Option<u64>,
}

pub async fn session(State(app): State<App>, caller: Caller) -> Result<Response, Refusal> {
    let (pass, everything) = (caller.pass(), Grant::everything());
    pass.check_time()?;
    let grant = pass.grant().unwrap_or(&everything);
    let rights = Right::value_variants().iter().filter(|right| grant.has(**right));
    let Reach { workflows, workflow_prefixes, all_workflows, queues, all_queues } =
        grant.reach.clone();
    Ok(uncached(&Session {
        time: time(SystemTime::now().into()),
        version: env!("CARGO_PKG_VERSION"),
        namespace: caller.namespace.clone(),
        all_namespaces: grant.all_namespaces,
        rights: rights.map(|right| right.word()).collect(),
        all_workflows,
        workflows,
        workflow_prefixes,
        all_queues,
        queues,
        expires: pass.expires().map(|expires| time(expires.into())),
        cluster: app.log.cluster().is_some(),
    }))
}

pub async fn shards(State(app): State<App>, caller: Caller) -> Result<Response, Refusal> {
    caller.require_admin()?;
    let Some(cluster) = app.log.cluster() else {
        return Ok(uncached(&Shards { shard: None, shards: Vec::new() }));
    };
    let form = |ShardStatus { shard, database, epoch, server, renewed }| Shard {
        shard,
        database,
        epoch,
        server,
        renewed_ms: renewed.map(milliseconds),
    };
    let shards: Vec<_> = cluster.status().await?.into_iter().map(form).collect();
    let shard = (!shards.is_empty()).then(|| shard_of(&caller.namespace, shards.len()));
    Ok(uncached(&Shards { shard, shards }))
}

fn uncached(answer: &impl Serialize) -> Response {
    ([(CACHE_CONTROL, NO_STORE)], json_reply(StatusCode::OK, answer)).into_response()
}
