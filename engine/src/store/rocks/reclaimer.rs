//! Gives disk space back, on a thread of its own.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anabranch_types::{Error, Result};
use parking_lot::Mutex;

use super::database::Database;
use super::journal::Journal;

const INTERVAL: Duration = Duration::from_secs(5);
/// A compaction is followed by a rest this many times as long, which bounds its share of the disk.
const REST_FACTOR: u32 = 10;

/// Dropping it interrupts the database.
pub struct Reclaimer {
    work: Work,
    thread: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

#[derive(Clone)]
struct Work {
    database: Arc<Database>,
    journal: Arc<Mutex<Option<Journal>>>,
    /// Exists while there are deletions to compact, so that a restart does not forget them.
    reminder: PathBuf,
}

impl Reclaimer {
    pub fn start(
        database: Arc<Database>,
        journal: Arc<Mutex<Option<Journal>>>,
        reminder: PathBuf,
    ) -> Result<Reclaimer> {
        let (work, (stop, stopped)) = (Work { database, journal, reminder }, mpsc::channel());
        let own = work.clone();
        let thread = thread::Builder::new()
            .name("anabranch-reclaim".into())
            .spawn(move || own.run(&stopped));
        let thread = thread
            .map_err(|error| Error::unavailable(format!("cannot start a thread: {error}")))?;
        Ok(Reclaimer { work, thread: Some((stop, thread)) })
    }

    pub fn note_deletions(&self) {
        // Without it the space still comes back, with RocksDB's own compactions.
        let _ = File::create(&self.work.reminder);
    }
}

impl Drop for Reclaimer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            self.work.database.interrupt();
            let _ = thread.join();
        }
    }
}

impl Work {
    fn run(&self, stopped: &Receiver<()>) {
        let (mut rested, mut ordinal) = (Instant::now(), 0);
        while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
            self.remove_idle_spares(&mut ordinal);
            let began = Instant::now();
            if began >= rested && fs::remove_file(&self.reminder).is_ok() {
                let reclaimed = self.database.reclaim();
                if reclaimed.is_err() || stopped.try_recv() != Err(mpsc::TryRecvError::Empty) {
                    let _ = File::create(&self.reminder);
                }
                rested = Instant::now() + began.elapsed() * REST_FACTOR;
            }
        }
    }

    /// Spare journal files are kept only while the journal is going through files.
    fn remove_idle_spares(&self, last_ordinal: &mut u64) {
        let is_idle = |journal: &&mut Journal| {
            std::mem::replace(last_ordinal, journal.ordinal()) == journal.ordinal()
        };
        let spares = self.journal.lock().as_mut().filter(is_idle).map(Journal::take_spares);
        for spare in spares.unwrap_or_default() {
            let _ = fs::remove_file(spare);
        }
    }
}
