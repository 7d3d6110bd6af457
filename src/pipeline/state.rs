//! What the daemon remembers, on its disk and for a standby.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::rules::Prepared;
use crate::source::{Catalog, Position};

const VERSION: u32 = 1;

/// All that it takes to go on reading from a place in the log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub position: Position,
    pub layouts: Arc<Catalog>,
    pub prepared: Prepared,
}

/// What it takes to notice that Redis lacks something.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RedisHistory {
    /// The server that last had each marker.
    pub run_ids: BTreeMap<String, String>,
    /// Rises whenever a key that Redis had refused is deleted after all, behind the position.
    pub repairs: u64,
    /// The fingerprints of the Bloom rules whose filters have been filled.
    pub filled: BTreeSet<String>,
}

impl RedisHistory {
    /// Follows the clock, so that it still rises after a crash has lost its last values.
    pub fn note_repair(&mut self) {
        let now = jiff::Timestamp::now().as_millisecond().unsigned_abs();
        self.repairs = now.max(self.repairs + 1);
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub checkpoint: Checkpoint,
    pub history: RedisHistory,
    /// It stays when `[feed]` is removed, so that a feed that returns misses nothing in silence.
    #[serde(default)]
    pub feed: Option<crate::feed::Checkpoint>,
}

/// The state file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    pub progress: Progress,
    /// Another daemon led when this one last looked.
    pub standby: bool,
    /// Nothing after the checkpoint has been sent to Redis.
    pub drained: bool,
    /// The fingerprints of the rules that have been started with.
    pub accepted: BTreeSet<String>,
}

/// The leader's record in Redis.
#[derive(Debug, Serialize, Deserialize)]
pub struct Shared {
    pub owner: String,
    /// Where the leader reads now, which says whose log it follows.
    pub source: Position,
    pub progress: Progress,
}

/// A marker's value: all work up to here is in that primary's data.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    pub position: Position,
    pub repairs: u64,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

pub fn encode(content: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(&Versioned {
        version: VERSION,
        content,
    })?)
}

pub fn decode<T: DeserializeOwned>(text: &str) -> Result<T> {
    let Versioned { version, content } =
        serde_json::from_str::<Versioned<serde_json::Value>>(text)?;
    ensure!(
        version == VERSION,
        "it has format version {version}, and this cachetail reads {VERSION}"
    );
    Ok(serde_json::from_value(content)?)
}
