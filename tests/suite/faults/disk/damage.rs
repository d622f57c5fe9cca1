//! Files that have changed on the disk, and the repair of them.

use std::fs;
use std::path::{Path, PathBuf};

use anabranch::ErrorKind;
use fastrand::Rng;

use super::machine::Machine;
use super::model::{Loss, Model, changes};
use super::{Contents, append, contents, payload, recovered};
use crate::harness::*;

const RECORDS: usize = 30;

/// A stream for each record. The first are in table and blob files, the last only in the journal.
async fn filled() -> Test<(Machine, Contents)> {
    let (mut machine, mut stored) = (Machine::boot(30_000).await?, Contents::new());
    let client = machine.client().await?;
    for number in 0..RECORDS {
        let bytes = if number < 24 { [1_000, 5_000][number % 2] } else { 100 };
        append(&client, &mut stored, &format!("{number:02}"), payload(number, bytes)).await?;
    }
    machine.kill().await?;
    Ok((machine, stored))
}

fn files(folder: &Path) -> Test<Vec<PathBuf>> {
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().map(|file| file.path()).collect();
    files.sort();
    Ok(files)
}

/// Changes the last file of a folder that holds some record, from where that record begins.
fn spoil(folder: &Path, record: usize, change: impl FnOnce(&mut [u8])) -> Test<String> {
    let mark = payload(record, 9).bytes;
    for file in files(folder)?.into_iter().rev() {
        let mut bytes = fs::read(&file)?;
        if let Some(at) = bytes.windows(mark.len()).position(|window| window == mark) {
            change(&mut bytes[at..]);
            fs::write(&file, bytes)?;
            return Ok(file.file_name().unwrap().to_string_lossy().into());
        }
    }
    anyhow::bail!("no file of {folder:?} holds record {record}")
}

/// All that a command says, and whether it succeeded.
async fn says(machine: &Machine, command: &str) -> Test<(bool, String)> {
    let ran = machine.command(command).output().await?;
    Ok((ran.status.success(), String::from_utf8([ran.stdout, ran.stderr].concat())?))
}

async fn fails_naming(machine: &Machine, command: &str, name: &str) -> Test {
    let (succeeded, said) = says(machine, command).await?;
    assert!(!succeeded && said.contains("damaged") && said.contains(name), "{command}: {said}");
    Ok(())
}

/// Gives what the repair said, and what it kept.
async fn repair(machine: &mut Machine) -> Test<(String, Contents)> {
    let (succeeded, said) = says(machine, "repair").await?;
    assert!(succeeded && says(machine, "verify").await?.0, "{said}");
    machine.start().await?;
    Ok((said, contents(&machine.client().await?).await?))
}

#[test]
fn a_torn_last_record_is_dropped_and_all_before_it_is_served() -> Test {
    run(async {
        let (mut machine, mut stored) = filled().await?;
        // As if its last sectors, and so its sync and its answer, had never come.
        spoil(&machine.data().join("journal"), RECORDS - 1, |rest| rest[20..].fill(0))?;
        stored.pop_last();
        machine.start().await?;
        let client = machine.client().await?;
        append(&client, &mut stored, "next", payload(99, 8)).await?;
        machine.kill().await?;
        assert!(recovered(&machine.data()).await? == stored);
        Ok(())
    })
}

#[test]
fn a_flipped_bit_in_the_journal_is_refused_by_name_and_a_repair_keeps_what_came_before() -> Test {
    run(async {
        let (mut machine, mut stored) = filled().await?;
        let file = spoil(&machine.data().join("journal"), RECORDS - 3, |rest| rest[9] ^= 4)?;
        fails_naming(&machine, "serve", &file).await?;
        fails_naming(&machine, "verify", &file).await?;
        let (said, kept) = repair(&mut machine).await?;
        assert!(said.contains("is lost"), "{said}");
        stored.split_off(&format!("{:02}", RECORDS - 3));
        assert!(kept == stored);
        Ok(())
    })
}

#[test]
fn a_journal_whose_files_were_deleted_is_refused() -> Test {
    run(async {
        let (machine, _) = filled().await?;
        files(&machine.data().join("journal"))?.iter().try_for_each(fs::remove_file)?;
        fails_naming(&machine, "serve", "missing").await
    })
}

/// Three records that filled the journal's first file and are packed, and two in its second file alone.
async fn with_two_journal_files() -> Test<(Machine, Contents, PathBuf)> {
    let (mut machine, mut stored) = (Machine::boot(100 * MIB).await?, Contents::new());
    let mut client = machine.client().await?;
    for (number, bytes) in [3 * MIB, 3 * MIB, 3 * MIB, 1_000, 1_000].into_iter().enumerate() {
        // A clean stop packs a long journal, so one that came later would pack the last two as well.
        if number == 3 {
            machine.stop_cleanly().await?;
            machine.start().await?;
            client = machine.client().await?;
        }
        append(&client, &mut stored, &number.to_string(), payload(number, bytes)).await?;
    }
    let newest = machine.data().join("journal/000002.log");
    Ok((machine, stored, newest))
}

async fn is_refused_until_repaired(mut machine: Machine, file: &str, kept: Contents) -> Test {
    // A start that is refused must not make the next one pass.
    for command in ["serve", "verify", "serve"] {
        fails_naming(&machine, command, file).await?;
    }
    let (said, found) = repair(&mut machine).await?;
    assert!(said.contains(file) && said.contains("is lost"), "{said}");
    assert!(found == kept);
    Ok(())
}

#[test]
fn a_newest_journal_file_that_was_removed_is_refused_by_name_however_the_server_ended() -> Test {
    run(async {
        for stops_cleanly in [true, false] {
            let (mut machine, mut stored, newest) = with_two_journal_files().await?;
            if stops_cleanly {
                machine.stop_cleanly().await?;
            }
            machine.cut_power(Loss::Everything).await?;
            fs::remove_file(newest)?;
            stored.split_off("3");
            is_refused_until_repaired(machine, "000002.log", stored).await?;
        }
        Ok(())
    })
}

#[test]
fn a_newest_journal_file_that_was_shortened_after_a_clean_stop_is_refused_by_name() -> Test {
    run(async {
        let (mut machine, mut stored, newest) = with_two_journal_files().await?;
        machine.stop_cleanly().await?;
        machine.cut_power(Loss::Everything).await?;
        fs::File::options().write(true).open(newest)?.set_len(1_800)?;
        stored.split_off("4");
        is_refused_until_repaired(machine, "000002.log", stored).await
    })
}

#[test]
fn a_flipped_bit_in_a_packed_record_is_an_error_for_its_stream_and_others_are_served() -> Test {
    run(async {
        // The first block of a table file also has the rows that a start reads, so it is spared.
        for (victim, extension) in [(6, ".sst"), (3, ".blob")] {
            let (mut machine, stored) = filled().await?;
            let file = spoil(&machine.data().join("packed"), victim, |rest| rest[9] ^= 4)?;
            assert!(file.ends_with(extension), "{file}");
            fails_naming(&machine, "verify", "problem").await?;
            machine.start().await?;
            let (client, name) = (machine.client().await?, format!("{victim:02}"));
            refused!(client.stream(&name)?.read().try_next().await, Corrupt, "damaged");
            assert_eq!(records(&client.stream("17")?).await?.len(), 1);
            machine.kill().await?;

            let (said, kept) = repair(&mut machine).await?;
            assert!(kept[&name].1[0].header("anabranch-lost").is_some());
            for (name, _) in stored.iter().filter(|(name, held)| kept.get(*name) != Some(held)) {
                assert!(said.contains(&format!("stream {name}/events")), "{name} in: {said}");
            }
        }
        Ok(())
    })
}

#[test]
fn a_missing_file_of_records_is_damage_that_a_repair_gets_past() -> Test {
    run(async {
        let (mut machine, stored) = filled().await?;
        let packed = machine.data().join("packed");
        let file = spoil(&packed, 3, |_| {})?;
        fs::remove_file(packed.join(&file))?;
        fails_naming(&machine, "verify", &file).await?;
        let (said, kept) = repair(&mut machine).await?;
        assert!(said.contains("stream 03/events") && kept["17"] == stored["17"], "{said}");
        Ok(())
    })
}

#[test]
fn a_flipped_bit_in_any_file_never_gives_wrong_or_missing_records() -> Test {
    run(async {
        let ((machine, stored), mut random) = (filled().await?, Rng::with_seed(1));
        let (whole, copy) = (Model::of(&machine.data())?, tempfile::tempdir()?);
        let mut refusals = 0;
        for file in files(&machine.data().join("packed"))? {
            let (bytes, name) = (fs::read(&file)?, file.strip_prefix(machine.data())?);
            for _ in 0..bytes.len().min(8) {
                let (mut bytes, at) = (bytes.clone(), random.usize(..bytes.len()));
                bytes[at] ^= 1 << random.u8(..8);
                whole.cut_power(copy.path(), Loss::Everything)?;
                fs::write(copy.path().join(name), bytes)?;
                match recovered(copy.path()).await {
                    Ok(found) => assert!(found == stored, "byte {at} of {name:?}"),
                    Err(error) => refusals += usize::from(*error.kind() == ErrorKind::Corrupt),
                }
            }
        }
        assert!(refusals > 10, "{refusals}");
        Ok(())
    })
}

#[test]
fn a_power_cut_during_a_repair_leaves_the_store_as_it_was_or_repaired() -> Test {
    run(async {
        let (mut machine, mut stored) = filled().await?;
        spoil(&machine.data().join("journal"), RECORDS - 3, |rest| rest[9] ^= 4)?;
        stored.split_off(&format!("{:02}", RECORDS - 3));
        machine.begin_trace()?;
        assert!(says(&machine, "repair").await?.0);

        let ((mut disk, trace), image) = (machine.history().await?, tempfile::tempdir()?);
        let mut were_repaired = Vec::new();
        for change in changes(&trace) {
            disk.apply(&change);
            if change.kind == "sync" && !change.path.contains("/building/") {
                disk.cut_power(image.path(), Loss::Everything)?;
                let found = recovered(&image.path().join("data")).await;
                were_repaired.push(found.is_ok());
                match found {
                    Ok(found) => assert!(found == stored),
                    Err(error) => assert!(error.message().contains("000001.log"), "{error}"),
                }
            }
        }
        assert!(were_repaired.is_sorted() && were_repaired.first() < were_repaired.last());
        Ok(())
    })
}
