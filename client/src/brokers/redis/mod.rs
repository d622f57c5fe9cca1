//! A broker on Redis or Valkey. Each change is one Lua script, so it is atomic.
//!
//! | Key, after `anabranch:{QUEUE}:` | Type | Holds |
//! |---|---|---|
//! | `ready` | list | the messages that are ready, oldest first |
//! | `delayed` | sorted set | the messages that wait, by when they are due |
//! | `held` | hash | each leased message, under the random name of its lease |
//! | `leases` | sorted set | those names, by when they run out |
//! | `dead` | stream | the dead letters |
//! | `put:HANDLE` | string | which put of one handle was the last, for ten minutes |
//!
//! A lease's name is its fence: once the name has left `leases`, nothing can be done under it.

mod connection;

use std::sync::LazyLock;
use std::time::Duration;

use anabranch_types::{ErrorKind, Name, Result};
use redis::{InfoDict, Script, ScriptInvocation, cmd};
use tokio::sync::Mutex;
use tokio::time::timeout;

use self::connection::Connection;
use super::broker::{Action, Broker, DeadLetter, Delivery, Message, lease_lost};
use crate::retry::random_name;

/// Scripts with flags, and stream ids of the form `0-*`, came with this version.
const OLDEST_VERSION: u32 = 7;
const DEAD_LETTERS_PER_PAGE: usize = 64;

macro_rules! script {
    ($first_line:literal, $file:literal) => {
        LazyLock::new(|| {
            Script::new(concat!(
                $first_line,
                "\n",
                include_str!("prelude.lua"),
                include_str!($file)
            ))
        })
    };
}

// A Redis that is out of memory refuses new jobs, and still lets workers empty it.
static PUT: LazyLock<Script> = script!("#!lua", "put.lua");
static TAKE: LazyLock<Script> = script!("#!lua flags=allow-oom", "take.lua");
static ACT: LazyLock<Script> = script!("#!lua flags=allow-oom", "act.lua");
static REMOVE_DEAD: LazyLock<Script> = script!("#!lua flags=allow-oom", "remove_dead.lua");
static LEN: LazyLock<Script> = script!("#!lua flags=no-writes", "len.lua");

/// A lease, a body, and whether it has lapsed.
type Taken = (String, Vec<u8>, bool);

/// The [`Broker`] of a [`RedisQueue`](crate::RedisQueue).
pub struct Redis {
    calls: Connection,
    /// A command that blocks holds up all behind it, so waiting has a connection of its own.
    waits: Mutex<Connection>,
    /// In the order in which `prelude.lua` names them.
    keys: [String; 6],
    lease_time: Duration,
}

impl Broker for Redis {
    type Lease = String;

    async fn connect(url: &str, queue: &Name, lease_time: Duration) -> Result<Redis> {
        let (calls, waits) = (Connection::new(url)?, Connection::new(url)?.into());
        check_server(&calls).await?;
        let last_put = format!("put:{}", random_name()?);
        let keys = ["ready", "delayed", "held", "leases", "dead", &last_put]
            .map(|key| format!("anabranch:{{{queue}}}:{key}"));
        Ok(Redis { calls, waits, keys, lease_time })
    }

    async fn put(&self, messages: &[Message]) -> Result<()> {
        let Some(first) = messages.first() else { return Ok(()) };
        let mut put = self.invoke(&PUT);
        put.arg(first.id.0);
        for Message { body, delay, .. } in messages {
            put.arg(&body[..]).arg(micros(*delay));
        }
        self.calls.run(&put).await
    }

    async fn take(&self, max: u32, wait: Duration) -> Result<Vec<Delivery<String>>> {
        let (mut taken, next_due) = self.take_ready(max).await?;
        if taken.is_empty()
            && self.becomes_ready(next_due.map_or(wait, Duration::from_micros).min(wait)).await?
        {
            (taken, _) = self.take_ready(max).await?;
        }
        let delivery =
            |(lease, body, has_lapsed): Taken| Delivery { lease, body: body.into(), has_lapsed };
        Ok(taken.into_iter().map(delivery).collect())
    }

    async fn act(&self, actions: &[(String, Action)]) -> Result<Vec<Result<()>>> {
        let mut act = self.invoke(&ACT);
        for (lease, action) in actions {
            let (word, body, time): (_, &[u8], _) = match action {
                Action::Renew => ("renew", b"", self.lease_time),
                Action::Remove => ("remove", b"", Duration::ZERO),
                Action::Replace(message) => ("replace", &message.body, message.delay),
                Action::Bury(body) => ("bury", body, Duration::ZERO),
            };
            act.arg(lease).arg(word).arg(body).arg(micros(time));
        }
        let held: Vec<bool> = self.calls.run(&act).await?;
        Ok(held.into_iter().map(|held| held.then_some(()).ok_or_else(lease_lost)).collect())
    }

    async fn len(&self) -> Result<u64> {
        self.calls.run(&self.invoke(&LEN)).await
    }

    async fn count_dead(&self) -> Result<u64> {
        let [.., dead, _] = &self.keys;
        self.calls.query(cmd("XLEN").arg(dead)).await
    }

    async fn dead_letters(&self, after: u64) -> Result<Vec<DeadLetter>> {
        let [.., dead, _] = &self.keys;
        let mut range = cmd("XRANGE");
        range.arg(dead).arg(format!("(0-{after}")).arg(0).arg("COUNT").arg(DEAD_LETTERS_PER_PAGE);
        let entries: Vec<(String, (String, Vec<u8>))> = self.calls.query(&range).await?;
        let letter = |(id, (_, body)): (String, (_, Vec<u8>))| {
            Some(DeadLetter { number: id.strip_prefix("0-")?.parse().ok()?, body: body.into() })
        };
        Ok(entries.into_iter().filter_map(letter).collect())
    }

    async fn remove_dead(&self, number: u64, successor: Option<&Message>) -> Result<bool> {
        let mut remove = self.invoke(&REMOVE_DEAD);
        remove.arg(format!("0-{number}")).arg(successor.map(|message| &message.body[..]));
        self.calls.run(&remove).await
    }
}

impl Redis {
    fn invoke(&self, script: &'static Script) -> ScriptInvocation<'static> {
        script.key(&self.keys)
    }

    /// Also gives the microseconds until the next delay ends, if nothing was ready.
    async fn take_ready(&self, max: u32) -> Result<(Vec<Taken>, Option<u64>)> {
        let mut take = self.invoke(&TAKE);
        take.arg(max).arg(micros(self.lease_time)).arg(random_name()?.as_str());
        self.calls.run(&take).await
    }

    /// Whether a message becomes ready within `wait`. Moving a list's first item to where it is
    /// changes nothing, and is the one way to wait for an item without taking it.
    async fn becomes_ready(&self, wait: Duration) -> Result<bool> {
        // Redis counts whole milliseconds, and would take none as for ever.
        if wait < Duration::from_millis(2) {
            return Ok(false);
        }
        let Ok(waits) = timeout(wait, self.waits.lock()).await else { return Ok(false) };
        let ([ready, ..], mut watch) = (&self.keys, cmd("BLMOVE"));
        watch.arg(&[ready, ready]).arg(&["LEFT", "LEFT"]).arg(wait.as_secs_f64());
        Ok(waits.query::<Option<()>>(&watch).await?.is_some())
    }
}

/// Refuses a server that cannot run the scripts, or that would drop jobs to make room.
async fn check_server(connection: &Connection) -> Result<()> {
    let info: InfoDict = match connection.query(&cmd("INFO")).await {
        // Redis counts INFO among its dangerous commands, which an application's user often lacks.
        Err(error) if *error.kind() == ErrorKind::Denied => {
            tracing::warn!(%error, "cannot check that Redis will not evict jobs");
            return Ok(());
        }
        info => info?,
    };
    let field = |name| info.get::<String>(name).unwrap_or_default();
    let (version, policy) = (field("redis_version"), field("maxmemory_policy"));
    let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
    let fault = if major.is_some_and(|major| major < OLDEST_VERSION) {
        format!("the server is Redis {version}, and a queue needs {OLDEST_VERSION}.0 or newer")
    } else if field("cluster_enabled") == "1" {
        "the server is part of a Redis Cluster, and a queue needs a single primary".into()
    } else if policy.starts_with("allkeys") && field("maxmemory") != "0" {
        format!("maxmemory-policy is {policy}, which would evict jobs; set it to noeviction")
    } else {
        return Ok(());
    };
    Err(connection.address.error(ErrorKind::Unusable, fault))
}

fn micros(time: Duration) -> u64 {
    time.as_micros().try_into().unwrap_or(u64::MAX)
}
