//! One server's part in one database: it renews its lease, evicts the servers that have stopped
//! renewing theirs, follows the plan, and keeps the routes up to date. It has a thread to itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anabranch_types::{Backend, Error, Result};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::fitness::Fitness;
use crate::holder::Holder;
use crate::lease::{Beats, Moment};
use crate::plan::plan;
use crate::postgres::roster::{self, Roster, ServerRow, ShardRow};
use crate::postgres::schema::Part;
use crate::postgres::{Connection, Pools, WriteHealth, probe_writes};
use crate::route::{Owner, Route, Routing};
use crate::seat::Seat;
use crate::shared::Shared;

const RENEWALS_PER_LEASE: u32 = 5;
/// Between two readings of the roster.
const CALM_PAUSE: Duration = Duration::from_millis(100);
const MOVING_PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Default)]
pub struct Standing {
    /// Why there is no lease.
    pub trouble: Option<Error>,
    /// Why the server, for all its lease, takes no shards.
    pub unfit: Option<Error>,
    /// Is shared with the writers, since the keeper itself may be waiting for the database.
    pub writes: Arc<WriteHealth>,
    /// Whether any shard is held, or still to be released.
    pub holds_any: bool,
    /// Over how many servers the shards are spread, once every one is where it should be.
    pub settled_on: Option<usize>,
}

pub struct Keeper {
    shared: Arc<Shared>,
    runtime: Handle,
    seat: Seat,
    standing: watch::Sender<Standing>,
    /// While a shard is here, its holder sets its route.
    holders: HashMap<i32, (JoinHandle<()>, CancellationToken)>,
    peers: HashMap<String, Arc<dyn Backend>>,
}

/// What lasts for one lease.
pub struct Session {
    connection: Connection,
    pools: Arc<Pools>,
    fitness: Arc<Fitness>,
    beats: Beats,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.pools.lease.end();
    }
}

impl Keeper {
    pub fn new(shared: Arc<Shared>, seat: Seat, standing: watch::Sender<Standing>) -> Keeper {
        let (runtime, (holders, peers)) = (Handle::current(), Default::default());
        Keeper { shared, runtime, seat, standing, holders, peers }
    }

    pub fn join(&mut self) -> Result<Session> {
        let (mut connection, lease) = self.seat.take()?;
        let pools = Arc::new(Pools::beside(&mut connection, &self.seat.me.id, lease)?);
        self.runtime.spawn(probe_writes(pools.clone()));
        Ok(Session { connection, pools, fitness: Arc::default(), beats: Beats::default() })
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
        let Part { number, databases, .. } = self.seat.part;
        let routes = self.shared.routes.iter().skip(number as usize).step_by(databases as usize);
        routes.for_each(|routing| routing.set(Route::Broken(error.clone())));
        self.standing.send_replace(Standing { trouble: Some(error), ..Standing::default() });
    }

    fn keep(&mut self, mut session: Session) -> Result<()> {
        while !self.shared.closed.is_cancelled() {
            self.renew(&mut session)?;
            let Session { connection, pools, beats, .. } = &mut session;
            // Before the reading, so that it shows all that these holders did.
            self.holders.retain(|_, (task, _)| !task.is_finished());
            let roster = Roster::read(connection, pools.lease.check()?)?;
            if let Err(error) = self.seat.check_place(&roster) {
                return self.resign(session).and(Err(error));
            }
            for server in beats.lapsed(&roster.servers, Instant::now()) {
                tracing::warn!(address = server.address, "a server's lease has run out");
                roster::evict(connection, pools.lease.check()?, server)?;
            }
            let standing = self.follow_plan(&mut session, &roster)?;
            let pause = if standing.settled_on.is_some() { CALM_PAUSE } else { MOVING_PAUSE };
            self.standing.send_replace(standing);
            sleep(pause);
        }
        self.resign(session)
    }

    fn resign(&self, mut session: Session) -> Result<()> {
        session.pools.lease.end();
        roster::evict(&mut session.connection, self.seat.me.lease, &self.seat.me)
    }

    fn renew(&mut self, session: &mut Session) -> Result<()> {
        let Session { connection, pools, fitness, .. } = session;
        let (lease, me) = (&pools.lease, &mut self.seat.me);
        let leaving = self.shared.leaving.is_cancelled() || fitness.trouble().is_some();
        if lease.age() < me.lease / RENEWALS_PER_LEASE && leaving == me.leaving {
            return Ok(());
        }
        // They can change while the database runs.
        connection.check_settings(lease.check()?)?;
        (me.beat, me.leaving) = (me.beat + 1, leaving);
        let asked = Moment::now();
        if !roster::renew(connection, lease.check()?, me)? {
            lease.end();
        }
        lease.extend(asked)
    }

    fn follow_plan(&mut self, session: &mut Session, roster: &Roster) -> Result<Standing> {
        let (mut holds_any, mut is_settled) = (false, true);
        let (shared, unfit) = (self.shared.clone(), session.fitness.trouble());
        for (row, planned) in roster.shards.iter().zip(plan(roster)) {
            let routing = shared.routes.get(row.shard as usize).ok_or_else(|| {
                Error::corrupt(format!("the database {} has a shard too many", self.seat.database))
            })?;
            let owner = roster.owner(row);
            let is_me =
                |server: Option<&ServerRow>| server.is_some_and(|it| it.id == self.seat.me.id);
            let (is_mine, is_wanted) = (is_me(owner), is_me(planned));
            match (self.holders.get(&row.shard), owner) {
                (Some(_), _) if is_wanted => {}
                (Some((_, give_up)), _) => give_up.cancel(),
                (None, Some(peer)) if !is_mine => self.route_to(peer, row, routing),
                (None, _) if is_wanted => self.hold(session, row, routing),
                (None, Some(_)) => {
                    roster::release(&mut session.connection, session.pools.lease.check()?, row)?;
                }
                (None, None) => {
                    let nobody = || Route::Broken(unfit.clone().unwrap_or_else(stopping));
                    routing.set(planned.map_or_else(nobody, |_| Route::Moving));
                }
            }
            holds_any |= is_mine || self.holders.contains_key(&row.shard);
            is_settled &=
                owner.map(|it| &it.id) == planned.map(|it| &it.id) && routing.owner().is_some();
        }
        self.peers.retain(|id, _| roster.servers.iter().any(|server| server.id == *id));
        let settled_on = is_settled.then_some(roster.servers.len());
        let writes = session.pools.writes.clone();
        Ok(Standing { trouble: None, unfit, writes, holds_any, settled_on })
    }

    fn hold(&mut self, session: &Session, row: &ShardRow, routing: &Routing) {
        routing.set(Route::Opening);
        let give_up = session.pools.lease.token();
        let holder = Holder {
            shared: self.shared.clone(),
            pools: session.pools.clone(),
            fitness: session.fitness.clone(),
            server_id: self.seat.me.id.clone(),
            shard: row.shard,
            epoch: row.epoch,
            give_up: give_up.clone(),
        };
        self.holders.insert(row.shard, (self.runtime.spawn(holder.run()), give_up));
    }

    fn route_to(&mut self, peer: &ServerRow, row: &ShardRow, routing: &Routing) {
        if routing.owner().is_none_or(|owner| owner.epoch != row.epoch) {
            let backend = self.backend_of(peer);
            let route = backend.map_or_else(Route::Broken, |it| Owner::route(it, row.epoch, None));
            routing.set(route);
        }
    }

    fn backend_of(&mut self, peer: &ServerRow) -> Result<Arc<dyn Backend>> {
        if let Some(backend) = self.peers.get(&peer.id) {
            return Ok(backend.clone());
        }
        self.seat.check_beside(peer)?;
        let address = peer.address.as_deref().unwrap_or_default();
        let _inside = self.runtime.enter();
        let backend = self.shared.host.peer(address, &self.shared.id)?;
        self.peers.insert(peer.id.clone(), backend.clone());
        Ok(backend)
    }
}

fn stopping() -> Error {
    Error::unavailable("the server is shutting down")
}
