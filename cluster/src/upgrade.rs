//! Takes over a cluster that an earlier release has run. This upgrades only the tables: a shard's
//! rows are migrated by the engine that next opens it.

use anabranch_types::{Error, ErrorKind, Result};

use crate::postgres::roster::{Roster, ServerRow};
use crate::postgres::{CALL_TIMEOUT, Connection, schema};
use crate::wait_out::wait_out;

/// Upgrades those of a cluster's databases that need it. Each upgrade is atomic, and no server
/// starts until all are done, so the next start finishes what an interrupted one began.
pub fn upgrade(connections: &mut [Connection]) -> Result<()> {
    let mut outdated = Vec::new();
    for connection in connections {
        if schema::read(connection)?.is_some_and(|part| part.version < schema::VERSION) {
            outdated.push(connection);
        }
    }
    // No database is upgraded while an old server is alive in any of them.
    for connection in &mut outdated {
        wait_out_old_servers(connection)?;
    }
    for connection in outdated {
        schema::upgrade(connection)?;
        let (database, version) = (connection.database(), schema::VERSION);
        tracing::info!(%database, version, "upgraded a database's schema");
    }
    Ok(())
}

fn wait_out_old_servers(connection: &mut Connection) -> Result<()> {
    let database = connection.database().clone();
    let refuse = |server: &ServerRow| {
        let user = match &server.address {
            Some(url) => format!("the server at {url}"),
            None => "a program that opened it by itself".into(),
        };
        let message = format!(
            "the database {database} is in use by {user}, which runs an earlier release. Stop all \
             that run that release, and then start this one, which upgrades the database"
        );
        Err(Error::new(ErrorKind::Unusable, message))
    };
    let all = |connection: &mut Connection| Ok(Roster::read(connection, CALL_TIMEOUT)?.servers);
    wait_out(connection, CALL_TIMEOUT, all, refuse)
}
