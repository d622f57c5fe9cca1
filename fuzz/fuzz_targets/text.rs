//! Stream names and JSON entries, as users write them.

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

use anabranch_types::{Entry, Limits, StreamRef};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(stream) = text.parse::<StreamRef>() {
        assert!(!stream.as_str().contains(char::is_control));
        assert_eq!(stream.as_str().parse().as_ref(), Ok(&stream));
        let (workflow, topic, activity) =
            (stream.workflow_id(), stream.topic(), stream.activity_id());
        assert_eq!(StreamRef::new(&workflow, &topic, activity.as_deref()).as_ref(), Ok(&stream));
    }
    let limits = Limits::default();
    let _ = json::entries::parse_entry(text, &limits);
    if let Ok(value) = json::entries::parse_value(text) {
        assert_eq!(value.bytes, text.trim().as_bytes());
        let entry = json::entries::parse_entry(&format!(r#"{{"data":{text}}}"#), &limits);
        assert_eq!(entry, Ok(Entry::Data(value)));
    }
});
