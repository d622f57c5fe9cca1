use std::time::Duration;

use anabranch_types::*;
use prost::Message;

use super::Request;
use crate::status::from_status;
use crate::{to_status, v1};

fn name(text: &str) -> Name {
    Name::new(text).unwrap()
}

fn closed_with(bytes: usize) -> Error {
    let outcome = Outcome::Completed(Some(Data::binary(vec![7; bytes])));
    Error::new(ErrorKind::Closed { outcome }, "closed")
}

#[test]
fn an_append_of_every_kind_of_entry_survives_the_trip() {
    let link = StreamLink::new(name("a"), "a%2Fb".parse().unwrap());
    let options = JobOptions { priority: -3, delay: Duration::from_nanos(1), ..Default::default() };
    let entries = vec![
        Entry::Data(Data::text("x").with_header("k", "v")),
        Entry::Open(link.clone().with_patience(Duration::ZERO).starting_at(0)),
        Entry::Open(link),
        Entry::Join(Join { name: name("a"), until: Some(0) }),
        Entry::Job(
            NewJob { queue: name("q"), payload: Data::default(), link: None, options }.into(),
        ),
        Entry::Close(Outcome::Completed(Some(Data::default()))),
    ];
    let append = Append::new("run".parse().unwrap(), entries);
    let bytes = append.clone().into_message(&name("tenant")).encode_to_vec();
    let decoded = Append::from_message(Message::decode(&bytes[..]).unwrap());
    assert_eq!(decoded, Ok((name("tenant"), append)));
}

#[test]
fn a_request_may_leave_out_what_has_a_default_and_a_bad_field_is_named() {
    let message = v1::ReadRequest { stream: "run".into(), ..Default::default() };
    let (namespace, read) = Read::from_message(message.clone()).unwrap();
    assert_eq!((namespace, read.wait), (Name::UNNAMED_NAMESPACE, Duration::ZERO));

    let wait = Some(prost_types::Duration { seconds: -1, nanos: 0 });
    let error = Read::from_message(v1::ReadRequest { wait, ..message }).unwrap_err();
    assert_eq!(error, Error::invalid("wait: a time cannot be negative"));
}

#[test]
fn a_status_keeps_an_errors_detail_and_fits_in_a_trailer() {
    for error in [Error::new(ErrorKind::Gap { expected: 4 }, "gap"), closed_with(10)] {
        assert_eq!(from_status(&to_status(error.clone())), Some(error));
    }
    let long = Error::not_found(format!("stream {} is missing", "é".repeat(9_000)));
    for error in [closed_with(4 << 20), long.clone()] {
        let mut trailers = Default::default();
        to_status(error).add_header(&mut trailers).unwrap();
        assert!(trailers.values().map(|value| value.len()).sum::<usize>() < 7_500);
    }
    assert!(from_status(&to_status(long)).unwrap().message().ends_with("é is missing"));
}

#[test]
fn a_negative_delay_is_now_and_a_negative_backoff_is_refused() {
    let overdue = Some(prost_types::Duration { seconds: 0, nanos: -5_000_000 });
    let decode =
        |options: v1::JobOptions| <anabranch_types::JobOptions as super::Wire<_>>::decode(options);
    let delayed = decode(v1::JobOptions { delay: overdue, ..Default::default() });
    assert_eq!(delayed.unwrap().delay, Duration::ZERO);
    assert!(decode(v1::JobOptions { backoff: overdue, ..Default::default() }).is_err());
}
