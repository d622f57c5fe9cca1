//! Asking for less than a whole view. A filter runs after the merge, so it changes no position.

use std::str::FromStr;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json_text::{find_field, find_fields, same_value};
use crate::stream_ref::unescape_part;
use crate::{
    DataRef, EntryRef, Error, ErrorKind, JOB_EVENT_HEADER, JSON, Name, Result, same_media_type,
};

const MAX_CONDITIONS: usize = 16;
/// Each part of a key costs one more pass over the field that holds it.
const MAX_KEY_PARTS: usize = 16;
const MAX_CONDITION_BYTES: usize = 4 << 10;
/// Room for the deepest path of the longest names that a server takes by default.
const MAX_UNDER_BYTES: usize = 32 << 10;

/// Selects which items a follower is given. By default it is given all of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    /// The `where` conditions. If there are any, a data record is delivered only if it is JSON and
    /// meets all of them, and a job's own records are left out. Reports and all other kinds of
    /// record are still delivered.
    pub conditions: Vec<Condition>,
    /// If this is not empty, an item is delivered only if its path begins with these link names.
    /// The item keeps its whole path.
    pub under: Vec<Name>,
}

/// A test that a JSON object passes if it has a certain value at a key. Numbers are compared by
/// value, so 1 equals 1.0.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    key: String,
    /// The names of the fields that lead to the value. There is at least one.
    path: Vec<String>,
    json: String,
}

impl Filter {
    /// Says whether the filter lets every item through.
    pub fn is_empty(&self) -> bool {
        self.conditions.is_empty() && self.under.is_empty()
    }

    /// Refuses a filter that makes no sense, or that would cost too much for each record.
    pub fn check(&self) -> Result<()> {
        at_most("the number of where conditions", self.conditions.len(), MAX_CONDITIONS)?;
        let under_bytes = self.under.iter().map(|name| name.len()).sum();
        at_most("the size in bytes of under", under_bytes, MAX_UNDER_BYTES)?;
        self.conditions.iter().try_for_each(Condition::check)
    }

    /// Says whether the conditions let an encoded entry through. `under` is not checked, since an
    /// entry has no path. A damaged entry is kept, so that its reader learns of the damage.
    #[inline]
    pub fn keeps_entry(&self, entry: &[u8]) -> bool {
        self.conditions.is_empty() || data_of(entry).is_none_or(|data| self.matches(&data))
    }

    /// Says whether an encoded entry counts towards a start at the last so many records. It does if
    /// it is data that meets the conditions, and not one of a job's own records.
    #[inline]
    pub fn counts_entry(&self, entry: &[u8]) -> bool {
        data_of(entry).is_some_and(|data| self.matches(&data))
    }

    fn matches(&self, data: &DataRef) -> bool {
        if data.headers.iter().any(|(name, _)| *name == JOB_EVENT_HEADER) {
            return false;
        }
        let holds = |json| self.conditions.chunks(MAX_CONDITIONS).all(|some| all_hold(some, json));
        self.conditions.is_empty()
            || same_media_type(data.content_type, JSON)
                && str::from_utf8(data.bytes).is_ok_and(holds)
    }

    /// Reads `under` as it is written in text: `research/web`. As in a stream's name, a `/` or a
    /// `%` inside one name is percent-encoded.
    pub fn parse_under(text: &str) -> Result<Vec<Name>> {
        let name = |part| Name::new(unescape_part("a link's name", part)?);
        let names: Result<_> = text.split('/').map(name).collect();
        names.map_err(|error| {
            Error::invalid(format!("under is written like research/web, and {error}"))
        })
    }
}

fn data_of(mut entry: &[u8]) -> Option<DataRef<'_>> {
    match EntryRef::is_data(entry).then(|| EntryRef::take(&mut entry)) {
        Some(Ok(EntryRef::Data(data))) => Some(data),
        _ => None,
    }
}

/// Takes up to [`MAX_CONDITIONS`], and reads the whole record once for all of them.
fn all_hold(conditions: &[Condition], json: &str) -> bool {
    let mut fields = [None; MAX_CONDITIONS];
    let holds = |(condition, field): (&Condition, Option<&str>)| {
        let mut deeper = condition.path.iter().skip(1);
        let value = field.and_then(|field| deeper.try_fold(field, |it, name| find_field(it, name)));
        value.is_some_and(|value| same_value(value, &condition.json))
    };
    find_fields(json, conditions.iter().map(|condition| condition.path[0].as_str()), &mut fields)
        && conditions.iter().zip(fields).all(holds)
}

fn at_most(what: &str, amount: usize, limit: usize) -> Result<()> {
    if amount <= limit {
        return Ok(());
    }
    Err(Error::new(ErrorKind::TooLarge, format!("{what} is {amount}, and the limit is {limit}")))
}

impl Condition {
    /// Makes the condition that `key` has `value`. Each dot in the key goes one object deeper. A
    /// field's name is percent-decoded, so write `%2E` for a dot inside a name.
    pub fn new(key: &str, value: impl Into<Value>) -> Condition {
        Condition::of_valid_json(key, value.into().to_string())
    }

    /// Makes a condition whose value is already encoded. The call fails if `json` is not valid
    /// JSON.
    pub fn from_json(key: &str, json: &str) -> Result<Condition> {
        let json: &RawValue = serde_json::from_str(json).map_err(|error| {
            Error::invalid(format!("the value of a where condition is not valid JSON: {error}"))
        })?;
        Ok(Condition::of_valid_json(key, json.get().into()))
    }

    fn of_valid_json(key: &str, json: String) -> Condition {
        // One part too many is enough for `check` to refuse the key.
        let parts = key.splitn(MAX_KEY_PARTS + 1, '.');
        let path = parts.map(|part| percent_decode_str(part).decode_utf8_lossy().into()).collect();
        Condition { key: key.into(), path, json }
    }

    /// Gives the key as it was written.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Gives the value as JSON text.
    pub fn json(&self) -> &str {
        &self.json
    }

    fn check(&self) -> Result<()> {
        let Condition { key, path, json } = self;
        at_most("a where condition's size in bytes", key.len() + json.len(), MAX_CONDITION_BYTES)?;
        at_most("the number of parts in a where key", key.split('.').count(), MAX_KEY_PARTS)?;
        if key.is_empty() {
            return Err(Error::invalid("the key of a where condition cannot be empty"));
        }
        if path.iter().any(String::is_empty) {
            return Err(Error::invalid(format!("the where key {key:?} has an empty part")));
        }
        Ok(())
    }
}

/// Reads `KEY=VALUE`. The value is JSON if it parses as JSON, and otherwise a string.
impl FromStr for Condition {
    type Err = Error;

    fn from_str(text: &str) -> Result<Condition> {
        let (key, value) = text.split_once('=').ok_or_else(|| {
            Error::invalid("a where condition is written KEY=VALUE, such as type=tool_call")
        })?;
        let condition =
            Condition::from_json(key, value).unwrap_or_else(|_| Condition::new(key, value));
        condition.check().map(|()| condition)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Data, Entry, Outcome};

    fn filter(conditions: &[&str]) -> Filter {
        let conditions = conditions.iter().map(|text| text.parse().unwrap()).collect();
        Filter { conditions, under: Vec::new() }
    }

    fn encoded(entry: Entry) -> Vec<u8> {
        let mut bytes = Vec::new();
        EntryRef::from(&entry).encode_into(&mut bytes);
        bytes
    }

    #[test]
    fn a_record_matches_if_every_condition_holds() {
        let json = r#"{"type": "call", "n": 1.0, "tool": {"name": "a=b", "id": "7"}, "x.y": null}"#;
        let entry = encoded(Entry::Data(Data::raw_json(json)));
        for (conditions, matches) in [
            (&["type=call"][..], true),
            (&[r#"type="call""#, "n=1", "tool.name=a=b", r#"tool.id="7""#, "x%2Ey=null"], true),
            (&[r#"tool={"id": "7", "name": "a=b"}"#], true),
            (&["type=call", "n=2"], false),
            (&["type=call", "type=other"], false),
            (&["tool.id=7"], false),
            (&["name=a=b"], false),
            (&["type.length=4"], false),
            (&["x.y=null"], false),
            (&["missing=null"], false),
        ] {
            let filter = filter(conditions);
            let verdicts = (filter.keeps_entry(&entry), filter.counts_entry(&entry));
            assert_eq!(verdicts, (matches, matches), "{conditions:?}");
        }
    }

    #[test]
    fn only_data_counts_and_conditions_drop_nothing_but_data_and_a_jobs_own_records() {
        let json = || Data::raw_json(r#"{"a": 1}"#);
        let own = json().with_header(JOB_EVENT_HEADER, "progress");
        let damaged = vec![0, 9];
        // Each entry, whether it counts with no filter, and whether a condition keeps and counts it.
        for (entry, is_data, verdicts) in [
            (encoded(Entry::Data(json())), true, (true, true)),
            (encoded(Entry::Data(Data::text(r#"{"a": 1}"#))), true, (false, false)),
            (encoded(Entry::Data(own)), false, (false, false)),
            (encoded(Entry::Close(Outcome::Failed(json()))), false, (true, false)),
            (damaged, false, (true, false)),
        ] {
            let (all, some) = (filter(&[]), filter(&["a=1"]));
            assert_eq!((all.keeps_entry(&entry), all.counts_entry(&entry)), (true, is_data));
            assert_eq!((some.keeps_entry(&entry), some.counts_entry(&entry)), verdicts);
        }
    }

    #[test]
    fn a_bad_filter_is_refused_with_its_cause() {
        let (deep, long) = ("a.".repeat(16) + "a=1", "a=".to_owned() + &"x".repeat(5_000));
        for (text, cause) in [
            ("type", "KEY=VALUE"),
            ("=1", "cannot be empty"),
            ("a..b=1", "empty part"),
            ("a.=1", "empty part"),
            (&deep, "parts in a where key is 17"),
            (&long, "size in bytes"),
        ] {
            let error = text.parse::<Condition>().unwrap_err();
            assert!(error.message().contains(cause), "{error}");
        }
        assert_eq!(filter(&["a=1"; 16]).check(), Ok(()));
        assert!(filter(&["a=1"; 17]).check().unwrap_err().message().contains("conditions is 17"));
        for (text, cause) in [("", "empty"), ("a//b", "empty"), ("5%", "%25")] {
            assert!(Filter::parse_under(text).unwrap_err().message().contains(cause));
        }
    }
}
