//! What a rule does to its keys.

use std::sync::Arc;
use std::time::Duration;

use super::{Format, Query, Template};
use crate::operation::{LockKind, Storage};

#[derive(Debug, Clone, PartialEq)]
pub enum Work {
    Delete,
    /// Deletes keys that are made from a query's rows, not from the changed row.
    QueryKeys(Query),
    Rewrite(Write),
    Refresh(Query, Write),
    /// Adds to a Bloom filter. Such a rule has no targets, so nothing can remove its key.
    Bloom(BloomFilter),
}

#[derive(Debug, Clone, PartialEq)]
pub struct BloomFilter {
    pub name: Arc<str>,
    pub value: Template,
    pub expected_items: u64,
    pub false_positive_rate: f64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Write {
    pub format: Format,
    pub storage: Arc<Storage>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Lock {
    pub name: Template,
    pub kind: LockKind,
    /// How long it is waited for before the key is deleted anyway.
    pub wait: Duration,
}

impl Work {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Delete => "delete",
            Self::QueryKeys(_) => "delete, by keys_query",
            Self::Rewrite(_) => "rewrite",
            Self::Refresh(..) => "refresh",
            Self::Bloom(_) => "bloom",
        }
    }

    pub fn query(&self) -> Option<&Query> {
        match self {
            Self::QueryKeys(query) | Self::Refresh(query, _) => Some(query),
            Self::Delete | Self::Rewrite(_) | Self::Bloom(_) => None,
        }
    }

    pub fn write(&self) -> Option<&Write> {
        match self {
            Self::Rewrite(write) | Self::Refresh(_, write) => Some(write),
            Self::Delete | Self::QueryKeys(_) | Self::Bloom(_) => None,
        }
    }
}
