//! Values that several commands take, and the refusal of a bad command line.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, ensure};
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue};

pub fn positive<T: FromStr + Default + PartialOrd>(text: &str) -> Result<T, &'static str> {
    text.parse()
        .ok()
        .filter(|number| *number > T::default())
        .ok_or("expected a whole number above 0")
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
