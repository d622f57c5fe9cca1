//! Encodes records again, after the engine has decoded them.

use anabranch_types::*;

fn with_ref(record: &Record, take: impl FnOnce(RecordRef)) {
    let (resolved, entry) = match record.body.clone() {
        Body::Data(data) => (0, Some(Entry::Data(data))),
        Body::Open(link) => (link.from.unwrap_or(0), Some(Entry::Open(link))),
        Body::Join(join) => (0, Some(Entry::Join(join))),
        Body::Job(job) => {
            let JobRecord { id, queue, payload, link } = *job;
            let job = NewJob { queue, payload, link, options: JobOptions::default() };
            (id.0, Some(Entry::Job(job.into())))
        }
        Body::Superseded => (0, None),
        Body::Close(outcome) => (0, Some(Entry::Close(outcome))),
    };
    let mut bytes = Vec::new();
    entry.as_ref().map_or(EntryRef::Superseded, EntryRef::from).encode_into(&mut bytes);
    let Record { offset, time, ref author, .. } = *record;
    take(RecordRef { offset, time, author: author.as_ref(), resolved, entry: &bytes });
}

pub fn page(ReadPage { records, next, info }: ReadPage) -> RecordPage {
    let mut encoded = Records::<Vec<u8>>::default();
    records.iter().for_each(|record| with_ref(record, |record| encoded.push(record)));
    RecordPage { records: encoded.freeze(), next, info }
}

pub fn items(items: &[Item]) -> Items {
    let mut encoded = ItemsBuilder::default();
    for Item { place, event, mark } in items {
        let mark = *mark;
        match event {
            Event::Record(record) => with_ref(record, |record| {
                encoded.push(ItemRef { place, event: EventRef::Record(record), mark })
            }),
            Event::Report(report) => {
                encoded.push(ItemRef { place, event: EventRef::Report(report), mark })
            }
        }
    }
    encoded.finish()
}
