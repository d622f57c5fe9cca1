//! The order of a follow, as the plainest program that states it. It shares no code with the engine.
//! The fuzz targets use this module too.

mod follower;
mod log;
mod shown;

pub use self::follower::*;
pub use self::log::*;
pub use self::shown::*;
