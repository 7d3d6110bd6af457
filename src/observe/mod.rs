//! What operators see: logs, metrics and health.

mod health;
pub mod http;
pub mod logs;
pub mod metrics;

pub use health::{Health, Report, Role};
