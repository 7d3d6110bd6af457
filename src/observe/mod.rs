//! What operators see: logs, metrics and health.

mod health;
pub mod http;
mod lag;
pub mod logs;
pub mod metrics;
mod process;
mod status;
pub mod systemd;

pub use health::{Health, Listed, Report, Role};
pub use status::Status;
