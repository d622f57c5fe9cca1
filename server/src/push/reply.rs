//! What a target's reply means for its job.

use std::time::{Duration, SystemTime};

use anabranch::{Data, JobError};
use anabranch_types::TEXT;
use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, HeaderName, RETRY_AFTER};

use super::sender;

/// The rest of a reply is never read.
const MAX_REPLY_BYTES: usize = 64 * 1024;
const MAX_CONTENT_TYPE_BYTES: usize = 255;
/// How much of a failure's reply its error quotes, and how long that is waited for.
const QUOTE_BYTES: usize = 500;
const QUOTE_WAIT: Duration = Duration::from_secs(1);
const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);

/// A reply that is not a success. Each `String` is the job's error.
pub enum Refusal {
    /// The status blames the job itself, which would be refused again.
    Final(String),
    /// The target has too many deliveries, and may have said how long to wait.
    Busy(String, Option<Duration>),
    /// Whatever else is wrong may pass, as a 404 does during a deploy.
    Passing(String, Option<Duration>),
}

/// The start of a successful reply, cut to fit a record.
pub async fn result(mut response: Response, record_bytes: usize) -> Result<Option<Data>, JobError> {
    let content_type = header(&response, CONTENT_TYPE);
    let fits = |given: &&str| given.len() <= MAX_CONTENT_TYPE_BYTES;
    let mut data =
        Data { content_type: content_type.filter(fits).unwrap_or("").into(), ..Data::default() };
    let room = record_bytes.saturating_sub(data.size()).min(MAX_REPLY_BYTES);
    let mut body = read(&mut response, room + 1).await.map_err(sender::failure)?;
    if body.len() > room {
        body.truncate(room);
        // Text that was cut inside a character would no longer be read as text.
        if let Err(flaw) = str::from_utf8(&body)
            && flaw.error_len().is_none()
        {
            body.truncate(flaw.valid_up_to());
        }
        // A part of a JSON value is not JSON, and must not claim to be.
        if data.is_json() {
            data.content_type = TEXT.into();
        }
    }
    data.bytes = body.into();
    Ok(Some(data).filter(|data| !data.bytes.is_empty()))
}

/// The status alone decides, whatever becomes of the body.
pub async fn refusal(mut response: Response, hide: impl Fn(&str) -> String) -> Refusal {
    let status = response.status();
    let wait = header(&response, RETRY_AFTER).and_then(|text| retry_after(text, SystemTime::now()));
    let body = tokio::time::timeout(QUOTE_WAIT, read(&mut response, MAX_REPLY_BYTES)).await;
    let body = body.ok().and_then(Result::ok).unwrap_or_default();
    let said = hide(String::from_utf8_lossy(&body).trim());
    let hint = if status.is_redirection() { ", and no redirect is followed" } else { "" };
    let error = match &said[..said.floor_char_boundary(QUOTE_BYTES)] {
        "" => format!("the target answered {status}{hint}"),
        quote => format!("the target answered {status}{hint}: {quote}"),
    };
    match status.as_u16() {
        400 | 410 | 413 | 415 | 422 => Refusal::Final(error),
        429 => Refusal::Busy(error, wait),
        _ => Refusal::Passing(error, wait),
    }
}

fn header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

async fn read(response: &mut Response, most: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() < most
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk[..chunk.len().min(most - body.len())]);
    }
    Ok(body)
}

/// `None` leaves the wait to the server. So does a wait of nothing, which would otherwise send a
/// busy target the same job again and again without a pause.
fn retry_after(text: &str, now: SystemTime) -> Option<Duration> {
    let wait = if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        text.parse().map_or(Duration::MAX, Duration::from_secs)
    } else {
        httpdate::parse_http_date(text).ok()?.duration_since(now).ok()?
    };
    Some(wait.min(MAX_RETRY_AFTER)).filter(|wait| !wait.is_zero())
}
