//! Which of a job's output a new attempt supersedes.
//!
//! A worker sends one sequence of batches, and the engine gives each an author after the section of
//! output that it belongs to: `worker/KEY@N` in a step, and `worker@N` outside steps. N is the number of
//! seals before the section began. A journal record seals the output that came before it, which means
//! only that later output gets a new author. A new attempt supersedes the authors that are still open.
//!
//! A section also holds what its step writes to child streams. A closed stream takes no record, so the
//! `superseded` record is always in the stream of the job that goes on, and reaches the others from there.

use anabranch_types::{JOB_PREFIX, JobId, MAX_OPEN_IN_JOB, Name, Result, check_limit};

use crate::log;
use crate::schema::{Head, Job, Journal, Key, Section, keys};
use crate::state::{Transaction, View};

/// Refuses a step's first output if too many steps have some that is not sealed.
pub fn check_room(view: View, job: &Job, step: &Name) -> Result<()> {
    let open = job.journal.as_ref().map_or(0, |journal| journal.open_sections as usize);
    if open < MAX_OPEN_IN_JOB || view.get(&keys::open_section(job.id, step))?.is_some() {
        return Ok(());
    }
    check_limit(
        "the number of a job's steps that write at once",
        open + 1,
        "fixed",
        MAX_OPEN_IN_JOB,
    )
}

/// Opens the section that a batch of output belongs to, unless it is open, and gives its author.
pub fn open(transaction: &mut Transaction, job: &mut Job, step: Option<&Name>) -> Result<Name> {
    let Some(step) = step else {
        let Some(journal) = &mut job.journal else { return Ok(Name::WORKER) };
        journal.is_sealed = false;
        return author_outside_steps(journal);
    };
    if let Some(section) = find(transaction.view(), job, step)? {
        return author_of(&section);
    }
    let (id, attempt, journal) = (job.id, job.attempt, job.journal_mut());
    let key = keys::open_section(id, step);
    let section = Section { step: step.clone(), seals: journal.seals, job: id, attempt };
    journal.open_sections = journal.open_sections.saturating_add(1);
    transaction.insert(key, &section)?;
    author_of(&section)
}

/// The open section of a step.
pub fn find(view: View, job: &Job, step: &str) -> Result<Option<Section>> {
    if has_open(job) { view.get(&keys::open_section(job.id, step)) } else { Ok(None) }
}

/// Seals the output around `key`: that outside steps, and that of each step which encloses it.
pub fn seal_around(transaction: &mut Transaction, job: &mut Job, key: &Name) -> Result<()> {
    for (end, _) in key.match_indices('/') {
        if find(transaction.view(), job, &key[..end])?.is_some() {
            transaction.delete(keys::open_section(job.id, &key[..end]));
            count_open(job, -1);
        }
    }
    let journal = job.journal_mut();
    (journal.seals, journal.is_sealed) = (journal.seals.saturating_add(1), true);
    Ok(())
}

/// Seals the output of a step and of those within it, and gives their sections.
pub fn seal_within(
    transaction: &mut Transaction,
    job: &mut Job,
    step: &Name,
) -> Result<Vec<Section>> {
    // Mostly one step writes at a time, and then its own row is all that there is to find.
    let is_alone = job.journal.as_ref().is_some_and(|journal| journal.open_sections == 1);
    let sealed = match is_alone.then(|| find(transaction.view(), job, step)).transpose()? {
        Some(Some(own)) => {
            transaction.delete(keys::open_section(job.id, step));
            vec![own]
        }
        _ if has_open(job) => take_all(transaction, keys::open_section(job.id, step))?,
        _ => Vec::new(),
    };
    count_open(job, -(sealed.len() as i32));
    Ok(sealed)
}

/// Seals the output of a step whose error stands. Its sections are kept, since that error may yet end
/// an attempt, of this job or of a successor, and then the step runs again.
pub fn set_aside(transaction: &mut Transaction, job: &mut Job, step: &Name) -> Result<()> {
    for section in seal_within(transaction, job, step)? {
        let journal = job.journal_mut();
        let key = keys::sections_set_aside(journal.home, step).name(&section.step);
        let is_new = transaction.get(&key)?.is_none();
        journal.sections_set_aside = journal.sections_set_aside.saturating_add(is_new.into());
        transaction.put(key, &section)?;
    }
    Ok(())
}

/// Undoes [`set_aside`]. A step within this one whose own error still stands does not run again, so its
/// output stays sealed.
pub fn reopen(transaction: &mut Transaction, job: &mut Job, step: &Name) -> Result<()> {
    let journal = job.journal_mut();
    if journal.sections_set_aside == 0 {
        return Ok(());
    }
    let sections = take_all(transaction, keys::sections_set_aside(journal.home, step))?;
    journal.sections_set_aside = journal.sections_set_aside.saturating_sub(sections.len() as u64);
    for section in sections {
        if find(transaction.view(), job, &section.step)?.is_none() {
            transaction.put(keys::open_section(job.id, &section.step), &section)?;
            count_open(job, 1);
        }
    }
    Ok(())
}

/// Output that is about to be superseded: what `author` wrote in the streams of `job`, up to `attempt`.
pub struct Unsealed {
    author: Name,
    job: JobId,
    attempt: u32,
}

/// Ends all of a job's open sections, between two attempts. `head` is that of the job's own stream.
pub fn take_open(
    transaction: &mut Transaction,
    head: &mut Head,
    job: &mut Job,
) -> Result<Vec<Unsealed>> {
    let worker = head.producer.as_mut();
    let has_written = worker.is_some_and(|it| !std::mem::replace(&mut it.superseded, true));
    let outside = match &mut job.journal {
        None => has_written.then_some(Name::WORKER),
        Some(journal) => {
            let is_open = !std::mem::replace(&mut journal.is_sealed, true);
            let has_output = is_open && (has_written || journal.has_children);
            has_output.then(|| author_outside_steps(journal)).transpose()?
        }
    };
    let mut open = Vec::from_iter(outside.map(|author| Unsealed {
        author,
        job: job.id,
        attempt: job.attempt,
    }));
    if has_open(job) {
        for section in take_all(transaction, keys::open_sections(job.id))? {
            let Section { job, attempt, .. } = section;
            open.push(Unsealed { author: author_of(&section)?, job, attempt });
        }
        job.journal_mut().open_sections = 0;
    }
    Ok(open)
}

/// Writes the `superseded` records, in the stream of the job that will write the output again.
pub fn supersede(
    transaction: &mut Transaction,
    head: &mut Head,
    writer: &Job,
    open: Vec<Unsealed>,
) -> Result<()> {
    for Unsealed { author, job, attempt } in open {
        let (author, next_attempt) = match job == writer.id {
            true => (author, writer.attempt),
            false => (Name::new(format!("{JOB_PREFIX}{job}/{author}"))?, attempt.saturating_add(1)),
        };
        log::supersede_author(transaction, head, author, next_attempt);
    }
    Ok(())
}

fn take_all(transaction: &mut Transaction, prefix: Key<Section>) -> Result<Vec<Section>> {
    let rows = transaction.view().scan(prefix.all(), usize::MAX)?;
    rows.iter().for_each(|(key, _)| transaction.delete(key));
    Ok(rows.into_iter().map(|(_, section)| section).collect())
}

fn has_open(job: &Job) -> bool {
    job.journal.as_ref().is_some_and(|journal| journal.open_sections > 0)
}

fn count_open(job: &mut Job, change: i32) {
    let journal = job.journal_mut();
    journal.open_sections = journal.open_sections.saturating_add_signed(change);
}

fn author_outside_steps(journal: &Journal) -> Result<Name> {
    match journal.seals {
        0 => Ok(Name::WORKER),
        seals => Name::new(format!("{}@{seals}", Name::WORKER)),
    }
}

fn author_of(Section { step, seals, .. }: &Section) -> Result<Name> {
    Name::new(format!("{}/{step}@{seals}", Name::WORKER))
}
