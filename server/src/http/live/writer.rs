//! Writes the body of a live response. While it is idle it holds no buffer, and only an update,
//! its heartbeat or its end wakes it.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use anabranch_types::{Error, Result};
use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderName, HeaderValue};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use serde::Serialize;

use super::event::{EMPTY_COMMENT, Event};
use super::heartbeat::Heartbeat;
use crate::access::Pass;
use crate::app::App;
use crate::json::write_on_one_line;
use crate::stopping::Stopping;

/// A proxy that compresses or buffers would hold events back.
const UNBUFFERED: [(HeaderName, HeaderValue); 2] = [
    (CACHE_CONTROL, HeaderValue::from_static("no-cache, no-store, no-transform")),
    (HeaderName::from_static("x-accel-buffering"), HeaderValue::from_static("no")),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    /// JSON Lines.
    Lines,
    /// Server-sent events.
    Events,
}

impl Framing {
    pub fn media_type(self) -> &'static str {
        match self {
            Framing::Lines => "application/x-ndjson",
            Framing::Events => "text/event-stream",
        }
    }

    /// Without the charset, Python's requests reads events as Latin-1 and does not decode lines.
    pub fn content_type(self) -> &'static str {
        match self {
            Framing::Lines => "application/x-ndjson; charset=utf-8",
            Framing::Events => "text/event-stream; charset=utf-8",
        }
    }

    /// Writes one event, or one line, which has neither the name nor the id.
    pub fn write(
        self,
        piece: &mut Vec<u8>,
        name: Option<&str>,
        id: Option<impl Display>,
        data: &impl Serialize,
    ) -> io::Result<()> {
        if self == Framing::Lines {
            write_on_one_line(piece, data)?;
            return piece.write_all(b"\n");
        }
        let mut event = Event::begin(piece, name);
        if let Some(id) = id {
            event.id(id)?;
        }
        event.json(data)?;
        event.end();
        Ok(())
    }

    /// Proxies drop a silent connection, and only a write finds a client that has gone.
    pub fn heartbeat(self) -> Bytes {
        Bytes::from_static(match self {
            // A space adds no line for a reader to trip over.
            Framing::Lines => b" ",
            Framing::Events => EMPTY_COMMENT,
        })
    }
}

/// Turns the updates of one response into the bytes of its protocol.
pub trait Render: Send + 'static {
    type Update: Send;

    fn framing(&self) -> Framing;

    /// Takes what a [`Step::Wait`] brought. An error is the last thing that it is given: the
    /// updates failed, the server is stopping or the token has expired.
    fn accept(&mut self, update: Result<Self::Update>);

    /// Is called whenever the connection has room, so a large update can be rendered in pieces.
    fn next_step(&mut self) -> Step;
}

pub enum Step {
    /// The bytes are not copied, so many responses can send the same ones.
    Send(Bytes),
    /// All that was accepted has been sent.
    Wait,
    End,
    /// Ends the body improperly, so that even a client that reads none of it sees a failure.
    BreakOff,
}

type Updates<T> = BoxStream<'static, Result<T>>;

/// Sends `updates` for as long as the server runs and `pass` is good. The pass is checked here, so
/// the updates may come from a read that is shared and checks no token.
pub fn respond<R: Render>(
    app: &App,
    pass: Option<Pass>,
    updates: Updates<R::Update>,
    render: R,
) -> Response {
    let content_type = HeaderValue::from_static(render.framing().content_type());
    let writer = Writer::new(&app.stopping, app.options.keepalive, pass, updates, render);
    ([(CONTENT_TYPE, content_type)], UNBUFFERED, writer.into_body()).into_response()
}

struct Writer<R: Render> {
    render: R,
    updates: Updates<R::Update>,
    heartbeat: Heartbeat,
    pass: Option<Pass>,
    /// Waits for the shutdown or the token's expiry. It is `None` once there has been an error.
    cut: Option<BoxFuture<'static, Error>>,
}

impl<R: Render> Writer<R> {
    fn new(
        stopping: &Stopping,
        keepalive: Duration,
        pass: Option<Pass>,
        updates: Updates<R::Update>,
        render: R,
    ) -> Writer<R> {
        let stopped = stopping.stopped();
        let pass = pass.filter(Pass::can_expire);
        let cut: BoxFuture<_> = match pass.clone() {
            None => Box::pin(stopped),
            Some(pass) => Box::pin(async move {
                tokio::select! {
                    biased;
                    error = stopped => error,
                    error = pass.expired() => error,
                }
            }),
        };
        Writer { render, updates, heartbeat: Heartbeat::new(keepalive), pass, cut: Some(cut) }
    }

    fn into_body(self) -> Body {
        Body::from_stream(stream::try_unfold(Box::new(self), |mut writer| async {
            io::Result::Ok(writer.next_piece().await?.map(|piece| (piece, writer)))
        }))
    }

    async fn next_piece(&mut self) -> io::Result<Option<Bytes>> {
        loop {
            let cut = match (self.render.next_step(), &mut self.cut) {
                (Step::Send(piece), _) => return Ok(Some(piece)),
                (Step::End, _) | (Step::Wait, None) => return Ok(None),
                (Step::BreakOff, _) => {
                    // This lets the connection send what it has.
                    tokio::task::yield_now().await;
                    return Err(io::ErrorKind::ConnectionAborted.into());
                }
                (Step::Wait, Some(cut)) => cut,
            };
            let update = tokio::select! {
                biased;
                error = cut => Err(error),
                update = self.heartbeat.or(self.updates.next()) => match update {
                    None => return Ok(Some(self.render.framing().heartbeat())),
                    Some(None) => Err(Error::unavailable("the follow was cut off")),
                    Some(Some(update)) => update,
                },
            };
            // The wait for the expiry does not notice a clock that jumps.
            let update = self.pass.as_ref().map_or(Ok(()), Pass::check_time).and(update);
            if update.is_err() {
                self.cut = None;
            }
            self.render.accept(update);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use futures::FutureExt;

    use super::*;

    /// Sends each update as it is, and an error as its message.
    #[derive(Default)]
    struct Verbatim(VecDeque<Bytes>);

    impl Render for Verbatim {
        type Update = Vec<Bytes>;

        fn framing(&self) -> Framing {
            Framing::Events
        }

        fn accept(&mut self, update: Result<Vec<Bytes>>) {
            self.0.extend(update.unwrap_or_else(|error| vec![error.message().to_owned().into()]));
        }

        fn next_step(&mut self) -> Step {
            self.0.pop_front().map_or(Step::Wait, Step::Send)
        }
    }

    #[tokio::test]
    async fn a_shutdown_comes_between_two_updates_and_shared_bytes_are_not_copied() {
        let (stopping, shared) = (Stopping::default(), Bytes::from(b"first".to_vec()));
        let updates = stream::repeat(Ok(vec![shared.clone(), "second".into()])).boxed();
        let mut writer = Writer::new(&stopping, Duration::MAX, None, updates, Verbatim::default());
        let mut next = || writer.next_piece().now_or_never().unwrap().unwrap();
        assert_eq!(next().unwrap().as_ptr(), shared.as_ptr());
        stopping.0.cancel();
        assert_eq!(next().unwrap(), "second");
        assert_eq!(next().unwrap(), "the server is shutting down");
        assert_eq!(next(), None);
    }
}
