//! Stream names, JSON entries, the keys of steps and the JSON of waits, as users write them.

#![no_main]

// The server's parser, without the rest of the server.
#[allow(dead_code)]
#[path = "../../server/src/json"]
mod json {
    pub mod entries;
    mod headers;
    mod object;
    mod text;
    mod times;
}

use anabranch_fuzz::{journal_record, name, waiting};
use anabranch_types::*;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(stream) = text.parse::<StreamRef>() {
        assert!(!stream.as_str().contains(char::is_control));
        assert_eq!(stream.as_str().parse().as_ref(), Ok(&stream));
        let (workflow, topic, activity) =
            (stream.workflow_id(), stream.topic(), stream.activity_id());
        assert_eq!(StreamRef::new(&workflow, &topic, activity.as_deref()).as_ref(), Ok(&stream));
    }
    let record = journal_record(JournalEvent::Waiting, Data::raw_json(text.to_owned()));
    let wait_of = |record| StepBatch::read(&name("worker/wait"), &Entries::new(&[record]));
    if let Ok(Some(StepBatch { wait: Some(wait), .. })) = wait_of(record) {
        assert_eq!(wait_of(waiting(&wait)).unwrap().unwrap().wait, Some(wait));
    }
    if let Ok(producer) = Name::new(format!("worker/{text}"))
        && let Ok(Some(step)) = StepBatch::read(&producer, &Entries::new(&[]))
    {
        assert!(step.key.as_str() == text && !text.split('/').any(str::is_empty));
    }
    let limits = Limits::default();
    let _ = json::entries::parse_entry(text, &limits);
    if let Ok(value) = json::entries::parse_value(text) {
        assert_eq!(value.bytes, text.trim().as_bytes());
        let entry = json::entries::parse_entry(&format!(r#"{{"data":{text}}}"#), &limits);
        assert_eq!(entry, Ok(Entry::Data(value)));
    }
});
