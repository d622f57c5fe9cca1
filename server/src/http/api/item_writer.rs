//! Writes the items of one page of a follow, in pieces, so that a client that stops reading holds
//! little more than the page as it is stored.

use std::io;

use anabranch_types::{
    Body, Error, Event, FollowPosition, Item, ItemDecoder, Items, Record, Result,
};
use bytes::Bytes;

use super::rows::Rows;
use crate::http::live::Framing;
use crate::json::{Followed, Json, Payload, write_on_one_line};

/// A page is sent in pieces of about this size.
pub const PIECE_BYTES: usize = 64 << 10;
/// About what an item's id and the fields around its payload take.
const ITEM_OVERHEAD_BYTES: usize = 448;
/// How an item's JSON shows a text that is empty. Inside a string, these quotes would be escaped.
const EMPTY_TEXT: &[u8] = br#""text":"""#;

pub struct ItemWriter {
    framing: Framing,
    items: ItemDecoder,
    /// The position of the page before, from which the items' marks count.
    before: FollowPosition,
    /// The page's own position, if it is also that of its last item.
    after: Option<FollowPosition>,
    /// About how many bytes are still to be written.
    estimate: usize,
    long_text: Option<LongText>,
    rows: Option<Rows>,
}

/// The rest of an item whose text is being written. Escapes can make a text six times as large.
struct LongText {
    /// It is valid UTF-8.
    text: Bytes,
    /// All that follows the text, from its closing quote on.
    ending: Vec<u8>,
}

/// About how many bytes these items take once they are written.
pub fn estimate(items: &Items) -> usize {
    items.records.entries.len() + items.len() * ITEM_OVERHEAD_BYTES
}

impl ItemWriter {
    pub fn new(
        framing: Framing,
        has_rows: bool,
        items: Items,
        before: FollowPosition,
        after: Option<FollowPosition>,
    ) -> ItemWriter {
        let rows = has_rows.then(|| Rows::of(&items));
        let (estimate, items) = (estimate(&items), items.into_decoder());
        ItemWriter { framing, items, before, after, estimate, long_text: None, rows }
    }

    pub fn is_done(&self) -> bool {
        self.items.len() == 0 && self.long_text.is_none()
    }

    /// Adds to `piece` until it has `bytes`, or the page is done. After an error it holds the items
    /// before the one that failed.
    pub fn fill(&mut self, piece: &mut Vec<u8>, bytes: usize) -> Result<()> {
        piece.reserve(self.estimate.min(bytes + bytes / 8));
        let unwritable = |error| Error::corrupt(format!("an item cannot be written: {error}"));
        while piece.len() < bytes {
            if let Some(long_text) = self.long_text.take() {
                self.long_text = long_text.write_part(piece).map_err(unwritable)?;
                continue;
            }
            let Some(item) = self.items.next() else { break };
            if let (Err(_), Some(rows)) = (&item, &mut self.rows) {
                rows.send(piece).map_err(unwritable)?;
            }
            self.write(piece, item?).map_err(unwritable)?;
        }
        self.estimate = self.estimate.saturating_sub(piece.len());
        Ok(())
    }

    fn write(&mut self, piece: &mut Vec<u8>, mut item: Item) -> io::Result<()> {
        if let Some(rows) = &mut self.rows
            && rows.take(piece, &item, &self.before)?
        {
            return Ok(());
        }
        let (start, text) = (piece.len(), take_long_text(&mut item));
        let is_last = self.items.len() == 0;
        let position = self.after.take_if(|_| is_last).unwrap_or_else(|| self.before.at(item.mark));
        let followed = Followed(&item, is_last.then_some(&position));
        self.framing.write(piece, None, Some(&position), &Json(&followed))?;
        if let Some(text) = text {
            let field = piece[start..].windows(EMPTY_TEXT.len()).position(|it| it == EMPTY_TEXT);
            let closing_quote =
                start + field.ok_or(io::ErrorKind::NotFound)? + EMPTY_TEXT.len() - 1;
            self.long_text = Some(LongText { text, ending: piece.split_off(closing_quote) });
        }
        Ok(())
    }
}

/// If the item is a data record with more text than one piece holds, leaves an empty text in it.
fn take_long_text(item: &mut Item) -> Option<Bytes> {
    let Event::Record(Record { body: Body::Data(data), .. }) = &mut item.event else { return None };
    let is_long = data.bytes.len() > PIECE_BYTES && matches!(Payload::of(data), Payload::Text(_));
    is_long.then(|| std::mem::take(&mut data.bytes))
}

impl LongText {
    /// Gives what is left.
    fn write_part(mut self, piece: &mut Vec<u8>) -> io::Result<Option<LongText>> {
        let next = &self.text[..self.text.len().min(PIECE_BYTES)];
        // A character that is cut in two is left for the next part.
        let part = next.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let mut quoted = Vec::with_capacity(part.len() + 2);
        write_on_one_line(&mut quoted, &part)?;
        piece.extend_from_slice(&quoted[1..quoted.len() - 1]);
        self.text = self.text.slice(part.len()..);
        if !self.text.is_empty() {
            return Ok(Some(self));
        }
        piece.extend(self.ending);
        Ok(None)
    }
}
