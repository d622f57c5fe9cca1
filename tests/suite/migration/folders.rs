//! Data folders and backups.

use std::collections::HashSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use anabranch::Queue;
use anabranch_engine::store::{Budget, Rows, Space, every_key};
use anabranch_engine::{RocksStore, Store};
use anyhow::Context;
use fastrand::Rng;
use tokio::process::Command;

use super::fixture::Fixture;
use crate::cluster::servers::{ENDLESS_LEASE, Node, serve, with};
use crate::faults::disk::machine::Machine;
use crate::faults::disk::model::{Loss, changes};
use crate::harness::*;

/// A step of the migration rewrites one pack's worth of rows, so this gives it several.
const STEP_BYTES: usize = 100_000;

fn on_folder(words: &str, data: &Path) -> Command {
    let mut command = with(anabranch(words), "ANABRANCH_LOG", "error");
    command.arg("--data").arg(data);
    command
}

fn run_on_folder(words: &str, data: &Path) -> Test<String> {
    succeed(on_folder(words, data).as_std_mut())
}

/// All that the two key spaces hold.
fn rows(data: &Path) -> Test<[Rows; 2]> {
    let store = RocksStore::inspect(data)?;
    let scan = |space| store.scan(space, &every_key(), Budget::rows(usize::MAX));
    Ok([scan(Space::Packed)?, scan(Space::Journal)?])
}

/// The key and the encoding of this row are the same in every format.
fn format_of(data: &Path) -> Test<u8> {
    let values = RocksStore::inspect(data)?.get(Space::Packed, &["#format\0".into()])?;
    Ok(values[0].as_ref().context("there is no format row")?[0])
}

async fn serve_and_check(fixture: &Fixture, data: &Path) -> Test {
    let mut node = Node::start(on_folder("serve", data)).await?;
    fixture.check(&node.url).await?;
    node.stop().await?;
    assert_eq!(format_of(data)?, 2);
    run_on_folder("verify", data).map(drop)
}

async fn restore_and_check(fixture: &Fixture, backup: &Path) -> Test {
    let data = fixture.path("restored");
    run_on_folder(&format!("restore {}", backup.display()), &data)?;
    fs::copy(fixture.path("push.key"), data.join("push.key"))?;
    serve_and_check(fixture, &data).await
}

#[test]
fn a_folder_of_format_1_gives_the_same_answers_once_migrated_however_it_was_stopped() -> Test {
    run(async {
        for name in ["stopped", "killed"] {
            let fixture = Fixture::unpack(name)?;
            serve_and_check(&fixture, &fixture.path("data")).await.context(name)?;
        }
        Ok(())
    })
}

#[test]
fn a_plain_job_of_format_1_becomes_a_run_with_its_first_output() -> Test {
    run(async {
        let fixture = Fixture::unpack("stopped")?;
        let mut node = Node::start(on_folder("serve", &fixture.path("data"))).await?;
        let client = anabranch::Client::connect(&node.url).await?;
        let mut plain_jobs = 0;
        for job in client.queue("work")?.claim(100, Default::default()).await? {
            job.output().append("a line").await?;
            let runs: Vec<_> = client.runs(&[], None).try_collect().await?;
            let is_run = runs.iter().flat_map(|run| &run.job).any(|it| it.id == job.id());
            assert_eq!(is_run, client.job(job.id()).info().await?.source.is_none());
            plain_jobs += usize::from(is_run);
        }
        assert!(plain_jobs > 0);
        node.stop().await
    })
}

#[test]
fn a_backup_of_format_1_is_restored_with_the_same_answers_and_is_not_changed() -> Test {
    run(async {
        let fixture = Fixture::unpack("backup")?;
        let backup = fixture.path("backup");
        let before = fingerprint(&backup)?;
        succeed(anabranch("verify").arg(&backup).as_std_mut())?;
        restore_and_check(&fixture, &backup).await?;
        assert_eq!(fingerprint(&backup)?, before);
        Ok(())
    })
}

#[test]
fn verify_backup_and_import_work_on_a_folder_of_format_1_and_leave_it_in_that_format() -> Test {
    run(async {
        let fixture = Fixture::unpack("killed")?;
        let (data, backup) = (fixture.path("data"), fixture.path("backup"));
        let (before, store) = (rows(&data)?, Postgres::shared().new_schema());

        let counted = run_on_folder("verify --json", &data)?;
        run_on_folder(&format!("backup {}", backup.display()), &data)?;
        let import = format!("cluster import --json --shards 3 --store {store}");
        assert_eq!(run_on_folder(&import, &data)?, counted);
        assert_eq!(format_of(&data)?, 1);
        assert!(rows(&data)? == before, "the folder's rows have changed");

        restore_and_check(&fixture, &backup).await.context("the backup")?;
        let command =
            with(serve(&store, ENDLESS_LEASE), "ANABRANCH_PUSH_KEY", &fixture.push_key()?);
        fixture.check(&Node::start(command).await?.url).await.context("the import")?;

        Node::start(on_folder("serve", &data)).await?.stop().await?;
        assert_eq!(run_on_folder("verify --json", &data)?, counted);
        Ok(())
    })
}

/// Of the names and contents of a folder's files, less those that RocksDB writes and never reads.
fn fingerprint(path: &Path) -> Test<u64> {
    let mut hasher = DefaultHasher::new();
    if path.is_file() {
        fs::read(path)?.hash(&mut hasher);
        return Ok(hasher.finish());
    }
    let mut names: Vec<_> = fs::read_dir(path)?.flatten().map(|it| it.file_name()).collect();
    names
        .retain(|name| !["LOG", "OPTIONS"].iter().any(|it| name.to_string_lossy().starts_with(it)));
    names.sort();
    for name in names {
        (fingerprint(&path.join(&name))?, name).hash(&mut hasher);
    }
    Ok(hasher.finish())
}

/// Traces one migration, and goes on from what `loss` leaves after each of its file operations.
async fn cut_at_each_step(name: &str, loss: impl Fn(u64) -> Loss) -> Test {
    let (fixture, mut machine) = (Fixture::unpack(name)?, Machine::boot(STEP_BYTES).await?);
    machine.kill().await?;
    fs::remove_dir_all(machine.data())?;
    fs::rename(fixture.path("data"), machine.data())?;
    machine.begin_trace()?;
    machine.start().await?;
    let ((mut disk, trace), image) = (machine.history().await?, tempfile::tempdir()?);

    let (data, mut seen, mut formats) = (image.path().join("data"), HashSet::new(), HashSet::new());
    for (step, change) in (0..).zip(changes(&trace)) {
        disk.apply(&change);
        disk.cut_power(image.path(), loss(step))?;
        if !seen.insert(fingerprint(&data)?) {
            continue;
        }
        let when = || format!("a cut after step {step}, a {} of {}", change.kind, change.path);
        formats.insert(format_of(&data).with_context(when)?);
        // Looking at the folder may have recovered it, which is for the server to do.
        disk.cut_power(image.path(), loss(step))?;
        serve_and_check(&fixture, &data).await.with_context(when)?;
    }
    println!("{} different cuts", seen.len());
    assert_eq!(formats, HashSet::from([1, 2]), "the cuts did not span the migration");
    Ok(())
}

#[test]
fn a_kill_at_any_step_of_a_folders_migration_changes_no_answer() -> Test {
    run(cut_at_each_step("stopped", |_| Loss::Nothing))
}

#[test]
fn a_power_cut_at_any_step_of_a_folders_migration_changes_no_answer() -> Test {
    run(cut_at_each_step("killed", |step| Loss::Some(Rng::with_seed(step))))
}
