//! What a `postgres://` URL means: where a database is, and how to log in to it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anabranch_types::{Error, Result};
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;

use super::endpoint::Endpoint;
use super::tls::Tls;
use super::url::{Url, bad_url};

const DEFAULT_SCHEMA: &str = "anabranch";
/// PostgreSQL would cut a longer name short.
const MAX_SCHEMA_BYTES: usize = 63;
const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);

/// Parameters of libpq that the driver does not know, each with the values that ask for nothing
/// more than is done anyway. An empty list stands for any value.
const NEEDLESS_PARAMETERS: [(&str, &[&str]); 6] = [
    ("client_encoding", &[]),
    ("fallback_application_name", &[]),
    ("sslcompression", &[]),
    ("gssencmode", &["disable", "prefer"]),
    ("sslsni", &["1"]),
    ("ssl_min_protocol_version", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
];

/// One schema of one database. It is shown without its credentials.
#[derive(Clone)]
pub struct Database {
    pub(super) endpoints: Vec<Endpoint>,
    /// All that the driver needs but a host.
    pub(super) login: Config,
    pub(super) tls: Option<Tls>,
    pub(super) target: Target,
    /// Whether the provider keeps commits safe by other means than PostgreSQL's own syncs.
    pub(super) is_durable_by_provider: bool,
    /// Needs no escaping between double quotes.
    pub(super) schema: String,
}

/// Which of several hosts is wanted: libpq's `target_session_attrs`.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

impl FromStr for Database {
    type Err = Error;

    fn from_str(url: &str) -> Result<Database> {
        let mut url = Url::split(url.trim())?;
        let endpoints = Endpoint::take_all(&mut url)?;
        let tls = Tls::take(&mut url, endpoints.iter().all(Endpoint::is_on_this_machine))?;
        let schema = checked_schema(url.take("schema").unwrap_or(DEFAULT_SCHEMA.into()))?;
        let target = target(url.take("target_session_attrs").as_deref())?;
        let is_durable_by_provider = match url.take("durability").as_deref() {
            None | Some("fsync") => false,
            Some("provider") => true,
            Some(_) => return Err(bad_url("durability is either fsync or provider")),
        };
        let mut login = login(url)?;
        login.ssl_mode(if tls.is_some() { SslMode::Require } else { SslMode::Disable });
        Ok(Database { endpoints, login, tls, target, is_durable_by_provider, schema })
    }
}

fn target(name: Option<&str>) -> Result<Target> {
    match name {
        // A URL that leaves the choice open gets the host that a server can use.
        None | Some("any" | "read-write") => Ok(Target::ReadWrite),
        Some("read-only") => Ok(Target::ReadOnly),
        Some("primary") => Ok(Target::Primary),
        Some("standby") => Ok(Target::Standby),
        Some("prefer-standby") => Ok(Target::PreferStandby),
        Some(_) => Err(bad_url(
            "target_session_attrs is any, read-write, read-only, primary, standby or prefer-standby",
        )),
    }
}

fn checked_schema(name: String) -> Result<String> {
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    if !is_plain || !(1..=MAX_SCHEMA_BYTES).contains(&name.len()) {
        return Err(bad_url(format!("a schema is 1 to {MAX_SCHEMA_BYTES} of a-z, 0-9 and _")));
    }
    Ok(name)
}

fn login(mut url: Url) -> Result<Config> {
    for (name, harmless) in NEEDLESS_PARAMETERS {
        let value = url.take(name);
        if value.is_some_and(|it| !harmless.is_empty() && !harmless.contains(&it.as_str())) {
            return Err(bad_url(format!("{name} can only be {}", harmless.join(" or "))));
        }
    }
    let keepalives_count = url.take_number::<u32>("keepalives_count")?;
    let sets_keepalives_idle = url.has("keepalives_idle");

    let mut config = url.into_login()?;
    if let Some(count @ 1..) = keepalives_count {
        config.keepalives_retries(count);
    }
    if !sets_keepalives_idle {
        config.keepalives_idle(SILENCE_TIMEOUT);
    }
    config.tcp_user_timeout(*config.get_tcp_user_timeout().unwrap_or(&SILENCE_TIMEOUT));
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    Ok(config)
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Database { endpoints, login, schema, .. } = self;
        let endpoints: Vec<_> = endpoints.iter().map(Endpoint::to_string).collect();
        let name = login.get_dbname().or(login.get_user()).unwrap_or_default();
        write!(f, "{}/{name}", endpoints.join(","))?;
        if schema == DEFAULT_SCHEMA { Ok(()) } else { write!(f, "?schema={schema}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_that_leave_the_machine_are_encrypted_unless_the_url_says_otherwise() {
        let mode = |url: &str| url.parse::<Database>().unwrap().login.get_ssl_mode();
        for url in [
            "postgres://u@localhost/d",
            "postgres://u@[::1]:1,127.0.0.1:2/d",
            "postgres:///d?host=/run/postgresql",
            "postgres://u@db.example/d?sslmode=disable",
        ] {
            assert_eq!(mode(url), SslMode::Disable, "{url}");
        }
        for url in [
            "postgres://u@db.example/d",
            "postgres://u@localhost,db.example/d",
            "postgres://u@localhost/d?hostaddr=192.0.2.1",
            "postgresql://u@localhost/d?sslmode=verify-full",
        ] {
            assert_eq!(mode(url), SslMode::Require, "{url}");
        }
    }

    #[test]
    fn hosts_and_ports_among_the_parameters_mean_what_they_do_in_libpq() {
        for (url, shown) in [
            ("postgres:///d?host=a,b&port=1,2", "a:1,b:2/d"),
            ("postgres:///d?host=a&host=b&port=7", "a:7,b:7/d"),
            ("postgres://u@a/d?port=7", "a:7/d"),
            ("postgres://u@localhost:7/d?host=/cloudsql/p:r:i", "/cloudsql/p:r:i:7/d"),
            ("postgres://u@%2Frun%2Fpostgresql", "/run/postgresql:5432/u"),
        ] {
            assert_eq!(url.parse::<Database>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn the_parameters_that_managed_services_hand_out_are_understood() {
        let url = "postgresql://u:p@db.example/d?sslmode=require&channel_binding=require\
            &options=endpoint%3Dep-1&gssencmode=disable&client_encoding=utf8&sslsni=1\
            &keepalives_idle=30&keepalives_count=3&connect_timeout=15&sslrootcert=system";
        let login = url.parse::<Database>().unwrap().login;
        assert_eq!(login.get_options(), Some("endpoint=ep-1"));
        assert_eq!(login.get_keepalives_idle(), Duration::from_secs(30));
        assert_eq!(login.get_keepalives_retries(), Some(3));
        assert_eq!(login.get_connect_timeout(), Some(&Duration::from_secs(15)));
    }

    #[test]
    fn a_question_mark_in_a_password_does_not_begin_the_query() {
        for query in ["", "?schema=x"] {
            let database: Database = format!("postgres://u:hun?ter2@a:1/d{query}").parse().unwrap();
            assert_eq!(database.login.get_password(), Some(&b"hun?ter2"[..]));
            assert_eq!(database.to_string(), format!("a:1/d{query}"));
        }
    }

    #[test]
    fn neither_a_database_nor_the_refusal_of_its_url_shows_the_password() {
        let database: Database = "postgres://u:hunter2@a:1,b:2/d?schema=x".parse().unwrap();
        assert_eq!(database.to_string(), "a:1,b:2/d?schema=x");
        for (url, cause) in [
            ("mysql://u:hunter2@a/d", "postgres://"),
            ("postgres://u:hunter2@a/d,postgres://u:hunter2@b/d", "second ://"),
            ("postgres://u:my@hunter2@a/d", "%40"),
            ("postgres://a/d?password=my@hunter2", "%40"),
            ("postgres://u:hunter2@a:x/d", "port"),
            ("postgres://u:hunter2@/d", "no host"),
            ("postgres://u:hunter2@a/d?sslmode=prefer", "sslmode"),
            ("postgres://u:hunter2@a/d?schema=a%22b", "schema"),
            ("postgres://u:hunter2@a/d?sslrootcert=missing.pem", "missing.pem"),
            ("postgres://u:hunter2@a/d?sslcert=missing.pem", "sslcert missing.pem"),
            ("postgres://u:hunter2@a/d?gssencmode=require", "gssencmode"),
            ("postgres://u:hunter2@a/d?sslcrl=revoked.pem", "sslcrl"),
            ("postgres://u:hunter2@a/d?target_session_attrs=x", "target_session_attrs"),
            ("postgres://u:hunter2@a/d?durability=off", "durability"),
            ("postgres://u:hunter2@a,b,c/d?port=1,2", "one for each host"),
            ("postgres://u:hunter2@a,b/d?hostaddr=127.0.0.1", "hostaddr"),
            ("postgres://a/d?password=my&hunter2", "NAME=VALUE"),
        ] {
            let error = url.parse::<Database>().err().unwrap().to_string();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
