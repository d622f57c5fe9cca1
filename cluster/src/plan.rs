//! Who should hold which shard. Every server works this out from the same rows, and acts on its
//! own part, so there is no leader.

use crate::postgres::roster::{Roster, ServerRow};

/// A server for each of the roster's shards, unless all are leaving. Shares are even, and a shard
/// stays where it is while its owner's share allows.
pub fn plan(roster: &Roster) -> Vec<Option<&ServerRow>> {
    let staying: Vec<_> = roster.servers.iter().filter(|server| !server.leaving).collect();
    if staying.is_empty() {
        return vec![None; roster.shards.len()];
    }
    // By shard number, so that the shares of several databases add up to even ones too.
    let mut room = vec![0usize; staying.len()];
    roster.shards.iter().for_each(|row| room[row.shard as usize % staying.len()] += 1);
    let mut place = |suits: &dyn Fn(&ServerRow) -> bool| {
        let (server, room) =
            staying.iter().zip(&mut room).find(|(server, room)| **room > 0 && suits(server))?;
        *room -= 1;
        Some(*server)
    };
    let kept: Vec<_> = (roster.shards.iter())
        .map(|row| place(&|server| row.owner.as_ref() == Some(&server.id)))
        .collect();
    kept.into_iter().map(|kept| kept.or_else(|| place(&|_| true))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::postgres::roster::ShardRow;

    /// A letter is a server, a capital one is leaving, and a dash is nobody.
    fn planned(servers: &str, owners: &str) -> String {
        let server = |id: char| ServerRow {
            id: id.to_lowercase().collect(),
            leaving: id.is_uppercase(),
            ..ServerRow::default()
        };
        let shard = |(shard, id): (i32, char)| ShardRow { shard, epoch: 0, owner: Some(id.into()) };
        let roster = Roster {
            servers: servers.chars().map(server).collect(),
            shards: (0..).zip(owners.chars()).map(shard).collect(),
        };
        plan(&roster).iter().map(|server| server.map_or("-", |server| &server.id)).collect()
    }

    #[test]
    fn shards_are_spread_evenly_and_no_more_of_them_move_than_must() {
        assert_eq!(planned("abc", "-------"), "aaabbcc");
        assert_eq!(planned("abc", "cbacbaa"), "cbacbaa");
        assert_eq!(planned("abc", "abababa"), "ababacc");
        assert_eq!(planned("bc", "aaabbcc"), "bbcbbcc");
        assert_eq!(planned("aBc", "aaabbcc"), "aaaaccc");
        assert_eq!(planned("abc", "ba"), "ba");
        assert_eq!(planned("A", "aa"), "--");
    }
}
