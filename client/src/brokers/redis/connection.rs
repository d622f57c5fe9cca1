//! A connection to Redis that is opened on first use, and again after each passing failure.

use std::time::Duration;

use anabranch_types::{Error, ErrorKind, Result};
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, Cmd, FromRedisValue, IntoConnectionInfo, RedisError,
    RedisResult, ScriptInvocation, TlsCertificates,
};
use tokio::sync::Mutex;

use crate::brokers::address::Address;
use crate::connection::CONNECT_TIMEOUT;

/// A server that is silent for this long is taken to be gone.
const ANSWER_TIME: Duration = Duration::from_secs(10);

pub struct Connection {
    pub address: Address,
    client: Client,
    open: Mutex<Option<MultiplexedConnection>>,
}

impl Connection {
    pub fn new(url: &str) -> Result<Connection> {
        let address = Address::parse(url, "redis", "rediss")?;
        let client =
            client_of(&address).map_err(|error| address.error(ErrorKind::Invalid, error))?;
        Ok(Connection { address, client, open: Mutex::default() })
    }

    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        self.with(|mut redis| async move { command.query_async(&mut redis).await }).await
    }

    /// Loads the script first if the server lacks it, as it does after a restart.
    pub async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T> {
        self.with(|mut redis| async move { script.invoke_async(&mut redis).await }).await
    }

    async fn with<T, Call: Future<Output = RedisResult<T>>>(
        &self,
        call: impl FnOnce(MultiplexedConnection) -> Call,
    ) -> Result<T> {
        let answer = call(self.open().await?).await;
        let answer = answer.map_err(|error| self.explain(&error, ErrorKind::Indeterminate));
        // After a failover the old server may be silent or a replica, and its name may lead to the new.
        if answer.as_ref().is_err_and(Error::is_retryable) {
            self.open.lock().await.take();
        }
        answer
    }

    async fn open(&self) -> Result<MultiplexedConnection> {
        let mut open = self.open.lock().await;
        if let Some(connection) = &*open {
            return Ok(connection.clone());
        }
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(CONNECT_TIMEOUT))
            .set_response_timeout(Some(ANSWER_TIME));
        let opened = self.client.get_multiplexed_async_connection_with_config(&config).await;
        let opened = opened.map_err(|error| self.explain(&error, ErrorKind::Unavailable))?;
        Ok(open.insert(opened).clone())
    }

    /// `if_cut_off` is the kind to give when the server did not answer.
    fn explain(&self, error: &RedisError, if_cut_off: ErrorKind) -> Error {
        let kind = match error.code() {
            Some("NOAUTH" | "WRONGPASS") => ErrorKind::Unauthenticated,
            _ if error.kind() == redis::ErrorKind::AuthenticationFailed => {
                ErrorKind::Unauthenticated
            }
            Some("NOPERM") => ErrorKind::Denied,
            Some(
                "BUSY" | "LOADING" | "MASTERDOWN" | "MISCONF" | "NOREPLICAS" | "NOSCRIPT" | "OOM"
                | "READONLY" | "UNBLOCKED",
            ) => ErrorKind::Unavailable,
            _ if error.detail().is_some_and(|it| it.starts_with("max number of clients")) => {
                ErrorKind::Unavailable
            }
            Some(_) => ErrorKind::Unusable,
            None => if_cut_off,
        };
        self.address.error(kind, error)
    }
}

fn client_of(address: &Address) -> Result<Client, Box<dyn std::error::Error>> {
    let info = address.url.as_str().into_connection_info()?;
    let mut login = info.redis_settings().clone();
    match (&address.user, &address.password) {
        (Some(user), Some(password)) => login = login.set_username(user).set_password(password),
        (None, Some(password)) => login = login.set_password(password),
        (Some(_), None) => return Err("write credentials as :PASSWORD@ or USER:PASSWORD@".into()),
        (None, None) => {}
    }
    let info = info.set_redis_settings(login);
    let Some(file) = &address.authorities else { return Ok(Client::open(info)?) };
    let pem = std::fs::read(file).map_err(|error| format!("{}: {error}", file.display()))?;
    Ok(Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert: Some(pem) })?)
}
