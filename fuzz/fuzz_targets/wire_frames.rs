//! Edits a framed gRPC message of each kind. The wire has no checksum of its own, so an edited message
//! may be a valid one. What is taken must then survive being sent on, and what is not must be refused
//! with its place named.

#![no_main]

use std::sync::{Arc, LazyLock};

use anabranch_fuzz::samples::SAMPLES;
use anabranch_fuzz::*;
use anabranch_proto::{
    Reply, SessionRequest, decode_acks, decode_page, encode_appends, framed_page, v1,
};
use anabranch_types::*;
use futures::TryStreamExt;
use prost::Message;

type Check = fn(&[u8]) -> Option<()>;

const CHECKS: [Check; 4] = [appends, acks, read_page, follow_page];

/// A real message for each of the checks.
static MESSAGES: LazyLock<[Vec<u8>; 4]> = LazyLock::new(|| {
    let appends = vec![
        batch("a", "p", (1, 30), vec![text("x")]),
        batch("a", "p", (1, 31), vec![link("x", "b"), job("work")]),
        Append::new(stream("b"), vec![text("refused")]),
    ];
    let mut rig = Stepped::open(Arc::new(store_of(SAMPLES[0].clone())), usize::MAX, 1).unwrap();
    rig.run(async |engine| {
        let answers = engine.append_session(NS).await?.submit(appends.clone()).await?.await?;
        let records = engine.read(NS, page_of(&stream("root"), None)).await;
        let follow = Follow { wait: false, ..Follow::new(stream("root")) };
        let mut pages: Vec<_> = engine.follow(NS, follow).await?.try_collect().await?;
        Ok([
            encode_appends(NS, appends).encode_to_vec(),
            v1::AppendFrame::reply(answers).encode_to_vec(),
            RecordPage::into_framed(records).unwrap().encode_to_vec(),
            framed_page(pages.remove(1)).encode_to_vec(),
        ])
    })
    .unwrap()
});

libfuzzer_sys::fuzz_target!(|change: (u8, Vec<Edit>)| {
    let kind = usize::from(change.0) % CHECKS.len();
    let (mut message, is_whole) = (MESSAGES[kind].clone(), change.1.is_empty());
    change.1.into_iter().for_each(|it| edit(&mut message, it));
    assert!(CHECKS[kind](&message).is_some() || !is_whole);
});

fn appends(message: &[u8]) -> Option<()> {
    let (namespace, appends) = v1::AppendFrame::decode(message).ok()?.into_appends().ok()?;
    let appends: Vec<_> = appends.into_iter().flatten().collect();
    for Append { entries, .. } in &appends {
        assert_eq!(Entries::from(Vec::from_iter(entries.decode())), *entries);
    }
    let (_, again) = encode_appends(&namespace, appends.clone()).into_appends().unwrap();
    assert_eq!(Vec::from_iter(again.into_iter().flatten()), appends);
    Some(())
}

fn acks(message: &[u8]) -> Option<()> {
    let answers = decode_acks(v1::AckFrame::decode(message).ok()?).ok()?;
    let again = decode_acks(v1::AppendFrame::reply(answers.clone())).unwrap();
    assert!(again.into_iter().map(Result::ok).eq(answers.into_iter().map(Result::ok)));
    Some(())
}

fn read_page(message: &[u8]) -> Option<()> {
    let page = RecordPage::from_message(v1::ReadPage::decode(message).ok()?).ok()?;
    let again = RecordPage::from_message(RecordPage::into_framed(Ok(page.clone())).unwrap());
    assert_eq!(again.unwrap().records, page.records);
    let records = page.records.decode();
    assert_eq!(page.records.into_decoder().collect::<Result<Vec<_>>>(), records);
    records.map_err(check_names_place).ok().map(drop)
}

fn follow_page(message: &[u8]) -> Option<()> {
    let page = decode_page(v1::FollowPage::decode(message).ok()?).ok()?;
    assert_eq!(decode_page(framed_page(page.clone())).unwrap().items, page.items);
    let items = page.items.decode().map_err(check_names_place).ok();
    let one_by_one = page.items.into_decoder().collect::<Result<Vec<_>>>();
    assert_eq!(one_by_one.map_err(check_names_place).ok(), items);
    items.map(drop)
}

fn check_names_place(error: Error) {
    assert!(["offset ", "item "].iter().any(|place| error.message().contains(place)), "{error}");
}
