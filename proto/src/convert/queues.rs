use anabranch_types::{
    PushTarget, QueueChanges, QueueSettings, TargetChange, for_each_queue_setting,
};

use super::*;
use crate::v1::{self, target_change};

/// One message serves for a queue's settings and for changes to them.
macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident $(as $json:literal)?: $type:ty = $default:expr, $check:ident;)*) => {
        structs! {
            QueueSettings => QueueSettings { $($name),*; without target, must_exist }
            QueueChanges => QueueSettings { $($name,)* target, must_exist }
        }
    };
}

for_each_queue_setting!(settings);

structs!(PushTarget => PushTarget { url, secret, headers });

impl Wire<v1::TargetChange> for TargetChange {
    fn encode(self) -> v1::TargetChange {
        let kind = match self {
            TargetChange::Set(target) => target_change::Kind::Set(target.encode()),
            TargetChange::Remove => target_change::Kind::Remove(()),
        };
        v1::TargetChange { kind: Some(kind) }
    }

    fn decode(wire: v1::TargetChange) -> Result<Self> {
        match chosen(wire.kind, "set or remove")? {
            target_change::Kind::Set(target) => Wire::decode(target).map(TargetChange::Set),
            target_change::Kind::Remove(()) => Ok(TargetChange::Remove),
        }
    }
}
