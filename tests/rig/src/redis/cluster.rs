//! A Redis Cluster of three primaries.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use super::{CONFIG, Redis};
use crate::port::Port;
use crate::wait::holds_within;
use crate::{Server, wait_for};

const PRIMARIES: usize = 3;
const SLOTS: usize = 16_384;
const CLUSTER_CONFIG: &str = "
cluster-enabled yes
cluster-node-timeout 2000
cluster-require-full-coverage no
cluster-replica-validity-factor 0
cluster-allow-replica-migration no
";

pub struct Cluster {
    /// The three first primaries, then a replica of each in the same order, and so on.
    pub nodes: Vec<Redis>,
    bus_ports: Vec<Port>,
}

impl Cluster {
    pub fn start(server: Server, replicas_each: usize) -> Self {
        let size = PRIMARIES * (1 + replicas_each);
        let bus_ports: Vec<_> = (0..size).map(|_| Port::reserve()).collect();
        let start_node = |bus: &Port| {
            let config = format!("{CONFIG}{CLUSTER_CONFIG}cluster-port {bus}\n");
            Redis::start_from(server, &config, &[])
        };
        let nodes = bus_ports.iter().map(start_node).collect();
        let cluster = Self { nodes, bus_ports };
        cluster.assign_slots();
        cluster.introduce_nodes();
        cluster.attach_replicas();
        cluster.wait_until_all("agree on the roles", |node| {
            let replicas = cluster_command(node, "NODES").matches("slave").count();
            replicas == size - PRIMARIES && cluster_command(node, "INFO").contains("state:ok")
        });
        cluster
    }

    pub fn urls(&self) -> Vec<String> {
        self.nodes.iter().map(Redis::url).collect()
    }

    /// Sets each of `keys` to `cached`, on the primary that owns it.
    pub fn fill(&self, keys: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let keys: Vec<_> = keys.into_iter().collect();
        let slots = self.slots_of(&keys);
        let owners = self.owners();
        let mut shares = vec![Vec::new(); self.nodes.len()];
        for (key, slot) in keys.iter().zip(slots) {
            shares[owners[slot].expect("a running primary for each key")].push(key);
        }
        for (node, share) in self.nodes.iter().zip(shares) {
            node.fill(share);
        }
    }

    /// Whether a running primary holds `key`, even in a slot that is being moved.
    pub fn has(&self, key: impl AsRef<[u8]>) -> bool {
        let slot = self.slots_of(&[&key])[0].to_string();
        let all = i32::MAX.to_string();
        self.primaries().any(|node| {
            let keys: Vec<Vec<u8>> = node.command(&["CLUSTER", "GETKEYSINSLOT", &slot, &all]);
            keys.iter().any(|held| held == key.as_ref())
        })
    }

    /// [`Redis::keys`] of all running primaries.
    pub fn keys(&self) -> Vec<String> {
        let mut keys: Vec<_> = self.primaries().flat_map(Redis::keys).collect();
        keys.sort();
        keys
    }

    /// [`Redis::count`] of all running primaries.
    pub fn count(&self) -> usize {
        self.primaries().map(Redis::count).sum()
    }

    /// The index in `nodes` of the running primary that owns `key`.
    pub fn owner(&self, key: impl AsRef<[u8]>) -> usize {
        self.owners()[self.slots_of(&[key])[0]].expect("a running primary for the key")
    }

    /// Migrates `slots` and their keys to `nodes[to]`, one slot at a time.
    pub fn move_slots(&self, slots: Range<u16>, to: usize) {
        let owners = self.owners();
        for slot in slots {
            let from = owners[usize::from(slot)].expect("a running primary for the slot");
            if from != to {
                move_slot(slot, &self.nodes[from], &self.nodes[to]);
            }
        }
    }

    /// The indexes in `nodes` of the running primaries.
    pub fn primary_indexes(&self) -> Vec<usize> {
        let indexes = 0..self.nodes.len();
        indexes.filter(|&it| self.nodes[it].is_primary()).collect()
    }

    /// Has the primary `nodes[index]` hand over to its replica, which loses no write.
    pub fn fail_over(&self, index: usize) {
        let (old, new) = (&self.nodes[index], self.replica_of(index));
        wait_for("the replica to take over", || {
            // A handover that has not ended after some seconds is given up.
            let _ = new.try_command::<()>(&["CLUSTER", "FAILOVER"]);
            holds_within(Duration::from_secs(6), || {
                new.is_primary() && !old.is_primary()
            })
        });
    }

    /// Kills the primary `nodes[index]`, and waits until the others have promoted its replica.
    pub fn kill_and_fail_over(&self, index: usize) {
        let replica = self.replica_of(index);
        self.nodes[index].stop();
        wait_for("the replica to be promoted", || replica.is_primary());
    }

    /// Waits until all nodes agree on the slots, and each primary's replica has its keys.
    /// Every node must be running.
    pub fn wait_until_steady(&self) {
        let is_in_order = |node: &Redis| {
            !cluster_command(node, "NODES").contains("fail")
                && cluster_command(node, "INFO").contains("state:ok")
                && (node.is_primary() || node.replication().contains("master_link_status:up"))
        };
        wait_for("the cluster to be steady", || {
            let first = slot_map(&self.nodes[0]);
            self.primaries().count() == PRIMARIES
                && self.nodes.iter().all(is_in_order)
                && self.nodes[1..].iter().all(|node| slot_map(node) == first)
        });
        if self.nodes.len() > PRIMARIES {
            self.primaries().for_each(Redis::wait_for_replica);
        }
    }

    fn replica_of(&self, index: usize) -> &Redis {
        let follows = format!("master_port:{}\r", self.nodes[index].port);
        let mut running = self.nodes.iter().filter(|node| node.is_up());
        let replica = running.find(|node| node.replication().contains(&follows));
        replica.expect("the primary has a replica")
    }

    fn assign_slots(&self) {
        for (index, node) in self.nodes.iter().enumerate() {
            cluster_command(node, &format!("SET-CONFIG-EPOCH {}", index + 1));
            if index < PRIMARIES {
                let [first, end] = [index, index + 1].map(|share| share * SLOTS / PRIMARIES);
                cluster_command(node, &format!("ADDSLOTSRANGE {first} {}", end - 1));
            }
        }
    }

    /// Every pair meets, which is quicker than gossip.
    fn introduce_nodes(&self) {
        for (index, (node, bus)) in self.nodes.iter().zip(&self.bus_ports).enumerate() {
            for other in &self.nodes[..index] {
                cluster_command(other, &format!("MEET 127.0.0.1 {} {bus}", node.port));
            }
        }
        self.wait_until_all("meet", |node| {
            let known = cluster_command(node, "NODES");
            known.lines().count() == self.nodes.len() && !known.contains("handshake")
        });
    }

    fn attach_replicas(&self) {
        let (primaries, replicas) = self.nodes.split_at(PRIMARIES);
        let pairs = replicas.iter().zip(primaries.iter().cycle());
        for (replica, primary) in pairs.clone() {
            cluster_command(replica, &format!("REPLICATE {}", id(primary)));
        }
        for (replica, primary) in pairs {
            replica.wait_synced_with(primary);
        }
    }

    fn wait_until_all(&self, what: &str, condition: impl Fn(&Redis) -> bool) {
        let what = format!("the cluster's nodes to {what}");
        wait_for(&what, || self.nodes.iter().all(&condition));
    }

    fn primaries(&self) -> impl Iterator<Item = &Redis> {
        self.nodes.iter().filter(|node| node.is_primary())
    }

    /// For each slot, the running node that claims it.
    fn owners(&self) -> Vec<Option<usize>> {
        let mut owners = vec![None; SLOTS];
        for (index, node) in self.nodes.iter().enumerate() {
            if node.is_primary() {
                claimed_slots(node).for_each(|slot| owners[slot] = Some(index));
            }
        }
        owners
    }

    fn slots_of(&self, keys: &[impl AsRef<[u8]>]) -> Vec<usize> {
        let node = self.primaries().next().expect("a running primary");
        let ask = |keys: &[_]| {
            let mut batch = redis::pipe();
            for key in keys.iter().map(AsRef::<[u8]>::as_ref) {
                batch.cmd("CLUSTER").arg("KEYSLOT").arg(key);
            }
            node.query::<Vec<usize>>(&batch).expect("ask for slots")
        };
        keys.chunks(10_000).flat_map(ask).collect()
    }
}

fn claimed_slots(node: &Redis) -> impl Iterator<Item = usize> {
    let known = cluster_command(node, "NODES");
    let own = known.lines().find(|line| line.contains("myself"));
    let ranges = own.expect("a node knows itself").split(' ').skip(8);
    let parse = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    let ranges: Vec<_> = ranges.filter_map(parse).collect();
    ranges.into_iter().flatten()
}

/// Each node's id, primary and slots, as `node` knows them.
fn slot_map(node: &Redis) -> BTreeSet<String> {
    let describe = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        format!("{} {} {:?}", words[0], words[3], &words[8..])
    };
    let known = cluster_command(node, "NODES");
    known.lines().map(describe).collect()
}

fn move_slot(slot: u16, from: &Redis, to: &Redis) {
    let (from_id, to_id) = (id(from), id(to));
    cluster_command(to, &format!("SETSLOT {slot} IMPORTING {from_id}"));
    cluster_command(from, &format!("SETSLOT {slot} MIGRATING {to_id}"));
    loop {
        let list = ["CLUSTER", "GETKEYSINSLOT", &slot.to_string(), "1000"];
        let keys: Vec<Vec<u8>> = from.command(&list);
        if keys.is_empty() {
            break;
        }
        let target = ("127.0.0.1", to.port(), "", 0, 10_000, "REPLACE", "KEYS");
        let moved = from.query::<()>(redis::pipe().cmd("MIGRATE").arg(target).arg(keys));
        moved.expect("migrate keys");
    }
    for node in [to, from] {
        cluster_command(node, &format!("SETSLOT {slot} NODE {to_id}"));
    }
}

fn id(node: &Redis) -> String {
    cluster_command(node, "MYID")
}

fn cluster_command(node: &Redis, arguments: &str) -> String {
    let words = ["CLUSTER"].into_iter().chain(arguments.split(' '));
    node.command(&words.collect::<Vec<_>>())
}
