//! Power cuts, which lose what was not synced. Killing a process does not.

use anabranch::{Batch, StreamHandle};
use anyhow::{Context, ensure};
use fastrand::Rng;
use futures::future::try_join_all;
use futures::stream;
use tokio::sync::watch;

use super::machine::Machine;
use super::model::{Change, Loss, changes};
use super::{Contents, append, payload, recovered};
use crate::harness::*;

/// What the store must hold, from when a write was sent and from when it was acknowledged.
struct State {
    sent: usize,
    acknowledged: usize,
    contents: Contents,
}

/// Appends, trims and deletes, one at a time. Packs run beside them.
async fn work(machine: &Machine, writes: usize, bytes: usize) -> Test<Vec<State>> {
    let (client, mut stored) = (machine.client().await?, Contents::new());
    let mut states = vec![State { sent: 0, acknowledged: 0, contents: stored.clone() }];
    append(&client, &mut stored, "kept", payload(0, bytes)).await?;
    states.push(State { sent: 0, acknowledged: machine.now(), contents: stored.clone() });
    for number in 1..writes {
        let (sent, name) = (machine.now(), ["a", "b"][number % 2]);
        let stream = client.stream(name)?;
        if number % 11 == 0 {
            stream.delete().await?;
            stored.remove(name);
        } else if number % 5 == 0 {
            let (floor, retained) = stored.get_mut(name).unwrap();
            *floor += retained.drain(..retained.len() - 1).count() as u64;
            stream.trim(*floor).await?;
        } else {
            // Small ones stay in table files, and large ones go to blob files.
            append(&client, &mut stored, name, payload(number, bytes >> (number % 3))).await?;
        }
        states.push(State { sent, acknowledged: machine.now(), contents: stored.clone() });
    }
    Ok(states)
}

/// Goes back over a run, and cuts the power after each change that `is_of_interest`, given the
/// next. Fails at the first cut that leaves anything but what the client was promised.
async fn cut_at_each_step(
    mut machine: Machine,
    states: &[State],
    is_of_interest: impl Fn(&Change, Option<&Change>) -> bool,
) -> Test<usize> {
    let ((mut disk, trace), image) = (machine.history().await?, tempfile::tempdir()?);
    let (changes, mut cuts) = (changes(&trace), 0);
    for (step, change) in changes.iter().enumerate() {
        disk.apply(change);
        let next = changes.get(step + 1);
        if !is_of_interest(change, next) {
            continue;
        }
        // To lose everything is worst just before a sync, when the most has been promised.
        let is_worst = next.is_none_or(|next| next.kind == "sync");
        let torn = Loss::Some(Rng::with_seed(step as u64));
        for loss in [torn].into_iter().chain(is_worst.then_some(Loss::Everything)) {
            let when = format!("a cut after step {step}, a {} of {}", change.kind, change.path);
            disk.cut_power(image.path(), loss)?;
            let found = recovered(&image.path().join("data")).await.context(when.clone())?;
            let promised = states.iter().rposition(|state| state.acknowledged <= change.end);
            let mut possible = states[promised.unwrap()..].iter();
            let is_right = |state: &State| state.sent <= change.end && state.contents == found;
            ensure!(possible.any(is_right), "{when} lost a write, or brought one back");
            cuts += 1;
        }
    }
    Ok(cuts)
}

#[test]
fn a_power_cut_at_any_step_of_commits_and_packs_loses_nothing_and_undoes_no_delete() -> Test {
    run(async {
        let machine = Machine::boot(6_000).await?;
        let states = work(&machine, 24, 4_000).await?;
        let packs = std::fs::read_dir(machine.data().join("packed"))?;
        assert!(packs.flatten().any(|file| file.path().extension() == Some("blob".as_ref())));
        // Of a run of writes to one file the last is enough, since any of them may be torn.
        let ends_a_run = |change: &Change, next: Option<&Change>| {
            !next.is_some_and(|next| next.kind == "write" && next.path == change.path)
        };
        let cuts = cut_at_each_step(machine, &states, ends_a_run).await?;
        println!("{cuts} power cuts");
        assert!(cuts > 200);
        Ok(())
    })
}

#[test]
fn a_power_cut_at_any_step_of_a_clean_stop_and_the_next_start_raises_no_false_alarm() -> Test {
    run(async {
        let mut machine = Machine::boot(MIB).await?;
        let mut states = work(&machine, 3, 100).await?;
        let (stopping, mut stored) = (machine.now(), states.last().unwrap().contents.clone());
        machine.stop_cleanly().await?;
        machine.start().await?;
        let sent = machine.now();
        append(&machine.client().await?, &mut stored, "kept", payload(9, 100)).await?;
        states.push(State { sent, acknowledged: machine.now(), contents: stored });
        machine.stop_cleanly().await?;
        assert!(cut_at_each_step(machine, &states, |change, _| change.end > stopping).await? > 20);
        Ok(())
    })
}

/// Writes enough to have journal files reused, after which only the packs hold the first records.
async fn cut_as_journal_files_are_reused(ignored_syncs: Option<&str>) -> Test {
    let machine = Machine::boot(2 * MIB).await?;
    ignored_syncs.map_or(Ok(()), |paths| machine.fault("ignore-syncs", paths))?;
    let states = work(&machine, 26, 2 * MIB).await?;
    let files = std::fs::read_dir(machine.data().join("journal"))?.flatten();
    let files = files.filter(|file| file.path().extension() == Some("log".as_ref())).count();
    let begins_a_file = |change: &Change| {
        change.end > states[1].acknowledged
            && change.path.contains("/journal")
            && (change.kind == "rename" || (change.kind == "write" && change.at <= 20))
    };
    let headers = std::cell::Cell::new(1);
    let is_of_interest = |change: &Change, next: Option<&Change>| {
        let is_header = begins_a_file(change)
            && (change.kind, change.at) == ("write", 0)
            && !change.path.ends_with("/END");
        headers.set(headers.get() + usize::from(is_header));
        next.is_none() || begins_a_file(change)
    };
    cut_at_each_step(machine, &states, is_of_interest).await?;
    assert!(headers.get() > files, "no journal file was reused");
    Ok(())
}

#[test]
fn a_power_cut_as_the_journal_begins_or_reuses_a_file_loses_nothing() -> Test {
    run(cut_as_journal_files_are_reused(None))
}

#[test]
fn without_the_syncs_of_the_journal_a_power_cut_loses_what_was_acknowledged() -> Test {
    run(async {
        let machine = Machine::boot(MIB).await?;
        machine.fault("ignore-syncs", "/journal")?;
        let states = work(&machine, 4, 100).await?;
        let verdict = cut_at_each_step(machine, &states, |_, next| next.is_none()).await;
        assert!(verdict.unwrap_err().to_string().contains("lost a write"));
        Ok(())
    })
}

#[test]
fn without_the_syncs_of_rocksdb_a_power_cut_leaves_a_damaged_store() -> Test {
    run(async {
        let verdict = cut_as_journal_files_are_reused(Some("/packed")).await;
        assert!(format!("{:#}", verdict.unwrap_err()).contains("the store is damaged"));
        Ok(())
    })
}

const CHILDREN: usize = 8;
const RECORDS: usize = 600;

/// A lost write would move the later ones down, and a doubled one up.
async fn write_child(child: StreamHandle, acknowledged: watch::Sender<usize>) -> Test {
    let producer = child.producer();
    let appends = stream::iter(0..RECORDS).map(|number| producer.append(payload(number, 600)));
    let mut acks = appends.buffered(8).enumerate();
    while let Some((offset, ack)) = acks.next().await {
        assert_eq!(ack?.first, offset as u64);
        acknowledged.send_modify(|count| *count += 1);
    }
    Ok(producer.close().await.map(drop)?)
}

#[test]
fn nothing_acknowledged_or_delivered_is_missing_after_power_cuts_and_failed_syncs() -> Test {
    run(async {
        let mut machine = Machine::boot(100_000).await?;
        let (client, (acknowledged, mut progress)) = (machine.client().await?, watch::channel(0));
        let names: Vec<_> = (0..CHILDREN).map(|child| format!("child-{child}")).collect();
        let root = client.stream("root")?;
        let links = names.iter().fold(Batch::new(), |batch, name| batch.link(name, name));
        root.producer().append(links.complete("done")).await?;
        let writer =
            |name| Ok(tokio::spawn(write_child(client.stream(name)?, acknowledged.clone())));
        let writers = names.iter().map(writer).collect::<Test<Vec<_>>>()?;
        drop(acknowledged);
        let mut follower = root.follow();
        let live = tokio::spawn(async move { rest(&mut follower).await });

        let victims = ["/journal", ".sst", "MANIFEST", ".blob"];
        for (round, victim) in victims.into_iter().enumerate() {
            progress.wait_for(|count| *count >= round * 1_000 + 100).await?;
            machine.fault("fail-one-sync", victim)?;
            let due = *progress.borrow() + 400;
            progress.wait_for(|count| *count >= due && !machine.has_fault("fail-one-sync")).await?;
            let torn = Loss::Some(Rng::with_seed(round as u64));
            machine.cut_power(if round % 2 == 0 { Loss::Everything } else { torn }).await?;
            machine.start().await?;
        }
        let live = live.await??;
        try_join_all(writers).await?.into_iter().collect::<Test>()?;

        machine.cut_power(Loss::Everything).await?;
        machine.start().await?;
        assert_eq!(live.iter().filter(|line| line.contains(": <")).count(), CHILDREN * RECORDS);
        assert!(view(&root).await? == live, "the replay differs from the live view");
        Ok(())
    })
}
