//! Looks into JSON text without building its values, since a filter does so for every record.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// Finds several fields of an object in one pass. `found` gets the JSON of each field that `names`
/// names, in the same order. Of two fields with one name the last counts, as it does for readers.
///
/// Gives false unless all of `json` is one valid object.
pub(crate) fn find_fields<'a, 'n>(
    json: &'a str,
    names: impl Iterator<Item = &'n str> + Clone,
    found: &mut [Option<&'a str>],
) -> bool {
    // Serde would spend more on the message of its error than on the search.
    if !json.trim_ascii_start().starts_with('{') {
        return false;
    }
    let mut parser = serde_json::Deserializer::from_str(json);
    parser.deserialize_map(Fields { names, found }).and_then(|()| parser.end()).is_ok()
}

pub(crate) fn find_field<'a>(json: &'a str, name: &str) -> Option<&'a str> {
    let mut found = [None];
    find_fields(json, [name].into_iter(), &mut found).then_some(found[0])?
}

struct Fields<'f, 'a, Names> {
    names: Names,
    found: &'f mut [Option<&'a str>],
}

impl<'a, 'n, Names: Iterator<Item = &'n str> + Clone> Visitor<'a> for Fields<'_, 'a, Names> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(key) = object.next_key::<&RawValue>()? {
            let is_key = |name| spells(key.get(), name);
            if !self.names.clone().any(is_key) {
                object.next_value::<IgnoredAny>()?;
                continue;
            }
            let value = object.next_value::<&RawValue>()?.get();
            for (name, found) in self.names.clone().zip(&mut *self.found) {
                if is_key(name) {
                    *found = Some(value);
                }
            }
        }
        Ok(())
    }
}

/// Whether `json` is a string that holds `text`.
fn spells(json: &str, text: &str) -> bool {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(escaped) if escaped.contains('\\') => {
            parse::<String>(json).is_some_and(|it| it == text)
        }
        plain => plain == Some(text),
    }
}

/// Whether two valid JSON texts, with no space around them, mean the same value.
pub(crate) fn same_value(one: &str, other: &str) -> bool {
    match (one.as_bytes().first(), other.as_bytes().first()) {
        _ if one == other => true,
        (Some(b'"'), Some(b'"')) if one.contains('\\') || other.contains('\\') => {
            parse::<String>(one).is_some_and(|text| spells(other, &text))
        }
        (Some(b'-' | b'0'..=b'9'), Some(b'-' | b'0'..=b'9')) => same_number(one, other),
        (Some(b'['), Some(b'[')) | (Some(b'{'), Some(b'{')) => {
            parse(one).zip(parse(other)).is_some_and(|(one, other)| same_tree(&one, &other))
        }
        _ => false,
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Option<T> {
    serde_json::from_str(json).ok()
}

/// `Value`'s own equality tells 1 from 1.0.
fn same_tree(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) => {
            same_number(&one.to_string(), &other.to_string())
        }
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(a, b)| same_tree(a, b))
        }
        (Value::Object(one), Value::Object(other)) => {
            let is_in_other = |(key, a)| other.get::<String>(key).is_some_and(|b| same_tree(a, b));
            one.len() == other.len() && one.iter().all(is_in_other)
        }
        _ => one == other,
    }
}

/// Compares digits, because as floats two neighbouring 64-bit ids would be equal.
fn same_number(one: &str, other: &str) -> bool {
    let (Some(one), Some(other)) = (Decimal::of(one), Decimal::of(other)) else { return false };
    let is_zero = one.digits.is_empty();
    one.digits().eq(other.digits())
        && (is_zero || (one.is_negative, one.magnitude) == (other.is_negative, other.magnitude))
}

/// A number as `0.DIGITS` times ten to the power of `magnitude`.
struct Decimal<'a> {
    is_negative: bool,
    /// From the first digit that is not zero to the last. A decimal point may lie among them.
    digits: &'a str,
    magnitude: i64,
}

impl Decimal<'_> {
    fn of(json: &str) -> Option<Decimal<'_>> {
        let unsigned = json.trim_start_matches('-');
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let whole_digits = mantissa.find('.').unwrap_or(mantissa.len());
        let leading_zeros =
            mantissa.bytes().filter(u8::is_ascii_digit).take_while(|it| *it == b'0');
        let shift = whole_digits as i64 - leading_zeros.count() as i64;
        Some(Decimal {
            is_negative: json.starts_with('-'),
            digits: mantissa.trim_matches(['0', '.']),
            magnitude: exponent.parse::<i64>().ok()?.checked_add(shift)?,
        })
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.digits.bytes().filter(u8::is_ascii_digit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_equal_however_they_are_spelt_and_only_then() {
        let groups: [&[&str]; 16] = [
            &["0", "-0", "0.00", "0e9"],
            &["100", "100.0", "1e2", "1E+2", "0.01e4", "1000e-1"],
            &["-100", "-1e2"],
            &["10", "1.0e1"],
            &["10.5", "105e-1"],
            &["0.001", "1e-3"],
            &["18446744073709551617"],
            &["18446744073709551616"],
            &[r#""100""#, r#""\u003100""#],
            &[r#""é\n""#, r#""\u00e9\u000a""#],
            &["true"],
            &["null"],
            &["[1,2]", "[ 1.0, 2 ]"],
            &["[2,1]"],
            &[r#"{"a":1,"b":[]}"#, r#"{"b": [], "a": 1e0}"#],
            &[r#"{"a":1}"#],
        ];
        let all = || (0..).zip(groups).flat_map(|(id, all)| all.iter().map(move |it| (id, it)));
        for (group, one) in all() {
            for (other_group, other) in all() {
                assert_eq!(same_value(one, other), group == other_group, "{one} and {other}");
            }
        }
    }

    #[test]
    fn a_field_is_found_only_at_the_top_of_one_valid_object() {
        for (json, found) in [
            (r#" {"b": {"a": 1}, "a" : [2] } "#, Some("[2]")),
            (r#"{"a": 1, "\u0061": 2}"#, Some("2")),
            (r#"{"\ud83d": "\ud83d", "a": 1}"#, Some("1")),
            (r#"{"b": {"a": 1}}"#, None),
            (r#"[{"a": 1}]"#, None),
            (r#"{"a": 1"#, None),
            (r#"{"a": 1} 2"#, None),
        ] {
            assert_eq!(find_field(json, "a"), found, "{json}");
        }
    }
}
