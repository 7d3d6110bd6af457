//! Faults of MySQL, and of the way to it.

use fastrand::Rng;
use redis::cmd;

use super::daemon::wait_for_leader_and_standby;
use super::{holds_within, linger};
use crate::torture::client::Client;
use crate::torture::world::World;

/// A key of the table `u` whose row never changes, so only a sweep removes it.
const SWEPT_KEY: &str = "u:1";

/// Afterwards they are cut, in the middle of an event.
pub fn hang_links(world: &World, rng: &mut Rng) {
    let links = || world.hosts.iter().map(|host| &host.source_link);
    links().for_each(|link| link.freeze());
    linger(rng, 4000);
    for link in links() {
        link.cut_after(rng.usize(..10_000));
        link.thaw();
    }
}

pub fn stop_replica(world: &World, rng: &mut Rng) {
    world.database.replica().stop_replication();
    linger(rng, 3000);
    world.database.replica().start_replication();
}

pub fn alter_table(world: &World, _: &mut Rng) {
    let session = world.database.source().session();
    if session.try_sql("ALTER TABLE item DROP extra").is_err() {
        session.sql("ALTER TABLE item ADD extra INT DEFAULT 7 AFTER id");
    }
}

pub fn truncate(world: &World, _: &mut Rng) {
    world.database.source().sql("TRUNCATE owner");
}

/// The daemons' connections stay open. The replica cannot follow, and is made anew.
pub fn reset_log(world: &World, _: &mut Rng) {
    let database = &world.database;
    database.reroute(|routing| routing.is_replica_in_use = false);
    database.replica().stop_being_replica();
    // The replica's first, or its old GTIDs would pass for those of the new log.
    database.replica().reset_log();
    database.source().reset_log();
    database.rebuild_replica();
}

/// Writers wait until the replica has everything, and then the two swap roles.
pub fn fail_over(world: &World, _: &mut Rng) {
    let database = &world.database;
    let (old, new) = (database.source(), database.replica());
    // So that writers need not wait out the replica's delay.
    new.stop_replication();
    new.sql("CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 0; START REPLICA");
    new.catch_up_with(old);
    database.reroute(|routing| routing.takes_writes = false);
    old.sql("INSERT INTO unmapped VALUES (0)");
    new.catch_up_with(old);
    new.stop_being_replica();
    old.point_at_end_of(new);
    database.reroute(|routing| routing.source = 1 - routing.source);
    database.start_delayed_replication();
    switch_links(world);
    database.reroute(|routing| routing.takes_writes = true);
}

/// The replica takes over without the last seconds' transactions, which readers have cached.
pub fn fail_over_with_losses(world: &World, rng: &mut Rng) {
    let (database, mut client) = (&world.database, world.client());
    if database.has_gtids {
        wait_for_leader_and_standby(world);
    }
    database.replica().stop_being_replica();
    if database.has_gtids {
        let is_read = holds_within(60, || leader_reads_a_change(world, &mut client, rng));
        assert!(is_read, "the leader has read no change for a minute");
    }
    database.reroute(|routing| {
        routing.source = 1 - routing.source;
        routing.is_replica_in_use = false;
    });
    switch_links(world);
    database.rebuild_replica();
    if database.has_gtids {
        // The leader is left alone until it has met the new source. If it does not sweep, stale
        // keys will say so.
        holds_within(15, || is_cached(&mut client, SWEPT_KEY) == Some(false));
    }
}

fn switch_links(world: &World) {
    for host in &world.hosts {
        (host.source_link).switch_to(world.database.source().port());
        (host.replica_link).switch_to(world.database.replica().port());
    }
}

/// Commits a new row, and says whether its key went without a sweep.
fn leader_reads_a_change(world: &World, client: &mut Client, rng: &mut Rng) -> bool {
    let id = rng.u32(10..1 << 30);
    let key = format!("u:{id}");
    for key in [SWEPT_KEY, &key] {
        if (client.run::<()>(key, cmd("SET").arg(key).arg(0))).is_err() {
            return false;
        }
    }
    (world.database.source()).sql(&format!("REPLACE INTO u VALUES ({id}, 0)"));
    holds_within(3, || is_cached(client, &key) == Some(false))
        && is_cached(client, SWEPT_KEY) == Some(true)
}

/// None if Redis does not say.
fn is_cached(client: &mut Client, key: &str) -> Option<bool> {
    client.run(key, cmd("EXISTS").arg(key)).ok()
}
