//! One server's part in one database: it renews its lease, evicts the servers that have stopped
//! renewing theirs, follows the plan, and keeps the routes up to date. It has a thread to itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anabranch_types::{Backend, Error, ErrorKind, Result};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::cluster::Shared;
use crate::holder::Holder;
use crate::layout::random_id;
use crate::lease::{Beats, Lease, Moment};
use crate::plan::plan;
use crate::postgres::roster::{self, Roster, ServerRow, ShardRow};
use crate::postgres::{Connection, Database, Pools};
use crate::route::{Owner, Route, Routing};

const RENEWALS_PER_LEASE: u32 = 5;
/// Between two readings of the roster.
const CALM_PAUSE: Duration = Duration::from_millis(100);
const MOVING_PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Default)]
pub struct Standing {
    /// Why there is no lease.
    pub trouble: Option<Error>,
    /// Whether any shard is held, or still to be released.
    pub holds_any: bool,
    /// Over how many servers the shards are spread, once every one is where it should be.
    pub settled_on: Option<usize>,
}

pub struct Keeper {
    shared: Arc<Shared>,
    runtime: Handle,
    database: Arc<Database>,
    me: ServerRow,
    standing: watch::Sender<Standing>,
    /// This database's.
    shards: Vec<i32>,
    /// While a shard is here, its holder sets its route.
    holders: HashMap<i32, (JoinHandle<()>, CancellationToken)>,
    peers: HashMap<String, Arc<dyn Backend>>,
}

/// What lasts for one lease.
pub struct Session {
    connection: Connection,
    pools: Arc<Pools>,
    beats: Beats,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.pools.lease.end();
    }
}

impl Keeper {
    pub fn new(
        shared: Arc<Shared>,
        database: Arc<Database>,
        standing: watch::Sender<Standing>,
    ) -> Result<Keeper> {
        let me = ServerRow {
            id: format!("anabranch {}", random_id()?),
            address: shared.host.address(),
            lease: shared.options.lease,
            ..ServerRow::default()
        };
        let (runtime, (shards, holders, peers)) = (Handle::current(), Default::default());
        Ok(Keeper { shared, runtime, database, me, standing, shards, holders, peers })
    }

    pub fn join(&mut self) -> Result<Session> {
        let mut connection =
            Connection::open(&self.database, &self.me.id, CancellationToken::new())?;
        self.make_way(&mut connection)?;
        self.me = ServerRow { beat: self.me.beat + 1, leaving: false, ..self.me.clone() };
        let lease = Lease::new(self.me.lease, Moment::now());
        roster::join(&mut connection, &self.me)?;
        let pools = Arc::new(Pools::beside(&mut connection, &self.me.id, lease)?);
        Ok(Session { connection, pools, beats: Beats::default() })
    }

    /// A program with no address cannot be forwarded to, so it must be alone. This waits out the
    /// lease of anyone who is in the way, and fails if that lease is renewed.
    fn make_way(&mut self, connection: &mut Connection) -> Result<()> {
        let (me, mut beats, mut first_seen) = (&self.me, Beats::default(), HashMap::new());
        loop {
            let Roster { mut servers, shards } = Roster::read(connection, me.lease)?;
            self.shards = shards.iter().map(|row| row.shard).collect();
            servers.retain(|it| it.id != me.id && (it.address.is_none() || me.address.is_none()));
            if servers.is_empty() {
                return Ok(());
            }
            let is_alive =
                |it: &&ServerRow| *first_seen.entry(it.id.clone()).or_insert(it.beat) != it.beat;
            if let Some(user) = servers.iter().find(is_alive) {
                return Err(self.in_use_by(user));
            }
            for server in beats.lapsed(&servers, Instant::now()) {
                roster::evict(connection, me.lease, server)?;
            }
            sleep(CALM_PAUSE);
        }
    }

    fn in_use_by(&self, user: &ServerRow) -> Error {
        let user =
            user.address.as_ref().map_or("a program that opened it by itself".into(), |url| {
                format!("the server at {url}, so connect to that")
            });
        let message = format!("the database {} is in use by {user}", self.database);
        Error::new(ErrorKind::Unusable, message)
    }

    /// Goes on, from one lease to the next, until the cluster is closed.
    pub fn run(mut self, first: Session) {
        let mut session = Ok(first);
        loop {
            let kept = session.and_then(|session| self.keep(session));
            let is_closed = self.shared.closed.is_cancelled();
            let error = kept.err().map_or(stopping(), |error| Error::unavailable(error.message()));
            if !is_closed && self.standing.borrow().trouble.as_ref() != Some(&error) {
                tracing::error!(%error, "serving no shard of a database until it is back");
            }
            self.stand_down(error);
            if is_closed {
                return;
            }
            sleep(CALM_PAUSE);
            session = self.join();
        }
    }

    fn stand_down(&mut self, error: Error) {
        self.holders.retain(|_, (task, _)| !task.is_finished());
        self.shards.iter().for_each(|shard| self.routing(*shard).set(Route::Broken(error.clone())));
        self.standing.send_replace(Standing { trouble: Some(error), ..Standing::default() });
    }

    fn keep(&mut self, mut session: Session) -> Result<()> {
        while !self.shared.closed.is_cancelled() {
            self.renew(&mut session)?;
            let Session { connection, pools, beats } = &mut session;
            // Before the reading, so that it shows all that these holders did.
            self.holders.retain(|_, (task, _)| !task.is_finished());
            let roster = Roster::read(connection, pools.lease.check()?)?;
            for server in beats.lapsed(&roster.servers, Instant::now()) {
                tracing::warn!(address = server.address, "a server's lease has run out");
                roster::evict(connection, pools.lease.check()?, server)?;
            }
            let standing = self.follow_plan(&mut session, &roster)?;
            let pause = if standing.settled_on.is_some() { CALM_PAUSE } else { MOVING_PAUSE };
            self.standing.send_replace(standing);
            sleep(pause);
        }
        session.pools.lease.end();
        roster::evict(&mut session.connection, self.me.lease, &self.me)
    }

    fn renew(&mut self, Session { connection, pools, .. }: &mut Session) -> Result<()> {
        let (lease, leaving) = (&pools.lease, self.shared.leaving.is_cancelled());
        if lease.age() < self.me.lease / RENEWALS_PER_LEASE && leaving == self.me.leaving {
            return Ok(());
        }
        // They can change while the database runs.
        connection.check_settings(lease.check()?)?;
        (self.me.beat, self.me.leaving) = (self.me.beat + 1, leaving);
        let asked = Moment::now();
        if !roster::renew(connection, lease.check()?, &self.me)? {
            lease.end();
        }
        lease.extend(asked)
    }

    fn follow_plan(&mut self, session: &mut Session, roster: &Roster) -> Result<Standing> {
        let (mut holds_any, mut is_settled) = (false, true);
        for (row, planned) in roster.shards.iter().zip(plan(roster)) {
            let owner = roster.owner(row);
            let is_me = |server: Option<&ServerRow>| server.is_some_and(|it| it.id == self.me.id);
            let (is_mine, is_wanted) = (is_me(owner), is_me(planned));
            match (self.holders.get(&row.shard), owner) {
                (Some(_), _) if is_wanted => {}
                (Some((_, give_up)), _) => give_up.cancel(),
                (None, Some(peer)) if !is_mine => self.route_to(peer, row),
                (None, _) if is_wanted => self.hold(session, row),
                (None, Some(_)) => {
                    roster::release(&mut session.connection, session.pools.lease.check()?, row)?;
                }
                (None, None) => {
                    let route = planned.map_or(Route::Broken(stopping()), |_| Route::Moving);
                    self.routing(row.shard).set(route);
                }
            }
            holds_any |= is_mine || self.holders.contains_key(&row.shard);
            is_settled &= owner.map(|it| &it.id) == planned.map(|it| &it.id)
                && self.routing(row.shard).owner().is_some();
        }
        self.peers.retain(|id, _| roster.servers.iter().any(|server| server.id == *id));
        let settled_on = is_settled.then_some(roster.servers.len());
        Ok(Standing { trouble: None, holds_any, settled_on })
    }

    fn hold(&mut self, session: &Session, row: &ShardRow) {
        self.routing(row.shard).set(Route::Moving);
        let give_up = session.pools.lease.token();
        let holder = Holder {
            shared: self.shared.clone(),
            pools: session.pools.clone(),
            server_id: self.me.id.clone(),
            shard: row.shard,
            epoch: row.epoch,
            give_up: give_up.clone(),
        };
        self.holders.insert(row.shard, (self.runtime.spawn(holder.run()), give_up));
    }

    fn route_to(&mut self, peer: &ServerRow, row: &ShardRow) {
        if self.routing(row.shard).owner().is_none_or(|owner| owner.epoch != row.epoch) {
            let backend = self.backend_of(peer);
            let route = backend.map_or_else(Route::Broken, |it| Owner::route(it, row.epoch, None));
            self.routing(row.shard).set(route);
        }
    }

    fn backend_of(&mut self, peer: &ServerRow) -> Result<Arc<dyn Backend>> {
        if let Some(backend) = self.peers.get(&peer.id) {
            return Ok(backend.clone());
        }
        let address = peer.address.as_ref().ok_or_else(|| self.in_use_by(peer))?;
        let _inside = self.runtime.enter();
        let backend = self.shared.host.peer(address, &self.shared.id)?;
        self.peers.insert(peer.id.clone(), backend.clone());
        Ok(backend)
    }

    fn routing(&self, shard: i32) -> &Routing {
        &self.shared.routes[shard as usize]
    }
}

fn stopping() -> Error {
    Error::unavailable("the server is shutting down")
}
