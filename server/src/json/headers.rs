//! Headers are left as text until they have been counted, since one takes far more memory than
//! `"a":""`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;

use anabranch_types::{Data, Error, Limits, Result, check_limit};
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::object::{List, parse_object};

/// `allow` is given their number first.
pub fn parse_headers(
    json: Option<&RawValue>,
    allow: impl FnOnce(usize) -> Result<()>,
) -> Result<Vec<(String, String)>> {
    let Some(json) = json else { return Ok(Vec::new()) };
    let count = serde_json::Deserializer::from_str(json.get()).deserialize_map(CountFields);
    allow(count.map_err(|_| Error::invalid("headers: expected an object"))?)?;
    let headers: BTreeMap<_, _> =
        parse_object(json.get()).map_err(|error| Error::invalid(format!("headers: {error}")))?;
    Ok(headers.into_iter().collect())
}

struct CountFields;

impl<'a> Visitor<'a> for CountFields {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<usize, A::Error> {
        let mut count = 0;
        while object.next_entry::<IgnoredAny, IgnoredAny>()?.is_some() {
            count += 1;
        }
        Ok(count)
    }
}

/// Refuses the headers of a batch once they would be past a limit even if all were empty.
pub struct HeaderBudget<'a> {
    limits: &'a Limits,
    in_batch: Cell<usize>,
}

impl HeaderBudget<'_> {
    pub fn new(limits: &Limits) -> HeaderBudget<'_> {
        HeaderBudget { limits, in_batch: Cell::new(0) }
    }

    /// Takes the headers of one record.
    pub fn spend(&self, headers: usize) -> Result<()> {
        self.in_batch.update(|earlier| earlier + headers);
        let empty_header_bytes = Data::default().with_header("", "").size();
        let check = |whole, headers, setting, limit| {
            check_limit(whole, headers * empty_header_bytes, setting, limit)
        };
        let Limits { record_bytes, batch_bytes, .. } = *self.limits;
        let record = "the least size in bytes of a record with so many headers";
        let batch = "the least size in bytes of a batch with so many headers";
        check(record, headers, "max-record-bytes", record_bytes)
            .and_then(|()| check(batch, self.in_batch.get(), "max-batch-bytes", batch_bytes))
    }
}

impl<'a, T: Deserialize<'a>> List<'a, T> {
    /// Reads forms that hold payloads, whose headers share one budget.
    pub fn read_payloads<U>(
        self,
        field: &str,
        limits: &Limits,
        convert: impl Fn(T, &HeaderBudget) -> Result<U>,
    ) -> Result<Vec<U>> {
        let budget = HeaderBudget::new(limits);
        self.read(field, limits, |form| convert(form, &budget))
    }
}
