//! A primary and its replica, watched by one sentinel as the service `cache`.

use std::collections::HashMap;

use super::Redis;
use crate::{Server, wait_for};

pub struct Sentinel {
    /// The first primary, then its replica.
    pub nodes: Vec<Redis>,
    sentinel: Redis,
}

impl Sentinel {
    pub fn start(server: Server) -> Self {
        let [primary, replica] = [(); 2].map(|()| Redis::start_with(server, &[]));
        let port = primary.port().to_string();
        replica.command::<()>(&["REPLICAOF", "127.0.0.1", &port]);
        replica.wait_synced_with(&primary);

        let config = format!(
            "bind 127.0.0.1
             sentinel monitor cache 127.0.0.1 {port} 1
             sentinel down-after-milliseconds cache 2000
             sentinel failover-timeout cache 5000"
        );
        let sentinel = Redis::start_from(server, &config, &["--sentinel"]);
        wait_for("the sentinel to find the replica", || {
            let replicas: Vec<HashMap<String, String>> =
                sentinel.command(&["SENTINEL", "REPLICAS", "cache"]);
            replicas.iter().any(|it| it["master-link-status"] == "ok")
        });
        Self {
            nodes: vec![primary, replica],
            sentinel,
        }
    }

    /// The URLs of the sentinels.
    pub fn urls(&self) -> Vec<String> {
        vec![self.sentinel.url()]
    }

    /// The sentinel's port.
    pub fn port(&self) -> u16 {
        self.sentinel.port()
    }

    /// The node that the sentinel now names as the primary.
    pub fn primary(&self) -> &Redis {
        let question = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", "cache"];
        let (_, port): (String, u16) = self.sentinel.command(&question);
        let primary = self.nodes.iter().find(|node| node.port() == port);
        primary.expect("the primary is one of the nodes")
    }

    /// Promotes the other node. As in production, the old primary may take writes for some
    /// seconds more, until the sentinel demotes it.
    pub fn fail_over(&self) {
        let old = self.primary().port();
        wait_for("the sentinel to promote the replica", || {
            let primary = self.primary();
            if primary.port() != old {
                return primary.is_primary();
            }
            // Refused while a failover is under way, or while the replica is not fit for one.
            let order = ["SENTINEL", "FAILOVER", "cache"];
            let _ = self.sentinel.try_command::<()>(&order);
            false
        });
    }
}
