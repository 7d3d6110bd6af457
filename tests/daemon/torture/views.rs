//! What the application caches, and how that compares with the database.

use std::collections::HashMap;

use cachetail::cache::BloomShape;
use rig::{MySql, Redis, Session};

pub const TABLES: &str = "
    CREATE TABLE item (id INT PRIMARY KEY, owner INT, version INT, KEY (owner));
    CREATE TABLE owner (id INT PRIMARY KEY, version INT)";
/// What is cached for an id that has no row.
const NO_ROW: &str = "none";

pub struct View {
    /// With `#` for the id.
    key: &'static str,
    /// Gives each `id` its `value`.
    query: &'static str,
    pub of_owners: bool,
}

const VERSIONS: &str = "SELECT id, version value FROM item";

/// The first is the only one whose keys the bare loop knows.
pub const VIEWS: [View; 7] = [
    View::of_items("item:#", VERSIONS),
    View::of_items("locked:#", VERSIONS),
    View::of_items("rewritten:#", VERSIONS),
    View::of_items(
        "joined:#",
        "SELECT i.id, o.version value FROM item i JOIN owner o ON o.id = i.owner",
    ),
    View::of_owners(
        "count:#",
        "SELECT owner id, COUNT(*) value FROM item GROUP BY owner",
    ),
    View::of_owners(
        "sum:#",
        "SELECT owner id, SUM(version) value FROM item GROUP BY owner",
    ),
    View::of_owners("page:#:1", "SELECT id, version value FROM owner"),
];

impl View {
    const fn of_items(key: &'static str, query: &'static str) -> Self {
        Self {
            key,
            query,
            of_owners: false,
        }
    }

    const fn of_owners(key: &'static str, query: &'static str) -> Self {
        Self {
            key,
            query,
            of_owners: true,
        }
    }

    pub fn key(&self, id: impl ToString) -> String {
        self.key.replace('#', &id.to_string())
    }

    pub fn read(&self, session: &Session, id: u32) -> String {
        let query = self.query;
        session.value(&format!(
            "SELECT COALESCE(MAX(value), '{NO_ROW}') FROM ({query}) v WHERE id = {id}"
        ))
    }

    /// The number of keys that are cached, and a line for each that is stale.
    pub fn compare(&self, mysql: &MySql, redis: &Redis) -> (usize, Vec<String>) {
        let text = |cell: &Option<Vec<u8>>| String::from_utf8(cell.clone().unwrap()).unwrap();
        let rows = mysql.rows(self.query).into_iter();
        let truth: HashMap<_, _> = rows
            .map(|row| (self.key(text(&row[0])), text(&row[1])))
            .collect();
        let keys: Vec<String> = redis.command(&["KEYS", &self.key("[0-9]*")]);
        let mut stale = Vec::new();
        for keys in keys.chunks(1000) {
            let get: Vec<_> = ["MGET"]
                .into_iter()
                .chain(keys.iter().map(String::as_str))
                .collect();
            for (key, cached) in keys.iter().zip(redis.command::<Vec<Option<String>>>(&get)) {
                let right = truth.get(key).map_or(NO_ROW, String::as_str);
                if let Some(cached) = cached.filter(|cached| cached != right) {
                    stale.push(format!("{key} holds {cached}, not {right}"));
                }
            }
        }
        (keys.len(), stale)
    }
}

/// A line for each item that the Bloom filter calls absent.
pub fn absent_from_filter(mysql: &MySql, redis: &Redis) -> Vec<String> {
    let rows = mysql.rows("SELECT id FROM item");
    let bits: Vec<u8> = redis.command(&["GET", "item-ids"]);
    let is_set = |at: u64| {
        bits.get(at as usize / 8)
            .is_some_and(|byte| byte << (at % 8) >= 128)
    };
    let shape = BloomShape::for_items(100_000, 0.0001).unwrap();
    let ids = rows.iter().filter_map(|row| row[0].as_deref());
    let absent = ids.filter(|id| !shape.offsets(id).all(is_set));
    absent
        .map(|id| format!("the filter lacks {}", id.escape_ascii()))
        .collect()
}
