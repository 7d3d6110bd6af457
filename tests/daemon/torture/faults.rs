//! What goes wrong. Each fault is over when it returns, but the daemons' recovery is not.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use rig::{Daemon, Redis, wait_for};

use super::world::World;

type Fault = fn(&mut World, &mut Rng);

pub const FAULTS: [(&str, Fault); 13] = [
    ("the leader is killed", |world, rng| {
        restart_leader(world, rng, Daemon::kill)
    }),
    ("the leader is stopped", |world, rng| {
        restart_leader(world, rng, |daemon| _ = daemon.terminate())
    }),
    ("the leader is paused", |world, rng| {
        let leader = &world.daemons[leader(world)];
        leader.signal("STOP");
        linger(rng, 5000);
        leader.signal("CONT");
    }),
    ("the rules are reloaded", |world, _| {
        if !world.is_bare_loop {
            world.edition += 1;
            for daemon in &world.daemons {
                daemon.write_config(&world.config());
                wait_for("the daemon to take signals", || {
                    daemon.get("/healthz").is_some()
                });
                daemon.signal("HUP");
            }
        }
    }),
    ("Redis restarts from a snapshot", |world, rng| {
        let port = world.redis.primary().port();
        let mut nodes = world.redis.nodes.iter_mut();
        let primary = nodes.find(|node| node.port() == port).unwrap();
        primary.save();
        linger(rng, 3000);
        primary.stop();
        linger(rng, 1000);
        primary.restart();
    }),
    ("Redis fails over", |world, _| world.redis.fail_over()),
    ("Redis is paused", |world, rng| {
        let primary = world.redis.primary();
        primary.pause();
        linger(rng, 4000);
        primary.resume();
    }),
    ("the links to Redis are cut", |world, _| {
        let cut = |node: &Redis| node.command(&["CLIENT", "KILL", "TYPE", "normal"]);
        world.redis.nodes.iter().for_each(cut);
    }),
    ("the links to MySQL hang and are cut", |world, rng| {
        world.link.freeze();
        linger(rng, 4000);
        world.link.cut_after(rng.usize(..10_000));
        world.link.thaw();
    }),
    ("RabbitMQ is killed", |world, _| {
        if let Some(broker) = &mut world.broker {
            broker.kill();
            broker.restart();
        }
    }),
    ("the replica stops", |world, rng| {
        world.replica.stop_replication();
        linger(rng, 3000);
        world.replica.start_replication();
    }),
    ("a column comes or goes", |world, _| {
        let session = world.source.session();
        if session.try_sql("ALTER TABLE item DROP extra").is_err() {
            session.sql("ALTER TABLE item ADD extra INT DEFAULT 7 AFTER id");
        }
    }),
    ("a table is truncated", |world, _| {
        world.source.sql("TRUNCATE owner")
    }),
];

/// Lets up to so many milliseconds pass.
pub fn linger(rng: &mut Rng, most: u64) {
    sleep(Duration::from_millis(rng.u64(..most)));
}

fn leader(world: &World) -> usize {
    let leads = |daemon: &Daemon| daemon.metric("cachetail_leader", &[]) == 1.0;
    world.daemons.iter().position(leads).unwrap_or(0)
}

/// It may be back before the standby takes over, or after.
fn restart_leader(world: &mut World, rng: &mut Rng, end: fn(&mut Daemon)) {
    let leader = leader(world);
    end(&mut world.daemons[leader]);
    linger(rng, 4000);
    world.daemons[leader].write_config(&world.config());
    world.daemons[leader].spawn();
}
