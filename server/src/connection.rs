//! One connection: which protocol it speaks, and where each of its requests goes.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use anabranch_proto::{CONNECTION_WINDOW_BYTES, MAX_FRAME_BYTES};
use anabranch_types::Result;
use axum::Router;
use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, Request, Version};
use axum::response::Response;
use futures::future::{self, TryFutureExt};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::Watcher;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tower_service::Service;

use crate::admission::{Call, ConnectionSlot, Reply};
use crate::http::{App, Lingering, check_local};
use crate::{ServerOptions, grpc, http, peers};

/// How far one call's requests may run ahead of the server: room for a full pipeline of appends.
const CALL_WINDOW_BYTES: u32 = 4 << 20;
/// A client has one connection, and each follow and each waiting worker is a call on it.
const CALLS_PER_CONNECTION: u32 = 100_000;
/// Room for a wide follow's position of format 1 in `Last-Event-ID`.
const HEADER_BYTES: u32 = 256 << 10;

/// What the connections of a server share.
pub struct Connections {
    app: App,
    protocol: Builder<TokioExecutor>,
    grpc: Routers,
    http: Routers,
}

/// Where the requests of one protocol go.
struct Routers {
    admitted: Router,
    /// Takes a request that was not admitted, with the error as an extension.
    refused: Router,
}

impl Connections {
    pub fn new(app: &App) -> Result<Connections> {
        Ok(Connections {
            app: app.clone(),
            protocol: protocol(&app.options),
            grpc: Routers { admitted: grpc::routes(app)?, refused: grpc::refusals() },
            http: Routers { admitted: http::routes(app), refused: http::refusals(app) },
        })
    }

    pub async fn serve(
        self: Arc<Self>,
        socket: TcpStream,
        slot: ConnectionSlot,
        shutdown: Watcher,
    ) {
        // It fails only on a connection that is broken already.
        let _ = socket.set_nodelay(true);
        let Some(tls) = &self.app.options.tls else {
            return self.speak(socket, &slot, shutdown).await;
        };
        // Boxed, so that a plain connection's task holds no room for TLS.
        Box::pin(async {
            let handshake = Box::pin(tls.accept(socket));
            let handshake = tokio::time::timeout(self.app.options.stall_timeout, handshake);
            match self.app.stopping.0.run_until_cancelled(handshake).await {
                Some(Ok(Ok(socket))) => self.speak(Box::new(socket), &slot, shutdown).await,
                Some(Ok(Err(error))) => tracing::debug!(%error, "a TLS handshake failed"),
                Some(Err(_)) | None => {}
            }
        })
        .await;
    }

    async fn speak<S>(&self, socket: S, slot: &ConnectionSlot, shutdown: Watcher)
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let has_asked = AtomicBool::new(false);
        let service = service_fn(|request| {
            has_asked.store(true, Ordering::Relaxed);
            self.answer(slot, request)
        });
        // Each protocol has its own time-outs, but none covers the wait to learn which it is.
        let mut patience = pin!(Some(tokio::time::sleep(self.app.options.stall_timeout)));
        let never_asks = future::poll_fn(|context| {
            if has_asked.load(Ordering::Relaxed) {
                patience.set(None);
            }
            patience.as_mut().as_pin_mut().map_or(Poll::Pending, |timer| timer.poll(context))
        });
        tokio::select! {
            biased;
            _ = shutdown.watch(self.protocol.serve_connection(TokioIo::new(socket), service)) => {}
            () = never_asks => {}
            () = slot.time_up() => {}
        }
    }

    /// The one way in: every request is admitted or refused here, and then goes to a router.
    fn answer(
        &self,
        slot: &ConnectionSlot,
        request: Request<Incoming>,
    ) -> impl Future<Output = Result<Response<Reply>, Infallible>> + use<> {
        let is_http2 = request.version() == Version::HTTP_2;
        let content_type = request.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
        let is_grpc =
            is_http2 && content_type.is_some_and(|it| it.starts_with(b"application/grpc"));
        let mut request = request
            .map(|body| if is_grpc { Body::new(body) } else { Body::new(Lingering(Some(body))) });
        let routers = if is_grpc { &self.grpc } else { &self.http };
        let (router, call) = match self.admit(slot, &mut request, is_grpc) {
            Ok(call) => (&routers.admitted, Some(call)),
            Err(error) => {
                request.extensions_mut().insert(error);
                (&routers.refused, None)
            }
        };
        // An axum router is always ready, so it is called without `poll_ready`.
        router.clone().call(request).map_ok(move |mut response| {
            if !is_grpc {
                let never = HeaderValue::from_static("nosniff");
                response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, never);
            }
            response.map(|body| Reply::new(body, call))
        })
    }

    /// An HTTP request is let through without a good token, so that its route can refuse it in the
    /// form of that route's protocol. It is counted as a stranger's.
    fn admit(
        &self,
        slot: &ConnectionSlot,
        request: &mut Request<Body>,
        is_grpc: bool,
    ) -> Result<Call> {
        let (app, is_open) = (&self.app, self.app.access.secret.is_none());
        if is_open {
            check_local(request, &app.options.allowed_origins)?;
        }
        if !is_grpc || !grpc::needs_token(request.uri().path()) {
            return match is_open || http::verify_token(app, request) {
                true => app.admission.admit(slot, request, is_grpc),
                false => app.admission.admit_stranger(slot, request),
            };
        }
        match peers::admit(app, request.headers()) {
            Ok(pass) => {
                request.extensions_mut().insert(pass);
                app.admission.admit(slot, request, is_grpc)
            }
            Err(refusal) => {
                // The call is counted, and is told of its token whether or not there was room.
                drop(app.admission.admit_stranger(slot, request));
                Err(refusal)
            }
        }
    }
}

fn protocol(options: &ServerOptions) -> Builder<TokioExecutor> {
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(options.idle_timeout);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(options.keepalive)
        .keep_alive_timeout(options.keepalive)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .initial_stream_window_size(CALL_WINDOW_BYTES)
        .max_frame_size(MAX_FRAME_BYTES)
        .max_header_list_size(HEADER_BYTES)
        .max_concurrent_streams(CALLS_PER_CONNECTION)
        .max_pending_accept_reset_streams(CALLS_PER_CONNECTION as usize);
    builder
}
