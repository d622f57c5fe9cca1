//! Changes one packed value or commit group, and gives it a checksum that passes. The engine may
//! then refuse anything, and must neither panic nor hang.

#![no_main]

use std::sync::Arc;
use std::time::Duration;

use anabranch_engine::maintenance;
use anabranch_fuzz::*;
use anabranch_types::*;

libfuzzer_sys::fuzz_target!(|change: (bool, u8, u16, u8, &[u8])| {
    let (is_packed, row, at, removed, inserted) = change;
    let mut spaces = SAMPLE.clone();
    let rows = &mut spaces[usize::from(is_packed)];
    let row = usize::from(row) % rows.len();
    let (key, stored) = &mut rows[row];
    *stored = forged(key, stored, |value| {
        let at = usize::from(at) % (value.len() + 1);
        value.splice(at..value.len().min(at + usize::from(removed)), inserted.iter().copied());
    });

    let store = Arc::new(store_of(spaces));
    let _ = maintenance::verify(store.clone(), &|_| ());
    let Ok(mut rig) = Stepped::open(store, 4_000) else { return };
    for root in ["packed", "journal"] {
        let _ = rig.view(root, Start::Oldest);
        let _ = rig.run(async |engine| {
            for sequence in [0, 2] {
                let _ = engine.append(NS, batch(root, "p", (2, sequence), vec![text("x")])).await;
            }
            let jobs = ListJobs {
                of: JobsOf::Queue(name(root)),
                states: Vec::new(),
                page: PageRequest::default(),
            };
            let _ = engine.list_jobs(NS, jobs).await;
            engine.list_consumers(NS, ListConsumers::default()).await
        });
        rig.clock.advance(Duration::from_secs(100));
        let _ = rig.run(async |engine| {
            let _ = engine.claim(NS, claim_now(root, 1)).await;
            let cancel = Cancel { stream: stream(root), cascade: true, within: None };
            let _ = engine.cancel(NS, cancel).await;
            engine.delete(NS, Delete { stream: stream(root), stream_id: None, force: true }).await
        });
    }
});
