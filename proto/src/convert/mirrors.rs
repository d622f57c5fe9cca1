//! The messages that have the very fields of their types. The build script lists them.

use anabranch_types::*;

use super::*;
use crate::to_status;
use crate::v1;

include!(concat!(env!("OUT_DIR"), "/mirrors.rs"));
