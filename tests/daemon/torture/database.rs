//! Two MySQL servers that take turns as the source and the replica.

use parking_lot::{RwLock, RwLockReadGuard};
use rig::{MySql, Server, Session};

use super::views::TABLES;
use crate::shop::{self, Mode};

pub struct Database {
    servers: [MySql; 2],
    routing: RwLock<Routing>,
    pub has_gtids: bool,
}

/// Where the application sends its statements.
pub struct Routing {
    /// The index of the source. The other server is the replica.
    pub source: usize,
    pub takes_writes: bool,
    /// While it is not, its readers use the source.
    pub is_replica_in_use: bool,
}

impl Database {
    pub fn start(mode: Mode) -> Self {
        let [source, replica] = [(); 2].map(|()| shop::mysql(Server::MySql84, mode, &[]));
        let source = shop::with_tables(source);
        source.sql(TABLES);
        replica.replicate_from(&source);
        replica.catch_up_with(&source);
        let database = Self {
            servers: [source, replica],
            routing: RwLock::new(Routing {
                source: 0,
                takes_writes: true,
                is_replica_in_use: true,
            }),
            has_gtids: mode == Mode::Full,
        };
        database.replica().stop_replication();
        database.start_delayed_replication();
        database
    }

    pub fn source(&self) -> &MySql {
        &self.servers[self.routing().source]
    }

    pub fn replica(&self) -> &MySql {
        &self.servers[1 - self.routing().source]
    }

    /// A session on each server, in the order that the routing counts them.
    pub fn sessions(&self) -> [Session; 2] {
        self.servers.each_ref().map(MySql::session)
    }

    /// The routing, which does not change while this is held.
    pub fn routing(&self) -> RwLockReadGuard<'_, Routing> {
        self.routing.read()
    }

    /// Returns when no statement that was sent by the former routing is running.
    pub fn reroute(&self, change: impl FnOnce(&mut Routing)) {
        change(&mut self.routing.write());
    }

    /// The replica lags by up to two seconds, so by more than the double-delete delay.
    pub fn start_delayed_replication(&self) {
        let replica = self.replica();
        replica.sql("CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 2");
        replica.start_replication();
    }

    /// Makes the replica a copy of the source, whatever it held, and gives it its readers back.
    pub fn rebuild_replica(&self) {
        self.replica().restore_from(self.source());
        self.start_delayed_replication();
        self.reroute(|routing| routing.is_replica_in_use = true);
    }
}
