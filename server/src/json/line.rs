//! JSON that stays on one line, whoever splits the lines.
//!
//! JSON lets a string hold U+0085, U+2028 and U+2029 as they are, but Python's `splitlines`, and
//! so `iter_lines` of requests and of httpx, ends a line at each. In valid JSON a character beyond
//! ASCII can only be inside a string, where its escape means the same.

use std::io::{self, Write};

use serde::Serialize;

const SEPARATORS: [&str; 3] = ["\u{85}", "\u{2028}", "\u{2029}"];

/// Adds a value to the end of `buffer`, with no line break after it.
pub fn write_on_one_line(buffer: &mut Vec<u8>, value: &impl Serialize) -> io::Result<()> {
    let start = buffer.len();
    serde_json::to_writer(&mut *buffer, value)?;
    escape_separators(buffer, start)
}

/// Keeps the JSON that `buffer` holds from `start` on to one line.
pub fn escape_separators(buffer: &mut Vec<u8>, start: usize) -> io::Result<()> {
    if has_separator(&buffer[start..]) {
        let json = buffer.split_off(start);
        let is_separator = |it: char| SEPARATORS.iter().any(|separator| separator.starts_with(it));
        write_escaped(buffer, &json, is_separator)?;
    }
    Ok(())
}

/// The same JSON in ASCII alone, for a reader that cannot be told the charset.
pub fn in_ascii(json: Vec<u8>) -> io::Result<Vec<u8>> {
    if json.is_ascii() {
        return Ok(json);
    }
    let mut ascii = Vec::with_capacity(json.len());
    write_escaped(&mut ascii, &json, |character| !character.is_ascii()).map(|()| ascii)
}

/// Every item of every follow comes here, so only the separators' first bytes are searched for.
fn has_separator(json: &[u8]) -> bool {
    let is_at = |place: usize| SEPARATORS.iter().any(|it| json[place..].starts_with(it.as_bytes()));
    memchr::memchr2_iter(0xc2, 0xe2, json).any(is_at)
}

fn write_escaped(
    buffer: &mut Vec<u8>,
    json: &[u8],
    needs_escape: impl Fn(char) -> bool,
) -> io::Result<()> {
    for character in str::from_utf8(json).map_err(io::Error::other)?.chars() {
        if !needs_escape(character) {
            buffer.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            continue;
        }
        for unit in character.encode_utf16(&mut [0; 2]) {
            write!(buffer, "\\u{unit:04x}")?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separators_are_escaped_and_the_value_is_the_same() {
        let (text, mut line) = ("é£€\\\u{85}\u{2028}\u{2029}🌊", Vec::new());
        write_on_one_line(&mut line, &text).unwrap();
        assert_eq!(line, r#""é£€\\\u0085\u2028\u2029🌊""#.as_bytes());
        let ascii = in_ascii(line).unwrap();
        assert!(ascii.is_ascii());
        assert_eq!(serde_json::from_slice::<String>(&ascii).unwrap(), text);
    }
}
