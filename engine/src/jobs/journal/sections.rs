//! Which of a job's output a new attempt supersedes.
//!
//! A worker sends one sequence of batches, and the engine gives each an author after the section of
//! output that it belongs to: `worker/KEY@N` in a step, and `worker@N` outside steps. N is the number of
//! seals before the section began. A journal record seals the output that came before it, which means
//! only that later output gets a new author. A new attempt supersedes the authors that are still open.

use anabranch_types::{MAX_OPEN_IN_JOB, Name, Result, check_limit};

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
    let (key, journal) = (keys::open_section(job.id, step), job.journal_mut());
    let section = Section { step: step.clone(), seals: journal.seals };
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
/// an attempt, and then the step runs again.
pub fn set_aside(transaction: &mut Transaction, job: &mut Job, step: &Name) -> Result<()> {
    seal_within(transaction, job, step)?.iter().try_for_each(|section| {
        transaction.put(keys::sections_set_aside(job.id, step).name(&section.step), section)
    })
}

/// Undoes [`set_aside`]. A step within this one whose own error still stands does not run again, so its
/// output stays sealed.
pub fn reopen(transaction: &mut Transaction, job: &mut Job, step: &Name) -> Result<()> {
    for section in take_all(transaction, keys::sections_set_aside(job.id, step))? {
        if find(transaction.view(), job, &section.step)?.is_none() {
            transaction.put(keys::open_section(job.id, &section.step), &section)?;
            count_open(job, 1);
        }
    }
    Ok(())
}

/// Supersedes all open sections, as an attempt begins. That is done at once, since the new worker may
/// never write.
pub fn supersede_open(transaction: &mut Transaction, head: &mut Head, job: &mut Job) -> Result<()> {
    let Some(worker) = head.producer.as_mut().filter(|worker| !worker.superseded) else {
        return Ok(());
    };
    worker.superseded = true;
    let mut authors = match &job.journal {
        None => vec![Name::WORKER],
        Some(journal) if journal.is_sealed => Vec::new(),
        Some(journal) => vec![author_outside_steps(journal)?],
    };
    if has_open(job) {
        for section in take_all(transaction, keys::open_sections(job.id))? {
            authors.push(author_of(&section)?);
        }
        job.journal_mut().open_sections = 0;
    }
    authors.into_iter().for_each(|it| log::supersede_author(transaction, head, it, job.attempt));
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

fn author_of(Section { step, seals }: &Section) -> Result<Name> {
    Name::new(format!("{}/{step}@{seals}", Name::WORKER))
}
