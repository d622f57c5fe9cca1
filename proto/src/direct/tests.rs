//! The short cuts and the generated code must read each other's bytes alike.

use std::sync::Arc;

use anabranch_types::*;
use prost::Message;

use super::fields::SMALL_BYTES;
use super::*;
use crate::{Wire, v1};

const NUMBERS: [u64; 4] = [0, 127, 128, u64::MAX];

fn name(text: &str) -> Name {
    Name::new(text).unwrap()
}

/// On both sides of what the short cuts take.
fn values() -> Vec<Data> {
    let sizes = [0, 1, 127, 128, SMALL_BYTES - 2, SMALL_BYTES + 1, 20_000];
    let mut values: Vec<_> = sizes.map(|size| Data::binary(vec![0xff; size])).into();
    values.extend([Data::text("é"), Data::text("x").with_header("k", "v")]);
    values
}

fn cases() -> impl Iterator<Item = (Data, u64)> {
    values().into_iter().flat_map(|data| NUMBERS.map(|number| (data.clone(), number)))
}

/// The same message, as the generated code writes it.
fn rewritten<M: Message + Default>(encoded: &Encoded) -> (M, Encoded) {
    let message = M::decode(encoded.0.clone()).unwrap();
    let again = Encoded(message.encode_to_vec().into());
    (message, again)
}

fn appends() -> Vec<Append> {
    let append = |(data, number): (Data, u64)| Append {
        stream_id: (number != 127).then_some(StreamId(number)),
        producer: Some(BatchIdentity {
            id: name("p"),
            attempt: number as u32,
            sequence: number,
            digest: None,
        }),
        lane: number,
        ..Append::new("a/b".parse().unwrap(), vec![Entry::Data(data)])
    };
    let mut appends: Vec<_> = cases().map(append).collect();
    appends.push(Append { expected_offset: Some(0), ..appends[0].clone() });
    appends.push(Append { producer: None, ..appends[0].clone() });
    appends
}

#[test]
fn appends_read_the_same_either_way() {
    let encoded = encode_appends(&name("tenant"), appends());
    let (message, again) = rewritten::<v1::AppendSessionRequest>(&encoded);
    assert_eq!(Wire::decode(message.appends), Ok(appends()));
    for encoded in [encoded, again] {
        let (namespace, decoded) = decode_appends(encoded).unwrap();
        assert_eq!(namespace, name("tenant"));
        assert_eq!(decoded.into_iter().flatten().collect::<Vec<_>>(), appends());
    }
}

#[test]
fn a_damaged_request_is_refused_or_read_as_the_generated_code_reads_it() {
    let whole = encode_appends(&name("n"), appends()[4..8].into()).0;
    for (at, flip) in (0..whole.len()).flat_map(|at| [1, 8, 0x80].map(|flip| (at, flip))) {
        let mut bytes = whole.to_vec();
        bytes[at] ^= flip;
        let generated = v1::AppendSessionRequest::decode(&bytes[..]);
        let Ok((_, direct)) = decode_appends(Encoded(bytes.into())) else { continue };
        let generated = generated.unwrap().appends.into_iter().map(|it| Append::decode(it).ok());
        assert!(direct.into_iter().map(Result::ok).eq(generated), "byte {at}, flip {flip}");
    }
}

#[test]
fn acks_read_the_same_either_way() {
    let ack = |n| Ack { stream_id: StreamId(n), first: n, next: n, duplicate: false, jobs: vec![] };
    let mut answers: Vec<_> = NUMBERS.map(ack).map(Ok).into();
    answers.push(Ok(Ack { duplicate: true, ..ack(1) }));
    answers.push(Ok(Ack { jobs: vec![JobId(1)], ..ack(1) }));
    answers.push(Err(Error::invalid("no")));
    let encoded = encode_acks(answers.clone());
    let (message, again) = rewritten::<v1::AppendSessionReply>(&encoded);
    assert_eq!(Wire::decode(message.answers), Ok(answers.clone()));
    assert_eq!([encoded, again].map(decode_acks), [Ok(answers.clone()), Ok(answers)]);
}

#[test]
fn a_page_reads_the_same_either_way_and_has_each_place_once() {
    let places = ["a", "b"]
        .map(|link| Arc::new(Place { stream: link.parse().unwrap(), path: vec![name(link)] }));
    let record = |(data, number): (Data, u64)| {
        let author = (number != 0).then(|| Author { producer: name("p"), attempt: number as u32 });
        Event::Record(Record {
            offset: number,
            time: Timestamp(number),
            author,
            body: Body::Data(data),
        })
    };
    let events = cases().map(record).chain([Event::Report(Report::Opened { resumed: true })]);
    let item = |(index, event): (usize, Event)| Item {
        place: places[index % 2].clone(),
        event,
        mark: NUMBERS[index % 4],
    };
    let items: Vec<_> = events.enumerate().map(item).collect();
    let page = FollowPage {
        items: reframe::items(&items),
        position: "p".into(),
        end: Some(FollowEnd::Finished),
    };

    let encoded = encode_page(page.clone()).unwrap();
    let (message, again) = rewritten::<v1::FollowPage>(&encoded);
    assert_eq!(message.places.len(), 2);
    let events = message.items.into_iter().map(|item| Event::decode(item.event.unwrap()).unwrap());
    assert!(events.eq(items.iter().map(|item| item.event.clone())));
    assert_eq!([encoded, again].map(decode_page), [Ok(page.clone()), Ok(page)]);
}
