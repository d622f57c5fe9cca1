//! Finds the host to use among those of a URL, and logs in to it. Nothing here changes a setting or
//! prepares a statement, because behind a pooler the session may be another application's too.

use std::future::poll_fn;
use std::net::IpAddr;
use std::time::Duration;

use futures::future::join_all;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::lookup_host;
use tokio::time::timeout;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Client, NoTls, SimpleQueryMessage};

use super::causes::causes;
use super::database::{Database, Target};
use super::endpoint::Endpoint;

/// How long the only address may take to let us in. A managed database may have to wake up first.
const LONE_TIMEOUT: Duration = Duration::from_secs(10);
/// The same for each of several addresses, where one that is frozen delays the use of the others.
const SHARED_TIMEOUT: Duration = Duration::from_secs(5);

/// A session, and the way that led to it.
pub struct Dialled {
    pub client: Client,
    pub way: Way,
    is_standby: bool,
}

#[derive(Clone)]
pub struct Way {
    endpoint: Endpoint,
    /// The one of the host's addresses that answered. A Unix socket has none.
    address: Option<IpAddr>,
}

/// Why there is no session.
pub struct Failure {
    pub cause: String,
    /// Whether PostgreSQL itself said that it allows no more connections.
    pub is_full: bool,
}

impl From<String> for Failure {
    fn from(cause: String) -> Failure {
        Failure { cause, is_full: false }
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Failure {
        let is_full = error.code() == Some(&SqlState::TOO_MANY_CONNECTIONS);
        Failure { cause: causes(&error), is_full }
    }
}

/// Asks all hosts at once, and takes the first in the URL's order that is of the wanted kind.
pub async fn choose(database: &Database, name: &str) -> Result<Dialled, Failure> {
    let attempts = database.endpoints.iter().map(|it| dial_host(database, name, it, None));
    let (mut suitable, mut causes) = (Vec::new(), Vec::new());
    for (endpoint, attempt) in database.endpoints.iter().zip(join_all(attempts).await) {
        match attempt {
            Ok(dialled) => suitable.push(dialled),
            Err(failure) if database.endpoints.len() == 1 => return Err(failure),
            Err(failure) => causes.push(format!("{endpoint}: {}", failure.cause)),
        }
    }
    let chosen = match suitable.iter().position(|it| it.is_standby) {
        Some(standby) if database.target == Target::PreferStandby => standby,
        _ if suitable.len() > 1 => last_promoted(&suitable).await,
        _ => 0,
    };
    suitable.into_iter().nth(chosen).ok_or_else(|| causes.join("; ").into())
}

/// A primary that was replaced while it was frozen still takes writes when it wakes. Each promotion
/// begins a higher timeline, which is how a WAL file's name begins, in hex.
async fn last_promoted(hosts: &[Dialled]) -> usize {
    let sql = "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)";
    let asked = hosts.iter().map(|host| in_time(SHARED_TIMEOUT, text(&host.client, sql)));
    // Standbys and some managed services cannot say, and so rank lowest.
    let timelines: Vec<_> = join_all(asked).await.into_iter().map(Result::ok).collect();
    let highest = timelines.iter().max();
    timelines.iter().position(|it| Some(it) == highest).unwrap_or(0)
}

/// Opens another session on a host that was chosen before.
pub async fn again(database: &Database, name: &str, way: &Way) -> Result<Dialled, Failure> {
    dial_host(database, name, &way.endpoint, way.address).await
}

/// Tries each of a host's addresses, beginning with `preferred`. Each has its own time limit, which
/// covers the login too: the kernel of a frozen database still accepts connections.
async fn dial_host(
    database: &Database,
    name: &str,
    endpoint: &Endpoint,
    preferred: Option<IpAddr>,
) -> Result<Dialled, Failure> {
    let limit = |is_alone| {
        let default = if is_alone { LONE_TIMEOUT } else { SHARED_TIMEOUT };
        database.login.get_connect_timeout().copied().unwrap_or(default)
    };
    let is_only_host = database.endpoints.len() == 1;
    let mut addresses = in_time(limit(is_only_host), addresses(endpoint)).await?;
    addresses.sort_by_key(|address| *address != preferred);
    let limit = limit(is_only_host && addresses.len() == 1);

    let mut failures = Vec::new();
    for address in addresses {
        let way = Way { endpoint: endpoint.clone(), address };
        match in_time(limit, log_in(database, name, way)).await {
            Ok(dialled) => return Ok(dialled),
            Err(failure) => failures.push(failure),
        }
    }
    let is_full = failures.iter().any(|it| it.is_full);
    let mut causes: Vec<_> = failures.into_iter().map(|it| it.cause).collect();
    causes.dedup();
    Err(Failure { cause: causes.join("; "), is_full })
}

async fn addresses(endpoint: &Endpoint) -> Result<Vec<Option<IpAddr>>, Failure> {
    let (Host::Tcp(name), None) = (&endpoint.host, endpoint.address) else {
        return Ok(vec![endpoint.address]);
    };
    let found = lookup_host((name.as_str(), endpoint.port)).await.map_err(|it| it.to_string())?;
    Ok(found.map(|socket| Some(socket.ip())).collect())
}

async fn log_in(database: &Database, name: &str, way: Way) -> Result<Dialled, Failure> {
    let mut config = database.login.clone();
    config.application_name(name).port(way.endpoint.port);
    match &way.endpoint.host {
        Host::Tcp(host) => config.host(host),
        // As in libpq, a Unix socket is never encrypted.
        Host::Unix(folder) if way.address.is_none() => {
            config.host_path(folder).ssl_mode(SslMode::Disable)
        }
        Host::Unix(folder) => config.host_path(folder),
    };
    if let Some(address) = way.address {
        config.hostaddr(address);
    }
    let client = match &database.tls {
        Some(tls) => driven(config.connect(tls.connector()?).await?),
        None => driven(config.connect(NoTls).await?),
    };

    let sql = "SELECT CASE WHEN pg_is_in_recovery() THEN 'standby'
        WHEN current_setting('transaction_read_only')::bool THEN 'read-only' ELSE 'read-write' END";
    let kind = text(&client, sql).await?;
    let unsuitable = match (database.target, kind.as_str()) {
        (Target::ReadWrite | Target::Primary, "standby") => "it is a standby",
        (Target::ReadWrite, "read-only") => "default_transaction_read_only is on",
        (Target::ReadOnly, "read-write") => "target_session_attrs asks for one that is read-only",
        (Target::Standby, "read-only" | "read-write") => "target_session_attrs asks for a standby",
        _ => return Ok(Dialled { client, way, is_standby: kind == "standby" }),
    };
    Err(String::from(unsuitable).into())
}

/// Starts the task that moves a client's messages, on the caller's runtime.
fn driven<S, T>((client, mut socket): (Client, tokio_postgres::Connection<S, T>)) -> Client
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    tokio::spawn(async move {
        while let Some(Ok(message)) = poll_fn(|cx| socket.poll_message(cx)).await
            && !is_unreplicated_commit(&message)
        {}
    });
    client
}

/// When its wait for a standby is cancelled, PostgreSQL warns and then reports success. Hanging up
/// at the warning turns that into the unknown outcome that it is.
fn is_unreplicated_commit(message: &AsyncMessage) -> bool {
    matches!(message, AsyncMessage::Notice(notice) if notice.routine() == Some("SyncRepWaitForLSN"))
}

/// Runs a statement that gives one value, without preparing it.
pub async fn text(client: &Client, sql: &str) -> Result<String, Failure> {
    for message in client.simple_query(sql).await? {
        if let SimpleQueryMessage::Row(row) = message {
            return Ok(row.try_get(0)?.unwrap_or_default().into());
        }
    }
    Err(String::from("it gave no answer").into())
}

pub async fn in_time<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let too_late = |_| Failure::from(String::from("it did not answer in time"));
    timeout(limit, work).await.map_err(too_late)?
}
