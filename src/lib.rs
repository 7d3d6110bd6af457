pub mod backoff;
pub mod cache;
pub mod endpoint;
pub mod observe;
pub mod operation;
pub mod retry;
pub mod rules;
pub mod source;
