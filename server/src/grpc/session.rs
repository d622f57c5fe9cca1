//! The streaming append calls, plain and framed. One task submits requests as they arrive, while the reply stream
//! awaits their answers in the same order, so many commits' worth can be in flight.

use std::time::Duration;

use anabranch_proto::{SessionRequest, to_status};
use anabranch_types::{Append, CheckedSession, Error, Name, PendingAcks, Refused, Result};
use futures::{StreamExt, stream};
use tokio::sync::mpsc;
use tonic::{Status, Streaming};

use super::replies::Replies;
use crate::access::Pass;
use crate::stopping::Stopping;

/// Past this many, a client that does not take its answers is not read from either.
const UNANSWERED_MESSAGES: usize = 1_024;
/// How long a stopping server goes on reading what the client had sent. To close a socket with
/// unread bytes resets it, and that can destroy the last answers on their way.
const LINGER: Duration = Duration::from_secs(1);

type Unanswered = mpsc::Sender<Result<PendingAcks, Status>>;

pub fn start<R: SessionRequest>(
    pass: Pass,
    stopping: Stopping,
    requests: Streaming<R>,
) -> Replies<R::Reply> {
    let (unanswered, mut pending) = mpsc::channel(UNANSWERED_MESSAGES);
    tokio::spawn(run(pass, stopping, requests, unanswered));
    stream::poll_fn(move |cx| pending.poll_recv(cx))
        .then(|acks| async { acks?.await.map(R::reply).map_err(to_status) })
        .boxed()
}

async fn run(
    pass: Pass,
    stopping: Stopping,
    mut requests: Streaming<impl SessionRequest>,
    unanswered: Unanswered,
) {
    let Err(status) = submit_all(&pass, &stopping, &mut requests, &unanswered).await else {
        return;
    };
    // It takes its turn behind the answers to everything that was submitted.
    if unanswered.send(Err(status)).await.is_ok() && stopping.0.is_cancelled() {
        let discard = async { while let Ok(Some(_)) = requests.message().await {} };
        let _ = tokio::time::timeout(LINGER, discard).await;
    }
}

async fn submit_all(
    pass: &Pass,
    stopping: &Stopping,
    requests: &mut Streaming<impl SessionRequest>,
    unanswered: &Unanswered,
) -> Result<(), Status> {
    let mut session = None;
    let mut expired = std::pin::pin!(pass.expired());
    while let Ok(room) = unanswered.reserve().await {
        let next = async {
            tokio::select! {
                request = requests.message() => Ok(request),
                () = unanswered.closed() => Ok(Ok(None)),
                error = &mut expired => Err(error),
            }
        };
        let next = stopping.cut(Duration::ZERO, next).await.map_err(to_status)?;
        let Some(request) = next? else { break };
        let (namespace, appends) = request.into_appends().map_err(to_status)?;
        let namespace = pass.namespace(namespace);
        let session = match &mut session {
            Some(session) => session,
            None => session.insert(Session::open(pass, &namespace).await.map_err(to_status)?),
        };
        room.send(Ok(session.submit(&namespace, appends).await.map_err(to_status)?));
    }
    Ok(())
}

struct Session {
    namespace: Name,
    appends: CheckedSession,
}

impl Session {
    async fn open(pass: &Pass, namespace: &Name) -> Result<Session> {
        let appends = CheckedSession::new(pass.backend.append_session(namespace).await?);
        Ok(Session { namespace: namespace.clone(), appends })
    }

    async fn submit(
        &mut self,
        namespace: &Name,
        appends: Vec<Result<Append, Refused>>,
    ) -> Result<PendingAcks> {
        if *namespace != self.namespace {
            return Err(Error::invalid("an append session cannot change its namespace"));
        }
        self.appends.submit(appends).await
    }
}
