//! Records come out of compressed chunks as they went in, and take little room there.

use std::time::Duration;

use anabranch_engine::store::Space;
use anabranch_types::*;

use crate::stepped::*;

fn read_all(rig: &mut Stepped, from: &'static str) -> Vec<Record> {
    let mut records = Vec::new();
    loop {
        let read = page_of(&stream(from), Some(records.len() as u64));
        let page = rig.run(async |engine| engine.read(NS, read).await).unwrap();
        if page.records.is_empty() {
            return records;
        }
        records.extend(page.records.decode().unwrap());
    }
}

/// Leaves nothing in the journal or in memory.
fn pack_all(rig: &mut Stepped) {
    rig.append("dropped", vec![text("")]).unwrap();
    let delete = Delete { stream: stream("dropped"), stream_id: None, force: false };
    rig.run(async |engine| engine.delete(NS, delete).await).unwrap();
    rig.clock.advance(Duration::from_secs(5));
    rig.settle();
    rig.crash();
}

#[tokio::test]
async fn tokens_that_were_appended_one_by_one_take_less_than_half_their_size() {
    let (mut rig, mut random) = (Stepped::new(usize::MAX), fastrand::Rng::with_seed(1));
    let (mut sent, mut payload_bytes) = (Vec::new(), 0);
    for sequence in 0..2_000 {
        let word: String = (0..random.usize(2..9)).map(|_| random.lowercase()).collect();
        let event = format!(
            r#"{{"type":"text-delta","id":"msg_0123456789abcdef","index":{sequence},"delta":" {word}"}}"#
        );
        payload_bytes += event.len();
        let data = Data::raw_json(event);
        sent.push(Body::Data(data.clone()));
        let append =
            batch("answer", "a-producer-with-a-long-name", (1, sequence), vec![Entry::Data(data)]);
        rig.run(async |engine| engine.append(NS, append).await).unwrap();
        rig.clock.advance(Duration::from_nanos(random.u64(..30_000_000)));
    }
    pack_all(&mut rig);
    let stored = rows(&rig.disk.rows, Space::Packed);
    let stored_bytes: usize = stored.iter().map(|(key, value)| key.len() + value.len()).sum();
    assert!(stored_bytes < payload_bytes / 2, "{stored_bytes} bytes for {payload_bytes}");
    assert!(read_all(&mut rig, "answer").into_iter().map(|record| record.body).eq(sent));
}

#[tokio::test]
async fn any_mix_of_batches_reads_and_dedupes_the_same_once_it_is_packed() {
    let (mut rig, mut random) = (Stepped::new(usize::MAX), fastrand::Rng::with_seed(2));
    let (mut places, mut landed) = ([(1, 0); 3], Vec::new());
    for _ in 0..300 {
        let (count, producer) = (random.choice([1, 1, 1, 3, 40]).unwrap(), random.usize(..3));
        let entries = (0..count).map(|_| match random.u8(..8) {
            0 => link("child", "child"),
            1 => job("q"),
            2 => Entry::Data(Data::binary(Vec::from_iter((0..3_000).map(|_| random.u8(..))))),
            _ => text("word ".repeat(random.usize(..400))),
        });
        let mut append = batch("s", &format!("p{producer}"), places[producer], entries.collect());
        places[producer].1 += 1;
        match random.u8(..20) {
            0 => append.producer.as_mut().unwrap().digest = Some("its own".into()),
            1 => places[producer] = (places[producer].0 + 1, 0),
            2 => drop(rig.append("s", vec![text("anonymous")])),
            3 => rig.clock.set_wall_back(Duration::from_secs(100)),
            _ => rig.clock.advance(Duration::from_nanos(random.u64(..5_000_000))),
        }
        let sent = append.clone();
        landed.push((append, rig.run(async |engine| engine.append(NS, sent).await).unwrap()));
    }
    let before = read_all(&mut rig, "s");
    pack_all(&mut rig);
    assert!(read_all(&mut rig, "s") == before);
    for (append, ack) in landed {
        let again = rig.run(async |engine| engine.append(NS, append).await);
        assert_eq!(again, Ok(Ack { duplicate: true, ..ack }));
    }
}
