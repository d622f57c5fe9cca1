use anabranch_types::{ErrorKind, Outcome};

use super::*;
use crate::v1;

required!(Outcome => v1::Outcome);

macro_rules! kinds {
    ($($kind:ident $({ $detail:ident })?),*) => {
        impl Wire<v1::Error> for Error {
            fn encode(self) -> v1::Error {
                let base = v1::Error { message: self.message().into(), ..Default::default() };
                match self.kind().clone() {
                    $(ErrorKind::$kind $({ $detail })? => v1::Error {
                        kind: v1::ErrorKind::$kind.into(),
                        $($detail: Wire::encode($detail),)?
                        ..base
                    },)*
                }
            }

            fn decode(wire: v1::Error) -> Result<Self> {
                let kind = match wire.kind() {
                    $(v1::ErrorKind::$kind => {
                        ErrorKind::$kind $({ $detail: Wire::decode(wire.$detail)? })?
                    })*
                    // A newer server's refusal. Its message still says what is wrong.
                    v1::ErrorKind::Unspecified => ErrorKind::Invalid,
                };
                Ok(Error::new(kind, wire.message))
            }
        }
    };
}

kinds! {
    Invalid, TooLarge, BadPosition, Unauthenticated, Denied,
    NotFound, Deleted, Trimmed { floor }, Closed { outcome }, Moved { next }, Conflict, Blocked,
    Fenced { attempt }, Divergent, Gap { expected }, TooOld, Stopped, LeaseLost,
    Unavailable, Indeterminate, Corrupt, Unusable
}

/// For where a closed stream's result does not fit. The message then says that it is left out.
pub(crate) fn without_outcome_data(error: Error) -> Error {
    error.without_outcome_data("there was no room for its result here: await the outcome")
}
