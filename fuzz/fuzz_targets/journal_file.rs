//! Overwrites part of a journal file. What is then read must be a prefix of what was written, and
//! a shorter one only if the damage is reported or has also taken the end mark.

#![no_main]

#[allow(dead_code)]
#[path = "../../engine/src/store/rocks/journal_file.rs"]
mod journal_file;

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use journal_file::JournalFile;

const FRAMES: u8 = 5;
const END_MARK_BYTES: usize = 20;

static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = std::env::temp_dir().join(format!("anabranch-fuzz-{}", std::process::id()));
    fs::create_dir_all(&folder).unwrap();
    folder.join("1.log")
});

/// A file, up to and with its end mark.
static WHOLE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut file = JournalFile::begin(PATH.clone(), 1).unwrap();
    (0..FRAMES).for_each(|frame| file.append(vec![frame].into(), &value(frame)).unwrap());
    fs::read(&*PATH).unwrap()[..file.end as usize + END_MARK_BYTES].into()
});

fn value(frame: u8) -> Vec<u8> {
    vec![frame; usize::from(frame) * 7]
}

libfuzzer_sys::fuzz_target!(|changes: Vec<(u8, &[u8])>| {
    let mut bytes = WHOLE.clone();
    for (at, new) in changes {
        let at = usize::from(at) % bytes.len();
        bytes.splice(at..bytes.len().min(at + new.len()), new.iter().copied());
    }
    fs::write(&*PATH, &bytes).unwrap();
    let Some(file) = JournalFile::load(&PATH).unwrap() else { return };
    assert!(file.frames.len() <= FRAMES.into());
    for (frame, (key, place)) in (0..).zip(&file.frames) {
        assert_eq!((&key[..], &file.read(place).unwrap()[..]), (&[frame][..], &value(frame)[..]));
    }
    let end_mark = WHOLE.len() - END_MARK_BYTES..WHOLE.len();
    let looks_torn = bytes[end_mark.clone()] != WHOLE[end_mark];
    assert!(file.frames.len() == FRAMES.into() || file.damaged || looks_torn);
});
