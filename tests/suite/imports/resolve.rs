//! Follows each path of a crate, through re-exports and globs, to the file that defines its item.

use std::collections::BTreeSet;
use std::iter::successors;
use std::path::{Path, PathBuf};

use super::modules::{Module, ModuleId, ROOT, ReadFile, read_crate};

/// One file's mention of an item of its own crate. The two files may be the same.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Import {
    pub from: PathBuf,
    pub to: PathBuf,
    pub item: String,
}

enum Target {
    Module(ModuleId),
    Item(ModuleId, String),
}

pub fn imports(root: &Path, read: ReadFile) -> Vec<Import> {
    let modules = read_crate(root, read);
    let mut resolver = Resolver::new(&modules);
    let mut imports = BTreeSet::new();
    for (id, module) in modules.iter().enumerate() {
        for target in resolver.targets_of(id) {
            if let Target::Item(owner, item) = target {
                imports.insert(Import {
                    from: module.file.clone(),
                    to: modules[owner].file.clone(),
                    item,
                });
            }
        }
    }
    imports.into_iter().collect()
}

struct Resolver<'a> {
    modules: &'a [Module],
    /// For each module, the modules that it takes every name from, and whether it does so privately.
    globs: Vec<Vec<(ModuleId, bool)>>,
    /// The look-ups that have not ended, since globs can lead back to where they began.
    under_way: Vec<(ModuleId, &'a str)>,
}

impl<'a> Resolver<'a> {
    fn new(modules: &'a [Module]) -> Resolver<'a> {
        let globs = vec![Vec::new(); modules.len()];
        let mut resolver = Resolver { modules, globs, under_way: Vec::new() };
        for (id, module) in modules.iter().enumerate() {
            for glob in module.uses.iter().filter(|used| used.name.is_none()) {
                for target in resolver.resolve(id, &glob.path) {
                    if let Target::Module(source) = target {
                        resolver.globs[id].push((source, glob.is_private));
                    }
                }
            }
        }
        resolver
    }

    fn targets_of(&mut self, id: ModuleId) -> Vec<Target> {
        let (module, mut targets) = (&self.modules[id], Vec::new());
        for used in &module.uses {
            // To pass on a child's item is not to depend on it.
            let is_passed_on = |this: &Self, target: &Target| {
                !used.is_private
                    && matches!(target, Target::Item(owner, _) if this.is_within(*owner, id))
            };
            let found = self.resolve(id, &used.path);
            targets.extend(found.into_iter().filter(|target| !is_passed_on(self, target)));
        }
        for path in &module.paths {
            targets.extend(self.resolve(id, path));
        }
        for call in &module.macro_calls {
            targets.extend(match call.as_slice() {
                [name] => self.find_macro(id, name).into_iter().collect(),
                path => self.resolve(id, path),
            });
        }
        targets
    }

    /// A path into another crate has no target. One name can have two, such as a module and a
    /// function.
    fn resolve(&mut self, user: ModuleId, path: &'a [String]) -> Vec<Target> {
        let mut place = user;
        for (index, name) in path.iter().enumerate() {
            let mut found = match name.as_str() {
                "crate" => vec![Target::Module(ROOT)],
                "self" => vec![Target::Module(place)],
                "super" => self.modules[place].parent.map(Target::Module).into_iter().collect(),
                name => self.look_up(place, name, user),
            };
            if found.is_empty() && index > 0 && !self.is_imported(place, name) {
                // The code compiles, so the name is a macro's, or a macro made the item.
                found.push(
                    self.find_macro(place, name).unwrap_or(Target::Item(place, name.clone())),
                );
            }
            match found.iter().find(|target| matches!(target, Target::Module(_))) {
                Some(Target::Module(next)) if index + 1 < path.len() => place = *next,
                // What follows an item is one of its variants or methods.
                _ => return found,
            }
        }
        Vec::new()
    }

    /// What `name` means in the module `place`, as far as the module `user` can see.
    fn look_up(&mut self, place: ModuleId, name: &'a str, user: ModuleId) -> Vec<Target> {
        if self.under_way.contains(&(place, name)) {
            return Vec::new();
        }
        self.under_way.push((place, name));
        let (module, sees_private) = (&self.modules[place], self.is_within(user, place));
        let mut found: Vec<_> =
            module.children.get(name).copied().map(Target::Module).into_iter().collect();
        if module.items.iter().any(|item| item.name == name && (sees_private || !item.is_private)) {
            found.push(Target::Item(place, name.into()));
        }
        let uses = module.uses.iter().filter(|used| sees_private || !used.is_private);
        let mut is_shadowed = found.iter().any(|target| matches!(target, Target::Item(..)));
        for used in uses.filter(|used| used.name.as_deref() == Some(name)) {
            is_shadowed = true;
            found.extend(self.resolve(place, &used.path));
        }
        for (source, is_private) in self.globs[place].clone() {
            if !is_shadowed && (sees_private || !is_private) {
                found.extend(self.look_up(source, name, place));
            }
        }
        self.under_way.pop();
        found
    }

    /// A macro needs no import. The nearest of its name counts: the module's own, an ancestor's,
    /// and then any other.
    fn find_macro(&self, user: ModuleId, name: &str) -> Option<Target> {
        let mut places = self.ancestry(user).chain(0..self.modules.len());
        let owner = places.find(|id| self.modules[*id].macros.iter().any(|it| it == name))?;
        Some(Target::Item(owner, format!("{name}!")))
    }

    fn is_imported(&self, place: ModuleId, name: &str) -> bool {
        self.modules[place].uses.iter().any(|used| used.name.as_deref() == Some(name))
    }

    fn is_within(&self, inner: ModuleId, outer: ModuleId) -> bool {
        self.ancestry(inner).any(|id| id == outer)
    }

    fn ancestry(&self, id: ModuleId) -> impl Iterator<Item = ModuleId> {
        successors(Some(id), |id| self.modules[*id].parent)
    }
}
