//! Between the shared types and the generated messages. The macros name every field of both, so
//! one that is added on either side does not compile until it is carried. Most messages are
//! listed by the build script, in `mirrors`, and the other files hold those that need more.

use anabranch_types::{Error, Name, Result};
use tonic::Status;

/// A type that travels as `W`.
pub trait Wire<W>: Sized {
    fn encode(self) -> W;
    fn decode(wire: W) -> Result<Self>;
}

/// What a call takes. Its message also holds the namespace.
pub trait Request: Sized {
    type Message;

    fn into_message(self, namespace: &Name) -> Self::Message;
    fn from_message(message: Self::Message) -> Result<(Name, Self)>;

    /// Whether the reply must be made by [`Reply::into_framed`].
    fn asks_for_frames(_: &Self::Message) -> bool {
        false
    }
}

/// What a call gives.
pub trait Reply: Sized {
    type Message;

    fn into_message(result: Result<Self>) -> Result<Self::Message, Status>;
    fn from_message(message: Self::Message) -> Result<Self>;

    /// Only a reply that carries records in bulk has a framed form of its own.
    fn into_framed(result: Result<Self>) -> Result<Self::Message, Status> {
        Self::into_message(result)
    }
}

fn decode_namespace(namespace: &str) -> Result<Name> {
    if namespace.is_empty() {
        return Ok(Name::UNNAMED_NAMESPACE);
    }
    Name::new(namespace).map_err(|error| in_field("namespace", error))
}

fn field<T: Wire<W>, W>(name: &str, wire: W) -> Result<T> {
    T::decode(wire).map_err(|error| in_field(name, error))
}

#[cold]
fn in_field(name: &str, error: Error) -> Error {
    Error::invalid(format!("{name}: {error}"))
}

fn chosen<W>(choice: Option<W>, what: &str) -> Result<W> {
    choice.ok_or_else(|| Error::invalid(format!("{what} is missing, or of an unknown kind")))
}

/// Lets a type fill a field that protobuf makes optional. An absent one reads as its default.
macro_rules! required {
    ($($type:ty => $wire:ty),* $(,)?) => {$(
        impl Wire<Option<$wire>> for $type {
            fn encode(self) -> Option<$wire> {
                Some(Wire::<$wire>::encode(self))
            }

            fn decode(wire: Option<$wire>) -> Result<Self> {
                Wire::<$wire>::decode(wire.unwrap_or_default())
            }
        }
    )*};
}

/// Structs whose fields convert one by one. `field as other` gives a field's name on the wire,
/// and `; without field, other` names those of the message's that this type leaves unset.
macro_rules! structs {
    ($($type:ty => $wire:ident {
        $($field:ident $(as $renamed:ident)?),* $(; without $($unset:ident),+)?
    })*) => {$(
        impl Wire<v1::$wire> for $type {
            fn encode(self) -> v1::$wire {
                $(let $field = Wire::encode(self.$field);)*
                v1::$wire { $($($renamed:)? $field,)* $($($unset: Default::default()),+)? }
            }

            fn decode(wire: v1::$wire) -> Result<Self> {
                let v1::$wire { $($($renamed:)? $field,)* $($($unset: _),+)? } = wire;
                Ok(Self { $($field: field(stringify!($field), $field)?),* })
            }
        }

        required!($type => v1::$wire);
    )*};
}

/// The same for requests. `= field` is for one that is wrapped whole in that field.
macro_rules! requests {
    ($($type:ty => $wire:ident { $($field:ident $(as $renamed:ident)?),* })*) => {$(
        impl Request for $type {
            type Message = v1::$wire;

            fn into_message(self, namespace: &Name) -> v1::$wire {
                $(let $field = Wire::encode(self.$field);)*
                v1::$wire { namespace: namespace.to_string(), $($($renamed:)? $field),* }
            }

            fn from_message(message: v1::$wire) -> Result<(Name, Self)> {
                let v1::$wire { namespace, $($($renamed:)? $field),* } = message;
                let request = Self { $($field: field(stringify!($field), $field)?),* };
                Ok((decode_namespace(&namespace)?, request))
            }
        }
    )*};
    ($($type:ty => $wire:ident = $field:ident;)*) => {$(
        impl Request for $type {
            type Message = v1::$wire;

            fn into_message(self, namespace: &Name) -> v1::$wire {
                v1::$wire { namespace: namespace.to_string(), $field: self.encode() }
            }

            fn from_message(message: v1::$wire) -> Result<(Name, Self)> {
                Ok((decode_namespace(&message.namespace)?, Wire::decode(message.$field)?))
            }
        }
    )*};
}

/// Replies whose errors travel as a status. The file that uses this imports `to_status`.
macro_rules! replies {
    ($($type:ty => $wire:ty),* $(,)?) => {$(
        impl Reply for $type {
            type Message = $wire;

            fn into_message(result: Result<Self>) -> Result<$wire, Status> {
                result.map(Wire::encode).map_err(to_status)
            }

            fn from_message(message: $wire) -> Result<Self> {
                Wire::decode(message)
            }
        }
    )*};
}

/// Enums without data, whose variants have the same names on the wire.
macro_rules! enums {
    ($($type:ident { $($variant:ident),* })*) => {$(
        impl Wire<i32> for $type {
            fn encode(self) -> i32 {
                match self {
                    $($type::$variant => v1::$type::$variant.into(),)*
                }
            }

            fn decode(wire: i32) -> Result<Self> {
                match v1::$type::try_from(wire) {
                    $(Ok(v1::$type::$variant) => Ok($type::$variant),)*
                    Ok(v1::$type::Unspecified) | Err(_) => {
                        Err(Error::invalid(format!("{wire} is no {}", stringify!($type))))
                    }
                }
            }
        }
    )*};
}

mod appends;
mod batches;
mod columns;
mod errors;
mod follow;
#[cfg(test)]
mod frame_tests;
mod jobs;
mod mirrors;
mod pages;
mod queues;
mod records;
mod retention;
mod schedules;
mod sessions;
mod streams;
#[cfg(test)]
mod tests;
mod values;

pub(crate) use errors::without_outcome_data;
pub use pages::{decode_page, framed_page, plain_page};
pub use sessions::{SessionRequest, decode_acks, encode_appends};
