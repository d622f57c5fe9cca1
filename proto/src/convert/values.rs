//! Scalars, names, times and containers.

use std::time::Duration;

use anabranch_types::{FollowPosition, JobId, StreamId, StreamRef, Timestamp};
use bytes::Bytes;
use smol_str::SmolStr;

use super::*;
use crate::to_status;

macro_rules! values {
    ($($type:ty => $wire:ty: $encode:expr, $decode:expr;)*) => {$(
        impl Wire<$wire> for $type {
            #[inline]
            fn encode(self) -> $wire {
                let encode: fn($type) -> $wire = $encode;
                encode(self)
            }

            #[inline]
            fn decode(wire: $wire) -> Result<Self> {
                let decode: fn($wire) -> Result<$type> = $decode;
                decode(wire)
            }
        }
    )*};
}

macro_rules! unchanged {
    ($($type:ty),*) => { values! { $($type => $type: |value| value, Ok;)* } };
}

unchanged!((), bool, i32, u32, u64, String, Bytes);

values! {
    SmolStr => String: |text| text.as_str().into(), |text| Ok(text.into());
    Name => String: |name| name.as_str().into(), Name::new;
    StreamRef => String: |stream| stream.as_str().into(), |text| text.parse();
    JobId => String: |id| id.to_string(), |text| text.parse();
    FollowPosition => String: |position| position.to_string(), |text| Ok(text.as_str().into());
    StreamId => u64: |id| id.0, |id| Ok(StreamId(id));
    Duration => prost_types::Duration: encode_duration, decode_duration;
    Timestamp => prost_types::Timestamp: encode_time, decode_time;
}

required!(bool => bool, u32 => u32);
required!(Duration => prost_types::Duration, Timestamp => prost_types::Timestamp);
replies!(() => ());

fn encode_duration(duration: Duration) -> prost_types::Duration {
    let seconds = duration.as_secs().try_into().unwrap_or(i64::MAX);
    prost_types::Duration { seconds, nanos: duration.subsec_nanos().cast_signed() }
}

fn decode_duration(wire: prost_types::Duration) -> Result<Duration> {
    match (wire.seconds.try_into(), wire.nanos.try_into()) {
        (Ok(seconds), Ok(nanos)) => Ok(Duration::new(seconds, nanos)),
        _ => Err(Error::invalid("a time cannot be negative")),
    }
}

/// A delay until a moment that has just passed comes out negative, and means now.
pub(super) fn at_least_zero(delay: prost_types::Duration) -> prost_types::Duration {
    if delay.seconds < 0 || delay.nanos < 0 { prost_types::Duration::default() } else { delay }
}

fn encode_time(time: Timestamp) -> prost_types::Timestamp {
    let prost_types::Duration { seconds, nanos } = encode_duration(time.since(Timestamp(0)));
    prost_types::Timestamp { seconds, nanos }
}

fn decode_time(
    prost_types::Timestamp { seconds, nanos }: prost_types::Timestamp,
) -> Result<Timestamp> {
    Ok(Timestamp(0).after(decode_duration(prost_types::Duration { seconds, nanos })?))
}

impl<T: Wire<W>, W> Wire<Option<W>> for Option<T> {
    fn encode(self) -> Option<W> {
        self.map(T::encode)
    }

    fn decode(wire: Option<W>) -> Result<Self> {
        wire.map(T::decode).transpose()
    }
}

impl<T: Wire<W>, W> Wire<Vec<W>> for Vec<T> {
    fn encode(self) -> Vec<W> {
        self.into_iter().map(T::encode).collect()
    }

    fn decode(wire: Vec<W>) -> Result<Self> {
        // Collecting results would lose the length, and allocate room for at least four.
        let mut decoded = Vec::with_capacity(wire.len());
        for element in wire {
            decoded.push(T::decode(element)?);
        }
        Ok(decoded)
    }
}

impl<T: Wire<W>, W> Wire<Box<W>> for Box<T> {
    fn encode(self) -> Box<W> {
        Box::new(T::encode(*self))
    }

    fn decode(wire: Box<W>) -> Result<Self> {
        T::decode(*wire).map(Box::new)
    }
}
