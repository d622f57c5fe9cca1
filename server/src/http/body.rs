//! Request bodies: bounded in size and in time.

use std::error::Error as _;
use std::iter::successors;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use anabranch_types::{Error, check_limit};
use axum::body::{Body, HttpBody};
use axum::http::header::CONTENT_ENCODING;
use axum::http::{HeaderMap, StatusCode};
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use hyper::body::{Frame, Incoming, SizeHint};
use tokio::time::{Instant, timeout, timeout_at};

use super::{App, Refusal};

/// A body that trickles in more slowly than this has stalled too.
const SLOWEST_BYTES_PER_SECOND: u64 = 4 << 10;
/// A body that is sent while it is being made may pause for this many stall time-outs. By default
/// that is a minute, which is what proxies commonly allow.
const STREAMED_STALLS: u32 = 6;
/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_secs(2);

/// Reads all of a body of at most `limit` bytes. `setting` names the flag behind that limit.
pub async fn read_body(
    app: &App,
    headers: &HeaderMap,
    body: Body,
    setting: &str,
    limit: usize,
) -> Result<Bytes, Refusal> {
    let pace = Pace { pause: app.options.stall_timeout, has_lowest_rate: true };
    read(headers, body, setting, limit, pace).await
}

/// The same, for a route that takes a body while it is being made, as a model's tokens are. Such a
/// body declares no length, and may come at any rate.
pub async fn read_streamed_body(
    app: &App,
    headers: &HeaderMap,
    body: Body,
    setting: &str,
    limit: usize,
) -> Result<Bytes, Refusal> {
    let is_streamed = body.size_hint().exact().is_none();
    let pause = app.options.stall_timeout * if is_streamed { STREAMED_STALLS } else { 1 };
    read(headers, body, setting, limit, Pace { pause, has_lowest_rate: !is_streamed }).await
}

/// How slowly a body may come.
struct Pace {
    pause: Duration,
    has_lowest_rate: bool,
}

async fn read(
    headers: &HeaderMap,
    body: Body,
    setting: &str,
    limit: usize,
    pace: Pace,
) -> Result<Bytes, Refusal> {
    if headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        let message = "the body cannot have a Content-Encoding";
        return Err(Refusal::invalid(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    let check = |bytes| check_limit("the body's size in bytes", bytes, setting, limit);
    check(body.size_hint().lower().try_into().unwrap_or(usize::MAX))?;
    let (mut chunks, mut whole) = (body.into_data_stream(), BytesMut::new());
    let first_deadline = Instant::now() + pace.pause;
    let mut deadline = first_deadline;
    while let Some(chunk) = timeout_at(deadline, chunks.next()).await.map_err(|_| stalled())? {
        let chunk = chunk.map_err(unreadable)?;
        check(whole.len() + chunk.len())?;
        if whole.is_empty() && chunks.is_end_stream() {
            return Ok(chunk);
        }
        whole.extend_from_slice(&chunk);
        deadline = Instant::now() + pace.pause;
        if pace.has_lowest_rate {
            let earned = whole.len() as u64 * 1_000 / SLOWEST_BYTES_PER_SECOND;
            deadline = deadline.min(first_deadline + Duration::from_millis(earned));
        }
    }
    Ok(whole.freeze())
}

/// The failure may be the server's own refusal to hold more bytes.
fn unreadable(error: axum::Error) -> Error {
    let mut causes = successors(error.source(), |&cause| cause.source());
    let refusal = causes.find_map(|cause| cause.downcast_ref::<Error>()).cloned();
    refusal.unwrap_or_else(|| Error::invalid(format!("cannot read the body: {error}")))
}

fn stalled() -> Refusal {
    let error = Error::unavailable("the body stalled, or came too slowly (stall-timeout)");
    Refusal { status: StatusCode::REQUEST_TIMEOUT, error }
}

/// A body that is read on for a moment if it is dropped early, or a client that is still sending
/// would never see its refusal. Over HTTP/1, to close a socket with unread bytes resets it. Over
/// HTTP/2 the stream is reset, and curl then discards the reply although RFC 9113 forbids that.
pub struct Lingering(pub Option<Incoming>);

impl HttpBody for Lingering {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Some(body) = &mut self.0 else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(body).poll_frame(context));
        if !matches!(frame, Some(Ok(_))) {
            self.0 = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map_or(SizeHint::with_exact(0), Incoming::size_hint)
    }
}

impl Drop for Lingering {
    fn drop(&mut self) {
        let unread = self.0.take().filter(|body| !body.is_end_stream());
        if let (Some(body), Ok(runtime)) = (unread, tokio::runtime::Handle::try_current()) {
            let mut chunks = Body::new(body).into_data_stream();
            let discard = async move { while let Some(Ok(_)) = chunks.next().await {} };
            runtime.spawn(timeout(LINGER, discard));
        }
    }
}
