//! Values and entries as users write them. An unknown field is refused, never ignored.

use std::collections::BTreeMap;
use std::time::Duration;

use anabranch_types::{
    Data, Debounce, Entry, Error, JobOptions, JobState, Join, Limits, MissedTicks, Name, NewJob,
    Offset, Outcome, PlainJob, Result, StreamLink, StreamRef,
};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::headers::{HeaderBudget, parse_headers};
use super::object::present;
use super::text::text_payload;
use super::times::{Span, Wait, parse_time};

/// One JSON value, kept as it was written.
pub fn parse_value(text: &str) -> Result<Data> {
    serde_json::from_str(text)
        .map(raw_data)
        .map_err(|error| explain("not valid JSON", text, &error))
}

pub fn parse_entry(text: &str, limits: &Limits) -> Result<Entry> {
    // Serde would take an array as the fields in their order.
    if !text.trim_start().starts_with('{') {
        return Err(Error::invalid(r#"an entry is a JSON object, such as {"data": 1}"#));
    }
    let form: EntryForm =
        serde_json::from_str(text).map_err(|error| explain("not a valid entry", text, &error))?;
    form.entry(&HeaderBudget::new(limits))
}

pub fn parse_state(word: &str) -> Result<JobState> {
    parse_word(word, "a job's state", JobState::ALL, JobState::word)
}

/// The one of `all` that is written as `word`. An error calls it `what`.
pub fn parse_word<T: Copy, const N: usize>(
    word: &str,
    what: &str,
    all: [T; N],
    word_of: fn(T) -> &'static str,
) -> Result<T> {
    all.into_iter().find(|it| word_of(*it) == word.trim()).ok_or_else(|| {
        let all = all.map(word_of).join(", ");
        Error::invalid(format!("{word:?} is not {what}, which is one of {all}"))
    })
}

/// Reads words that are separated by commas.
pub fn parse_list<T>(list: Option<String>, parse: fn(&str) -> Result<T>) -> Result<Vec<T>> {
    list.iter().flat_map(|list| list.split(',')).map(parse).collect()
}

/// The caller knows which line of its input this was, so a line 1 here would mislead.
fn explain(problem: &str, text: &str, error: &serde_json::Error) -> Error {
    const CONTEXT_BYTES: usize = 12;
    let cause = error.to_string().replace(" at line 1 column ", " at column ");
    let line = text.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let start = line.floor_char_boundary(error.column().saturating_sub(CONTEXT_BYTES));
    let end = line.floor_char_boundary(error.column() + CONTEXT_BYTES);
    Error::invalid(format!("{problem}: {cause}, near '{}'", &line[start..end]))
}

fn raw_data(json: &RawValue) -> Data {
    Data::raw_json(json.get().to_owned())
}

/// A form that holds a payload beside its own fields. Serde's `flatten` can neither keep raw JSON
/// nor refuse unknown fields.
macro_rules! with_payload {
    (struct $name:ident<$a:lifetime> { $($fields:tt)* }) => {
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, expecting = "an object")]
        pub struct $name<$a> {
            #[serde(borrow, default, deserialize_with = "present")]
            #[schemars(skip_serializing_if = "Option::is_none")]
            data: Option<&$a RawValue>,
            #[serde(borrow)]
            #[schemars(with = "Option<String>")]
            text: Option<&$a RawValue>,
            base64: Option<String>,
            content_type: Option<String>,
            #[serde(borrow)]
            #[schemars(with = "Option<BTreeMap<String, String>>")]
            headers: Option<&$a RawValue>,
            $($fields)*
        }

        impl $name<'_> {
            pub fn take_payload(&mut self, budget: &HeaderBudget) -> Result<Option<Data>> {
                let data = payload(self.data, self.text, self.base64.take(), self.content_type.as_deref())?;
                add_headers(data, self.content_type.is_some(), self.headers, budget)
            }
        }
    };
}

fn payload(
    json: Option<&RawValue>,
    text: Option<&RawValue>,
    base64: Option<String>,
    content_type: Option<&str>,
) -> Result<Option<Data>> {
    let data = match (json, text, base64) {
        (None, None, None) => return Ok(None),
        (Some(json), None, None) => raw_data(json),
        (None, Some(text), None) => return text_payload(text, content_type).map(Some),
        (None, None, Some(base64)) => match BASE64_STANDARD.decode(base64) {
            Ok(bytes) => Data::binary(bytes),
            Err(error) => return Err(Error::invalid(format!("not valid base64: {error}"))),
        },
        _ => return Err(Error::invalid("a payload is only one of data, text and base64")),
    };
    Ok(Some(Data { content_type: content_type.map_or(data.content_type, Into::into), ..data }))
}

fn add_headers(
    data: Option<Data>,
    has_content_type: bool,
    headers: Option<&RawValue>,
    budget: &HeaderBudget,
) -> Result<Option<Data>> {
    match data {
        Some(data) => {
            Ok(Some(Data { headers: parse_headers(headers, |count| budget.spend(count))?, ..data }))
        }
        None if !has_content_type && headers.is_none() => Ok(None),
        None => Err(Error::invalid("content_type and headers go with data, text or base64")),
    }
}

with_payload! {
    struct EntryForm<'a> {
        open: Option<OpenForm>,
        join: Option<JoinForm>,
        #[serde(borrow)]
        job: Option<JobForm<'a>>,
        #[serde(borrow)]
        close: Option<CloseForm<'a>>,
    }
}

impl EntryForm<'_> {
    pub fn entry(mut self, budget: &HeaderBudget) -> Result<Entry> {
        match (self.take_payload(budget)?, self.open, self.join, self.job, self.close) {
            (Some(data), None, None, None, None) => Ok(Entry::Data(data)),
            (None, Some(OpenForm { name, stream, from, patience_ms }), None, None, None) => {
                let patience = patience_ms.map(Duration::from);
                Ok(Entry::Open(StreamLink { name, stream, from, patience }))
            }
            (None, None, Some(JoinForm { name, until }), None, None) => {
                Ok(Entry::Join(Join { name, until }))
            }
            (None, None, None, Some(job), None) => Ok(Entry::Job(Box::new(job.job(budget)?))),
            (None, None, None, None, Some(close)) => close.outcome().map(Entry::Close),
            _ => Err(Error::invalid(
                "an entry has exactly one of data, text, base64, open, join, job and close",
            )),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct OpenForm {
    name: Name,
    stream: StreamRef,
    from: Option<Offset>,
    patience_ms: Option<Wait>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct JoinForm {
    name: Name,
    until: Option<Offset>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with a key and a time_ms")]
struct DebounceForm {
    key: Name,
    time_ms: Span,
    max_ms: Option<Span>,
}

impl From<DebounceForm> for Debounce {
    fn from(DebounceForm { key, time_ms, max_ms }: DebounceForm) -> Debounce {
        Debounce { key, time: time_ms.into(), max: max_ms.map(Duration::from) }
    }
}

with_payload! {
    struct PayloadForm<'a> {}
}

/// A form that holds a job's payload and options beside its own fields.
macro_rules! with_job {
    (struct $name:ident<$a:lifetime> { $($fields:tt)* }) => {
        with_payload! {
            struct $name<$a> {
                $($fields)*
                #[serde(default)]
                priority: i32,
                #[serde(default)]
                delay_ms: Wait,
                key: Option<Name>,
                unique: Option<Name>,
                max_attempts: Option<u32>,
                backoff_ms: Option<Span>,
                max_backoff_ms: Option<Span>,
                group: Option<Name>,
                debounce: Option<DebounceForm>,
                /// A time in RFC 3339, in place of `delay_ms`.
                at: Option<String>,
                /// The ids of jobs that must succeed first.
                after: Option<Vec<String>>,
            }
        }

        impl $name<'_> {
            pub fn take_job(&mut self, budget: &HeaderBudget) -> Result<PlainJob> {
                let missing = || Error::invalid("a job needs one of data, text and base64");
                let after = self.after.iter().flatten().map(|id| id.parse());
                let options = JobOptions {
                    priority: self.priority,
                    delay: Duration::from(self.delay_ms),
                    key: self.key.take(),
                    unique: self.unique.take(),
                    max_attempts: self.max_attempts,
                    backoff: self.backoff_ms.map(Duration::from),
                    max_backoff: self.max_backoff_ms.map(Duration::from),
                    group: self.group.take(),
                    debounce: self.debounce.take().map(Debounce::from),
                    at: self.at.as_ref().map(|at| parse_time("at", at)).transpose()?,
                    after: after.collect::<Result<_>>()?,
                };
                let payload = self.take_payload(budget)?.ok_or_else(missing)?;
                Ok(PlainJob { payload, options })
            }
        }
    };
}

with_job! {
    struct PlainJobForm<'a> {}
}

with_job! {
    struct JobForm<'a> {
        queue: Name,
        link: Option<Name>,
    }
}

with_job! {
    struct SetScheduleForm<'a> {
        pub(super) queue: Name,
        pub(super) name: Name,
        /// Five fields, or six with the seconds first. Give either this or `every_ms`.
        pub(super) cron: Option<String>,
        /// The IANA time zone of `cron`, by default UTC.
        pub(super) tz: Option<String>,
        pub(super) every_ms: Option<Span>,
        #[serde(default)]
        pub(super) missed: MissedTicks,
        /// Skips a tick while the schedule's last job is unfinished.
        #[serde(default)]
        pub(super) skip_if_unfinished: bool,
    }
}

impl JobForm<'_> {
    fn job(mut self, budget: &HeaderBudget) -> Result<NewJob> {
        let PlainJob { payload, options } = self.take_job(budget)?;
        Ok(NewJob { queue: self.queue, payload, link: self.link, options })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct CloseForm<'a> {
    #[serde(borrow, default, deserialize_with = "present")]
    #[schemars(skip_serializing_if = "Option::is_none")]
    result: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "present")]
    #[schemars(skip_serializing_if = "Option::is_none")]
    error: Option<&'a RawValue>,
    #[serde(default)]
    cancelled: bool,
}

impl CloseForm<'_> {
    fn outcome(self) -> Result<Outcome> {
        match (self.result, self.error, self.cancelled) {
            (result, None, false) => Ok(Outcome::Completed(result.map(raw_data))),
            (None, Some(error), false) => Ok(Outcome::Failed(raw_data(error))),
            (None, None, true) => Ok(Outcome::Cancelled),
            _ => Err(Error::invalid("a close has at most one of result, error and cancelled")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Entry> {
        parse_entry(text, &Limits::default())
    }

    #[test]
    fn null_is_a_payload() {
        let null = || Data::raw_json("null");
        assert_eq!(parse(r#"{"data": null}"#), Ok(Entry::Data(null())));
        let close = parse(r#"{"close": {"error": null}}"#);
        assert_eq!(close, Ok(Entry::Close(Outcome::Failed(null()))));
    }

    #[test]
    fn a_malformed_entry_is_refused_with_its_cause() {
        for (text, cause) in [
            ("[1]", "is a JSON object"),
            ("{}", "exactly one of"),
            (r#"{"data": 1, "close": {}}"#, "exactly one of"),
            (r#"{"data": 1, "data": 2}"#, "duplicate field"),
            (r#"{"data": 1, "text": "a"}"#, "only one of"),
            (r#"{"text": 1}"#, "text: expected a string"),
            (r#"{"text": "\ud83c", "content_type": "text/html"}"#, "half a character"),
            (r#"{"job": {"queue": "q", "data": 1, "backoff_ms": -1}}"#, "cannot be negative"),
            (r#"{"job": {"queue": "q", "data": 1, "at": "noon"}}"#, "at is written like"),
            (r#"{"job": {"queue": "q", "data": 1, "after": ["7"]}}"#, "a job id is"),
            (r#"{"job": {"queue": "q", "data": 1, "debounce": "k"}}"#, "a key and a time_ms"),
            (r#"{"base64": "!"}"#, "not valid base64"),
            (r#"{"join": {"name": "a", "untill": 1}}"#, "unknown field `untill`"),
            (r#"{"open": {"name": "", "stream": "a"}}"#, "cannot be empty"),
            (r#"{"job": {"queue": "q"}}"#, "a job needs"),
            (r#"{"close": {"result": 1, "cancelled": true}}"#, "at most one"),
            (r#"{"close": {}, "headers": {}}"#, "go with data"),
            (r#"{"data": 1, "headers": ["a"]}"#, "headers: expected an object"),
            (r#"{"data": 1, "headers": {"a": 1}}"#, "headers: a: invalid type"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.message().contains(cause), "{text}: {error}");
        }
    }
}
