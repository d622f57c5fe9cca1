//! A broker's URL, taken apart so that its credentials reach the login and nothing else.

use std::fmt;

use anabranch_types::{Error, ErrorKind, Result};
use percent_encoding::percent_decode_str;
use url::Url;

pub(super) struct Address {
    /// The URL without its credentials and its query. It is safe to show.
    pub url: Url,
    pub user: Option<String>,
    pub password: Option<String>,
    /// A file of the certificate authorities to trust, in place of the system's.
    pub authorities: Option<std::path::PathBuf>,
}

impl Address {
    /// No refusal quotes `text`, since a password may be anywhere in a URL that is badly formed.
    pub fn parse(text: &str, plain_scheme: &str, tls_scheme: &str) -> Result<Address> {
        let refuse = |why: &str| Error::invalid(format!("the broker's URL {why}"));
        let escape = "percent-encode any / ? # or @ in its credentials";
        let mut url = Url::parse(text)
            .map_err(|error| refuse(&format!("cannot be read ({error}); {escape}")))?;
        let uses_tls = url.scheme() == tls_scheme;
        if !(uses_tls || url.scheme() == plain_scheme) || !url.has_host() {
            return Err(refuse(&format!(
                "must begin {plain_scheme}://HOST or {tls_scheme}://HOST"
            )));
        }
        if url[url::Position::BeforePath..].contains(['@', '#']) {
            return Err(refuse(&format!("has an @ or a # after its host; {escape}")));
        }
        let mut authorities = None;
        for (name, value) in url.query_pairs() {
            if name != "ca" || !uses_tls {
                return Err(refuse(&format!("takes only the parameter ca, with {tls_scheme}://")));
            }
            authorities = Some(value.into_owned().into());
        }
        let decode = |part: &str| match percent_decode_str(part).decode_utf8() {
            Ok(text) => Ok(Some(text.into_owned()).filter(|text| !text.is_empty())),
            Err(_) => Err(refuse("has credentials that are not UTF-8")),
        };
        let (user, password) = (decode(url.username())?, decode(url.password().unwrap_or(""))?);
        url.set_query(None);
        url.set_password(None).and(url.set_username("")).map_err(|()| refuse("has no host"))?;
        if uses_tls {
            // The brokers' clients use the process's provider, and panic if a program that is built with
            // two has chosen neither. This fails, harmlessly, if it has chosen one.
            #[expect(
                deprecated,
                reason = "gRPC uses ring too; it lacks only post-quantum exchange"
            )]
            let _ = rustls::crypto::ring::default_provider().install_default();
        }
        Ok(Address { url, user, password, authorities })
    }

    /// An error that says which broker it comes from.
    pub fn error(&self, kind: ErrorKind, cause: impl fmt::Display) -> Error {
        Error::new(kind, format!("{}: {cause}", self.url))
    }
}
