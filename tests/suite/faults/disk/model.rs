//! What a disk holds after a power cut, worked out from the shim's trace.
//!
//! Bytes are durable once their file has been synced, and names once their folder has. A sync that
//! fails forgets which sectors were dirty, as Linux does, so a later one does not write them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use fastrand::Rng;

use crate::harness::Test;

const SECTOR_BYTES: usize = 512;
/// This file is large, is never synced and holds no data, so the model keeps it empty.
const RESERVE: &str = "RESERVE";

/// One record of the trace.
#[derive(Debug)]
pub struct Change<'a> {
    pub kind: &'a str,
    pub path: &'a str,
    pub at: usize,
    data: &'a [u8],
    /// The trace's length up to and with this record.
    pub end: usize,
}

/// Leaves out a last record that a kill cut short.
pub fn changes(trace: &[u8]) -> Vec<Change<'_>> {
    let next = |start: usize| {
        let line = trace[start..].iter().position(|byte| *byte == b'\n')?;
        let mut words = str::from_utf8(&trace[start..start + line]).ok()?.splitn(4, ' ');
        let (kind, at) = (words.next()?, words.next()?.parse().ok()?);
        let (size, path): (usize, _) = (words.next()?.parse().ok()?, words.next()?);
        let end = start + line + 1 + size;
        Some(Change { kind, path, at, data: trace.get(end - size..end)?, end })
    };
    std::iter::successors(next(0), |change| next(change.end)).collect()
}

/// What becomes of all that was not synced.
pub enum Loss {
    /// Only the process ends, as when it is killed.
    Nothing,
    Everything,
    /// Any of the overwritten sectors survive, a first part of what was appended to each file, and
    /// the first few changes to each folder.
    Some(Rng),
}

type Names = BTreeMap<String, usize>;

enum Node {
    File {
        cached: Vec<u8>,
        synced: Vec<u8>,
        dirty: BTreeSet<usize>,
    },
    /// Its names as of the last sync, and then after each change since.
    Folder(Vec<Names>),
}

#[derive(Default)]
pub struct Model {
    /// The first is the root.
    nodes: Vec<Node>,
    /// The two folders of each unsynced move. A move is atomic, so a sync of either is one of both.
    moves: Vec<[usize; 2]>,
}

impl Model {
    /// All that is in `root` counts as synced.
    pub fn of(root: &Path) -> Test<Model> {
        let mut model = Model::default();
        model.load(root)?;
        Ok(model)
    }

    fn load(&mut self, path: &Path) -> Test<usize> {
        let id = self.nodes.len();
        if path.is_file() {
            let synced = if path.ends_with(RESERVE) { Vec::new() } else { fs::read(path)? };
            self.nodes.push(Node::File { cached: synced.clone(), synced, dirty: BTreeSet::new() });
            return Ok(id);
        }
        self.nodes.push(Node::Folder(Vec::new()));
        let mut names = Names::new();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            names.insert(entry.file_name().into_string().unwrap(), self.load(&entry.path())?);
        }
        self.nodes[id] = Node::Folder(vec![names]);
        Ok(id)
    }

    pub fn apply(&mut self, change: &Change) {
        let (path, at, data) = (change.path, change.at, change.data);
        match change.kind {
            "create" => {
                let (cached, synced, dirty) = Default::default();
                self.create(path, Node::File { cached, synced, dirty });
            }
            "mkdir" => self.create(path, Node::Folder(vec![Names::new()])),
            "resize" if path.ends_with(RESERVE) => {}
            "unlink" => self.rename(&[(path, None)]),
            "rename" => {
                self.rename(&[(path, None), (str::from_utf8(data).unwrap(), self.find(path))])
            }
            kind => {
                let id = self.find(path).unwrap_or_else(|| panic!("no file for {kind} {path}"));
                self.nodes[id].apply(kind, at, data);
                if kind == "sync" {
                    self.sync_moves(id);
                }
            }
        }
    }

    fn sync_moves(&mut self, folder: usize) {
        let moves: Vec<_> = self.moves.extract_if(.., |pair| pair.contains(&folder)).collect();
        for other in moves.into_iter().flatten() {
            self.nodes[other].apply("sync", 0, &[]);
            self.sync_moves(other);
        }
    }

    fn create(&mut self, path: &str, node: Node) {
        self.nodes.push(node);
        self.rename(&[(path, Some(self.nodes.len() - 1))]);
    }

    /// Sets or removes names, all at once if they are in one folder.
    fn rename(&mut self, paths: &[(&str, Option<usize>)]) {
        let mut last = None;
        for (path, id) in paths {
            let (folder, name) = path.rsplit_once('/').unwrap();
            let folder = self.find(folder).unwrap();
            let Node::Folder(states) = &mut self.nodes[folder] else {
                panic!("{path} is in a file")
            };
            if last != Some(folder) {
                self.moves.extend(last.replace(folder).map(|from| [from, folder]));
                states.push(states.last().unwrap().clone());
            }
            let names = states.last_mut().unwrap();
            match id {
                Some(id) => names.insert(name.into(), *id),
                None => names.remove(name),
            };
        }
    }

    fn find(&self, path: &str) -> Option<usize> {
        path.split('/').filter(|name| !name.is_empty()).try_fold(0, |id, name| {
            match &self.nodes[id] {
                Node::Folder(states) => states.last()?.get(name).copied(),
                Node::File { .. } => None,
            }
        })
    }

    /// Replaces `root` with what a power cut would leave now.
    pub fn cut_power(&self, root: &Path, mut loss: Loss) -> Test {
        fs::remove_dir_all(root)?;
        self.save(0, root, &mut loss)
    }

    fn save(&self, id: usize, path: &Path, loss: &mut Loss) -> Test {
        match &self.nodes[id] {
            Node::Folder(states) => {
                fs::create_dir(path)?;
                let names = &states[loss.pick(0, states.len() - 1)];
                names.iter().try_for_each(|(name, id)| self.save(*id, &path.join(name), loss))
            }
            Node::File { cached, synced, dirty } => {
                let mut bytes = synced.clone();
                bytes.resize(loss.pick(synced.len(), cached.len()), 0);
                for sector in dirty {
                    let is_appended = (sector + 1) * SECTOR_BYTES > synced.len();
                    if loss.pick(0, 1) == 1 || (is_appended && bytes.len() > synced.len()) {
                        copy_sector(*sector, cached, &mut bytes);
                    }
                }
                Ok(fs::write(path, bytes)?)
            }
        }
    }
}

impl Loss {
    /// Something from how it was at the last sync to how it is in the cache.
    fn pick(&mut self, synced: usize, cached: usize) -> usize {
        match self {
            Loss::Nothing => cached,
            Loss::Everything => synced,
            Loss::Some(random) if cached < synced => [synced, cached][random.usize(..2)],
            Loss::Some(random) => random.usize(synced..=cached),
        }
    }
}

impl Node {
    fn apply(&mut self, kind: &str, at: usize, data: &[u8]) {
        match (self, kind) {
            (Node::Folder(states), "sync") => drop(states.drain(..states.len() - 1)),
            (Node::Folder(_), "failed-sync") => {}
            (Node::File { cached, .. }, "resize") => cached.resize(at, 0),
            (Node::File { cached, dirty, .. }, "write") => {
                let end = at + data.len();
                grow(cached, end);
                cached[at..end].copy_from_slice(data);
                dirty.extend(at / SECTOR_BYTES..end.div_ceil(SECTOR_BYTES));
            }
            (Node::File { dirty, .. }, "failed-sync") => dirty.clear(),
            (Node::File { cached, synced, dirty }, "sync") => {
                synced.truncate(cached.len());
                grow(synced, cached.len());
                for sector in std::mem::take(dirty) {
                    copy_sector(sector, cached, synced);
                }
            }
            _ => panic!("the trace has a {kind} that makes no sense"),
        }
    }
}

/// Unoptimised, `resize` takes a step for each byte.
fn grow(bytes: &mut Vec<u8>, length: usize) {
    bytes.append(&mut vec![0; length.saturating_sub(bytes.len())]);
}

fn copy_sector(sector: usize, from: &[u8], to: &mut [u8]) {
    let start = sector * SECTOR_BYTES;
    let end = (start + SECTOR_BYTES).min(from.len()).min(to.len());
    if start < end {
        to[start..end].copy_from_slice(&from[start..end]);
    }
}
