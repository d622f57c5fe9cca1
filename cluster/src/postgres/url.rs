//! Takes a `postgres://` URL apart. No error quotes the URL, which may hold a password.

use std::fmt;
use std::str::FromStr;

use anabranch_types::{Error, Result};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;

use super::causes::causes;

/// The parts of a URL, still percent-encoded.
pub struct Url<'a> {
    credentials: Option<&'a str>,
    hosts: &'a str,
    path: &'a str,
    /// The parameters that nobody has taken yet, by name.
    parameters: Vec<(&'a str, &'a str)>,
}

impl<'a> Url<'a> {
    /// Refuses the slips that would make a password part of a host or a name, which are shown.
    pub fn split(url: &'a str) -> Result<Url<'a>> {
        let rest = url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"));
        let rest = rest
            .ok_or_else(|| bad_url("it is written postgres://USER:PASSWORD@HOST:PORT/DATABASE"))?;
        if rest.contains("://") {
            return Err(bad_url("it has a second ://. Put spaces between databases, not commas"));
        }
        let (credentials, place) = match rest.split_once('@') {
            Some((credentials, place)) => (Some(credentials), place),
            None => (None, rest),
        };
        let after_question_mark = credentials.and_then(|it| it.split_once('?'));
        if place.contains('@') || after_question_mark.is_some_and(|(_, it)| it.contains('=')) {
            return Err(bad_url(
                "in a password, a name or a parameter, write @ as %40 and ? as %3F",
            ));
        }
        let (place, query) = place.split_once('?').unwrap_or((place, ""));
        let (hosts, path) = place.split_once('/').unwrap_or((place, ""));
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        let parameters = pairs.map(|pair| pair.split_once('=')).collect::<Option<_>>();
        let parameters = parameters.ok_or_else(|| bad_url("a parameter is written NAME=VALUE"))?;
        Ok(Url { credentials, hosts, path, parameters })
    }

    /// Takes a parameter out. If it is repeated, the last one counts.
    pub fn take(&mut self, name: &str) -> Option<String> {
        self.take_each(name).last()
    }

    pub fn take_number<T: FromStr>(&mut self, name: &str) -> Result<Option<T>> {
        let number = self.take(name).map(|text| text.parse()).transpose();
        number.map_err(|_| bad_url(format!("{name} must be a whole number")))
    }

    /// Takes out a list, which may be written with commas or by repeating the parameter.
    pub fn take_list(&mut self, name: &str) -> Vec<String> {
        let lists: Vec<_> = self.take_each(name).collect();
        lists.iter().flat_map(|list| list.split(',')).map(String::from).collect()
    }

    fn take_each(&mut self, name: &str) -> impl Iterator<Item = String> {
        let taken = self.parameters.extract_if(.., move |(given, _)| *given == name);
        taken.map(|(_, value)| percent_decode_str(value).decode_utf8_lossy().into())
    }

    pub fn has(&self, name: &str) -> bool {
        self.parameters.iter().any(|(given, _)| *given == name)
    }

    /// Gives the hosts and ports that come before the path, and nothing else.
    pub fn hosts(&self) -> Result<Config> {
        parse(&format!("postgres://{}", self.hosts))
    }

    /// Gives the credentials, the database and the remaining parameters, with no host. The driver
    /// refuses, by name, a parameter that it does not know.
    pub fn into_login(self) -> Result<Config> {
        let credentials = self.credentials.map(|it| format!("{it}@")).unwrap_or_default();
        let pairs: Vec<_> =
            self.parameters.iter().map(|(name, value)| format!("{name}={value}")).collect();
        parse(&format!("postgres://{credentials}/{}?{}", self.path, pairs.join("&")))
    }
}

fn parse(url: &str) -> Result<Config> {
    url.parse().map_err(|error| bad_url(causes(&error)))
}

pub fn bad_url(cause: impl fmt::Display) -> Error {
    Error::invalid(format!("the database's URL cannot be used: {cause}"))
}
