//! One of the hosts that a URL lists.

use std::fmt;
use std::net::IpAddr;

use anabranch_types::Result;
use tokio_postgres::config::Host;

use super::url::{Url, bad_url};

const DEFAULT_PORT: u16 = 5432;

#[derive(Clone)]
pub struct Endpoint {
    pub host: Host,
    pub port: u16,
    /// The URL's `hostaddr`, which is used in place of a look-up of the name.
    pub address: Option<IpAddr>,
}

impl Endpoint {
    /// As in libpq, the parameters `host` and `port` replace what comes before the path.
    pub fn take_all(url: &mut Url) -> Result<Vec<Endpoint>> {
        let host = |name: String| {
            if name.starts_with('/') { Host::Unix(name.into()) } else { Host::Tcp(name) }
        };
        let mut hosts: Vec<_> = url.take_list("host").into_iter().map(host).collect();
        let mut ports: Vec<u16> = take_parsed(url, "port")?;
        let addresses: Vec<IpAddr> = take_parsed(url, "hostaddr")?;
        let before_path = url.hosts()?;
        if hosts.is_empty() {
            hosts = before_path.get_hosts().into();
        }
        if ports.is_empty() {
            ports = before_path.get_ports().into();
        }

        if hosts.is_empty() || hosts.contains(&Host::Tcp(String::new())) {
            return Err(bad_url("it names no host"));
        } else if ports.len() > 1 && ports.len() != hosts.len() {
            return Err(bad_url("give one port, or one for each host"));
        } else if !addresses.is_empty() && addresses.len() != hosts.len() {
            return Err(bad_url("give one hostaddr for each host"));
        }
        let endpoint = |(index, host)| Endpoint {
            host,
            port: *ports.get(index).or(ports.first()).unwrap_or(&DEFAULT_PORT),
            address: addresses.get(index).copied(),
        };
        Ok(hosts.into_iter().enumerate().map(endpoint).collect())
    }

    pub fn is_on_this_machine(&self) -> bool {
        let is_loopback = |address: IpAddr| address.is_loopback();
        let has_local_name = match &self.host {
            Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(is_loopback),
            Host::Unix(_) => true,
        };
        has_local_name && self.address.is_none_or(is_loopback)
    }
}

fn take_parsed<T: std::str::FromStr>(url: &mut Url, name: &str) -> Result<Vec<T>> {
    let parse = |text: &String| text.parse().map_err(|_| bad_url(format!("a {name} is not valid")));
    url.take_list(name).iter().map(parse).collect()
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Host::Tcp(name) => write!(f, "{name}:{}", self.port),
            Host::Unix(path) => write!(f, "{}:{}", path.display(), self.port),
        }
    }
}
