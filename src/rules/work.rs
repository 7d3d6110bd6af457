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
        }
    }

    pub fn query(&self) -> Option<&Query> {
        match self {
            Self::QueryKeys(query) | Self::Refresh(query, _) => Some(query),
            Self::Delete | Self::Rewrite(_) => None,
        }
    }

    pub fn write(&self) -> Option<&Write> {
        match self {
            Self::Rewrite(write) | Self::Refresh(_, write) => Some(write),
            Self::Delete | Self::QueryKeys(_) => None,
        }
    }
}
