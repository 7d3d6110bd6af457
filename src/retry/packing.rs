//! Fits operations into messages: many keys to each, so that an outage does not drown the broker,
//! but no more than an operator can read.

use crate::operation::Operation;

/// Bytes of operations, as JSON, in one message. RabbitMQ's console shows the first 50,000.
const ROOM: usize = 45_000;
/// How far back to look for a partner, so that operations that never merge stay cheap.
const REACH: usize = 32;

/// Adds an operation to a list, as part of an earlier one if it can.
pub fn merge(operations: &mut Vec<Operation>, operation: &Operation) {
    let mut recent = operations.iter_mut().rev().take(REACH);
    if !recent.any(|earlier| earlier.absorb(operation)) {
        operations.push(operation.clone());
    }
}

/// Divides operations into lists that each fit a message.
pub fn divide(operations: Vec<Operation>) -> Vec<Vec<Operation>> {
    let mut lists: Vec<Vec<Operation>> = Vec::new();
    let mut used = 0;
    for (operation, size) in operations.into_iter().flat_map(cut) {
        match lists.last_mut() {
            Some(list) if used + size <= ROOM => {
                list.push(operation);
                used += size;
            }
            _ => {
                lists.push(vec![operation]);
                used = size;
            }
        }
    }
    lists
}

/// Cuts an operation into pieces that fit a message or cannot be cut, each with its size.
fn cut(operation: Operation) -> Vec<(Operation, usize)> {
    let size = serde_json::to_vec(&operation).map_or(0, |json| json.len() + ",".len());
    let count = operation.keys().len();
    if size <= ROOM || count <= 1 {
        return vec![(operation, size)];
    }
    // Keys differ in length. Aiming a little low saves most pieces a second cut.
    let pieces = size.div_ceil(ROOM * 9 / 10);
    let indexes = Vec::from_iter(0..count);
    let chunks = indexes.chunks(count.div_ceil(pieces));
    chunks
        .flat_map(|some| cut(operation.select(some)))
        .collect()
}
