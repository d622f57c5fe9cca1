//! A push target on loopback, with a header that only the right push key unseals.

use anabranch::{PushTarget, QueueChanges, QueueHandle, TargetChange};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;

use crate::harness::Test;

pub struct Hook(TcpListener);

impl Hook {
    pub async fn of(queue: &QueueHandle) -> Test<Hook> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let target = PushTarget {
            headers: vec![("x-key".into(), "sealed".into())],
            ..PushTarget::new(format!("http://{}/hook", listener.local_addr()?))
        };
        let changes = QueueChanges { target: Some(TargetChange::Set(target)), ..<_>::default() };
        queue.configure(changes).await?;
        Ok(Hook(listener))
    }

    /// For a queue whose target is set already.
    pub fn on(listener: TcpListener) -> Hook {
        Hook(listener)
    }

    pub async fn gets_its_sealed_header(&self) -> Test {
        let mut head = BufReader::new(self.0.accept().await?.0).lines();
        while let Some(line) = head.next_line().await?.filter(|line| !line.is_empty()) {
            if line == "x-key: sealed" {
                return Ok(());
            }
        }
        anyhow::bail!("the delivery lacks the target's header")
    }
}
