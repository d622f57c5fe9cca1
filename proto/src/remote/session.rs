//! The streaming append call. Replies come in the order of the requests, so a queue pairs them.

use anabranch_types::{Ack, Append, AppendSession, Error, ErrorKind, Name, PendingAcks, Result};
use async_trait::async_trait;
use futures::{FutureExt, StreamExt, future, stream};
use tokio::sync::{mpsc, oneshot};
use tonic::Streaming;

use super::channel::GrpcChannel;
use super::failure::{Effect, Peer};
use crate::convert::{decode_acks, encode_appends};
use crate::v1::{self, anabranch_client::AnabranchClient};

/// Messages that wait for the connection. A short queue lets the caller coalesce instead.
const QUEUED_MESSAGES: usize = 4;

type Waiter = oneshot::Sender<Result<Vec<Result<Ack>>>>;

pub struct RemoteSession {
    namespace: Name,
    peer: Peer,
    requests: mpsc::Sender<v1::AppendFrame>,
    /// One for each unanswered message, so HTTP/2's windows bound it.
    waiters: mpsc::UnboundedSender<(usize, Waiter)>,
}

impl RemoteSession {
    pub async fn open(
        mut client: AnabranchClient<GrpcChannel>,
        peer: Peer,
        namespace: &Name,
    ) -> Result<Self> {
        let (requests, mut outgoing) = mpsc::channel(QUEUED_MESSAGES);
        // A server that has ended the call waits for this side to end too.
        let (open, ended) = oneshot::channel::<()>();
        let outgoing = stream::poll_fn(move |cx| outgoing.poll_recv(cx)).take_until(ended);
        let replies = match client.append_frames(peer.bearer.request(outgoing)).await {
            Ok(replies) => replies,
            Err(status) => return Err(peer.explain(Effect::None, status).await),
        };
        let (waiters, unanswered) = mpsc::unbounded_channel();
        tokio::spawn(deliver(replies.into_inner(), unanswered, peer.clone()).map(|()| drop(open)));
        Ok(RemoteSession { namespace: namespace.clone(), peer, requests, waiters })
    }
}

#[async_trait]
impl AppendSession for RemoteSession {
    /// Even a session that has ended fails through the pending answers, never here, so that the
    /// caller meets the answers to its earlier messages first.
    async fn submit(&mut self, appends: Vec<Append>) -> Result<PendingAcks> {
        let room = tokio::select! {
            biased;
            room = self.requests.reserve() => room.ok(),
            () = self.waiters.closed() => None,
        };
        let (waiter, answers) = oneshot::channel();
        let Some(room) = room.filter(|_| self.waiters.send((appends.len(), waiter)).is_ok()) else {
            return Ok(Box::pin(future::err(unsent(&self.peer))));
        };
        room.send(encode_appends(&self.namespace, appends));
        let peer = self.peer.clone();
        Ok(Box::pin(async move {
            answers.await.unwrap_or_else(|_| Err(peer.failed(Effect::Write, "the client stopped")))
        }))
    }
}

fn unsent(peer: &Peer) -> Error {
    peer.failed(Effect::None, "the append session had ended")
}

/// Hands each reply to the oldest waiter, and at last the call's failure to those that are left.
async fn deliver(
    mut replies: Streaming<v1::AckFrame>,
    mut unanswered: mpsc::UnboundedReceiver<(usize, Waiter)>,
    peer: Peer,
) {
    let out_of_step = || peer.failed(Effect::Write, "the answers do not match the appends");
    let mut error = loop {
        let reply = match replies.message().await {
            Ok(Some(reply)) => reply,
            Ok(None) => break peer.failed(Effect::Write, "the append session was cut off"),
            Err(status) => break peer.explain(Effect::Write, status).await,
        };
        match (unanswered.try_recv(), decode_acks(reply)) {
            (Ok((count, waiter)), Ok(answers)) if answers.len() == count => {
                let _ = waiter.send(Ok(answers));
            }
            (Ok((_, waiter)), _) => {
                let _ = waiter.send(Err(out_of_step()));
                break out_of_step();
            }
            (Err(_), _) => break out_of_step(),
        }
    };
    unanswered.close();
    while let Some((_, waiter)) = unanswered.recv().await {
        let _ = waiter.send(Err(error.clone()));
        // Only the oldest message was too large. The server read none behind it.
        if *error.kind() == ErrorKind::TooLarge {
            error = unsent(&peer);
        }
    }
}
