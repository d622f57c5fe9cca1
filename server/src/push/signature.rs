//! The two proofs that a delivery comes from someone who has its queue's secret.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anabranch::{Job, JobError};
use anabranch_engine::PushQueue;
use anabranch_types::tick_text;
use jsonwebtoken::{EncodingKey, Header};
use reqwest::header::{AUTHORIZATION, HeaderMap};
use ring::{digest, hmac};
use serde_json::json;

pub const SIGNATURE_HEADER: &str = "x-hyper-signature";
/// The server's own API refuses a token with this audience, so a target gains nothing even if its
/// queue was given the server's secret.
const AUDIENCE: &str = "anabranch-push";
const TOKEN_LIFETIME: Duration = Duration::from_mins(5);
/// PyJWT refuses an `iat` that lies ahead of the receiver's clock, so the token is dated earlier.
const TOKEN_BACKDATING: Duration = Duration::from_mins(1);
/// So does hyper's verifier. This time is short, because it also counts against the age that the
/// receiver allows a signature.
const SIGNATURE_BACKDATING: Duration = Duration::from_secs(5);

pub fn sign(
    headers: &mut HeaderMap,
    secret: &str,
    queue: &PushQueue,
    job: &Job,
) -> Result<(), JobError> {
    let (now, body) = (SystemTime::now().duration_since(UNIX_EPOCH)?, &job.data().bytes);
    let mut claims = json!({
        "aud": AUDIENCE,
        "sub": job.id().to_string(),
        "origin": job.origin().to_string(),
        "attempt": job.attempt(),
        "namespace": queue.namespace,
        "queue": queue.queue,
        "body_sha256": hex(digest::digest(&digest::SHA256, body).as_ref()),
        "iat": now.saturating_sub(TOKEN_BACKDATING).as_secs(),
        "exp": (now + TOKEN_LIFETIME).as_secs(),
    });
    if let Some(tick) = job.tick() {
        claims["tick"] = tick_text(tick).into();
    }
    let key = EncodingKey::from_secret(secret.as_bytes());
    let token = jsonwebtoken::encode(&Header::default(), &claims, &key)?;
    headers.insert(AUTHORIZATION, format!("Bearer {token}").try_into()?);
    let signature = hyper_signature(secret, now.saturating_sub(SIGNATURE_BACKDATING), body);
    headers.insert(SIGNATURE_HEADER, signature.try_into()?);
    Ok(())
}

fn hyper_signature(secret: &str, since_epoch: Duration, body: &[u8]) -> String {
    let time = since_epoch.as_millis();
    let mut mac = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()));
    mac.update(format!("{time}.").as_bytes());
    mac.update(body);
    format!("t={time},sig={}", hex(mac.sign().as_ref()))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signature_is_the_one_that_hyper_gives() {
        assert_eq!(
            hyper_signature("shh", Duration::from_secs(1_700_000_000), br#"{"hello":"world"}"#),
            "t=1700000000000,sig=d014f851330fe2b415b6e5ec34030f372c9e22d785044817cf8907d148810448"
        );
    }
}
