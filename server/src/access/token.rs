//! Signing and verifying HS256 JWTs. No message here holds a token.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anabranch_types::{Error, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use jsonwebtoken::errors::ErrorKind as Flaw;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use ring::hmac;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use serde_json::value::RawValue;

use super::refusals::unauthenticated;
use super::{Grant, Narrowing};
use crate::json::{parse_object, present};

/// RFC 7518 asks for a key as long as the hash. Whoever holds a token can guess at it offline.
const SHORTEST_SECRET_BYTES: usize = 32;
/// A token that is for anyone else, such as the receiver of a push delivery, is refused.
const AUDIENCE: &str = "anabranch";
/// The year 5138. A later time is one in milliseconds, and would never come.
const LATEST_SECONDS: f64 = 1e11;
/// How far ahead the clock of whoever made a token may be.
const CLOCK_SKEW: Duration = Duration::from_mins(1);

#[derive(Clone)]
pub struct Secret(Arc<Keys>);

struct Keys {
    signing: EncodingKey,
    verifying: DecodingKey,
    validation: Validation,
    fingerprinting: hmac::Key,
}

/// A token whose signature was good.
pub struct Token {
    pub grant: Grant,
    pub expires: SystemTime,
}

#[derive(Deserialize)]
struct Claims {
    exp: Option<f64>,
    nbf: Option<f64>,
    aud: Option<Audience>,
    #[serde(default, deserialize_with = "present")]
    anabranch: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "aud must be a string or a list of them")]
enum Audience {
    One(String),
    Many(Vec<String>),
}

impl Audience {
    fn is_ours(&self) -> bool {
        match self {
            Audience::One(name) => name == AUDIENCE,
            Audience::Many(names) => names.iter().any(|name| name == AUDIENCE),
        }
    }
}

impl Secret {
    pub fn new(bytes: &[u8]) -> Result<Secret> {
        if bytes.len() < SHORTEST_SECRET_BYTES {
            return Err(Error::invalid(format!(
                "ANABRANCH_SECRET is too short to be safe: it has {} bytes and needs \
                 {SHORTEST_SECRET_BYTES}; make one with `openssl rand -hex 32`",
                bytes.len()
            )));
        }
        // The library passes over claims that it cannot parse, so it checks only the signature.
        let mut validation = Validation::new(Algorithm::HS256);
        (validation.validate_exp, validation.validate_aud) = (false, false);
        validation.required_spec_claims.clear();
        let (signing, verifying) =
            (EncodingKey::from_secret(bytes), DecodingKey::from_secret(bytes));
        let fingerprinting = hmac::Key::new(hmac::HMAC_SHA256, bytes);
        Ok(Secret(Arc::new(Keys { signing, verifying, validation, fingerprinting })))
    }

    /// Reads `ANABRANCH_SECRET`. There is no flag, since other users can see a command's arguments.
    pub fn from_environment() -> Result<Option<Secret>> {
        let secret = std::env::var_os("ANABRANCH_SECRET");
        secret.map(|secret| Secret::new(secret.as_encoded_bytes())).transpose()
    }

    /// Makes a token. Without a narrowing it may do everything.
    pub fn sign(&self, narrowing: Option<&Narrowing>, lifetime: Duration) -> Result<String> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let expires = now.saturating_add(lifetime).as_secs_f64().ceil();
        if expires > LATEST_SECONDS {
            return Err(Error::invalid("a token cannot last that long"));
        }
        let mut claims = json!({"exp": expires as u64});
        if let Some(narrowing) = narrowing {
            claims["anabranch"] = json!(narrowing);
        }
        jsonwebtoken::encode(&Header::default(), &claims, &self.0.signing)
            .map_err(|error| Error::invalid(format!("cannot sign a token: {error}")))
    }

    /// It is no token's signature, since what a token signs has no space in it.
    pub(crate) fn fingerprint(&self, cluster: &str) -> Vec<u8> {
        let text = format!("fingerprint {cluster}");
        hmac::sign(&self.0.fingerprinting, text.as_bytes()).as_ref().to_vec()
    }

    pub(super) fn verify(&self, text: &str) -> Result<Token> {
        let decoded = jsonwebtoken::decode(text.trim(), &self.0.verifying, &self.0.validation);
        let Claims { exp, nbf, aud, anabranch } = decoded.map_err(explain)?.claims;
        if has_critical_header(text.trim()) {
            return Err(bad_token("its header has crit, and this server knows no extension"));
        }
        if aud.is_some_and(|audience| !audience.is_ours()) {
            return Err(bad_token(format_args!("its aud is not {AUDIENCE}")));
        }
        if time("nbf", nbf.unwrap_or(0.0))? > SystemTime::now() + CLOCK_SKEW {
            return Err(bad_token("it is not valid yet: its nbf lies in the future"));
        }
        let expires = time(
            "exp",
            exp.ok_or_else(|| bad_token("it has no exp, the time at which it expires"))?,
        )?;
        let narrowing = anabranch.as_deref().map(narrowing).transpose()?;
        let token = Token { grant: narrowing.map_or_else(Grant::everything, Grant::from), expires };
        token.check_time().map(|()| token)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").finish_non_exhaustive()
    }
}

impl Token {
    pub fn time_left(&self) -> Duration {
        self.expires.duration_since(SystemTime::now()).unwrap_or_default()
    }

    pub fn check_time(&self) -> Result<()> {
        if self.time_left().is_zero() { Err(expired()) } else { Ok(()) }
    }

    pub async fn expired(&self) -> Error {
        while self.check_time().is_ok() {
            tokio::time::sleep(self.time_left()).await;
        }
        expired()
    }
}

/// RFC 7515 has a token refused if `crit` names an extension that is not understood, or is
/// malformed. The library drops that field as it reads the header.
fn has_critical_header(token: &str) -> bool {
    #[derive(Deserialize)]
    struct Extensions {
        #[serde(default, deserialize_with = "present")]
        crit: Option<IgnoredAny>,
    }
    let header = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').next().unwrap_or_default());
    let header = header.ok().and_then(|json| serde_json::from_slice::<Extensions>(&json).ok());
    header.is_none_or(|header| header.crit.is_some())
}

fn narrowing(claim: &RawValue) -> Result<Narrowing> {
    parse_object::<Narrowing>(claim.get())
        .and_then(|narrowing| narrowing.check().map(|()| narrowing))
        .map_err(|error| bad_token(format_args!("its anabranch claim is not valid: {error}")))
}

fn time(claim: &str, seconds: f64) -> Result<SystemTime> {
    let since = Duration::try_from_secs_f64(seconds).ok().filter(|_| seconds <= LATEST_SECONDS);
    let bad = || bad_token(format_args!("its {claim} is not a time in seconds since 1970"));
    Ok(UNIX_EPOCH + since.ok_or_else(bad)?)
}

fn explain(error: jsonwebtoken::errors::Error) -> Error {
    match error.kind() {
        Flaw::InvalidSignature => bad_token("it was not signed with this server's secret"),
        Flaw::Json(cause) if cause.is_data() => bad_token(format_args!("it is malformed: {cause}")),
        _ => bad_token("it is not an HS256 JWT"),
    }
}

fn bad_token(cause: impl fmt::Display) -> Error {
    unauthenticated(format!("the token cannot be used: {cause}"))
}

fn expired() -> Error {
    unauthenticated("the token has expired")
}
