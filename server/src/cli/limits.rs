//! A flag and a variable for each limit, named as its refusal names it.

use anabranch_types::Limits;

use super::positive;
use crate::Capacity;

macro_rules! flags {
    ($name:ident for $limits:ident {
        $(#[doc = $help:literal] $field:ident: $type:ty = $flag:literal, $variable:literal;)*
    }) => {
        #[derive(clap::Args, Clone, Copy)]
        pub struct $name {$(
            #[arg(help = $help.trim(), help_heading = "Limits", long = $flag, env = $variable)]
            #[arg(value_name = "N", value_parser = positive::<$type>)]
            #[arg(default_value_t = $limits::default().$field)]
            $field: $type,
        )*}

        impl $name {
            pub fn over(self, mut limits: $limits) -> $limits {
                $(limits.$field = self.$field;)*
                limits
            }
        }
    };
}

// A command that reads input has these too, so that it stops reading where the server would refuse.
flags!(SizeFlags for Limits {
    /// The size of one record: its payload, content type and headers
    record_bytes: usize = "max-record-bytes", "ANABRANCH_MAX_RECORD_BYTES";
    /// The size of all the records of one batch
    batch_bytes: usize = "max-batch-bytes", "ANABRANCH_MAX_BATCH_BYTES";
    /// The number of records in one batch
    batch_records: usize = "max-batch-records", "ANABRANCH_MAX_BATCH_RECORDS";
});

flags!(ServerFlags for Limits {
    /// The size of one name, or of one part of a stream's name
    name_bytes: usize = "max-name-bytes", "ANABRANCH_MAX_NAME_BYTES";
    /// The --max-depth of a follow that states none, and the highest that it may state
    follow_depth: u32 = "max-follow-depth", "ANABRANCH_MAX_FOLLOW_DEPTH";
    /// The --max-open of a follow that states none, and the highest that it may state
    follow_open: u32 = "max-follow-open", "ANABRANCH_MAX_FOLLOW_OPEN";
    /// The size of the writes that wait to be stored. Past it, further writers wait
    pending_bytes: usize = "max-pending-bytes", "ANABRANCH_MAX_PENDING_BYTES";
    /// The number of follows that are open at once
    follows: usize = "max-follows", "ANABRANCH_MAX_FOLLOWS";
    /// The number of reads, claims and awaited results that are waiting at once
    waiting_calls: usize = "max-waiting-calls", "ANABRANCH_MAX_WAITING_CALLS";
});

flags!(CapacityFlags for Capacity {
    /// The number of connections that are open at once
    connections: usize = "max-connections", "ANABRANCH_MAX_CONNECTIONS";
    /// The number of calls of every kind that are in progress at once
    calls: usize = "max-calls", "ANABRANCH_MAX_CALLS";
    /// The size of the requests that are being read or have not been answered
    incoming_bytes: usize = "max-incoming-bytes", "ANABRANCH_MAX_INCOMING_BYTES";
});
