//! A `PUT` that forks, and what forks change for other requests: the source's offsets are good in its fork,
//! and a deleted source is gone, and not free, while forks of it remain.

use anabranch_types::{
    Ancestry, Created, Data, Entry, Error, ErrorKind, ForkStream, GetStream, Offset, Result,
    StreamId, StreamInfo, StreamRef, StreamSettings, same_media_type,
};
use axum::http::HeaderMap;

use super::call::{Call, is_absent};
use super::chunks::Chunks;
use super::content::{self, Format};
use super::headers;
use super::path::{PREFIX, StreamPath};
use super::position::Position;

/// Marks the record that holds the first bytes of one of the source's, so that a repeated `PUT` can tell
/// where the fork was made.
const CUT_HEADER: &str = "anabranch-cut";

/// What the headers of a `PUT` ask of a fork.
pub struct Asked {
    source: StreamPath,
    offset: Option<String>,
    /// How many more values of a JSON stream to take, or how many bytes of another stream's next append.
    sub_offset: u64,
}

/// A fork whose source has been found.
pub struct Plan {
    pub source: StreamInfo,
    before: Option<Offset>,
    /// A record cannot be shared in part, so the fork begins with a copy of that part.
    cut: Option<Data>,
}

impl Asked {
    pub fn read(sent: &HeaderMap) -> Result<Option<Asked>> {
        let (offset, sub_offset) = (headers::fork_offset(sent)?, headers::fork_sub_offset(sent)?);
        match headers::forked_from(sent)? {
            Some(path) if path.starts_with(PREFIX) => Ok(Some(Asked {
                source: StreamPath::parse(path)?,
                offset: offset.map(String::from),
                sub_offset: sub_offset.unwrap_or(0),
            })),
            None if offset.is_none() && sub_offset.is_none() => Ok(None),
            _ => Err(Error::invalid(format!(
                "a fork needs {}, with a path that begins {PREFIX}",
                headers::FORKED_FROM
            ))),
        }
    }

    pub async fn plan(self, call: &Call) -> Result<Plan> {
        let Some(source) = call.locate_path(&self.source).await?.1 else {
            check_not_deleted(call, &self.source, ErrorKind::Conflict).await?;
            return Err(Error::not_found(format!("stream {} does not exist", self.source.name)));
        };
        let before = match self.offset.as_deref() {
            None | Some("now") => None,
            Some("-1") => Some(source.floor),
            Some(text) => Some(offset_in(call, &source, text).await?),
        };
        if self.sub_offset == 0 {
            return Ok(Plan { source, before, cut: None });
        }
        let (before, cut) = go_further(call, &source, before, self.sub_offset).await?;
        Ok(Plan { source, before: Some(before), cut })
    }
}

impl Plan {
    /// Gives the type of the fork, which must be that of its source.
    pub fn content_type(&self, sent: Option<&str>) -> Result<&str> {
        let held = content::type_of(&self.source);
        match sent.filter(|sent| !same_media_type(sent, held)) {
            Some(sent) => {
                let message =
                    format!("the source holds {held:?}, and so its fork cannot hold {sent:?}");
                Err(Error::new(ErrorKind::Conflict, message))
            }
            None => Ok(held),
        }
    }

    pub async fn create(
        &self,
        call: &Call,
        settings: StreamSettings,
        entries: Vec<Entry>,
    ) -> Result<Created> {
        let request = ForkStream {
            source_id: Some(self.source.id),
            settings,
            entries: self.cut.iter().cloned().map(Entry::Data).chain(entries).collect(),
            ..ForkStream::new(self.source.stream.clone(), call.stream.clone(), self.before)
        };
        let created = call.caller.backend.fork_stream(&call.caller.namespace, request).await?;
        if created.existed && cut_of(call, &created.info).await? != self.cut {
            let message = format!("stream {} exists, and has another sub-offset", call.stream);
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        Ok(created)
    }
}

/// Refuses a path, with this kind of error, if its stream has been deleted and forks of it remain.
pub async fn check_not_deleted(call: &Call, path: &StreamPath, kind: ErrorKind) -> Result<()> {
    let is_own = |found: Option<Ancestry>, owns: &dyn Fn(&StreamInfo) -> bool| {
        found.is_some_and(|found| found.deleted && owns(&found.info))
    };
    if is_own(ancestry(call, path.name.clone()).await?, &|info| path.owns(info))
        || !path.name.is_reserved()
            && is_own(ancestry(call, path.spare_name()?).await?, &|it| it.settings.tag == path.tag)
    {
        let message = format!("stream {} was deleted, and forks of it remain", path.name);
        return Err(Error::new(kind, message));
    }
    Ok(())
}

/// The same place in `fork`, if the position is from a stream whose records it has up to there.
pub async fn inherited(
    call: &Call,
    fork: &StreamInfo,
    position: Position,
) -> Result<Option<Position>> {
    let Some(origin) = &fork.forked_from else { return Ok(None) };
    let reaches = |id, before| position.stream == id && position.offset <= before;
    let is_inherited = reaches(origin.stream_id, origin.before) || {
        let found = ancestry(call, fork.stream.clone()).await?.filter(|it| it.info.id == fork.id);
        found.iter().flat_map(|it| &it.ancestors).any(|it| reaches(it.stream_id, it.before))
    };
    Ok(is_inherited.then_some(Position { stream: fork.id, ..position }))
}

async fn ancestry(call: &Call, stream: StreamRef) -> Result<Option<Ancestry>> {
    match call.caller.backend.get_ancestry(&call.caller.namespace, GetStream { stream }).await {
        Err(error) if is_absent(&error) => Ok(None),
        found => found.map(Some),
    }
}

/// The protocol's clients write the start of any stream as all zeros.
async fn offset_in(call: &Call, source: &StreamInfo, text: &str) -> Result<Offset> {
    let position = Position::parse(text)?;
    let is_of_source = position.stream == source.id
        || (position.stream, position.offset) == (StreamId(0), 0)
        || inherited(call, source, position).await?.is_some();
    if !is_of_source {
        return Err(Error::invalid(format!("{text} is no offset of stream {}", source.stream)));
    }
    Ok(position.offset)
}

/// Goes on from `before` by a sub-offset. Gives the offset there, and the part of a record that follows it.
async fn go_further(
    call: &Call,
    source: &StreamInfo,
    before: Option<Offset>,
    sub_offset: u64,
) -> Result<(Offset, Option<Data>)> {
    let too_far = || Error::invalid(format!("{} is past the data", headers::FORK_SUB_OFFSET));
    let mut chunks = chunks_from(call, source, before.ok_or_else(too_far)?);
    let is_json = Format::of(content::type_of(source)) == Format::Json;
    // A sub-offset lies within one append, which bounds the search.
    let mut left = usize::try_from(sub_offset).map_err(|_| too_far())?;
    if is_json && left > call.app.limits().batch_records {
        return Err(too_far());
    }
    loop {
        let (records, is_end) = chunks.next_with_offsets().await?;
        for (offset, data) in records {
            if is_json && left > 1 {
                left -= 1;
            } else if is_json || left == data.bytes.len() {
                return Ok((offset + 1, None));
            } else if left < data.bytes.len() {
                let part = Data { bytes: data.bytes.slice(..left), headers: Vec::new(), ..data };
                return Ok((offset, Some(part.with_header(CUT_HEADER, "true"))));
            } else {
                return Err(too_far());
            }
        }
        if is_end {
            return Err(too_far());
        }
    }
}

/// The part of one of its source's records that a fork began with, if any.
async fn cut_of(call: &Call, fork: &StreamInfo) -> Result<Option<Data>> {
    let before = fork.forked_from.as_ref().map_or(0, |origin| origin.before).max(fork.floor);
    let (records, _) = chunks_from(call, fork, before).next_with_offsets().await?;
    let first = records.into_iter().next().map(|(_, data)| data);
    Ok(first.filter(|data| data.header(CUT_HEADER).is_some()))
}

fn chunks_from(call: &Call, info: &StreamInfo, offset: Offset) -> Chunks {
    let (backend, namespace) = (call.caller.backend.clone(), call.caller.namespace.clone());
    Chunks::new(backend, namespace, info.stream.clone())
        .after(Position::end(info.id, offset, false))
}
