//! Reads an object, or a list of them, and says where it is wrong.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use anabranch_types::{Error, Limits, Result};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// Tells a `null` from a field that is absent.
pub fn present<'de, D, T>(input: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    T::deserialize(input).map(Some)
}

/// Its errors name a field or a place, and quote nothing around it, which could be a secret.
pub fn parse_object<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    // Serde would take an array as the fields in their order.
    let first = text.trim_start().chars().next();
    if first != Some('{') {
        let found = first.map_or("nothing".into(), |first| format!("{first:?} at the start"));
        return Err(Error::invalid(format!("expected a JSON object, and found {found}")));
    }
    serde_json::from_str(text).map_err(|error| {
        if !error.is_data() {
            return Error::invalid(format!("not valid JSON: {error}"));
        }
        let cause = error.to_string();
        let cause =
            without_value(cause.rsplit_once(" at line ").map_or(&cause, |(cause, _)| cause));
        // Keeping track of the path is slow, so it is done only now.
        let mut again = serde_json::Deserializer::from_str(text);
        match serde_path_to_error::deserialize::<_, T>(&mut again) {
            Err(error) if error.path().iter().len() > 0 => {
                Error::invalid(format!("{}: {cause}", error.path()))
            }
            _ => Error::invalid(cause),
        }
    })
}

/// Serde quotes a value of the wrong type, as in `invalid type: string "x", expected a map`.
fn without_value(cause: &str) -> String {
    match cause.rsplit_once(", expected ").filter(|_| cause.starts_with("invalid type: ")) {
        Some((found, expected)) => {
            let kind = found.split(['"', '`']).next().unwrap_or_default().trim_end();
            format!("{kind}, expected {expected}")
        }
        None => cause.into(),
    }
}

/// A list that is left as text until it has been counted, since a form is far larger than `{}`.
#[derive(Deserialize)]
#[serde(transparent, bound = "")]
pub struct List<'a, T> {
    #[serde(borrow)]
    json: &'a RawValue,
    #[serde(skip)]
    form: PhantomData<T>,
}

impl<'a, T: Deserialize<'a>> List<'a, T> {
    pub fn read<U>(
        self,
        field: &str,
        limits: &Limits,
        convert: impl Fn(T) -> Result<U>,
    ) -> Result<Vec<U>> {
        let (elements, count) = serde_json::Deserializer::from_str(self.json.get())
            .deserialize_seq(FirstElements(limits.batch_records))
            .map_err(|_| Error::invalid(format!("{field}: expected a list")))?;
        limits.check_batch_records(count)?;
        let element = |(index, json): (usize, &'a RawValue)| {
            let in_place = |error: Error| {
                Error::new(error.kind().clone(), format!("{field}[{index}]: {error}"))
            };
            parse_object(json.get()).and_then(&convert).map_err(in_place)
        };
        elements.into_iter().enumerate().map(element).collect()
    }
}

/// Keeps up to this many elements, and counts them all.
struct FirstElements(usize);

impl<'a> Visitor<'a> for FirstElements {
    type Value = (Vec<&'a RawValue>, usize);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut kept = Vec::new();
        while kept.len() < self.0 {
            let Some(element) = list.next_element()? else { break };
            kept.push(element);
        }
        let mut count = kept.len();
        while list.next_element::<IgnoredAny>()?.is_some() {
            count += 1;
        }
        Ok((kept, count))
    }
}

impl<T: JsonSchema> JsonSchema for List<'_, T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        <Vec<T>>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        <Vec<T>>::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_value_of_the_wrong_type_is_not_repeated() {
        for (text, message) in [
            (r#"{"a": "key, expected x"}"#, "a: invalid type: string, expected a map"),
            (r#"{"a": {"b": 1234}}"#, "a.b: invalid type: integer, expected a string"),
            (r#"{"a": []}"#, "a: invalid type: sequence, expected a map"),
        ] {
            let parsed = parse_object::<BTreeMap<String, BTreeMap<String, String>>>(text);
            assert_eq!(parsed.unwrap_err().message(), message);
        }
    }
}
