//! A disk that is full or cannot sync, and then is mended.

use std::time::Duration;

use anabranch::{Backend, Entry, Name};
use anabranch_proto::Remote;
use anabranch_types::{Append, BatchIdentity};

use super::machine::Machine;
use super::model::Loss;
use super::{Contents, append, contents, payload, recovered};
use crate::harness::*;

/// The server has nothing to go by but its own tries, so no write is sent until it is healthy.
async fn outage(fault: &str, paths: &str, cause: &str) -> Test {
    let mut machine = Machine::boot(100_000).await?;
    let (client, mut stored) = (machine.client().await?, Contents::new());
    for number in 0..12 {
        append(&client, &mut stored, "before", payload(number, 40_000)).await?;
    }
    client.set_retry_time(Duration::ZERO);
    machine.fault(fault, paths)?;

    let producer = client.stream("during")?.producer();
    let mut taken = Vec::new();
    let error = loop {
        taken.push(payload(taken.len(), 40_000));
        if let Err(error) = producer.append(taken.last().unwrap().clone()).await {
            break error;
        }
        assert!(taken.len() < 20, "the fault stopped nothing");
    };
    assert!(error.is_retryable() && error.message().contains(cause), "{error:?}");
    for _ in 0..3 {
        refused!(client.stream("tiny")?.producer().append(&1).await, Unavailable, cause);
        assert!(!machine.is_healthy().await?);
    }
    let during = contents(&client).await?;
    assert!(during["before"] == stored["before"]);
    assert_eq!(during.get("during").map_or(0, |stream| stream.1.len()), taken.len() - 1);
    assert_eq!(view(&client.stream("before")?).await?.len(), 12);

    machine.mend(fault)?;
    machine.becomes_healthy().await?;
    producer.append(taken.last().unwrap().clone()).await?;
    stored.insert("during".into(), (0, taken));
    for number in 0..6 {
        append(&client, &mut stored, "after", payload(number, 40_000)).await?;
    }
    machine.cut_power(Loss::Everything).await?;
    assert!(recovered(&machine.data()).await? == stored);
    Ok(())
}

#[test]
fn a_full_disk_fails_writes_and_health_but_not_reads_and_writes_resume_once_it_is_freed() -> Test {
    run(outage("full", "", "No space left on device"))
}

#[test]
fn a_disk_with_room_for_the_journal_but_not_for_a_pack_does_the_same() -> Test {
    run(outage("full", "/packed", "No space left on device"))
}

#[test]
fn a_disk_that_cannot_sync_does_the_same() -> Test {
    run(outage("fail-syncs", "", "Input/output error"))
}

#[test]
fn a_server_serves_reads_from_a_disk_on_which_no_file_can_grow_and_heals_once_one_can() -> Test {
    run(async {
        let mut machine = Machine::boot(MIB).await?;
        let mut stored = Contents::new();
        append(&machine.client().await?, &mut stored, "run", payload(0, 100)).await?;
        machine.cut_power(Loss::Everything).await?;
        machine.fault("full", "")?;
        assert!(machine.command("verify").output().await?.status.success());
        machine.start().await?;
        let client = machine.client().await?;
        assert!(contents(&client).await? == stored);

        machine.mend("full")?;
        machine.becomes_healthy().await?;
        for number in 1..4 {
            append(&client, &mut stored, "run", payload(number, MIB)).await?;
        }
        machine.cut_power(Loss::Everything).await?;
        assert!(recovered(&machine.data()).await? == stored);
        Ok(())
    })
}

#[test]
fn one_failed_sync_under_32_appends_acknowledges_none_and_their_resends_are_stored_once() -> Test {
    run(async {
        let mut machine = Machine::boot(MIB).await?;
        let batch = |number: usize| {
            let (id, stream) = (format!("writer-{number}").parse()?, number.to_string().parse()?);
            let producer = Some(BatchIdentity { id, attempt: 1, sequence: 0, digest: None });
            Ok(Append { producer, ..Append::new(stream, vec![Entry::Data(payload(number, 900))]) })
        };
        let (remote, batches) = (Remote::new(&machine.url())?, (0..32).map(batch));
        let batches: Vec<_> = batches.collect::<Test<_>>()?;
        // One message, so that they share one sync.
        let send = async || {
            let mut session = remote.append_session(&Name::DEFAULT_NAMESPACE).await?;
            session.submit(batches.clone()).await?.await
        };
        machine.fault("fail-one-sync", "/journal")?;
        refused!(send().await, Indeterminate, "Input/output error");
        let acks = send().await?.into_iter().collect::<Result<Vec<_>, _>>()?;
        assert!(acks.len() == 32 && acks.iter().all(|ack| (ack.first, ack.next) == (0, 1)));

        // The failed sync left them in the cache alone, where recovery then found them.
        machine.cut_power(Loss::Everything).await?;
        let once = |number: usize| (number.to_string(), (0, vec![payload(number, 900)]));
        assert!(recovered(&machine.data()).await? == (0..32).map(once).collect());
        Ok(())
    })
}

#[test]
fn a_new_journal_file_whose_name_failed_to_sync_is_not_lost_with_what_is_written_to_it() -> Test {
    run(async {
        let (mut machine, mut stored) = (Machine::boot(100 * MIB).await?, Contents::new());
        machine.fault("fail-one-sync", "/journal$")?;
        let client = machine.client().await?;
        for number in 0..4 {
            append(&client, &mut stored, "run", payload(number, 3 * MIB)).await?;
        }
        assert!(!machine.has_fault("fail-one-sync"));
        machine.cut_power(Loss::Everything).await?;
        assert!(recovered(&machine.data()).await? == stored);
        Ok(())
    })
}
