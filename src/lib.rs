pub mod backoff;
pub mod endpoint;
pub mod observe;
pub mod operation;
pub mod retry;
