//! Counts the statements that write, in what a server sends to PostgreSQL.

use std::collections::HashSet;

/// A server's statement writes if its text has one of these, unless it is rolled back.
const WRITES: [&str; 4] = ["INSERT ", "UPDATE ", "DELETE ", "_write("];

/// Reads one connection's messages, which the protocol's documentation describes under "Message
/// Formats".
#[derive(Default)]
pub struct Statements {
    unread: Vec<u8>,
    is_past_startup: bool,
    /// The names of the prepared statements that write.
    prepared_writes: HashSet<String>,
    is_bound_to_a_write: bool,
}

impl Statements {
    /// Takes the connection's next bytes, and gives how many writes they complete.
    pub fn count_writes(&mut self, bytes: &[u8]) -> usize {
        self.unread.extend(bytes);
        let mut writes = 0;
        while let Some((kind, body)) = self.next_message() {
            let body = String::from_utf8_lossy(&body);
            let mut texts = body.split('\0');
            let (first, second) = (texts.next().unwrap(), texts.next().unwrap_or_default());
            let is_write = |sql: &str| WRITES.iter().any(|word| sql.contains(word));
            match kind {
                // These are Query, Parse, Bind and Sync.
                b'Q' => writes += usize::from(is_write(first) && !first.contains("ROLLBACK")),
                b'P' if is_write(second) => drop(self.prepared_writes.insert(first.into())),
                b'B' => self.is_bound_to_a_write = self.prepared_writes.contains(second),
                b'S' => writes += usize::from(std::mem::take(&mut self.is_bound_to_a_write)),
                _ => {}
            }
        }
        writes
    }

    /// Every message but the first begins with a byte for its kind. Then comes its length.
    fn next_message(&mut self) -> Option<(u8, Vec<u8>)> {
        let start = usize::from(self.is_past_startup);
        let length = u32::from_be_bytes(*self.unread.get(start..)?.first_chunk()?) as usize;
        let message = (self.unread[0], self.unread.get(start + 4..start + length)?.to_vec());
        self.unread.drain(..start + length);
        self.is_past_startup = true;
        Some(message)
    }
}
