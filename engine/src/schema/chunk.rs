//! A chunk is the row that holds a run of one stream's frames.
//!
//! ```text
//! chunk   the body's size if it is compressed and else 0, body, checksum
//! body    a header, an envelope for each frame, and then the entries of all frames
//! ```
//!
//! An envelope says only how its frame differs from the one before, so a token that is appended by
//! itself costs about 6 bytes beyond its entry. The header names each producer once, and zstd finds
//! whatever else repeats, such as content types and the keys of JSON.

use std::cell::RefCell;
use std::ops::Range;

use anabranch_types::{Error, Name, Offset, Result, Timestamp};
use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};
use zstd::zstd_safe::{CCtx, DCtx, compress_bound, get_error_name};

use super::codec::{self, growable};
use super::frame::{Frame, Origin, Sent, Target};
use crate::clock::Stamp;

/// A chunk ends with the frame that takes its [sizes](Frame::size) past this. That is large enough
/// for a replay to be bound by bytes and not by seeks, and small enough to read for one record.
pub const CHUNK_BYTES: usize = 48 * 1024;
/// Higher levels gain a few percent, and would make packs the limit on appends.
const ZSTD_LEVEL: i32 = 1;
/// A smaller body has too little in it that repeats. The upper bound is what a damaged size can
/// make a reader allocate.
const COMPRESSED_SIZES: Range<usize> = 512..64 << 20;

#[derive(Serialize, Deserialize)]
struct Header {
    first: Offset,
    frames: u32,
    /// Where the envelopes end and the entries begin.
    envelope_bytes: u32,
    producers: Vec<Name>,
}

#[derive(Serialize, Deserialize)]
struct GrowableHeader(#[serde(with = "growable")] Header);

#[derive(Serialize, Deserialize)]
struct Envelope {
    stamp_step: u64,
    /// How far the time is from where the stamp's step would put it, in microseconds.
    time_drift: i64,
    entry_bytes: u32,
    /// This is left out if it is what [`Before::usual_details`] gives.
    details: Option<Details>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Details {
    count: u32,
    /// An index into the header's producers, and the attempt.
    author: Option<(u32, u32)>,
    sent: Option<Sent>,
    targets: Vec<Target>,
}

/// What an envelope is read against: the frame before it. All sums wrap, so any frame can follow.
#[derive(Default)]
struct Before {
    stamp: u64,
    time: u64,
    author: Option<(u32, u32)>,
    sequence: Option<u64>,
}

impl Before {
    /// The details of one record that the same author sent next.
    fn usual_details(&self) -> Details {
        let next = |last: u64| Sent { sequence: last.wrapping_add(1), count: 1, digest: None };
        Details {
            count: 1,
            author: self.author,
            sent: self.sequence.map(next),
            targets: Vec::new(),
        }
    }

    fn expected_time(&self, stamp_step: u64) -> u64 {
        self.time.wrapping_add(stamp_step / 1_000)
    }

    fn of(stamp: Stamp, time: Timestamp, details: &Details) -> Before {
        let sequence = details.sent.map(|sent| sent.sequence);
        Before { stamp: stamp.0, time: time.0, author: details.author, sequence }
    }
}

/// Cuts an unbroken run of frames into the runs that each make a chunk.
pub fn runs<F>(frames: &[F], size: impl Fn(&F) -> usize) -> impl Iterator<Item = &[F]> {
    let mut bytes = 0;
    frames.split_inclusive(move |frame| {
        bytes += size(frame);
        let is_full = bytes >= CHUNK_BYTES;
        if is_full {
            bytes = 0;
        }
        is_full
    })
}

/// The number in the key of the chunk that holds these frames.
pub fn last_offset(frames: &[Frame]) -> Offset {
    frames.last().map_or(0, |frame| frame.next().saturating_sub(1))
}

/// Makes chunks, and keeps its buffers from one to the next.
#[derive(Default)]
pub struct Encoder {
    zstd: Option<CCtx<'static>>,
    envelopes: Vec<u8>,
    compressed: Vec<u8>,
}

impl Encoder {
    /// Gives the chunk of an unbroken run of frames.
    pub fn encode(&mut self, frames: &[Frame]) -> Result<Vec<u8>> {
        let mut chunk = Vec::new();
        self.encode_into(frames, &mut chunk).map(|()| chunk)
    }

    /// Adds that chunk to the end of `bytes`.
    pub fn encode_into(&mut self, frames: &[Frame], bytes: &mut Vec<u8>) -> Result<()> {
        let (header, start) = (GrowableHeader(self.encode_envelopes(frames)?), bytes.len());
        codec::encode_into(&(0usize, header), bytes)?;
        bytes.extend_from_slice(&self.envelopes);
        frames.iter().for_each(|frame| bytes.extend_from_slice(&frame.entries));
        let body = &bytes[start + 1..];
        if let (size, Some(compressed)) = (body.len(), self.compress(body)?) {
            bytes.truncate(start);
            codec::encode_into(&size, bytes)?;
            bytes.extend_from_slice(compressed);
        }
        Ok(())
    }

    fn encode_envelopes(&mut self, frames: &[Frame]) -> Result<Header> {
        self.envelopes.clear();
        let (mut producers, mut before) = (Vec::<Name>::new(), Before::default());
        for frame in frames {
            let author = frame.origin.as_ref().map(|Origin { producer, attempt, .. }| {
                let index = producers.iter().rposition(|known| known == producer);
                let index = index.unwrap_or_else(|| {
                    producers.push(producer.clone());
                    producers.len() - 1
                });
                (index as u32, *attempt)
            });
            let sent = frame.origin.as_ref().and_then(|origin| origin.sent);
            let details =
                Details { count: frame.count, author, sent, targets: frame.targets.clone() };
            let next = Before::of(frame.stamp, frame.time, &details);
            let stamp_step = frame.stamp.0.wrapping_sub(before.stamp);
            let envelope = Envelope {
                stamp_step,
                time_drift: frame
                    .time
                    .0
                    .wrapping_sub(before.expected_time(stamp_step))
                    .cast_signed(),
                entry_bytes: frame.entries.len() as u32,
                details: (details != before.usual_details()).then_some(details),
            };
            codec::encode_into(&envelope, &mut self.envelopes)?;
            before = next;
        }
        let (first, envelope_bytes) =
            (frames.first().map_or(0, |it| it.first), self.envelopes.len());
        Ok(Header {
            first,
            frames: frames.len() as u32,
            envelope_bytes: envelope_bytes as u32,
            producers,
        })
    }

    /// Gives the compressed body, unless it would save too little to be worth a reader's time.
    fn compress(&mut self, body: &[u8]) -> Result<Option<&[u8]>> {
        if !COMPRESSED_SIZES.contains(&body.len()) || looks_like_noise(body) {
            return Ok(None);
        }
        self.compressed.clear();
        self.compressed.reserve(compress_bound(body.len()));
        let zstd = self.zstd.get_or_insert_with(CCtx::create);
        zstd.compress(&mut self.compressed, body, ZSTD_LEVEL).map_err(|code| {
            Error::unavailable(format!("a chunk cannot be compressed: {}", get_error_name(code)))
        })?;
        Ok((self.compressed.len() <= body.len() - body.len() / 8).then_some(&self.compressed))
    }
}

/// Spares a pack the attempt on images, archives and ciphertext. Of 512 random bytes about 220 are
/// distinct, and of text fewer than 150.
fn looks_like_noise(body: &[u8]) -> bool {
    const SAMPLES: usize = 512;
    let mut is_seen = [false; 256];
    let samples = body.iter().step_by((body.len() / SAMPLES).max(1)).take(SAMPLES);
    samples.for_each(|byte| is_seen[usize::from(*byte)] = true);
    is_seen.iter().filter(|is_seen| **is_seen).count() > 200
}

/// The frames of a chunk, one at a time. Their entries share one buffer.
pub struct Frames<'a> {
    key: &'a [u8],
    header: Header,
    envelopes: Bytes,
    entries: Bytes,
    before: Before,
}

impl<'a> Frames<'a> {
    /// Checks the chunk that is stored at `key`, and decompresses it.
    pub fn of(key: &'a [u8], stored: &Bytes) -> Result<Frames<'a>> {
        let mut rest = codec::unseal(key, stored)?;
        let body = match codec::take(key, &mut rest)? {
            0usize => stored.slice_ref(rest),
            size => decompress(key, rest, size)?,
        };
        let mut rest = &body[..];
        let GrowableHeader(header) = codec::take(key, &mut rest)?;
        let parts = rest.split_at_checked(header.envelope_bytes as usize);
        let (envelopes, entries) = parts.ok_or_else(|| codec::damaged(key, "lacks envelopes"))?;
        let (envelopes, entries) = (body.slice_ref(envelopes), body.slice_ref(entries));
        Ok(Frames { key, header, envelopes, entries, before: Before::default() })
    }

    /// The first offset of the next frame.
    pub fn next_offset(&self) -> Offset {
        self.header.first
    }

    /// The buffer that holds the entries which are left.
    pub fn entries(&self) -> &Bytes {
        &self.entries
    }

    /// Shows `visit` the offsets, the targets and the entries of each frame. It checks all that
    /// iterating does, and is quicker, since it builds no frame. Gives `None` at any damage.
    #[inline]
    pub fn skim(
        mut self,
        mut visit: impl FnMut(Range<Offset>, &[Target], &[u8]) -> Option<()>,
    ) -> Option<()> {
        for _ in 0..self.header.frames {
            let first = self.header.first;
            let (details, entry_bytes) = self.next_envelope().ok()?;
            visit(first..self.header.first, &details.targets, &self.entries[..entry_bytes])?;
            self.entries.advance(entry_bytes);
        }
        Some(())
    }

    /// Moves on to the next frame. Gives its details, which are checked, and the size of its entries.
    #[inline(always)]
    fn next_envelope(&mut self) -> Result<(Details, usize)> {
        let mut rest = &self.envelopes[..];
        let Envelope { stamp_step, time_drift, entry_bytes, details } =
            codec::take(self.key, &mut rest)?;
        let taken = self.envelopes.len() - rest.len();
        self.envelopes.advance(taken);

        let details = details.unwrap_or_else(|| self.before.usual_details());
        let stamp = Stamp(self.before.stamp.wrapping_add(stamp_step));
        let time = Timestamp(self.before.expected_time(stamp_step).wrapping_add_signed(time_drift));
        self.before = Before::of(stamp, time, &details);

        // An entry takes at least one byte.
        let Details { count, author, .. } = details;
        if count == 0 || count > entry_bytes || entry_bytes as usize > self.entries.len() {
            return Err(codec::damaged(self.key, "lacks entries"));
        }
        if author.is_some_and(|(index, _)| index as usize >= self.header.producers.len()) {
            return Err(codec::damaged(self.key, "lacks a producer"));
        }
        self.header.first = self.header.first.saturating_add(count.into());
        Ok((details, entry_bytes as usize))
    }

    #[inline(always)]
    fn decode_next(&mut self) -> Result<Frame> {
        let first = self.header.first;
        let (Details { count, author, sent, targets }, entry_bytes) = self.next_envelope()?;
        let origin = author.and_then(|(index, attempt)| {
            let producer = self.header.producers.get(index as usize)?.clone();
            Some(Origin { producer, attempt, sent })
        });
        let (stamp, time) = (Stamp(self.before.stamp), Timestamp(self.before.time));
        let entries = self.entries.split_to(entry_bytes);
        Ok(Frame { first, count, stamp, time, origin, targets, entries })
    }
}

impl Iterator for Frames<'_> {
    type Item = Result<Frame>;

    /// Ends after the first error.
    #[inline(always)]
    fn next(&mut self) -> Option<Result<Frame>> {
        self.header.frames = self.header.frames.checked_sub(1)?;
        Some(self.decode_next().inspect_err(|_| self.header.frames = 0))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, Some((self.header.frames as usize).min(self.envelopes.len() + 1)))
    }
}

fn decompress(key: &[u8], compressed: &[u8], size: usize) -> Result<Bytes> {
    thread_local!(static ZSTD: RefCell<DCtx<'static>> = RefCell::new(DCtx::create()));
    if !COMPRESSED_SIZES.contains(&size) {
        return Err(codec::damaged(key, format_args!("claims a size of {size} bytes")));
    }
    let mut body = Vec::with_capacity(size);
    match ZSTD.with_borrow_mut(|zstd| zstd.decompress(&mut body, compressed)) {
        Ok(found) if found == size => Ok(body.into()),
        Ok(found) => Err(codec::damaged(key, format_args!("has {found} of its {size} bytes"))),
        Err(code) => Err(codec::damaged(
            key,
            format_args!("cannot be decompressed: {}", get_error_name(code)),
        )),
    }
}
