//! Values that several commands take, and the refusal of a bad command line.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anabranch::Timestamp;
use anyhow::{Result, ensure};
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue};

use crate::json::parse_time;

pub fn positive<T: FromStr + Default + PartialOrd>(text: &str) -> Result<T, &'static str> {
    text.parse()
        .ok()
        .filter(|number| *number > T::default())
        .ok_or("expected a whole number above 0")
}

/// A script that computes the time until a moment gets a negative one once it has passed.
pub fn delay(text: &str) -> Result<Duration, humantime::DurationError> {
    match text.strip_prefix('-') {
        Some(overdue) => humantime::parse_duration(overdue).map(|_| Duration::ZERO),
        None => humantime::parse_duration(text),
    }
}

/// A time in RFC 3339, or a length of time that is counted back from now.
pub fn moment(text: &str) -> Result<Timestamp, &'static str> {
    match humantime::parse_duration(text) {
        Ok(age) => Ok(SystemTime::now().checked_sub(age).unwrap_or(UNIX_EPOCH).into()),
        Err(_) => parse_time("the time", text)
            .map_err(|_| "expected a time such as 2030-01-31T09:30:00Z, or an age such as 10m"),
    }
}

pub fn folder_parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(folder)
}

/// A URL is a good path too, and would be made into folders, password and all.
pub fn folder(path: PathBuf) -> Result<PathBuf> {
    ensure!(
        !path.to_string_lossy().contains("://"),
        "a folder is wanted, not a URL: give a database with --store, or a server with --url"
    );
    Ok(path)
}

/// Clap quotes what it refuses, and a URL can hold a password before its host or in its query.
pub fn without_passwords(mut error: clap::Error) -> clap::Error {
    use ContextKind::{InvalidArg, InvalidSubcommand, InvalidValue};
    for kind in [InvalidArg, InvalidSubcommand, InvalidValue] {
        if let Some(ContextValue::String(given)) = error.get(kind)
            && let Some((scheme, rest)) = given.split_once("://")
            && rest.contains(['@', '?'])
        {
            error.insert(kind, ContextValue::String(format!("{scheme}://...")));
        }
    }
    error
}
