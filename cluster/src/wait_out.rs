//! Tells a live server from a dead one, for a newcomer that cannot run beside it.

use std::collections::HashMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anabranch_types::Result;

use crate::lease::Beats;
use crate::postgres::Connection;
use crate::postgres::roster::{self, ServerRow};

/// Between two looks at the servers that are in the way.
const PAUSE: Duration = Duration::from_millis(100);

/// Returns once `in_the_way` lists no server, and evicts each whose lease runs out meanwhile. A
/// server that renews its lease is alive, and `refuse` gives the error for it.
pub fn wait_out(
    connection: &mut Connection,
    timeout: Duration,
    in_the_way: impl Fn(&mut Connection) -> Result<Vec<ServerRow>>,
    refuse: impl Fn(&ServerRow) -> Result<()>,
) -> Result<()> {
    let (mut beats, mut first_beats) = (Beats::default(), HashMap::new());
    loop {
        let servers = in_the_way(connection)?;
        if servers.is_empty() {
            return Ok(());
        }
        for server in &servers {
            let first_beat = first_beats.entry(server.id.clone()).or_insert_with(|| {
                let ServerRow { address, lease, .. } = server;
                tracing::info!(address, ?lease, "waiting to see whether a server is alive");
                server.beat
            });
            if *first_beat != server.beat {
                refuse(server)?;
            }
        }
        for server in beats.lapsed(&servers, Instant::now()) {
            roster::evict(connection, timeout, server)?;
        }
        sleep(PAUSE);
    }
}
