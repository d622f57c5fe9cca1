//! Imports go one way: no files import each other in a circle, and the engine keeps to its levels.

mod made_up;
mod modules;
mod resolve;
mod rules;

use std::fs;
use std::path::{Path, PathBuf};

use self::resolve::{Import, imports};
use self::rules::{Levels, circles, upward_imports};

const ENGINE_ROOT: &str = "engine/src/lib.rs";
const ENGINE_LEVELS: Levels = Levels {
    from_the_bottom: &[
        &["store", "clock", "meters"],
        &["schema"],
        &["state"],
        &["format1"],
        &["commit"],
        &["log"],
        &["jobs", "views", "feed"],
        &["ops"],
        &["maintenance"],
        &["api"],
        &["lib"],
    ],
    strangers: &["jobs", "views", "feed"],
    reserved: ("Engine", &["api", "lib"]),
};

fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The root file of every library and program, from the top of the workspace.
fn crate_roots() -> Vec<PathBuf> {
    let folders = fs::read_dir(workspace()).unwrap().map(|entry| entry.unwrap().file_name());
    let roots =
        folders.flat_map(|it| ["src/lib.rs", "src/main.rs"].map(|root| Path::new(&it).join(root)));
    roots.filter(|root| workspace().join(root).exists()).collect()
}

fn imports_of(root: &Path) -> Vec<Import> {
    imports(root, &|file| fs::read_to_string(workspace().join(file)).ok())
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let roots = crate_roots();
    assert!(roots.contains(&ENGINE_ROOT.into()) && roots.contains(&"server/src/lib.rs".into()));
    let others = roots.iter().filter(|root| *root != Path::new(ENGINE_ROOT));
    let faults: Vec<_> = others.flat_map(|root| circles(&imports_of(root))).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_engine_imports_only_from_lower_levels_and_in_no_circle() {
    let imports = imports_of(Path::new(ENGINE_ROOT));
    let faults = [upward_imports(&imports, &ENGINE_LEVELS), circles(&imports)].concat();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
