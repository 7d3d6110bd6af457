//! The kinds of operation. Each keeps its keys in a list, with any other list parallel to it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Keys, Shape, Storage};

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
    /// Runs the rule's `keys_query` with each of these JSON objects, and deletes what it names.
    QueryKeys {
        parameters: Keys,
    },
    /// Adds values to a Bloom filter.
    Add {
        filter: Arc<str>,
        values: Keys,
    },
    /// Adds all the rows of the rule's tables to its Bloom filter.
    Fill,
    /// Gives the n-th key the n-th [`Value`](super::Value). It is never stored: its safe form is.
    #[serde(skip)]
    Write {
        keys: Keys,
        values: Keys,
        storage: Arc<Storage>,
    },
}

impl Action {
    /// Whether its first list is of cached keys, rather than of parameters or of a filter's values.
    pub fn names_keys(&self) -> bool {
        matches!(
            self,
            Self::Delete { .. } | Self::DeleteFields { .. } | Self::Write { .. }
        )
    }

    /// The keys, and the list that goes with them.
    pub(super) fn lists(&self) -> [Option<&Keys>; 2] {
        match self {
            Self::Delete { keys }
            | Self::QueryKeys { parameters: keys }
            | Self::Add { values: keys, .. } => [Some(keys), None],
            Self::DeleteFields { keys, fields: more }
            | Self::Write {
                keys, values: more, ..
            } => [Some(keys), Some(more)],
            Self::Sweep { only, .. } => [None, only.as_ref()],
            Self::Fill => [None, None],
        }
    }

    pub(super) fn select(&self, indexes: &[usize]) -> Self {
        let [keys, more] = self
            .lists()
            .map(|list| list.map(|l| l.select(indexes)).unwrap_or_default());
        match self {
            Self::Delete { .. } => Self::Delete { keys },
            Self::DeleteFields { .. } => Self::DeleteFields { keys, fields: more },
            Self::QueryKeys { .. } => Self::QueryKeys { parameters: keys },
            Self::Write { storage, .. } => Self::Write {
                keys,
                values: more,
                storage: storage.clone(),
            },
            Self::Add { filter, .. } => Self::Add {
                filter: filter.clone(),
                values: keys,
            },
            Self::Sweep { .. } | Self::Fill => self.clone(),
        }
    }

    pub(super) fn absorb(&mut self, other: &Self) -> bool {
        let ours = match (self, other) {
            (Self::Delete { keys }, Self::Delete { .. })
            | (Self::QueryKeys { parameters: keys }, Self::QueryKeys { .. }) => vec![keys],
            (Self::DeleteFields { keys, fields }, Self::DeleteFields { .. }) => vec![keys, fields],
            (Self::Add { filter, values }, Self::Add { filter: same, .. }) if filter == same => {
                vec![values]
            }
            _ => return false,
        };
        for (ours, theirs) in ours.into_iter().zip(other.lists().into_iter().flatten()) {
            ours.extend(theirs.iter());
        }
        true
    }
}
