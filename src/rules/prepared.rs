//! XA transactions are logged when they are prepared, but take effect when they are committed,
//! which can be days and restarts later. Their operations wait here, inside the checkpoint.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::operation::Operation;

/// Past this, a transaction's keys are given up for sweeps of their rules.
const MOST_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prepared(BTreeMap<String, Vec<Operation>>);

impl Prepared {
    /// The bytes that one more transaction may take.
    pub(super) fn room(&self) -> usize {
        MOST_BYTES.saturating_sub(self.0.values().flatten().map(Operation::size).sum())
    }

    pub(super) fn insert(&mut self, xid: &str, operations: Vec<Operation>) {
        self.0.insert(xid.to_owned(), operations);
    }

    pub(super) fn remove(&mut self, xid: &str) -> Option<Vec<Operation>> {
        self.0.remove(xid)
    }
}
