//! What is to be done in Redis: made by rules, carried out by the cache, stored by retries.

mod keys;
mod lock_kind;

use std::sync::Arc;

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

pub use keys::{Keys, Printed};
pub use lock_kind::LockKind;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operation {
    pub rule: Arc<str>,
    pub redis_db: u32,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Action {
    Delete {
        keys: Keys,
    },
    /// Removes the n-th field from the hash at the n-th key.
    DeleteFields {
        keys: Keys,
        fields: Keys,
    },
    /// Removes every key of a shape, or only those that also match one of some regular expressions.
    Sweep {
        shape: Arc<Shape>,
        only: Option<Keys>,
    },
}

/// Everything that a template could have produced.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    /// Text that all of the keys start with, to narrow the scan.
    pub prefix: String,
    /// A regular expression over bytes, for the whole key.
    pub key: String,
    /// The same for the fields, if the keys are hashes that must stay.
    pub field: Option<String>,
}

/// Compiles one of a shape's regular expressions.
pub fn whole_match(regex: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(&format!("^(?:{regex})$"))
        .unicode(false)
        .dot_matches_new_line(true)
        .size_limit(256 << 20)
        .build()
}

impl Operation {
    /// The same rule's operation with another action.
    pub fn with(&self, action: Action) -> Self {
        Self {
            rule: self.rule.clone(),
            redis_db: self.redis_db,
            action,
        }
    }

    /// The keys that the operation names. A sweep names none.
    pub fn keys(&self) -> &Keys {
        static NONE: Keys = Keys::new();
        match &self.action {
            Action::Delete { keys } | Action::DeleteFields { keys, .. } => keys,
            Action::Sweep { .. } => &NONE,
        }
    }

    /// The part of the operation that concerns the keys at `indexes`.
    pub fn select(&self, indexes: &[usize]) -> Self {
        self.with(match &self.action {
            Action::Delete { keys } => Action::Delete {
                keys: keys.select(indexes),
            },
            Action::DeleteFields { keys, fields } => Action::DeleteFields {
                keys: keys.select(indexes),
                fields: fields.select(indexes),
            },
            sweep @ Action::Sweep { .. } => sweep.clone(),
        })
    }

    /// Takes on the work of `other` if it is of the same kind, and says whether it did.
    pub fn absorb(&mut self, other: &Self) -> bool {
        if (&self.rule, self.redis_db) != (&other.rule, other.redis_db) {
            return false;
        }
        match (&mut self.action, &other.action) {
            (Action::Delete { keys }, Action::Delete { keys: more }) => keys.extend(more.iter()),
            (
                Action::DeleteFields { keys, fields },
                Action::DeleteFields {
                    keys: more_keys,
                    fields: more_fields,
                },
            ) => {
                keys.extend(more_keys.iter());
                fields.extend(more_fields.iter());
            }
            _ => return false,
        }
        true
    }

    /// About how many bytes of memory the operation takes.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + match &self.action {
                Action::Delete { keys } => keys.size(),
                Action::DeleteFields { keys, fields } => keys.size() + fields.size(),
                Action::Sweep { only, .. } => only.as_ref().map_or(0, Keys::size),
            }
    }
}

/// The part of an operation that was not done, and why.
#[derive(Debug, Clone)]
pub struct Failure {
    pub operation: Operation,
    pub error: String,
    /// Redis was working and turned these keys down, as opposed to being away.
    pub refused: bool,
}
