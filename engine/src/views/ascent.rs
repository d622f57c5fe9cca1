//! The search from a stream up to those that link it. Any number of streams can link one, so the
//! search has a number of rows that it may read, and says when that was too few.

use anabranch_types::{JobId, Offset, Result, StreamId};
use bytes::Bytes;
use foldhash::HashSet;
use serde::de::DeserializeOwned;

use crate::schema::{Address, Foot, Head, Keys, keys};
use crate::state::View;

/// A fork that was made past this many links is taken to have the one that is sought, which at worst
/// holds its target for longer.
const MAX_SEARCHED_LINKS: usize = 4_096;

/// A stream that links another, with the offset of its newest link to it.
pub struct Parent {
    pub id: StreamId,
    pub offset: Offset,
    /// The stream that wrote the link, and has its row. It is an ancestor if the parent inherited the link.
    pub writer: StreamId,
    pub target: StreamId,
}

pub struct Ascent<'a> {
    view: View<'a>,
    rows_left: usize,
}

impl Foot {
    pub fn of(view: View, address: &Address, head: &Head) -> Result<Foot> {
        let is_job = address.stream.is_reserved();
        let record = if is_job { enqueuing_record(view, head.id)? } else { None };
        Ok(Foot { id: head.id, links: head.links, record })
    }
}

impl<'a> Ascent<'a> {
    pub fn within(view: View<'a>, rows: usize) -> Self {
        Ascent { view, rows_left: rows }
    }

    /// This is for a search that runs off the writer.
    pub fn whole(view: View<'a>) -> Self {
        Ascent::within(view, usize::MAX)
    }

    /// Whether it has read all the rows that it may. What it has found is then only a part.
    pub fn is_cut_short(&self) -> bool {
        self.rows_left == 0
    }

    /// Counts other work towards the search, as the rows that would take as long.
    pub fn count_rows(&mut self, rows: usize) {
        self.rows_left = self.rows_left.saturating_sub(rows);
    }

    /// Reads as many rows of a range as the search has left.
    pub fn scan<V: DeserializeOwned>(&mut self, keys: Keys<V>) -> Result<Vec<(Bytes, V)>> {
        let rows = self.view.scan(keys, self.rows_left)?;
        self.count_rows(rows.len());
        Ok(rows)
    }

    /// Every link on every way that leads to a stream. A parent can come more than once.
    pub fn above(&mut self, foot: &Foot) -> Result<Vec<Parent>> {
        let mut found = self.parents(foot)?;
        let (mut seen, mut done) = (HashSet::default(), 0);
        while let Some(&Parent { id, .. }) = found.get(done).filter(|_| !self.is_cut_short()) {
            done += 1;
            if id != foot.id && seen.insert(id) {
                let record = enqueuing_record(self.view, id)?;
                found.extend(self.parents(&Foot { id, links: Head::MANY_LINKS, record })?);
            }
        }
        Ok(found)
    }

    /// The streams that have those links, each once, and without the one that the search begins at.
    pub fn streams_above(&mut self, foot: &Foot) -> Result<Vec<StreamId>> {
        let parents = self.above(foot)?.into_iter().map(|parent| parent.id);
        let mut streams: Vec<_> = parents.filter(|id| *id != foot.id).collect();
        streams.sort_unstable();
        streams.dedup();
        Ok(streams)
    }

    fn parents(&mut self, &Foot { id: target, links, record }: &Foot) -> Result<Vec<Parent>> {
        let backlinks =
            if links > 0 { self.scan(keys::backlinks(target).all())? } else { Vec::new() };
        let with_backlinks = backlinks.len();
        let linking =
            backlinks.into_iter().map(|(key, at)| (StreamId(keys::last_number(&key)), at));
        let parent = |(id, offset)| Parent { id, offset, writer: id, target };
        let mut found: Vec<_> = linking.chain(record).map(parent).collect();
        self.count_rows(found.len() - with_backlinks);
        for index in 0..found.len() {
            if self.is_cut_short() {
                break;
            }
            let may_repeat = links >= Head::MANY_LINKS && index < with_backlinks;
            let forks = self.inheriting_forks(&found[index], may_repeat)?;
            found.extend(forks);
        }
        Ok(found)
    }

    /// The forks, and the forks of those, that have inherited a link from `parent`. A fork has no
    /// backlinks for those, or making it would cost a row for each. If the link `may_repeat`, it is the newest of several.
    fn inheriting_forks(&mut self, parent: &Parent, may_repeat: bool) -> Result<Vec<Parent>> {
        let Parent { id: writer, offset: newest, target, .. } = *parent;
        if !self.view.contains(keys::fork_node(writer).as_bytes())? {
            return Ok(Vec::new());
        }
        let (earlier, searched) = match may_repeat {
            true => self.first_links(writer, newest, target)?,
            false => (Vec::new(), newest),
        };
        let (mut forks, mut owners, mut seen) =
            (Vec::new(), vec![(writer, newest)], HashSet::default());
        while let Some((owner, offset)) = owners.pop() {
            for (_, share) in self.scan(keys::shares(owner).numbers(0..offset.saturating_add(1)))? {
                let inherited = match share.offsets.end {
                    end if end > offset => Some(offset),
                    end if end > searched => Some(end - 1),
                    _ => earlier.iter().copied().rfind(|link| share.offsets.contains(link)),
                };
                if let Some(offset) = inherited.filter(|_| seen.insert(share.fork)) {
                    forks.push(Parent { id: share.fork, offset, writer, target });
                    owners.push((share.fork, offset));
                }
            }
        }
        Ok(forks)
    }

    /// The offsets before `end` at which a stream links `target`, and the offset that the search came to.
    fn first_links(
        &mut self,
        id: StreamId,
        end: Offset,
        target: StreamId,
    ) -> Result<(Vec<Offset>, Offset)> {
        let rows = self.view.scan(keys::references(id).numbers(0..end), MAX_SEARCHED_LINKS)?;
        self.view.count_examined(rows.len());
        // These rows lead to no further reads, so each costs far less than a parent does.
        self.count_rows(rows.len() / 32);
        let searched = rows.get(MAX_SEARCHED_LINKS - 1).map_or(end, |(_, last)| last.offset);
        let links = rows.into_iter().filter(|(_, link)| link.linked && link.id == target);
        Ok((links.map(|(_, link)| link.offset).collect(), searched))
    }
}

/// The stream and offset of the record that enqueued the job with this id, if that record links it.
fn enqueuing_record(view: View, id: StreamId) -> Result<Option<(StreamId, Offset)>> {
    // A job that has a source gets an expiry only when that record is dropped.
    let job = view.get(&keys::job(JobId(id.0)))?.filter(|job| job.expires.is_none());
    let Some(source) = job.and_then(|job| job.source) else { return Ok(None) };
    let record = view.get(&keys::references(source.id).number(source.offset))?;
    Ok(record.filter(|record| record.linked).map(|_| (source.id, source.offset)))
}
