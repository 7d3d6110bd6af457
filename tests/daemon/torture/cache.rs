//! The Redis under torture: a primary and a replica under Sentinel, or a cluster of three such pairs.

use rig::{Cluster, Redis, Sentinel, Server};

use super::client::Address;

pub const PASSWORD: &str = "daemon-secret";

#[derive(Debug, Clone, Copy)]
pub enum Topology {
    Sentinel,
    Cluster,
}

pub enum Cache {
    Sentinel(Box<Sentinel>),
    Cluster(Cluster),
}

/// Keys that no rule names, some of them much like those that one does.
pub fn foreign_keys() -> impl Iterator<Item = String> {
    let prefixes = [
        "session:",
        "items:",
        "item:views:",
        "app:item:",
        "sum:of:",
        "pages:1:",
    ];
    (0..200).flat_map(move |id| prefixes.map(|prefix| format!("{prefix}{id}")))
}

impl Cache {
    /// Starts with the foreign keys and `users` on every node's disk.
    pub fn start(topology: Topology, users: &[&str]) -> Self {
        let cache = match topology {
            Topology::Sentinel => Self::Sentinel(Sentinel::start(Server::Redis).into()),
            Topology::Cluster => Self::Cluster(Cluster::start(Server::Redis, 1)),
        };
        match &cache {
            Self::Sentinel(sentinel) => sentinel.primary().fill(foreign_keys()),
            Self::Cluster(cluster) => cluster.fill(foreign_keys()),
        }
        for primary in cache.primaries() {
            cache.nodes()[primary].wait_for_replica();
        }
        let password = format!(">{PASSWORD}");
        for user in users {
            cache.on_every_node(&["ACL", "SETUSER", user, "on", &password, "~*", "&*", "+@all"]);
        }
        cache.on_every_node(&["CONFIG", "REWRITE"]);
        cache.nodes().iter().for_each(Redis::save);
        cache
    }

    pub fn address(&self) -> Address {
        match self {
            Self::Sentinel(sentinel) => Address::Sentinel(sentinel.port()),
            Self::Cluster(_) => Address::Cluster(self.nodes().iter().map(Redis::port).collect()),
        }
    }

    /// The setting of `[redis]` that says where it is.
    pub fn setting(&self) -> String {
        match self {
            Self::Sentinel(sentinel) => {
                let urls = sentinel.urls();
                format!("sentinel = {{ urls = {urls:?}, service = 'cache' }}")
            }
            Self::Cluster(cluster) => format!("cluster = {:?}", cluster.urls()),
        }
    }

    pub fn nodes(&self) -> &[Redis] {
        match self {
            Self::Sentinel(sentinel) => &sentinel.nodes,
            Self::Cluster(cluster) => &cluster.nodes,
        }
    }

    pub fn node_mut(&mut self, index: usize) -> &mut Redis {
        match self {
            Self::Sentinel(sentinel) => &mut sentinel.nodes[index],
            Self::Cluster(cluster) => &mut cluster.nodes[index],
        }
    }

    /// Their indexes among the nodes.
    pub fn primaries(&self) -> Vec<usize> {
        match self {
            Self::Sentinel(sentinel) => {
                let port = sentinel.primary().port();
                Vec::from_iter(self.nodes().iter().position(|node| node.port() == port))
            }
            Self::Cluster(cluster) => cluster.primary_indexes(),
        }
    }

    /// The keys of all primaries, sorted.
    pub fn keys(&self) -> Vec<String> {
        match self {
            Self::Sentinel(sentinel) => sentinel.primary().keys(),
            Self::Cluster(cluster) => cluster.keys(),
        }
    }

    pub fn on_every_node(&self, command: &[&str]) {
        for node in self.nodes() {
            node.command::<()>(command);
        }
    }

    /// Waits until a cluster can stand the next fault without losing foreign keys. Under Sentinel
    /// they never move, so every node and snapshot has them.
    pub fn wait_until_steady(&self) {
        if let Self::Cluster(cluster) = self {
            cluster.wait_until_steady();
        }
    }
}
