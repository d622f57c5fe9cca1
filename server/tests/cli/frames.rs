//! Frames beside the plain messages and JSON, for every kind of entry.

use std::io::Write;

use anabranch_proto::v1::anabranch_client::AnabranchClient;
use anabranch_proto::{Remote, Request, Wire, v1};
use anabranch_types::*;
use futures::{TryStreamExt, stream};
use serde::Deserialize;
use serde_json::value::RawValue;
use tonic::transport::Channel;

use crate::harness::Served;
use crate::operations::reply;

const SPACE: &Name = &Name::DEFAULT_NAMESPACE;

/// An entry in its JSON form, and the bytes that release 0.1.0 stored and hashed for it. A change to
/// these would make the resend of a stored batch divergent.
#[derive(Deserialize)]
struct Sample {
    name: String,
    entry: Box<RawValue>,
    hex: String,
}

impl Sample {
    fn all() -> impl Iterator<Item = Sample> {
        let lines = include_str!("../../../tests/entries.jsonl").lines();
        lines.map(|line| serde_json::from_str(line).unwrap())
    }

    fn bytes(&self) -> Vec<u8> {
        let byte = |at| u8::from_str_radix(&self.hex[at..at + 2], 16).unwrap();
        (0..self.hex.len()).step_by(2).map(byte).collect()
    }

    fn decoded(&self) -> Vec<Entry> {
        Entries::decode(&Entries::parse(self.bytes().into()).unwrap()).collect()
    }

    fn append(&self, attempt: u32) -> Append {
        let id = Name::new("p").unwrap();
        let producer = Some(BatchIdentity { id, attempt, sequence: 0, digest: None });
        Append { producer, ..Append::new(self.name.parse().unwrap(), self.decoded()) }
    }
}

async fn plain_client(server: &Served) -> AnabranchClient<Channel> {
    AnabranchClient::new(Channel::from_shared(server.url.clone()).unwrap().connect().await.unwrap())
}

#[test]
fn every_kind_of_entry_keeps_its_bytes_and_no_part_of_them_passes_for_an_entry() {
    for sample in Sample::all() {
        let bytes = sample.bytes();
        assert_eq!(Entries::new(&sample.decoded()).bytes(), &bytes, "{}", sample.name);
        for length in 1..bytes.len() {
            let error = Entries::parse(bytes[..length].to_vec().into()).unwrap_err();
            assert!(error.message().starts_with("entry 0: "), "{}: {error}", sample.name);
        }
    }
    let mut superseded = Vec::new();
    EntryRef::Superseded.encode_into(&mut superseded);
    assert_eq!(superseded, [4]);
}

#[tokio::test]
async fn a_batch_is_a_duplicate_of_itself_on_every_transport() {
    let server = Served::start("");
    let (remote, mut plain) = (Remote::new(&server.url).unwrap(), plain_client(&server).await);
    let mut session = remote.append_session(SPACE).await.unwrap();
    for sample in Sample::all() {
        let (Sample { name, entry, .. }, append) = (&sample, sample.append(1));
        let mut answers = session.submit(vec![append.clone()]).await.unwrap().await.unwrap();
        let first = answers.remove(0).unwrap();
        assert!(!first.duplicate, "{name}");
        let duplicate = Ok(Ack { duplicate: true, ..first });

        assert_eq!(remote.append(SPACE, append.clone()).await, duplicate, "{name}");

        let appends = vec![v1::Append { entries: sample.decoded().encode(), ..append.encode() }];
        let request = v1::AppendSessionRequest { namespace: String::new(), appends };
        let mut replies = plain.append_session(stream::iter([request])).await.unwrap();
        let answers = replies.get_mut().message().await.unwrap().unwrap().answers;
        assert_eq!(Wire::decode(answers), Ok(vec![duplicate]), "{name}");

        let producer = r#"{"id": "p", "attempt": 1, "sequence": 0}"#;
        let body =
            format!(r#"{{"stream": "{name}", "entries": [{entry}], "producer": {producer}}}"#);
        let headers =
            format!("Content-Type: application/json\r\nContent-Length: {}\r\n", body.len());
        let mut socket = server.begin("POST /v1/append", &headers);
        socket.write_all(body.as_bytes()).unwrap();
        let reply = reply(socket);
        assert!(reply.contains(r#""duplicate":true"#), "{name}: {reply}");
    }
}

#[tokio::test]
async fn plain_reads_and_follows_give_what_framed_ones_do() {
    let server = Served::start("");
    let (remote, mut plain) = (Remote::new(&server.url).unwrap(), plain_client(&server).await);
    let root: StreamRef = "root".parse().unwrap();
    let superseded = Sample::all().next().unwrap().append(0);
    remote.append(SPACE, superseded).await.unwrap();
    for sample in Sample::all() {
        let append = sample.append(1);
        let stream = append.stream.clone();
        let link = StreamLink::new(Name::new(&sample.name).unwrap(), stream.clone());
        remote.append(SPACE, Append::new(root.clone(), vec![Entry::Open(link)])).await.unwrap();
        let stored = remote.append(SPACE, append).await.unwrap().next;

        let read = Read::new(stream);
        let framed = remote.read(SPACE, read.clone()).await.unwrap().decode().unwrap();
        let request = v1::ReadRequest { framed: false, ..read.into_message(SPACE) };
        let page = plain.read(request).await.unwrap().into_inner();
        assert_eq!((framed.records.len() as u64, page.next, page.frame), (stored, stored, None));
        assert_eq!(Wire::decode(page.records), Ok(framed.records));
    }

    let follow = Follow { wait: false, ..Follow::new(root) };
    let pages = remote.follow(SPACE, follow.clone()).await.unwrap();
    let pages: Vec<_> = pages.try_collect().await.unwrap();
    let framed: Vec<_> = pages.iter().flat_map(|page| page.items.decode().unwrap()).collect();

    let request = v1::FollowRequest { framed: false, ..follow.into_message(SPACE) };
    let pages = plain.follow(request).await.unwrap().into_inner();
    let mut items = Vec::new();
    for page in pages.try_collect::<Vec<_>>().await.unwrap() {
        assert_eq!(page.frame, None);
        for v1::Item { place, mark, event } in page.items {
            let place = Place::decode(page.places[place as usize].clone()).unwrap().into();
            items.push(Item { place, event: Event::decode(event.unwrap()).unwrap(), mark });
        }
    }
    assert_eq!(items, framed);
    let has = |wanted: fn(&Event) -> bool| items.iter().any(|item| wanted(&item.event));
    assert!(has(|event| matches!(event, Event::Report(Report::Done { .. }))));
    assert!(has(|event| matches!(event, Event::Record(Record { body: Body::Superseded, .. }))));
}
