//! The streaming append call. One task submits requests as they arrive, while the reply stream
//! awaits their answers in the same order, so many commits' worth can be in flight.

use std::collections::HashSet;
use std::time::Duration;

use anabranch_proto::{Wire, decode_namespace, to_status, v1};
use anabranch_types::{
    Append, AppendSession, Error, ErrorKind, Name, PendingAcks, Result, submit_checked,
};
use futures::{StreamExt, stream};
use tokio::sync::mpsc;
use tonic::{Status, Streaming};

use super::service::{Replies, Service};

/// Past this many, a client that does not take its answers is not read from either.
const UNANSWERED_MESSAGES: usize = 1_024;
/// How long a stopping server goes on reading what the client had sent. To close a socket with
/// unread bytes resets it, and that can destroy the last answers on their way.
const LINGER: Duration = Duration::from_secs(1);

type Requests = Streaming<v1::AppendSessionRequest>;
type Unanswered = mpsc::Sender<Result<PendingAcks, Status>>;

pub fn start(service: Service, requests: Requests) -> Replies<v1::AppendSessionReply> {
    let (unanswered, mut pending) = mpsc::channel(UNANSWERED_MESSAGES);
    tokio::spawn(run(service, requests, unanswered));
    stream::poll_fn(move |cx| pending.poll_recv(cx))
        .then(|acks| async { acks?.await.map(Wire::encode).map_err(to_status) })
        .boxed()
}

async fn run(service: Service, mut requests: Requests, unanswered: Unanswered) {
    let Err(status) = submit_all(&service, &mut requests, &unanswered).await else { return };
    // It takes its turn behind the answers to everything that was submitted.
    if unanswered.send(Err(status)).await.is_ok() && service.stopping.0.is_cancelled() {
        let discard = async { while let Ok(Some(_)) = requests.message().await {} };
        let _ = tokio::time::timeout(LINGER, discard).await;
    }
}

async fn submit_all(
    service: &Service,
    requests: &mut Requests,
    unanswered: &Unanswered,
) -> Result<(), Status> {
    let mut session = None;
    while let Ok(room) = unanswered.reserve().await {
        let next = async {
            tokio::select! {
                request = requests.message() => Ok(request),
                () = unanswered.closed() => Ok(Ok(None)),
            }
        };
        let next = service.stopping.cut(Duration::ZERO, next).await.map_err(to_status)?;
        let Some(request) = next? else { break };
        let session = match &mut session {
            Some(session) => session,
            None => {
                session.insert(Session::open(service, &request.namespace).await.map_err(to_status)?)
            }
        };
        room.send(Ok(session.submit(request).await.map_err(to_status)?));
    }
    Ok(())
}

struct Session {
    namespace: Name,
    appends: Box<dyn AppendSession>,
    /// The lanes of appends that could not be decoded, which the backend therefore never saw.
    stopped_lanes: HashSet<u64>,
}

impl Session {
    async fn open(service: &Service, namespace: &str) -> Result<Session> {
        let namespace = decode_namespace(namespace)?;
        let appends = service.backend.append_session(&namespace).await?;
        Ok(Session { namespace, appends, stopped_lanes: HashSet::new() })
    }

    async fn submit(&mut self, request: v1::AppendSessionRequest) -> Result<PendingAcks> {
        if decode_namespace(&request.namespace)? != self.namespace {
            return Err(Error::invalid("an append session cannot change its namespace"));
        }
        let checked = request.appends.into_iter().map(|append| self.decode(append)).collect();
        submit_checked(self.appends.as_mut(), checked).await
    }

    fn decode(&mut self, append: v1::Append) -> Result<Append> {
        let lane = append.lane;
        if self.stopped_lanes.contains(&lane) {
            return Err(Error::new(
                ErrorKind::Stopped,
                "an earlier batch of this lane was refused",
            ));
        }
        Append::decode(append)
            .inspect_err(|_| self.stopped_lanes.extend((lane != 0).then_some(lane)))
    }
}
