//! Each connection takes a file descriptor, and so does the store.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// For the store, for push deliveries and for connections that are being turned away.
const RESERVED: u64 = 2_048;

/// Raises the soft limit as far as `connections` need, and gives how many it has room for. With
/// more, clients could leave the store unable to open a file.
pub fn make_room(connections: usize) -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let needed = (connections as u64).saturating_add(RESERVED);
    let wanted = needed.min(maximum.unwrap_or(u64::MAX));
    if current.is_some_and(|current| current < wanted) {
        // What came of it is read back below.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
    let allowed = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    if allowed >= needed {
        return connections;
    }
    let room = connections.min((allowed - RESERVED.min(allowed / 2)) as usize);
    if room < connections {
        tracing::warn!(
            open_files = allowed,
            room,
            "the limit on open files lowers max-connections"
        );
    }
    room
}
