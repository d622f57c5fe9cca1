//! Finds one namespace's frames in the layers that have not been packed, at no cost for those of
//! other namespaces.

use anabranch_types::{Name, Offset, StreamId, StreamRef};

use super::layer::{Layer, Touch};
use super::view::View;
use crate::clock::Stamp;
use crate::schema::Frame;

/// A search holds the lock that the writer needs, so it ends with the commit group that takes it
/// past about this much.
const SEARCH_BYTES: usize = 1 << 20;
/// What a head counts for towards that, whether or not it has frames to give.
const TOUCH_BYTES: usize = 128;

pub enum Unpacked {
    /// The stamps that were asked for are in the store, up to this one.
    BeginsAfter(Stamp),
    /// Every retained frame from the stamp that was asked for, through this one.
    Frames(Vec<RecentFrames>, Stamp),
}

/// The frames that one commit group added to one stream.
pub struct RecentFrames {
    pub stream: StreamRef,
    pub id: StreamId,
    pub floor: Offset,
    pub frames: Vec<Frame>,
}

impl View<'_> {
    /// The first frames of a namespace whose stamps are `from` or later. The view must be durable.
    pub fn unpacked_frames(&self, namespace: &Name, from: Stamp) -> Unpacked {
        self.with_layers(|layers| {
            let Some(active) = layers.next() else { return Unpacked::BeginsAfter(from) };
            let layer = layers.next().filter(|_| from <= active.begins_after).unwrap_or(active);
            if from <= layer.begins_after {
                return Unpacked::BeginsAfter(layer.begins_after);
            }
            search(layer, active, namespace, from)
        })
    }
}

fn search(layer: &Layer, active: &Layer, namespace: &Name, mut from: Stamp) -> Unpacked {
    let touches = layer.touches.get(namespace).map_or(&[][..], Vec::as_slice);
    let touches = &touches[touches.partition_point(|touch| touch.watermark < from)..];
    let (mut found, mut bytes) = (Vec::new(), 0);
    for group in touches.chunk_by(|one, next| one.watermark == next.watermark) {
        let through = group[0].watermark;
        found.extend(group.iter().filter_map(|touch| {
            let recent = frames_of(touch, layer, active, from);
            let frames = recent.iter().flat_map(|recent| &recent.frames);
            bytes += TOUCH_BYTES + frames.map(Frame::size).sum::<usize>();
            recent
        }));
        if bytes >= SEARCH_BYTES {
            return Unpacked::Frames(found, through);
        }
        from = through.next();
    }
    Unpacked::Frames(found, layer.progress.watermark)
}

fn frames_of(touch: &Touch, layer: &Layer, active: &Layer, from: Stamp) -> Option<RecentFrames> {
    let (address, head) = layer.heads.get_index(touch.head)?;
    // The stream may have been trimmed or deleted since its layer was sealed.
    let head = active.heads.get(address).unwrap_or(head).as_ref()?;
    let frames = layer.frames.get(&head.id)?;
    let frames = frames[frames.partition_point(|frame| frame.stamp < from)..].iter();
    let frames: Vec<_> = frames.take_while(|it| it.stamp <= touch.watermark).cloned().collect();
    let stream = address.stream.clone();
    (!frames.is_empty()).then_some(RecentFrames { stream, id: head.id, floor: head.floor, frames })
}
