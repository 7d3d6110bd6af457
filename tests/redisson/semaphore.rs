//! The daemon and Java share a semaphore's permits, and none is lost or made up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cachetail::cache::{Permit, Semaphore};
use rig::{Java, Redis, Server, assert_woken, wait_for};

use crate::fixture::{Fixture, LONG, refusal};

fn open(ours: &Fixture, name: &str, holder: &str) -> Arc<Semaphore> {
    Semaphore::new(&ours.cache, 0, name.as_bytes(), holder)
}

fn take(ours: &Fixture, semaphore: &Arc<Semaphore>) -> Permit {
    ours.run(semaphore.take(Duration::ZERO)).unwrap()
}

pub fn permits_are_shared(ours: &Fixture, java: &Java) {
    assert_woken("Java behind our permit", |round| {
        let name = format!("permits:ours:{round}");
        java.ask(&format!("set-permits {name} 1"));
        let permit = take(ours, &open(ours, &name, "a"));
        java.begin(&format!("acquire {name}"));
        ours.wait_for_listener(&name);
        java.assert_blocked();
        let freed = Instant::now();
        ours.run(permit.give_back());
        java.finish();
        freed
    });
    assert_woken("us behind Java's permit", |round| {
        let name = format!("permits:theirs:{round}");
        java.ask(&format!("set-permits {name} 1"));
        java.ask(&format!("acquire {name}"));
        let semaphore = open(ours, &name, "a");
        let waiter = ours.begin(async move { semaphore.take(LONG).await.unwrap() });
        ours.wait_for_listener(&name);
        waiter.assert_blocked();
        let freed = Instant::now();
        java.ask(&format!("release {name}"));
        let _permit = waiter.finish();
        assert_eq!(java.ask(&format!("permits {name}")), "0");
        freed
    });
}

pub fn a_crash_loses_no_permit(ours: &Fixture, java: &Java) {
    java.ask("set-permits db 5");
    let crashing = ours.another();
    let before = open(&crashing, "db", "a");
    std::mem::forget([take(&crashing, &before), take(&crashing, &before)]);
    drop(crashing);

    let after = open(ours, "db", "a");
    let in_use = [take(ours, &after), take(ours, &open(ours, "db", "b"))];
    assert_eq!(java.ask("permits db"), "1");
    let (first, second) = ours.run(async { tokio::join!(after.recover(), after.recover()) });
    assert_eq!(first.unwrap() + second.unwrap(), 2);
    assert_eq!(java.ask("permits db"), "3");
    for permit in in_use {
        ours.run(permit.give_back());
    }
    assert_eq!(ours.run(after.recover()).unwrap(), 0);
    assert_eq!(java.ask("permits db"), "5");
}

#[test]
fn permits_come_back_when_dropped_and_after_an_outage() {
    rig::require!(Server::Redis);
    let redis = Redis::start();
    redis.command::<()>(&["SET", "db", "2"]);
    let ours = Fixture::on(&redis);
    let semaphore = open(&ours, "db", "a");
    let (dropped, late) = (take(&ours, &semaphore), take(&ours, &semaphore));
    let why = refusal(ours.run(semaphore.take(Duration::ZERO)));
    assert!(why.contains("has no permit free"), "{why}");
    let free = || redis.command::<u32>(&["GET", "db"]);

    drop(dropped);
    wait_for("the dropped permit", || free() == 1);

    redis.command::<()>(&["CONFIG", "SET", "min-replicas-to-write", "1"]);
    ours.run(late.give_back());
    assert_eq!(free(), 1);
    redis.command::<()>(&["CONFIG", "SET", "min-replicas-to-write", "0"]);
    wait_for("the late permit", || free() == 2);
}

#[test]
fn a_missing_semaphore_is_named_and_never_created() {
    rig::require!(Server::Redis);
    let redis = Redis::start();
    redis.command::<()>(&["SET", "db", "2"]);
    let ours = Fixture::on(&redis);
    let semaphore = open(&ours, "db", "a");
    let permit = take(&ours, &semaphore);
    redis.command::<()>(&["DEL", "db"]);
    ours.run(permit.give_back());
    let why = refusal(ours.run(semaphore.take(Duration::ZERO)));
    assert!(why.contains("\"db\" does not exist"), "{why}");
    assert_eq!(redis.command::<u32>(&["DBSIZE"]), 0);
}
