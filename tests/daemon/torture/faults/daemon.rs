//! Faults of the leader and the standby.

use std::sync::atomic::Ordering;

use fastrand::Rng;
use rig::{Daemon, Proxy, wait_for};

use super::{holds_within, linger};
use crate::torture::host::Host;
use crate::torture::world::World;

pub fn kill(world: &World, rng: &mut Rng) {
    restart(world, rng, Daemon::kill);
}

pub fn stop(world: &World, rng: &mut Rng) {
    restart(world, rng, |daemon| _ = daemon.terminate());
}

/// It may be back before the standby takes over, or after.
fn restart(world: &World, rng: &mut Rng, end: fn(&mut Daemon)) {
    let [leader, _] = leader_and_standby(world);
    let mut daemon = leader.daemon.write();
    end(&mut daemon);
    linger(rng, 4000);
    daemon.spawn();
}

pub fn pause(world: &World, rng: &mut Rng) {
    let [leader, _] = leader_and_standby(world);
    let daemon = leader.daemon.write();
    daemon.signal("STOP");
    linger(rng, 5000);
    daemon.signal("CONT");
}

pub fn reload(world: &World, _: &mut Rng) {
    world.edition.fetch_add(1, Ordering::Relaxed);
    for host in &world.hosts {
        let daemon = host.daemon.read();
        daemon.write_config(&world.config(host));
        wait_for("the daemon to take signals", || {
            daemon.get("/healthz").is_some()
        });
        daemon.signal("HUP");
    }
}

/// Its connections hang, or they end and new ones are refused.
pub fn cut_off_from_mysql(world: &World, rng: &mut Rng) {
    let [leader, standby] = leader_and_standby(world);
    let [cut, mend]: [fn(&Proxy); 2] = match rng.bool() {
        true => [Proxy::freeze, Proxy::thaw],
        false => [Proxy::refuse, Proxy::admit],
    };
    leader.links().into_iter().for_each(cut);
    holds_within(rng.u64(2..16), || standby.leads());
    linger(rng, 1000);
    leader.links().into_iter().for_each(mend);
}

pub fn cut_off_from_redis(world: &World, rng: &mut Rng) {
    // A daemon that is still starting would take the refusal for a wrong password, and exit.
    wait_for_leader_and_standby(world);
    let ([leader, standby], cache) = (leader_and_standby(world), world.cache.lock());
    cache.on_every_node(&["ACL", "SETUSER", leader.name, "off"]);
    cache.on_every_node(&["CLIENT", "KILL", "USER", leader.name]);
    holds_within(rng.u64(1..8), || standby.leads());
    linger(rng, 2000);
    cache.on_every_node(&["ACL", "SETUSER", leader.name, "on"]);
    // A sentinel that demoted a node meanwhile has had the refusal saved in that node's file.
    cache.on_every_node(&["CONFIG", "REWRITE"]);
}

/// Waits until both daemons are ready, and exactly one of them leads.
pub fn wait_for_leader_and_standby(world: &World) {
    let are_in_place = holds_within(60, || {
        let statuses = world.hosts.iter().filter_map(Host::status);
        let ready: Vec<_> = statuses.filter(|status| status.is_ready).collect();
        matches!(&ready[..], [one, other] if one.is_leader != other.is_leader)
    });
    assert!(are_in_place, "no ready leader and standby after a minute");
}

/// In either order while none leads.
fn leader_and_standby(world: &World) -> [&Host; 2] {
    let leader = world.hosts.iter().position(Host::leads).unwrap_or(0);
    [leader, 1 - leader].map(|index| &world.hosts[index])
}
