use std::sync::Arc;

use anabranch_types::*;
use bytes::Bytes;
use prost::Message;

use super::{Reply, Request, SessionRequest, Wire};
use super::{decode_acks, decode_page, encode_appends, framed_page, plain_page};
use crate::v1;

const SPACE: &Name = &Name::DEFAULT_NAMESPACE;

fn name(text: &str) -> Name {
    Name::new(text).unwrap()
}

fn append(stream: &str, number: u64) -> Append {
    let (id, attempt) = (name("p"), number as u32);
    let entries = vec![Entry::Data(Data::text("é")), Entry::Close(Outcome::Cancelled)];
    Append {
        stream_id: Some(StreamId(number)),
        producer: Some(BatchIdentity { id, attempt, sequence: number, digest: None }),
        lane: number,
        ..Append::new(stream.parse().unwrap(), entries)
    }
}

fn three_appends() -> v1::AppendFrame {
    encode_appends(SPACE, vec![append("a", 1), append("b", 2), append("c", 3)])
}

fn page() -> FollowPage {
    let place = Arc::new(Place { stream: "a".parse().unwrap(), path: vec![name("a")] });
    let author = Author { producer: name("p"), attempt: 2 };
    let entry = Entries::new(&[Entry::Data(Data::text("x"))]).into_bytes();
    let record = RecordRef {
        offset: 7,
        time: Timestamp(8),
        author: Some(&author),
        resolved: 0,
        entry: &entry,
    };
    let mut items = ItemsBuilder::default();
    let events = [
        EventRef::Record(record),
        EventRef::Report(&Report::Opened { resumed: true }),
        EventRef::Record(RecordRef { offset: 8, author: None, ..record }),
    ];
    for (mark, event) in (0..).zip(events) {
        items.push(ItemRef { place: &place, event, mark });
    }
    FollowPage {
        items: items.finish(),
        position: "p".into(),
        end: Some(FollowEnd::Finished),
        rendered: Default::default(),
    }
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, cause: &str) {
    let error = result.err().unwrap();
    assert!(error.message().contains(cause), "{error}");
}

#[test]
fn appends_keep_their_order_whether_or_not_the_columns_can_hold_them() {
    let usual = append("a", u64::MAX);
    let appends = vec![
        Append { producer: None, ..usual.clone() },
        usual.clone(),
        usual.clone(),
        Append { stream_id: None, ..usual.clone() },
        append("a", 0),
        Append { expected_offset: Some(0), ..usual.clone() },
        append("b%2F/é", 128),
        Append::new(usual.stream.clone(), Vec::new()),
        Append { entries: vec![Entry::Data(Data::binary(vec![7; 5_000]))].into(), ..usual },
    ];
    let frame = encode_appends(&name("tenant"), appends.clone());
    assert_eq!(frame.others.keys().collect::<Vec<_>>(), [&0, &4, &5, &7, &8]);
    let (namespace, decoded) = frame.into_appends().unwrap();
    assert_eq!((namespace, decoded.into_iter().flatten().collect()), (name("tenant"), appends));
}

#[test]
fn answers_keep_their_order_whether_or_not_the_columns_can_hold_them() {
    let ack = |n| Ack {
        stream_id: StreamId(n),
        first: n + 1,
        next: n + 2,
        duplicate: false,
        jobs: vec![],
    };
    let answers = vec![
        Err(Error::invalid("no")),
        Ok(ack(1)),
        Ok(Ack { duplicate: true, ..ack(2) }),
        Ok(Ack { jobs: vec![JobId(1)], ..ack(3) }),
        Ok(ack(4)),
    ];
    let frame = v1::AppendFrame::reply(answers.clone());
    assert_fails(decode_acks(v1::AckFrame { nexts: vec![1], ..frame.clone() }), "columns differ");
    assert_eq!(decode_acks(frame), Ok(answers));
}

#[test]
fn an_append_does_not_keep_its_message_in_memory() {
    let frame = three_appends();
    let message = frame.entries.clone();
    let (_, appends) = frame.into_appends().unwrap();
    assert!(message.is_unique() && appends.len() == 3);
}

#[test]
fn a_bad_append_in_a_frame_is_refused_in_its_place() {
    let whole = three_appends();
    let middle_changed = |bytes: &Bytes, byte| {
        let mut bytes = bytes.to_vec();
        let middle = bytes.len() / 3;
        bytes[middle] = byte;
        Bytes::from(bytes)
    };
    let names =
        |byte| v1::AppendFrame { names: middle_changed(&whole.names, byte), ..whole.clone() };
    let entries = middle_changed(&whole.entries, 0x7f);
    for (frame, cause) in [
        (names(0xff), "stream: a name must be UTF-8"),
        (names(b'\n'), "stream: a workflow id cannot hold"),
        (v1::AppendFrame { entries, ..whole.clone() }, "entries: entry 0: it cannot be decoded"),
    ] {
        let (_, appends) = frame.into_appends().unwrap();
        let [Ok(_), Err(Refused { lane: 2, error }), Ok(last)] = &appends[..] else {
            panic!("{cause}")
        };
        assert!(error.message().starts_with(cause), "{error}");
        assert_eq!(*last, append("c", 3));
    }
}

#[test]
fn an_append_frame_whose_parts_do_not_fit_is_refused_whole() {
    let refused = |change: fn(&mut v1::AppendFrame), cause| {
        let mut frame = three_appends();
        change(&mut frame);
        assert_fails(frame.into_appends(), cause);
    };
    refused(|frame| frame.lanes.push(1), "columns differ");
    refused(|frame| frame.stream_lengths[0] = u32::MAX, "its names have");
    refused(|frame| frame.entry_lengths[2] -= 1, "its entries have");
    refused(|frame| frame.others = [(4, Default::default())].into(), "has index 4");
    refused(
        |frame| frame.others = (0..50_000).map(|index| (index, Default::default())).collect(),
        "appends in a message",
    );
}

#[test]
fn entries_are_taken_only_in_their_one_spelling() {
    let one_and_a_half_seconds = b"\x01\x01a\x03b/c\x00\x01\x00\x80\xde\xa0\xcb\x05";
    for (encoded, cause) in [
        (&b"\x00\x80\x00\x00\x00"[..], "shortest form"),
        (b"\x01\x01a\x01b\x00\x00", "as replies write it"),
        (one_and_a_half_seconds, "under a second"),
        (b"\x07\x02\x00\x00", "entry 1: a name cannot be empty"),
        (b"\x04", "only the engine"),
    ] {
        assert_fails(Entries::parse(Bytes::from_static(encoded)), cause);
    }
}

#[test]
fn encoded_entries_are_counted_before_they_fill_memory() {
    let create = |entries: Entries| {
        let request = v1::CreateStreamRequest { stream: "a".into(), ..Default::default() };
        CreateStream::from_message(v1::CreateStreamRequest { entries: entries.encode(), ..request })
    };
    let with_headers =
        |count| Entry::Data(Data { headers: vec![Default::default(); count], ..Data::default() });
    assert_eq!(create(vec![with_headers(1)].into()).unwrap().1.entries, [with_headers(1)]);
    assert_fails(create(vec![with_headers(250_000); 2].into()), "too many fields");
    assert_fails(create(Entries::parse(vec![7; 500_001].into()).unwrap()), "too many fields");

    let limits = Limits { record_bytes: usize::MAX, batch_bytes: usize::MAX, ..Limits::default() };
    assert_fails(limits.check_entries(&vec![with_headers(500_001)].into()), "500000 headers");
}

#[test]
fn a_page_survives_its_frame_and_one_whose_parts_do_not_fit_is_refused() {
    assert_eq!(decode_page(framed_page(page())), Ok(page()));
    let refused = |change: fn(&mut v1::ItemFrame), cause| {
        let mut message = framed_page(page());
        change(message.frame.as_mut().unwrap());
        let items = decode_page(message).map(|page| page.items.into_decoder());
        assert_fails(items.and_then(Iterator::collect::<Result<Vec<_>>>), cause);
    };
    refused(|frame| frame.marks.push(1), "columns differ");
    refused(|frame| frame.reports.clear(), "one record or report for each item");
    refused(|frame| frame.reports = [(3, Default::default())].into(), "has index 3");
    refused(|frame| frame.places[2] = 1, "item 2 of a page lacks its place");
    refused(|frame| frame.records.as_mut().unwrap().author_numbers[1] = 2, "offset 8");
    refused(
        |frame| {
            let lengths = &mut frame.records.as_mut().unwrap().entry_lengths;
            *lengths = vec![lengths[0] + 1, lengths[1] - 1];
        },
        "offset 7 cannot be decoded: there are bytes after",
    );
}

#[test]
fn a_page_of_a_server_from_before_frames_is_not_taken_for_an_empty_one() {
    assert_fails(decode_page(plain_page(page()).unwrap()), "upgrade the server");
    assert_fails(RecordPage::from_message(v1::ReadPage::default()), "upgrade the server");
}

#[test]
fn a_frame_with_any_bit_flipped_is_read_or_refused_without_a_panic() {
    fn count_refusals<M: Message + Default>(message: M, passes: fn(M) -> bool) -> (usize, usize) {
        let whole = message.encode_to_vec();
        let is_refused = |bit: &usize| {
            let mut bytes = whole.clone();
            bytes[bit / 8] ^= 1 << (bit % 8);
            !M::decode(&bytes[..]).is_ok_and(passes)
        };
        ((0..whole.len() * 8).filter(is_refused).count(), whole.len() * 8)
    }
    let appends = count_refusals(three_appends(), |frame| {
        frame.into_appends().is_ok_and(|(_, appends)| appends.iter().all(Result::is_ok))
    });
    let items = count_refusals(framed_page(page()), |message| {
        decode_page(message).is_ok_and(|page| page.items.into_decoder().all(|item| item.is_ok()))
    });
    assert!([appends, items].iter().all(|(refused, flips)| (1..*flips).contains(refused)));
}
