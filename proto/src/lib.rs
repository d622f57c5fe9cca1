//! Anabranch's gRPC protocol: the generated messages, their conversions to and from the shared
//! types, and [`Remote`], the client's end.

mod bounds;
mod codec;
mod convert;
mod remote;
mod status;

pub use convert::{
    Reply, Request, SessionRequest, Wire, decode_acks, decode_page, encode_appends, framed_page,
    plain_page,
};
pub use remote::{Credentials, Remote};
pub use status::to_status;

/// Generated from `anabranch/v1/*.proto`.
pub mod v1 {
    tonic::include_proto!("anabranch.v1");
    tonic::include_proto!("server/anabranch.v1");
}

/// The encoded `FileDescriptorSet` of [`v1`] and its imports, for reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// Marks a call that one server forwards to another, and names their cluster.
pub const FORWARDED_HEADER: &str = "anabranch-forwarded-in";

/// The largest window that HTTP/2 allows. Both ends give it to the connection, so that it is each
/// call's own window that holds back a slow reader, and the other calls go on.
pub const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;

/// With HTTP/2's default of 16 KiB, a busy call costs a system call for every few dozen records.
pub const MAX_FRAME_BYTES: u32 = 256 << 10;
