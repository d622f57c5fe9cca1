//! What each job's handler does, and what the actors have been told of it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use anabranch_types::*;

use crate::simulation::dice::Dice;
use crate::simulation::world::*;

/// The key of the scope outside all steps.
pub const OUTSIDE: &str = "";
/// The name of every signal. The values are "0", "1" and so on.
pub const SIGNAL: &str = "go";
/// The one key that jobs have.
pub const KEY: &str = "line";
/// A job whose name ends so belongs to no workflow, does nothing, and expires as soon as it is done.
pub const PLAIN: &str = "plain";

pub enum Action {
    /// Writes one piece of output.
    Say,
    /// Runs steps at once.
    Steps(Vec<Step>),
    Spawn(SpawnAfter),
    Wait(Pause),
}

/// Writes a piece, runs the nested steps at once, writes another piece, and ends or fails.
pub struct Step {
    pub key: String,
    pub nested: Vec<Step>,
}

#[derive(Clone, Copy)]
pub enum SpawnAfter {
    Nothing,
    /// The job that its parent spawned before it.
    Sibling,
    Parent,
}

pub struct Pause {
    pub until: Until,
    pub timeout_ms: Option<u64>,
    /// A sleep runs beside the wait, and the loser is withdrawn.
    pub races: bool,
    /// This runs once the wait has begun.
    pub beside: Option<Step>,
    /// The job fails for good once the wait has begun, unless it is a successor.
    pub dies: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    AllChildren,
    AnyChild,
    Signal,
    Time,
    /// A stream that the job's owner ends in this way, once the wait has begun.
    Gate(Gate),
    PlainJob,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    Closed,
    ClosedAndDeleted,
    Deleted,
}

impl Gate {
    pub const ALL: [Gate; 3] = [Gate::Closed, Gate::ClosedAndDeleted, Gate::Deleted];

    pub fn stream(self, job: JobId, wait: &str) -> StreamRef {
        StreamRef::new(&format!("{self:?}"), &format!("{job} {wait}"), None).unwrap()
    }

    pub fn outcome(self) -> Outcome {
        match self {
            Gate::Deleted => Outcome::Cancelled,
            _ => Outcome::Completed(Some(Data::text("open"))),
        }
    }
}

/// A job is known by its payload, which its successors share: its parent's name, a dot and a number.
pub struct Cast<'a> {
    pub world: &'a World,
    scripts: RefCell<BTreeMap<String, Rc<[Action]>>>,
    /// Each job, and then its successors.
    pub chains: RefCell<BTreeMap<String, Vec<JobId>>>,
    /// For each job and key, the attempt that was told that it had finished that call, and its result.
    pub finished: RefCell<BTreeMap<(String, String), (Lease, Data)>>,
    /// The job that each job must run after.
    pub predecessors: RefCell<BTreeMap<String, JobId>>,
    /// The jobs and keys of the waits that began while their plain job was still there.
    pub began_in_time: RefCell<Vec<(JobId, String)>>,
}

impl<'a> Cast<'a> {
    pub fn new(world: &'a World) -> Cast<'a> {
        let (scripts, chains, finished, predecessors, began_in_time) = Default::default();
        Cast { world, scripts, chains, finished, predecessors, began_in_time }
    }

    pub fn script(&self, job: &str) -> Rc<[Action]> {
        let (dice, depth) = (&*self.world.dice, job.matches('.').count());
        let length = || match depth {
            _ if job.ends_with(PLAIN) => 0,
            0 => 3 + dice.below(4),
            _ => dice.below(3),
        };
        let draw = || {
            let mut script =
                Vec::from_iter((0..length()).map(|number| action(dice, number, depth < 2)));
            // Only jobs that wait for their children at two depths can come to wait for each other.
            if depth < 2 && !job.ends_with(PLAIN) && dice.one_in(3) {
                let (until, beside) = (Until::AllChildren, None);
                let pause = Pause { until, timeout_ms: None, races: false, beside, dies: false };
                script.extend([Action::Spawn(SpawnAfter::Nothing), Action::Wait(pause)]);
            }
            script.into()
        };
        self.scripts.borrow_mut().entry(job.into()).or_insert_with(draw).clone()
    }
}

fn action(dice: &Dice, number: usize, may_spawn: bool) -> Action {
    match dice.below(9) {
        0 | 1 => Action::Steps(steps(dice, &format!("step:{number}"), 0)),
        2..5 if may_spawn => {
            use SpawnAfter::*;
            Action::Spawn(dice.pick(&[Nothing, Nothing, Sibling, Parent]))
        }
        2..6 => Action::Say,
        _ => {
            use Until::*;
            let gate = Gate(dice.pick(&self::Gate::ALL));
            let until = dice.pick(&[
                AllChildren,
                AllChildren,
                AnyChild,
                Signal,
                Signal,
                Signal,
                Time,
                gate,
                PlainJob,
            ]);
            let has_timeout = until == Time || dice.one_in(4);
            Action::Wait(Pause {
                until,
                timeout_ms: has_timeout.then(|| dice.pick(&[0, 700, 60_000])),
                races: dice.one_in(3),
                beside: dice.one_in(4).then(|| steps(dice, &format!("step:{number}"), 1).remove(0)),
                dies: dice.one_in(5),
            })
        }
    }
}

fn steps(dice: &Dice, prefix: &str, depth: usize) -> Vec<Step> {
    let step = |number| {
        let key = format!("{prefix}#{number}");
        let has_nested = depth < 2 && dice.one_in(3);
        let nested =
            if has_nested { steps(dice, &format!("{key}/step:"), depth + 1) } else { Vec::new() };
        Step { key, nested }
    };
    (1..2 + dice.below(2)).map(step).collect()
}

/// How many pieces of output a whole run writes in each scope.
pub fn pieces(script: &[Action]) -> BTreeMap<String, usize> {
    let (mut pieces, mut steps) = (BTreeMap::new(), Vec::new());
    for action in script {
        match action {
            Action::Say => *pieces.entry(OUTSIDE.into()).or_default() += 1,
            Action::Steps(at_once) => steps.extend(at_once),
            Action::Wait(pause) => steps.extend(&pause.beside),
            Action::Spawn(_) => {}
        }
    }
    while let Some(step) = steps.pop() {
        pieces.insert(step.key.clone(), 2);
        steps.extend(&step.nested);
    }
    pieces
}

/// With this many signals, each of the script's waits for one can end.
pub fn signals(script: &[Action]) -> usize {
    script
        .iter()
        .filter(|it| matches!(it, Action::Wait(pause) if pause.until == Until::Signal))
        .count()
}

pub fn job_called(called: &str, options: JobOptions) -> Entry {
    let (queue, payload) = (name(QUEUE), Data::text(called));
    Entry::Job(Box::new(NewJob { queue, payload, link: Some(name(called)), options }))
}

/// Some children take turns in groups, and some replace a sibling that has yet to start.
pub fn options_of_child(dice: &Dice) -> JobOptions {
    let debounce = || Debounce { key: name("burst"), time: Duration::from_secs(1), max: None };
    JobOptions {
        group: dice.one_in(3).then(|| name(dice.pick(&["x", "y"]))),
        debounce: dice.one_in(6).then(debounce),
        ..JobOptions::default()
    }
}

pub fn text_of(data: &Data) -> &str {
    str::from_utf8(&data.bytes).unwrap()
}
