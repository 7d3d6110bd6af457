//! cachetail follows a MySQL or MariaDB binlog and keeps a Redis cache true to it.
//!
//! Changes flow from [`source`] through [`rules`] and [`pipeline`] to [`cache`], and what fails
//! there goes to [`retry`]. `docs/architecture.md` has the whole picture.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

pub mod audit;
pub mod backoff;
pub mod cache;
pub mod cli;
pub mod config;
pub mod deadline;
pub mod endpoint;
pub mod feed;
pub mod observe;
pub mod operation;
pub mod pipeline;
pub mod rabbitmq;
pub mod retry;
pub mod rules;
pub mod source;
pub mod warm;
