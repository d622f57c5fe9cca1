//! Finds the numbers that JSON cannot hold. `serde_json` writes them as `null`, and says nothing.

use serde::ser::{self, Error as _, Serialize, Serializer};
use serde_json::{Error, Result};

/// Fails if `value` holds a NaN or an infinity.
pub(crate) fn check<T: Serialize + ?Sized>(value: &T) -> Result<()> {
    value.serialize(FiniteCheck)
}

/// A serializer that writes nothing, and only visits every part of a value.
struct FiniteCheck;

/// Defines methods that have nothing to check in their arguments.
macro_rules! accept {
    ($($method:ident($($argument:ty),*) -> $made:ty = $value:expr;)*) => {$(
        fn $method(self, $(_: $argument),*) -> Result<$made> {
            Ok($value)
        }
    )*};
    ($($method:ident($($argument:ty),*)),*) => {
        accept! { $($method($($argument),*) -> () = ();)* }
    };
}

type Name = &'static str;

impl Serializer for FiniteCheck {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_f64(self, number: f64) -> Result<()> {
        if number.is_finite() { Ok(()) } else { Err(Error::custom(format!("it holds {number}"))) }
    }

    fn serialize_f32(self, number: f32) -> Result<()> {
        self.serialize_f64(number.into())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        check(value)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Result<()> {
        check(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        value: &T,
    ) -> Result<()> {
        check(value)
    }

    accept! {
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_i128(i128), serialize_u128(u128), serialize_bool(bool), serialize_char(char),
        serialize_str(&str), serialize_bytes(&[u8]), serialize_none(), serialize_unit(),
        serialize_unit_struct(Name), serialize_unit_variant(Name, u32, Name)
    }

    accept! {
        serialize_seq(Option<usize>) -> Self = FiniteCheck;
        serialize_tuple(usize) -> Self = FiniteCheck;
        serialize_tuple_struct(Name, usize) -> Self = FiniteCheck;
        serialize_tuple_variant(Name, u32, Name, usize) -> Self = FiniteCheck;
        serialize_map(Option<usize>) -> Self = FiniteCheck;
        serialize_struct(Name, usize) -> Self = FiniteCheck;
        serialize_struct_variant(Name, u32, Name, usize) -> Self = FiniteCheck;
    }
}

/// Implements the traits through which serde hands over the parts of a value.
macro_rules! check_parts {
    ($($trait:ident { $($method:ident($($name:ty)?)),* })*) => {$(
        impl ser::$trait for FiniteCheck {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? part: &T) -> Result<()> {
                check(part)
            })*

            fn end(self) -> Result<()> {
                Ok(())
            }
        }
    )*};
}

check_parts! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(Name) }
    SerializeStructVariant { serialize_field(Name) }
}
