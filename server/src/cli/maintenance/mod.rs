//! The commands on a whole store. They block, and have their thread to themselves.

mod backup;
mod checked;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anabranch_engine::RocksStore;
use anabranch_engine::maintenance::{self, Findings};
use anyhow::{Context, Result, bail};
use serde_json::json;

pub use self::checked::MigratedCopy;
use self::checked::{one_pass, verify};
use super::GlobalOptions;
use super::arguments::folder_parser;
use super::output::{Output, counted};

#[derive(clap::Subcommand)]
pub enum MaintenanceCommand {
    /// Copy the whole store into a folder, from a running server or from --data
    Backup {
        /// The backup's folder
        #[arg(value_parser = folder_parser())]
        dir: PathBuf,
    },
    /// Make a new data folder (--data) from a backup
    Restore {
        /// The backup's folder
        #[arg(value_parser = folder_parser())]
        dir: PathBuf,
    },
    /// Check all of a data folder (--data), or of a backup
    Verify {
        /// A backup's folder
        #[arg(value_parser = folder_parser())]
        dir: Option<PathBuf>,
    },
    /// Rebuild a damaged data folder (--data) from what can be read, and say what is lost
    Repair,
}

impl MaintenanceCommand {
    pub async fn run(self, options: GlobalOptions, output: &mut Output) -> Result<()> {
        let data = || options.folder()?.context("this works on a data folder: give --data DIR");
        match self {
            Self::Backup { dir } => backup::save(&dir, &options, output).await,
            Self::Restore { dir } => restore(&dir, data()?, output),
            Self::Verify { dir: Some(_) } if options.data.is_some() => {
                bail!("give either a backup's folder or --data, not both")
            }
            Self::Verify { dir: Some(dir) } => backup::verify(&dir, output),
            Self::Verify { dir: None } => {
                let findings = verify(&Arc::new(RocksStore::inspect(data()?)?))?;
                report(&findings, "checked", output)?;
                fail_if_damaged(&findings)
            }
            Self::Repair => repair(data()?, output),
        }
    }
}

fn restore(dir: &Path, data: &Path, output: &mut Output) -> Result<()> {
    let backup = backup::Reader::open(&backup::file_in(dir), "restoring")?;
    let findings =
        RocksStore::create_with(data, |store| maintenance::restore(store, backup.pages()?))?;
    report(&findings, "restored", output)?;
    if findings.push_queues > 0 {
        output.say(&format!(
            "It has {}, sealed under a key that no backup holds. Before serving, copy push.key \
             from the old data folder to {}, or set ANABRANCH_PUSH_KEY as it was. Otherwise those \
             jobs wait until each target is set again.",
            counted(findings.push_queues, "push queue"),
            data.display()
        ))?;
    }
    fail_if_damaged(&findings).context("the store was damaged before it was backed up")
}

fn repair(data: &Path, output: &mut Output) -> Result<()> {
    let damaged = Arc::new(RocksStore::inspect(data)?);
    let found = verify(&damaged)?;
    if found.problems.is_empty() {
        report(&found, "checked", output)?;
        return output.say("nothing to repair");
    }
    let bar = one_pass("repairing", &damaged)?;
    let findings = damaged.replace_with(|repaired| {
        maintenance::repair(damaged.clone(), repaired, &|bytes| bar.inc(bytes))
    })?;
    drop(bar);
    report(&findings, "kept", output)?;
    let kept = data.join(RocksStore::REPLACED);
    output.say(&format!("The damaged files are in {}. Delete it when done.", kept.display()))
}

pub fn report(findings: &Findings, verb: &str, output: &mut Output) -> Result<()> {
    let Findings { streams, records, jobs, push_queues, problems } = findings;
    output.json_line(&json!({
        "streams": streams,
        "records": records,
        "jobs": jobs,
        "push_queues": push_queues,
        "problems": problems,
    }))?;
    problems.iter().try_for_each(|problem| output.say(problem))?;
    // Damaged rows end a verify before it counts anything.
    if *streams == 0 && !problems.is_empty() {
        return Ok(());
    }
    let (streams, records) = (counted(*streams, "stream"), counted(*records, "record"));
    output.say(&format!("{verb} {streams}, {records} and {}", counted(*jobs, "job")))
}

fn fail_if_damaged(findings: &Findings) -> Result<()> {
    match findings.problems.len() as u64 {
        0 => Ok(()),
        count => bail!(
            "found {}; restore a backup, or run `anabranch repair` to keep what can be read",
            counted(count, "problem")
        ),
    }
}
