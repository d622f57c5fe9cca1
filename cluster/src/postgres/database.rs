//! A `postgres://` URL: where a database is, and how its connections are protected.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anabranch_types::{Error, Result};
use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

const DEFAULT_SCHEMA: &str = "anabranch";
const DEFAULT_PORT: u16 = 5432;
/// PostgreSQL would cut a longer name short.
const MAX_SCHEMA_BYTES: usize = 63;
/// For each host, so that a dead primary does not hide the standby that is listed after it.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);

/// One schema of one database. It is shown without its credentials.
#[derive(Clone)]
pub struct Database {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    /// Needs no escaping between double quotes.
    pub(super) schema: String,
}

impl FromStr for Database {
    type Err = Error;

    fn from_str(url: &str) -> Result<Database> {
        let (base, query) = split_query(url.trim())?;
        let mut parameters: Vec<_> = query.split('&').filter(|pair| !pair.is_empty()).collect();
        let [schema, ssl_mode, root_file] =
            ["schema=", "sslmode=", "sslrootcert="].map(|name| take(&mut parameters, name));
        let mut config: Config = format!("{base}?{}", parameters.join("&"))
            .parse()
            .map_err(|error| bad_url(super::causes::causes(&error)))?;
        if config.get_hosts().is_empty() {
            return Err(bad_url("it names no host"));
        }

        let encrypts = match ssl_mode.as_deref() {
            None => root_file.is_some() || !is_on_this_machine(&config),
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            Some(_) => return Err(bad_url("sslmode is either verify-full or disable")),
        };
        config.ssl_mode(if encrypts { SslMode::Require } else { SslMode::Disable });
        let roots = if encrypts { roots(root_file)? } else { RootCertStore::empty() };
        let schema = checked_schema(schema.unwrap_or(DEFAULT_SCHEMA.into()))?;
        Ok(Database { config: with_defaults(config), tls: connector(roots)?, schema })
    }
}

/// Refuses the slips that would make a password part of a host or a name, which are shown.
fn split_query(url: &str) -> Result<(&str, &str)> {
    let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"));
    let rest =
        rest.ok_or_else(|| bad_url("it is written postgres://USER:PASSWORD@HOST:PORT/DATABASE"))?;
    if rest.contains("://") {
        return Err(bad_url("it has a second ://. Put spaces between databases, not commas"));
    }
    let (credentials, place) = rest.split_once('@').unwrap_or(("", rest));
    let may_be_in_query = credentials.split_once('?').is_some_and(|(_, after)| after.contains('='));
    if place.contains('@') || may_be_in_query {
        return Err(bad_url("in a password, a name or a parameter, write @ as %40 and ? as %3F"));
    }
    let query_at = place.find('?').map_or(url.len(), |at| url.len() - place.len() + at);
    let (base, query) = url.split_at(query_at);
    Ok((base, query.trim_start_matches('?')))
}

/// Takes out a parameter that the driver does not know.
fn take(parameters: &mut Vec<&str>, prefix: &str) -> Option<String> {
    let pair = parameters.extract_if(.., |pair| pair.starts_with(prefix)).last()?;
    Some(percent_decode_str(&pair[prefix.len()..]).decode_utf8_lossy().into())
}

fn is_on_this_machine(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(is_loopback),
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local)
        && config.get_hostaddrs().iter().copied().all(is_loopback)
}

fn is_loopback(address: IpAddr) -> bool {
    address.is_loopback()
}

fn checked_schema(name: String) -> Result<String> {
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    if !is_plain || !(1..=MAX_SCHEMA_BYTES).contains(&name.len()) {
        return Err(bad_url(format!("a schema is 1 to {MAX_SCHEMA_BYTES} of a-z, 0-9 and _")));
    }
    Ok(name)
}

fn with_defaults(mut config: Config) -> Config {
    config.target_session_attrs(TargetSessionAttrs::ReadWrite).keepalives_idle(SILENCE_TIMEOUT);
    config.connect_timeout(*config.get_connect_timeout().unwrap_or(&CONNECT_TIMEOUT));
    config.tcp_user_timeout(*config.get_tcp_user_timeout().unwrap_or(&SILENCE_TIMEOUT));
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    config
}

fn roots(file: Option<String>) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    let Some(file) = file.filter(|file| file != "system") else {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        return Ok(roots);
    };
    let certificates = CertificateDer::pem_file_iter(&file)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .map_err(|error| bad_url(format!("cannot read sslrootcert {file}: {error}")))?;
    roots.add_parsable_certificates(certificates);
    if roots.is_empty() {
        return Err(bad_url(format!("sslrootcert {file} holds no PEM certificate")));
    }
    Ok(roots)
}

#[expect(deprecated, reason = "gRPC uses ring too; it lacks only post-quantum exchange")]
fn connector(roots: RootCertStore) -> Result<MakeRustlsConnect> {
    let builder =
        ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(bad_url)?;
    Ok(MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

/// Never quotes the URL, which may hold a password.
fn bad_url(cause: impl fmt::Display) -> Error {
    Error::invalid(format!("the database's URL cannot be used: {cause}"))
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Database { config, schema, .. } = self;
        for (index, host) in config.get_hosts().iter().enumerate() {
            let ports = config.get_ports();
            let port = ports.get(index).or(ports.first()).unwrap_or(&DEFAULT_PORT);
            let comma = if index == 0 { "" } else { "," };
            match host {
                Host::Tcp(name) => write!(f, "{comma}{name}:{port}")?,
                Host::Unix(path) => write!(f, "{comma}{}:{port}", path.display())?,
            }
        }
        write!(f, "/{}", config.get_dbname().or(config.get_user()).unwrap_or_default())?;
        if schema == DEFAULT_SCHEMA { Ok(()) } else { write!(f, "?schema={schema}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_that_leave_the_machine_are_encrypted_unless_the_url_says_otherwise() {
        let mode = |url: &str| url.parse::<Database>().unwrap().config.get_ssl_mode();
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
    fn a_question_mark_in_a_password_does_not_begin_the_query() {
        for query in ["", "?schema=x"] {
            let database: Database = format!("postgres://u:hun?ter2@a:1/d{query}").parse().unwrap();
            assert_eq!(database.config.get_password(), Some(&b"hun?ter2"[..]));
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
        ] {
            let error = url.parse::<Database>().err().unwrap().to_string();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
