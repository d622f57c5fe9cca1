//! Small made-up crates, which prove that the rules can fail.

use std::path::Path;

use super::resolve::{Import, imports};
use super::rules::{Levels, circles, upward_imports};

fn imports_in(files: &[(&str, &str)]) -> Vec<Import> {
    imports(Path::new("src/lib.rs"), &|wanted| {
        let file = files.iter().find(|(name, _)| Path::new("src").join(name) == wanted);
        file.map(|(_, text)| text.to_string())
    })
}

/// Finds the circles when `low.rs` has this text. `high/inner.rs` always imports from it.
fn circles_with(low: &str) -> Vec<String> {
    circles(&imports_in(&[
        ("lib.rs", "mod high; mod low; pub use high::*; pub use high::High as Renamed;"),
        ("high/mod.rs", "mod inner; pub use self::inner::*;"),
        ("high/inner.rs", "pub struct High(crate::low::Low); struct Hidden;"),
        ("low.rs", &format!("pub struct Low; {low}")),
    ]))
}

#[test]
fn a_circle_is_found_and_named_however_the_import_is_written() {
    let message = "2 files import each other in a circle:
  src/high/inner.rs imports Low from src/low.rs
  src/low.rs imports High from src/high/inner.rs";
    for low in [
        "use crate::high::High;",
        "use super::{high::{self, High as _}};",
        "pub use crate::Renamed;",
        "use crate::*; fn f(_: Vec<High>) {}",
        "use crate::high as other; fn f() { self::other::High::new(); }",
        "fn f() { use crate::High; }",
        "fn f() { println!(\"{}\", crate::High::NAME); }",
        "macro_rules! m { () => { $crate::High } }",
        "#[arg(default_value_t = crate::High::NAME)] struct Flags;",
        "mod nested { impl super::super::High {} }",
        "#[cfg(not(test))] use crate::High;",
    ] {
        assert_eq!(circles_with(low), [message], "{low}");
    }
}

#[test]
fn tests_comments_and_other_items_of_the_same_name_make_no_circle() {
    for low in [
        "#[cfg(test)] mod tests { use crate::High; }",
        "impl Low { #[cfg(test)] fn f(_: crate::High) {} }",
        "/** See [`crate::High`]. */ fn f() {}",
        "use crate::*; use other_crate::High; fn f(_: High) {}",
        "use crate::*; struct High; fn f(_: High) {}",
        "use crate::*; use other_crate::*; fn f(_: Hidden) {}",
    ] {
        assert_eq!(circles_with(low), [""; 0], "{low}");
    }
}

#[test]
fn a_parent_is_in_a_circle_only_if_it_uses_the_child_that_uses_it() {
    let count = |parent: &str, child: &str| {
        let parent =
            format!("const N: u8 = 1; macro_rules! m {{ () => {{}} }} mod child; {parent}");
        let child = format!("pub fn run() {{ {child} }}");
        circles(&imports_in(&[("lib.rs", &parent), ("child.rs", &child)])).len()
    };
    assert_eq!(count("pub use child::run;", "super::N;"), 0);
    assert_eq!(count("pub use child::run; fn f() { run() }", "super::N;"), 1);
    assert_eq!(count("fn f() { child::run() }", "m!();"), 1);
}

#[test]
fn a_circle_may_be_long() {
    let found = circles(&imports_in(&[
        ("lib.rs", "mod a; mod b; mod c;"),
        ("a.rs", "pub struct A(crate::b::B);"),
        ("b.rs", "pub struct B(crate::c::C);"),
        ("c.rs", "made_by_a_macro! { pub struct C(crate::a::A); }"),
    ]));
    assert!(matches!(&found[..], [one] if one.starts_with("3 files")), "{found:?}");
}

#[test]
fn an_import_that_breaks_the_levels_is_named() {
    let levels = Levels {
        from_the_bottom: &[&["store"], &["jobs", "views"], &["api"], &["lib"]],
        strangers: &["jobs", "views"],
        reserved: ("Engine", &["api", "lib"]),
    };
    let faults = |jobs: &str| {
        let files = [
            ("lib.rs", "mod api; mod jobs; mod stray; mod store; mod views; pub use api::Config;"),
            ("api.rs", "pub struct Engine(crate::store::Store); pub struct Config(Engine);"),
            ("jobs/mod.rs", "mod job;"),
            ("jobs/job.rs", jobs),
            ("store.rs", "pub struct Store;"),
            ("stray.rs", "pub struct Stray;"),
            ("views.rs", "pub struct View;"),
        ];
        upward_imports(&imports_in(&files), &levels).concat()
    };
    assert_eq!(faults("use crate::store::Store; use base64::Engine;"), "");
    for (jobs, fault) in [
        ("use crate::Config;", "Config from src/api.rs, but api is above jobs"),
        ("use crate::api::Engine;", "Engine from src/api.rs, which only api and lib may name"),
        (
            "use crate::views::View;",
            "View from src/views.rs, but jobs and views may not know each other",
        ),
        (
            "use crate::stray::Stray;",
            "Stray from src/stray.rs, but the table of levels lacks one of the two",
        ),
    ] {
        assert_eq!(faults(jobs), format!("src/jobs/job.rs imports {fault}"));
    }
}
