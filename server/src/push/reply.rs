//! What a target's reply means for its job.

use std::time::{Duration, SystemTime};

use anabranch::{Data, JobError};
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

/// The start of a successful reply, cut to fit a record.
pub async fn result(mut response: Response, record_bytes: usize) -> Result<Option<Data>, JobError> {
    let content_type = header(&response, CONTENT_TYPE);
    let fits = |given: &&str| given.len() <= MAX_CONTENT_TYPE_BYTES;
    let mut data =
        Data { content_type: content_type.filter(fits).unwrap_or("").into(), ..Data::default() };
    let room = record_bytes.saturating_sub(data.size()).min(MAX_REPLY_BYTES);
    data.bytes = read(&mut response, room).await.map_err(sender::failure)?.into();
    Ok(Some(data).filter(|data| !data.bytes.is_empty()))
}

/// The status alone decides, whatever becomes of the body.
pub async fn refusal(mut response: Response, hide: impl Fn(&str) -> String) -> JobError {
    let status = response.status();
    let wait = header(&response, RETRY_AFTER).and_then(|text| retry_after(text, SystemTime::now()));
    let body = tokio::time::timeout(QUOTE_WAIT, read(&mut response, MAX_REPLY_BYTES)).await;
    let body = body.ok().and_then(Result::ok).unwrap_or_default();
    let said = hide(String::from_utf8_lossy(&body).trim());
    let error = match &said[..said.floor_char_boundary(QUOTE_BYTES)] {
        "" => format!("the target answered {status}"),
        quote => format!("the target answered {status}: {quote}"),
    };
    match (status.as_u16(), wait) {
        (408 | 425 | 429 | 500..=599, Some(wait)) => JobError::retry_after(wait, error),
        (408 | 425 | 429 | 500..=599, None) => JobError::retry(error),
        _ => JobError::permanent(error),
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

/// `None` leaves the wait to the backoff. So does a wait of nothing, which would otherwise spend
/// a job's whole budget in a moment.
fn retry_after(text: &str, now: SystemTime) -> Option<Duration> {
    let wait = if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        text.parse().map_or(Duration::MAX, Duration::from_secs)
    } else {
        httpdate::parse_http_date(text).ok()?.duration_since(now).ok()?
    };
    Some(wait.min(MAX_RETRY_AFTER)).filter(|wait| !wait.is_zero())
}
