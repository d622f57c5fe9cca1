//! This server's row in one database's roster, and whether it may have one there.

use std::sync::Arc;

use anabranch_types::{Error, ErrorKind, Result};

use crate::conflict::conflict;
use crate::layout::random_id;
use crate::lease::{Lease, Moment, lost};
use crate::postgres::roster::{self, Roster, ServerRow};
use crate::postgres::schema::{self, Part};
use crate::postgres::{Connection, Database};
use crate::shared::Shared;
use crate::wait_out::wait_out;

pub struct Seat {
    pub database: Arc<Database>,
    /// What the database held when this server started.
    pub part: Part,
    pub me: ServerRow,
}

impl Seat {
    pub fn new(shared: &Shared, database: Arc<Database>, part: Part) -> Result<Seat> {
        let me = ServerRow {
            id: format!("anabranch {}", random_id()?),
            address: shared.host.address(),
            fingerprints: shared.host.fingerprints(&shared.id)?,
            lease: shared.options.lease,
            ..ServerRow::default()
        };
        Ok(Seat { database, part, me })
    }

    /// Gives a new lease, and the connection to renew it on.
    pub fn take(&mut self) -> Result<(Connection, Arc<Lease>)> {
        let mut connection = Connection::open(&self.database, &self.me.id)?;
        self.make_way(&mut connection)?;
        (self.me.beat, self.me.leaving) = (self.me.beat + 1, false);
        let lease = Lease::new(self.me.lease, Moment::now());
        roster::join(&mut connection, &self.me)?;
        // Only now is it certain whose roster that was.
        self.check_part(&mut connection)?;
        Ok((connection, lease))
    }

    /// The routes are made for one layout. In any other, writes would go where nobody looks.
    fn check_part(&self, connection: &mut Connection) -> Result<()> {
        if schema::read(connection)?.as_ref() == Some(&self.part) {
            return Ok(());
        }
        let message = format!(
            "the database {} no longer holds the cluster that this server joined: restore that, \
             or restart the server",
            self.database
        );
        Err(Error::new(ErrorKind::Unusable, message))
    }

    /// Waits out the lease of anyone who is in the way, and fails if that lease is renewed.
    fn make_way(&self, connection: &mut Connection) -> Result<()> {
        let me = &self.me;
        let in_the_way = |connection: &mut Connection| {
            self.check_part(connection)?;
            let mut servers = Roster::read(connection, me.lease)?.servers;
            servers.retain(|it| it.id != me.id && conflict(me, it).is_some());
            Ok(servers)
        };
        wait_out(connection, me.lease, in_the_way, |alive| self.check_beside(alive))
    }

    pub fn check_beside(&self, other: &ServerRow) -> Result<()> {
        let Some(user) = conflict(&self.me, other) else { return Ok(()) };
        let message = format!("the database {} is in use by {user}", self.database);
        Err(Error::new(ErrorKind::Unusable, message))
    }

    /// Two that conflict can join at the same moment, and then the junior one goes.
    pub fn check_place(&self, roster: &Roster) -> Result<()> {
        let place = roster.servers.iter().position(|it| it.id == self.me.id);
        let place = place.ok_or_else(lost)?;
        roster.servers.iter().take(place).try_for_each(|senior| self.check_beside(senior))
    }
}
