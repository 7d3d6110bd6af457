//! The comparison after each round: every cached key with the database.

use std::collections::BTreeSet;

use redis::{RedisResult, cmd};

use super::cache::foreign_keys;
use super::client::Client;
use super::views::{View, absent_from_filter};
use super::world::World;

pub struct Comparison {
    pub compared: usize,
    pub stale: Vec<String>,
    /// Foreign keys that are gone.
    pub lost: Vec<String>,
}

impl Comparison {
    /// Fails while Redis is recovering from a fault.
    pub fn make(world: &World, client: &mut Client, views: &[View]) -> RedisResult<Self> {
        let keys = {
            let cache = world.cache.lock();
            cache.wait_until_steady();
            BTreeSet::from_iter(cache.keys())
        };
        let mut comparison = Self {
            compared: 0,
            stale: Vec::new(),
            lost: foreign_keys().filter(|key| !keys.contains(key)).collect(),
        };
        let session = world.database.source().session();
        for view in views {
            let ids: Vec<_> = keys.iter().filter_map(|key| view.id_in(key)).collect();
            for ids in ids.chunks(2000) {
                let cached = view.cached(client, ids.iter().copied())?;
                comparison.compared += cached.len();
                let stale = view.stale_among(cached, &session);
                (comparison.stale).extend(stale.iter().map(ToString::to_string));
            }
        }
        Ok(comparison)
    }

    /// Counts each item that the Bloom filter calls absent as stale too.
    pub fn with_filter(mut self, world: &World, client: &mut Client) -> RedisResult<Self> {
        let bits: Vec<u8> = client.run("item-ids", cmd("GET").arg("item-ids"))?;
        (self.stale).extend(absent_from_filter(world.database.source(), &bits));
        Ok(self)
    }
}
