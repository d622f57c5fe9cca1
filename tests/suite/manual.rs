//! The manual names tests as its evidence, so they must exist.

use std::fs;
use std::path::Path;

fn rust_in(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(_) if path.ends_with("target") || path.ends_with("node_modules") => String::new(),
        Ok(entries) => entries.flatten().map(|entry| rust_in(&entry.path())).collect(),
        Err(_) if path.extension() == Some("rs".as_ref()) => fs::read_to_string(path).unwrap(),
        Err(_) => String::new(),
    }
}

#[test]
fn every_test_that_the_guarantees_name_exists() {
    let source = rust_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    let quoted = include_str!("../../docs/guarantees.md").split('`').skip(1).step_by(2);
    let names: Vec<_> = quoted.filter(|name| name.matches('_').count() > 3).collect();
    assert!(names.len() > 40);
    for name in names {
        assert!(source.contains(&format!("fn {name}(")), "there is no test {name}");
    }
}
