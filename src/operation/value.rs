//! What a write gives a key, and for how long.

use std::time::Duration;

/// A value in a list is one byte for its kind, and then what the kind holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Value<'a> {
    /// The value cannot be told, so the key is deleted.
    Unknown,
    /// There is no such row.
    Gone,
    Text(&'a [u8]),
    /// Names and values in turn, each after its length in four bytes.
    Hash(&'a [u8]),
    /// Whatever the rule's query returns for this JSON object of parameters.
    Query(&'a [u8]),
}

impl<'a> Value<'a> {
    pub fn read(bytes: &'a [u8]) -> Self {
        match bytes {
            [b'G'] => Self::Gone,
            [b'T', text @ ..] => Self::Text(text),
            [b'H', parts @ ..] => Self::Hash(parts),
            [b'Q', parameters @ ..] => Self::Query(parameters),
            _ => Self::Unknown,
        }
    }

    /// Replaces `out` with this value. More of what it holds may be appended afterwards.
    pub fn begin(self, out: &mut Vec<u8>) {
        let (kind, content) = match self {
            Self::Unknown => (b'U', &[][..]),
            Self::Gone => (b'G', &[][..]),
            Self::Text(text) => (b'T', text),
            Self::Hash(parts) => (b'H', parts),
            Self::Query(parameters) => (b'Q', parameters),
        };
        out.clear();
        out.push(kind);
        out.extend_from_slice(content);
    }

    /// Appends a name or a value to a hash.
    pub fn push_part(part: &[u8], out: &mut Vec<u8>) {
        out.extend((part.len() as u32).to_le_bytes());
        out.extend_from_slice(part);
    }

    /// The names and values of a hash, in turn.
    pub fn parts(mut parts: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
        std::iter::from_fn(move || {
            let length = parts.split_off(..4)?.try_into().ok()?;
            parts.split_off(..u32::from_le_bytes(length) as usize)
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Storage {
    /// Of the rule that made the values. Those of a rule that has since been edited are not written.
    pub fingerprint: String,
    pub ttl: Option<Duration>,
    /// Up to this much is added to each TTL at random.
    pub jitter: Duration,
    pub only_if_cached: bool,
    /// The text and the TTL of the marker for a row that is gone.
    pub when_deleted: Option<(String, Duration)>,
}
