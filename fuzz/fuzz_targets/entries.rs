//! Entries as a client encodes them, and as a reader finds them in a record.

#![no_main]

use anabranch_types::{Entries, Entry, Limits, RecordRef, Timestamp};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let owner = bytes::Bytes::copy_from_slice(bytes);
    let record = RecordRef { offset: 7, time: Timestamp(0), author: None, resolved: 0, entry: &[] };
    if let Err(error) = (RecordRef { entry: &owner, ..record }).decode(&owner) {
        assert!(error.message().contains("offset 7"));
    }
    // Whatever is taken has one spelling, and so one digest.
    if let Ok(entries) = Entries::parse(owner) {
        let _ = Limits::default().check_entries(&entries);
        assert_eq!(Entries::from(entries.decode().collect::<Vec<Entry>>()), entries);
    }
});
