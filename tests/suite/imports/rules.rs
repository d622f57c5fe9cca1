//! The two rules on a crate's imports. Each gives one message for each fault.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;

use super::resolve::Import;

/// The order of a crate's parts, which are the files and folders directly in `src`.
pub struct Levels {
    /// A part may import from its own level, and from those below it.
    pub from_the_bottom: &'static [&'static [&'static str]],
    /// Parts of one level that may not import each other.
    pub strangers: &'static [&'static str],
    /// An item, and the only parts that may name it.
    pub reserved: (&'static str, &'static [&'static str]),
}

pub fn upward_imports(imports: &[Import], levels: &Levels) -> Vec<String> {
    let level = |part| levels.from_the_bottom.iter().position(|parts| parts.contains(&part));
    let (reserved, owners) = levels.reserved;
    let mut faults = Vec::new();
    for Import { from, to, item } in imports {
        let (user, owner) = (part_of(from), part_of(to));
        let problem = match level(user).zip(level(owner)) {
            None => "but the table of levels lacks one of the two".into(),
            _ if item == reserved && !owners.contains(&user) => {
                format!("which only {} may name", owners.join(" and "))
            }
            Some((own, other)) if other > own => format!("but {owner} is above {user}"),
            _ if user != owner && [user, owner].iter().all(|it| levels.strangers.contains(it)) => {
                format!("but {user} and {owner} may not know each other")
            }
            _ => continue,
        };
        faults.push(format!("{} imports {item} from {}, {problem}", from.display(), to.display()));
    }
    faults
}

fn part_of(file: &Path) -> &str {
    let part = file.iter().skip_while(|step| *step != "src").nth(1).unwrap();
    part.to_str().unwrap().trim_end_matches(".rs")
}

/// A message lists every import among a set of files that all reach each other.
pub fn circles(imports: &[Import]) -> Vec<String> {
    let mut items = BTreeMap::<(&Path, &Path), Vec<&str>>::new();
    for Import { from, to, item } in imports.iter().filter(|import| import.from != import.to) {
        items.entry((from, to)).or_default().push(item);
    }
    let graph: DiGraphMap<&Path, ()> = items.keys().copied().collect();
    let describe = |files: Vec<&Path>| {
        let files = BTreeSet::from_iter(files);
        let mut message = format!("{} files import each other in a circle:", files.len());
        for ((from, to), items) in &items {
            if files.contains(from) && files.contains(to) {
                let (from, to, items) = (from.display(), to.display(), items.join(", "));
                message += &format!("\n  {from} imports {items} from {to}");
            }
        }
        message
    };
    tarjan_scc(&graph).into_iter().filter(|files| files.len() > 1).map(describe).collect()
}
