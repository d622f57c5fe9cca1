//! Deals one store's namespaces out over several empty stores.
//!
//! Nothing refers from one namespace to another, so rows move as they are, with their ids and
//! stamps. Every part gets the secret, the checkpoint and the runs, so positions stay good.

use std::sync::Arc;

use anabranch_types::{Error, JobId, Name, Result};
use bytes::Bytes;
use foldhash::HashMap;
use serde::de::DeserializeOwned;

use super::closed;
use super::overlay::Overlay;
use crate::commit;
use crate::schema::keys;
use crate::schema::kinds::{self, Belonging};
use crate::schema::{
    Chore, ForkNode, Head, Job, PushQueue, Queue, QueueName, Reference, ScheduleName, Sweep, Watch,
    codec, successor,
};
use crate::state::paging::PAGE_BYTES;
use crate::store::{Budget, KeyRange, Space, Store, WriteBatch, every_key};

const BATCH_BYTES: usize = 16 << 20;

/// `part_of` gives an index into `parts`. `progress` is told of bytes as they are copied.
pub fn split(
    source: Arc<dyn Store>,
    parts: &[Arc<dyn Store>],
    part_of: &dyn Fn(&Name) -> usize,
    progress: &dyn Fn(u64),
) -> Result<()> {
    let mut source = Source::open(source)?;
    let owners = Owners::learn(&mut source, part_of)?;
    let (mut batches, mut bytes) = (vec![WriteBatch::default(); parts.len()], 0);
    let flush = |batches: &mut [WriteBatch]| {
        let mut filled = parts.iter().zip(batches).filter(|(_, batch)| !batch.rows.is_empty());
        filled.try_for_each(|(part, batch)| part.write(Space::Packed, std::mem::take(batch)))
    };
    source.for_each(every_key(), |key, stored| {
        let wanted_by = match owners.of(key, stored)? {
            Owner::Every => 0..parts.len(),
            Owner::Part(part) => part..part + 1,
            Owner::Gone => 0..0,
        };
        for batch in &mut batches[wanted_by] {
            batch.rows.push((key.clone(), Some(stored.clone())));
        }
        progress(stored.len() as u64);
        bytes += key.len() + stored.len() + size_of::<(Bytes, Bytes)>();
        if bytes >= BATCH_BYTES {
            bytes = 0;
            flush(&mut batches)?;
        }
        Ok(())
    })?;
    flush(&mut batches)
}

/// A store's packed rows as they would be with its journal packed too.
struct Source {
    store: Arc<dyn Store>,
    journal: Overlay,
}

impl Source {
    fn open(store: Arc<dyn Store>) -> Result<Source> {
        commit::open_store(&*store)?;
        let (journal, is_whole) = closed::unpacked(&store)?;
        is_whole.map(|()| Source { store, journal: Overlay::new(journal) })
    }

    fn for_each(
        &mut self,
        mut rest: KeyRange,
        mut visit: impl FnMut(&Bytes, &Bytes) -> Result<()>,
    ) -> Result<()> {
        let mut take = |key, stored| visit(&key, &stored);
        self.journal.seek(&rest.start);
        while let rows = self.store.scan(Space::Packed, &rest, Budget::bytes(PAGE_BYTES))?
            && let Some((last, _)) = rows.last()
        {
            rest.start = successor(last);
            rows.into_iter()
                .try_for_each(|(key, stored)| self.journal.add(key, stored, &mut take))?;
        }
        self.journal.finish_before(&rest.end, &mut take)
    }
}

enum Owner {
    Every,
    Part(usize),
    /// The row is left over from a stream or queue that was deleted, and nothing can reach it.
    Gone,
}

struct Owners<'a> {
    part_of: &'a dyn Fn(&Name) -> usize,
    /// Streams, jobs, queues and sweeps take their ids from one sequence.
    by_id: HashMap<u64, usize>,
}

impl<'a> Owners<'a> {
    fn learn(source: &mut Source, part_of: &'a dyn Fn(&Name) -> usize) -> Result<Owners<'a>> {
        let mut by_id = HashMap::default();
        let mut note = |id, namespace: Name| {
            by_id.insert(id, part_of(&namespace));
            Ok(())
        };
        for heads in keys::all_heads() {
            source.for_each(heads.all().range, |key, stored| {
                note(value::<Head>(key, stored)?.id.0, keys::namespace_of(key)?)
            })?;
        }
        source.for_each(keys::fork_nodes().all().range, |key, stored| {
            note(keys::first_number(key), value::<ForkNode>(key, stored)?.address.namespace)
        })?;
        source.for_each(keys::all_queues().all().range, |key, stored| {
            note(value::<Queue>(key, stored)?.id.0, keys::namespace_of(key)?)
        })?;
        source.for_each(keys::all_jobs().all().range, |key, stored| {
            value(key, stored).and_then(|job: Job| note(job.id.0, job.namespace))
        })?;
        source.for_each(keys::all_sweeps().all().range, |key, stored| {
            value(key, stored).and_then(|sweep: Sweep| note(sweep.id.0, sweep.namespace))
        })?;
        Ok(Owners { part_of, by_id })
    }

    fn of(&self, key: &[u8], stored: &[u8]) -> Result<Owner> {
        Ok(match kinds::belonging(key).ok_or_else(|| unknown(key))? {
            Belonging::WholeStore => Owner::Every,
            Belonging::Namespace => self.of_namespace(&keys::namespace_of(key)?),
            Belonging::Id => self.of_id(keys::first_number(key)),
            // A deleted stream's references stay until they have been swept, with their jobs.
            Belonging::Reference => match self.of_id(keys::first_number(key)) {
                Owner::Gone => self.of_id(value::<Reference>(key, stored)?.id.0),
                owner => owner,
            },
            Belonging::Target => self.of_namespace(&value::<PushQueue>(key, stored)?.namespace),
            Belonging::DelayAlarm => self.of_namespace(&value::<QueueName>(key, stored)?.namespace),
            Belonging::TickAlarm => {
                self.of_namespace(&value::<ScheduleName>(key, stored)?.namespace)
            }
            Belonging::Chore => self.of_chore(value(key, stored)?),
            Belonging::Watch => self.of_id(value::<Watch>(key, stored)?.job.0),
            Belonging::JobIndex => self.of_id(value::<JobId>(key, stored)?.0),
        })
    }

    fn of_chore(&self, chore: Chore) -> Owner {
        match chore {
            Chore::ExpireJob(job) | Chore::TimeOut(job, _) | Chore::FindDeadlock(job) => {
                self.of_id(job.0)
            }
            Chore::Sweep(sweep) => self.of_id(sweep.0),
            // Its stream may be gone, and it does nothing where it finds no references.
            Chore::Release { .. } | Chore::CancelSpawned(_) => Owner::Every,
            Chore::Reclaim(pass) => self.of_id(pass.stream.0),
            Chore::ForgetReceipt(queue, _) => self.of_id(queue.0),
            Chore::ForgetGroup(group) => self.of_id(group.queue.0),
            Chore::EnforceAgeLimit(limit) => self.of_namespace(&limit.namespace),
            Chore::TidyFeed(pass) => self.of_namespace(&pass.namespace),
            Chore::Prune(pass) => self.of_namespace(&pass.address.namespace),
            Chore::Wake(pass) => self.of_namespace(&pass.address.namespace),
            Chore::ExpireStream(address, _) | Chore::DeleteChildren { job: address, .. } => {
                self.of_namespace(&address.namespace)
            }
        }
    }

    fn of_namespace(&self, namespace: &Name) -> Owner {
        Owner::Part((self.part_of)(namespace))
    }

    fn of_id(&self, id: u64) -> Owner {
        self.by_id.get(&id).map_or(Owner::Gone, |part| Owner::Part(*part))
    }
}

fn value<V: DeserializeOwned>(key: &[u8], stored: &[u8]) -> Result<V> {
    codec::open(key, stored)
}

fn unknown(key: &[u8]) -> Error {
    Error::corrupt(format!("cannot tell the namespace of the key {}", key.escape_ascii()))
}
