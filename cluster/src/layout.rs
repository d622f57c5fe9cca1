//! Which shards a cluster has, and in which databases. This is fixed when it is set up.

use std::sync::Arc;

use anabranch_types::{Error, ErrorKind, Name, Result};

use crate::postgres::schema::{self, Part, Stage, VERSION};
use crate::postgres::{Connection, Database};
use crate::upgrade::upgrade;

/// Spreads evenly over 2, 3, 4 or 6 servers.
const DEFAULT_SHARDS: u16 = 12;
/// Each is a thread and some memory on its server.
const MAX_SHARDS: u16 = 256;

/// The same on every machine and in every release.
pub fn shard_of(namespace: &Name, shards: usize) -> usize {
    let [a, b, c, d, ..] = *blake3::hash(namespace.as_bytes()).as_bytes();
    u32::from_le_bytes([a, b, c, d]) as usize % shards
}

pub fn random_id() -> Result<String> {
    let id = getrandom::u64();
    id.map(|id| format!("{id:016x}"))
        .map_err(|error| Error::unavailable(format!("no random numbers: {error}")))
}

/// All the databases of one cluster.
pub struct Layout {
    pub cluster: String,
    pub shards: usize,
    /// In the order of their numbers.
    pub connections: Vec<Connection>,
}

impl Layout {
    /// Each database, and what it holds once it is ready.
    pub fn into_parts(self) -> Vec<(Arc<Database>, Part)> {
        let (shards, databases) = (self.shards as i32, self.connections.len() as i32);
        let part = |(number, connection): (i32, &Connection)| {
            let (version, cluster, stage) = (VERSION, self.cluster.clone(), Stage::Ready);
            let part = Part { version, cluster, shards, databases, number, stage };
            (connection.database().clone(), part)
        };
        (0..).zip(&self.connections).map(part).collect()
    }
}

/// Some databases, and what each was found to hold.
pub struct Survey(Vec<(Connection, Option<Part>)>);

impl Survey {
    pub fn of(databases: &[Database]) -> Result<Survey> {
        Survey::take(databases, false)
    }

    /// Nobody else can set these databases up while the connections last.
    pub fn exclusive(databases: &[Database]) -> Result<Survey> {
        Survey::take(databases, true)
    }

    fn take(databases: &[Database], exclusive: bool) -> Result<Survey> {
        let identified = |database: &Database| {
            let mut connection = Connection::open(&Arc::new(database.clone()), "anabranch")?;
            Ok((schema::identity(&mut connection)?, connection))
        };
        let mut connections = databases.iter().map(identified).collect::<Result<Vec<_>>>()?;
        // Everyone locks in one order, however their lists are written.
        connections.sort_by(|a, b| a.0.cmp(&b.0));
        if let Some([(_, twice), _]) = connections.array_windows().find(|[a, b]| a.0 == b.0) {
            return Err(Error::invalid(format!(
                "the database {} is given twice",
                twice.database()
            )));
        }
        let surveyed = |(_, mut connection)| {
            exclusive.then(|| schema::lock(&mut connection)).transpose()?;
            let part = schema::read(&mut connection)?;
            Ok((connection, part))
        };
        Ok(Survey(connections.into_iter().map(surveyed).collect::<Result<_>>()?))
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.0.iter().filter_map(|(_, part)| part.as_ref())
    }

    /// The cluster that is there, upgraded if need be, or a new one. A set-up that stopped midway is
    /// finished if any part is ready, and else begun again.
    pub fn open_or_create(self, shards: Option<u16>) -> Result<Layout> {
        let is_unfinished = |part: &Part| part.stage == Stage::SettingUp;
        let (is_new, is_half_made) =
            (self.parts().all(is_unfinished), self.parts().any(is_unfinished));
        let mut layout = if is_new { self.create(shards, Stage::SettingUp)? } else { self.open()? };
        if let Some(asked) = shards.filter(|asked| usize::from(*asked) != layout.shards) {
            return Err(unusable(format!(
                "the cluster has {} shards, and that cannot be changed to {asked}",
                layout.shards
            )));
        }
        upgrade(&mut layout.connections)?;
        // This follows the upgrade, since a publication keeps version 1's layout from being updated.
        if is_new || is_half_made {
            layout.connections.iter_mut().try_for_each(schema::finish)?;
        }
        Ok(layout)
    }

    /// A new cluster that no server may join yet, in place of any that was left unfinished.
    pub fn create_for_import(mut self, shards: Option<u16>) -> Result<Layout> {
        let unfinished = self.parts().filter(|part| part.stage != Stage::Ready);
        let unfinished: Vec<_> = unfinished.map(|part| part.cluster.clone()).collect();
        for (connection, part) in &mut self.0 {
            if let Some(Part { cluster, stage: Stage::Ready, .. }) = part
                && (!unfinished.contains(cluster) || schema::has_served(connection)?)
            {
                return Err(unusable(format!(
                    "the database {} holds a cluster already: import into one that does not, or \
                     add ?schema=NAME to its URL. To delete that cluster, run {} in its databases",
                    connection.database(),
                    schema::drop_command(connection)
                )));
            }
        }
        self.create(shards, Stage::Importing)
    }

    /// Discards whatever is there.
    fn create(mut self, shards: Option<u16>, stage: Stage) -> Result<Layout> {
        let (shards, databases) = (shards.unwrap_or(DEFAULT_SHARDS), self.0.len());
        if databases == 0 || usize::from(shards) < databases || shards > MAX_SHARDS {
            return Err(Error::invalid(format!(
                "a cluster needs a database, a shard for each, and at most {MAX_SHARDS} shards"
            )));
        }
        // Ready parts first, since only an unfinished one shows that they may go.
        let mut old: Vec<_> = self.0.iter_mut().filter(|(_, part)| part.is_some()).collect();
        old.sort_by_key(|(_, part)| part.as_ref().is_some_and(|it| it.stage != Stage::Ready));
        old.into_iter().try_for_each(|(connection, _)| schema::discard(connection))?;

        let (cluster, mut connections) = (random_id()?, Vec::new());
        for (number, (mut connection, _)) in (0..).zip(self.0) {
            let (cluster, shards, databases) = (cluster.clone(), shards.into(), databases as i32);
            let part = Part { version: VERSION, cluster, shards, databases, number, stage };
            schema::create(&mut connection, &part)?;
            connections.push(connection);
        }
        Ok(Layout { cluster, shards: shards.into(), connections })
    }

    /// Refuses anything but exactly one whole cluster. A missing part must not look like empty
    /// namespaces.
    pub fn open(mut self) -> Result<Layout> {
        self.0.sort_by_key(|(_, part)| part.as_ref().map(|part| part.number));
        let (given, mut connections, mut first) = (self.0.len(), Vec::new(), None);
        for (number, (connection, part)) in (0..).zip(self.0) {
            let refuse =
                |why: &str| unusable(format!("the database {} {why}", connection.database()));
            let part = part.ok_or_else(|| {
                refuse(&format!(
                    "holds no part of a cluster: check its URL. To delete a cluster that has lost \
                     a part, run {} in its other databases",
                    schema::drop_command(&connection)
                ))
            })?;
            let first: &Part = first.get_or_insert_with(|| part.clone());
            if part.stage == Stage::Importing {
                return Err(refuse("holds an import that did not finish: run it again"));
            } else if part.cluster != first.cluster {
                return Err(refuse("belongs to another cluster than the rest"));
            } else if part.databases as usize != given || part.number != number {
                return Err(refuse(&format!("is one of {}: give each once", part.databases)));
            }
            connections.push(connection);
        }
        let Part { cluster, shards, .. } =
            first.ok_or_else(|| Error::invalid("give a database"))?;
        Ok(Layout { cluster, shards: shards.max(1) as usize, connections })
    }
}

fn unusable(message: String) -> Error {
    Error::new(ErrorKind::Unusable, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values are the first four bytes of the published BLAKE3 hash of "abc".
    #[test]
    fn a_namespace_has_the_same_shard_in_every_release() {
        let hash = u32::from_le_bytes([0x64, 0x37, 0xb3, 0xac]) as usize;
        assert_eq!(shard_of(&Name::new("abc").unwrap(), 251), hash % 251);
    }
}
