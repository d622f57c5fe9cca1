//! A target that has been checked. No error here repeats what it was given, since any part of
//! that may be a credential.

use anabranch_types::{Error, ErrorKind, PushTarget, Result};
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::signature::SIGNATURE_HEADER;

/// A delivery sets the headers whose names start with this, so a target may not.
const OWN_HEADER_PREFIX: &str = "anabranch-";
/// The URL, secret and headers together. Few web servers take a larger request head.
const MAX_TARGET_BYTES: usize = 32 * 1024;
const MAX_HEADERS: usize = 64;
/// A shorter word is no credential, and hiding it would garble the text around it.
const MIN_HIDDEN_BYTES: usize = 4;

/// These belong to the connection, not to the message.
const FRAMING_HEADERS: [&str; 8] = [
    "connection",
    "content-length",
    "expect",
    "host",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub struct Target {
    pub url: Url,
    pub secret: Option<String>,
    pub headers: HeaderMap,
}

impl Target {
    pub fn new(given: &PushTarget) -> Result<Target> {
        check_size(given)?;
        if given.secret.as_deref() == Some("") {
            return Err(Error::invalid("a secret cannot be empty: leave it out to sign nothing"));
        }
        let headers = given.headers.iter().map(header).collect::<Result<_>>()?;
        Ok(Target { url: url(&given.url)?, secret: given.secret.clone(), headers })
    }

    /// Without the query, where some hosts want a key.
    pub fn shown(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }

    /// Takes credentials out of what a target says, since a refusal often quotes the one it got.
    /// An attempt's `proofs` count too: they could be replayed, or used to guess at the secret.
    pub fn hide_in(&self, text: &str, proofs: &HeaderMap) -> String {
        let headers = self.headers.values().chain(proofs.values());
        let headers = headers.map(|value| String::from_utf8_lossy(value.as_bytes()));
        let query = self.url.query_pairs().map(|(_, value)| value);
        let whole = self.url.query().into_iter().chain(self.secret.as_deref()).map(Into::into);
        let values: Vec<_> = headers.chain(query).chain(whole).collect();
        let words = values.iter().flat_map(|value| value.split([' ', ';', ',', '=', '&']));
        let mut words: Vec<_> = words.filter(|word| word.len() >= MIN_HIDDEN_BYTES).collect();
        words.sort_by_key(|word| std::cmp::Reverse(word.len()));
        words.into_iter().fold(text.into(), |text: String, word| text.replace(word, "***"))
    }
}

fn check_size(given: &PushTarget) -> Result<()> {
    let headers: usize = given.headers.iter().map(|(name, value)| name.len() + value.len()).sum();
    let bytes = given.url.len() + given.secret.as_ref().map_or(0, String::len) + headers;
    if bytes > MAX_TARGET_BYTES {
        return Err(too_large());
    }
    check_header_count(given.headers.len())
}

pub fn check_header_count(headers: usize) -> Result<()> {
    if headers > MAX_HEADERS { Err(too_large()) } else { Ok(()) }
}

fn too_large() -> Error {
    let message = format!(
        "a target can have {MAX_HEADERS} headers, and {MAX_TARGET_BYTES} bytes in its URL, secret \
         and headers together"
    );
    Error::new(ErrorKind::TooLarge, message)
}

fn url(text: &str) -> Result<Url> {
    let url = Url::parse(text)
        .map_err(|error| Error::invalid(format!("the target is not a URL: {error}")))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(Error::invalid("the target must start with http:// or https://"));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Error::invalid(
            "the target cannot hold a user or password: give it an Authorization header",
        ));
    }
    Ok(url)
}

fn header((name, value): &(String, String)) -> Result<(HeaderName, HeaderValue)> {
    let name = HeaderName::try_from(name).map_err(|_| {
        Error::invalid("a header's name is empty, or has a character that HTTP does not allow")
    })?;
    let is_ours = name == SIGNATURE_HEADER || name.as_str().starts_with(OWN_HEADER_PREFIX);
    if is_ours || FRAMING_HEADERS.contains(&name.as_str()) {
        return Err(Error::invalid(format!(
            "the header {name} is set by the server, so a target cannot have it"
        )));
    }
    let mut value = HeaderValue::try_from(value)
        .map_err(|_| Error::invalid(format!("the header {name} has a control character")))?;
    value.set_sensitive(true);
    Ok((name, value))
}
