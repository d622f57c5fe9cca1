//! A disk of a fixed size, which the server or another program fills, and which deletes empty.

use std::fs;
use std::time::Duration;

use anabranch::Client;

use super::machine::Machine;
use super::model::Loss;
use super::{Contents, append, contents, payload, recovered};
use crate::harness::*;

const CAPACITY: usize = 128 * MIB;
const RECORD_BYTES: usize = MIB / 4;
const NO_SPACE: &str = "No space left on device";

/// A server, with what it has acknowledged.
struct Served {
    machine: Machine,
    client: Client,
    stored: Contents,
    appended: usize,
}

impl Served {
    async fn boot(pack_bytes: usize) -> Test<Served> {
        let machine = Machine::boot_with_capacity(pack_bytes, CAPACITY).await?;
        let client = machine.client().await?;
        client.set_retry_time(Duration::ZERO);
        Ok(Served { machine, client, stored: Contents::new(), appended: 0 })
    }

    async fn append(&mut self, stream: &str, bytes: usize) -> Test {
        self.appended += 1;
        append(&self.client, &mut self.stored, stream, payload(self.appended, bytes)).await
    }

    /// Writes to two streams in turn, so that every file holds records of both.
    async fn interleave(&mut self, records: usize) -> Test {
        for stream in ["kept", "dropped", "dropped"].into_iter().cycle().take(records) {
            self.append(stream, RECORD_BYTES).await?;
        }
        Ok(())
    }

    async fn restart(&mut self) -> Test {
        self.machine.kill().await?;
        self.machine.start().await?;
        self.client = self.machine.client().await?;
        self.client.set_retry_time(Duration::ZERO);
        Ok(())
    }

    async fn refuses_writes_and_serves_reads(&self) -> Test {
        refused!(self.client.stream("tiny")?.producer().append(&1).await, Unavailable, NO_SPACE);
        assert!(!self.machine.is_healthy().await?);
        assert!(contents(&self.client).await? == self.stored);
        Ok(())
    }

    async fn delete(&mut self) -> Test {
        self.client.stream("dropped")?.delete().await?;
        self.stored.remove("dropped");
        Ok(())
    }

    /// A compaction may borrow the space again for a moment, so the appends are retried.
    async fn heals_and_takes(mut self, bytes: usize) -> Test {
        self.machine.becomes_healthy().await?;
        self.client.set_retry_time(MINUTE);
        for _ in 0..bytes / RECORD_BYTES {
            self.append("after", RECORD_BYTES).await?;
        }
        self.machine.cut_power(Loss::Everything).await?;
        assert!(recovered(&self.machine.data()).await? == self.stored);
        Ok(())
    }
}

#[test]
fn a_server_that_fills_its_disk_takes_a_delete_and_heals_with_no_restart() -> Test {
    run(async {
        let mut served = Served::boot(4 * MIB).await?;
        let filled = served.interleave(CAPACITY / RECORD_BYTES).await;
        let filled = filled.map_err(|error| error.downcast::<anabranch::Error>().unwrap());
        refused!(filled, Unavailable, NO_SPACE);
        assert!(contents(&served.client).await? == served.stored);
        let dropped_bytes = served.stored["dropped"].1.len() * RECORD_BYTES;
        assert!(dropped_bytes > CAPACITY / 3, "{dropped_bytes}");
        served.delete().await?;
        served.heals_and_takes(dropped_bytes * 3 / 4).await
    })
}

#[test]
fn on_a_disk_that_another_program_filled_a_server_starts_takes_a_trim_and_heals() -> Test {
    run(async {
        let mut served = Served::boot(4 * MIB).await?;
        served.interleave(180).await?;
        served.machine.stop_cleanly().await?;
        // The second time, the other program also takes what the server has left free since.
        for _ in 0..2 {
            served.machine.fill_disk()?;
            served.restart().await?;
            served.refuses_writes_and_serves_reads().await?;
        }
        served.client.stream("dropped")?.trim(119).await?;
        let (floor, retained) = served.stored.get_mut("dropped").unwrap();
        *floor = retained.drain(..119).count() as u64;
        served.heals_and_takes(12 * MIB).await
    })
}

#[test]
fn the_reserve_has_room_to_pack_a_journal_that_is_larger_than_its_resting_size() -> Test {
    run(async {
        let mut served = Served::boot(100 * MIB).await?;
        for _ in 0..10 {
            served.append("kept", 3 * MIB).await?;
        }
        served.interleave(3).await?;
        served.machine.fill_disk()?;
        served.delete().await?;
        served.heals_and_takes(MIB).await
    })
}

#[test]
fn writes_resume_once_the_other_program_gives_the_space_back() -> Test {
    run(async {
        let mut served = Served::boot(4 * MIB).await?;
        served.interleave(3).await?;
        let filler = served.machine.fill_disk()?;
        served.refuses_writes_and_serves_reads().await?;
        fs::remove_file(filler)?;
        served.heals_and_takes(MIB).await
    })
}
