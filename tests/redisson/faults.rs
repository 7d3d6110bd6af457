//! Locks when something goes wrong: a lease, a connection, a permission, or a slot's owner.

use std::time::{Duration, Instant};

use cachetail::operation::LockKind;
use rig::{Cluster, Redis, Server, assert_woken, wait_for};

use crate::fixture::{Fixture, KINDS, LONG, refusal};

const KIND: LockKind = LockKind::ReadWrite;

#[test]
fn a_lost_lock_is_neither_renewed_nor_released() {
    rig::require!(Server::Redis);
    let redis = Redis::start();
    let ours = Fixture::on(&redis);
    let pairs = KINDS.map(|kind| {
        let name = format!("{kind:?}");
        let lost = ours.try_lock(&name, kind).unwrap();
        redis.command::<()>(&["DEL", &name]);
        (lost, ours.try_lock(&name, kind).unwrap())
    });
    for (lost, _) in &pairs {
        let promised = lost.claim().until;
        wait_for("the watchdog's word", || {
            lost.claim().until != promised || over(promised)
        });
        assert!(over(lost.claim().until));
    }
    for (lost, _) in pairs {
        ours.release(lost);
    }
    assert_eq!(redis.count(), 3);
}

fn over(until: tokio::time::Instant) -> bool {
    until <= tokio::time::Instant::now()
}

#[test]
fn a_cancelled_request_leaves_no_lock() {
    rig::require!(Server::Redis);
    let redis = Redis::start();
    let ours = Fixture::on(&redis);
    ours.release(ours.try_lock("l", KIND).unwrap());
    redis.command::<()>(&["CONFIG", "RESETSTAT"]);
    redis.pause();
    let request = ours.cache.lock(0, b"l", KIND, LONG);
    let cancelled = async { tokio::time::timeout(Duration::from_millis(100), request).await };
    assert!(ours.run(cancelled).is_err());
    redis.resume();
    wait_for("the lock to be taken and released", || {
        let stats: String = redis.command(&["INFO", "commandstats"]);
        stats.contains("cmdstat_del:calls=1,")
    });
    assert!(!redis.has("l"));
}

#[test]
fn waiters_are_woken_after_redis_drops_its_scripts_and_subscribers() {
    rig::require!(Server::Redis);
    let redis = Redis::start();
    let (ours, other) = (Fixture::on(&redis), Fixture::on(&redis));
    assert_woken("a waiter that had to subscribe again", |round| {
        let name = format!("lock:{round}");
        let held = other.try_lock(&name, KIND).unwrap();
        let waiter = ours.begin_lock(&name, KIND);
        ours.wait_for_listener(&name);
        redis.command::<()>(&["SCRIPT", "FLUSH"]);
        redis.command::<()>(&["CLIENT", "KILL", "TYPE", "pubsub"]);
        ours.wait_for_listener(&name);
        waiter.assert_blocked();
        let freed = Instant::now();
        other.release(held);
        waiter.finish();
        freed
    });
}

#[test]
fn locks_work_where_channels_are_forbidden() {
    rig::require!(Server::Redis);
    let redis = Redis::start();
    redis.command::<()>(&["ACL", "SETUSER", "default", "resetchannels"]);
    let ours = Fixture::on(&redis);
    assert_woken("a waiter that has to poll", |round| {
        let name = format!("lock:{round}");
        let held = ours.try_lock(&name, KIND).unwrap();
        let waiter = ours.begin_lock(&name, KIND);
        waiter.assert_blocked();
        let freed = Instant::now();
        ours.release(held);
        waiter.finish();
        freed
    });
}

#[test]
fn a_cached_value_is_not_taken_for_a_lock() {
    rig::require!(Server::Redis);
    let redis = Redis::start();
    redis.fill(["l"]);
    let why = refusal(Fixture::on(&redis).try_lock("l", KIND));
    assert!(why.contains("WRONGTYPE"), "{why}");
}

#[test]
fn a_lock_follows_its_slot() {
    rig::require!(Server::Redis);
    let cluster = Cluster::start(Server::Redis, 0);
    let ours = Fixture::on_cluster(&cluster);
    let (from, to) = (cluster.owner("l"), (cluster.owner("l") + 1) % 3);
    let slot: u16 = cluster.nodes[0].command(&["CLUSTER", "KEYSLOT", "l"]);
    let before = ours.try_lock("l", KIND).unwrap();
    for (node, state, peer) in [(to, "IMPORTING", from), (from, "MIGRATING", to)] {
        let peer: String = cluster.nodes[peer].command(&["CLUSTER", "MYID"]);
        cluster.nodes[node].command::<()>(&["CLUSTER", "SETSLOT", &slot.to_string(), state, &peer]);
    }
    // While the slot moves, a lock that exists is on the old node, and a new one on the new.
    refusal(ours.try_lock("l", KIND));
    ours.release(before);
    let during = ours.try_lock("l", KIND).unwrap();
    assert_eq!(cluster.nodes[to].keys(), ["l"]);
    let waiter = ours.begin_lock("l", KIND);
    waiter.assert_blocked();

    cluster.move_slots(slot..slot + 1, to);
    ours.release(during);
    ours.release(waiter.finish());
    assert_eq!(cluster.count(), 0);
}
