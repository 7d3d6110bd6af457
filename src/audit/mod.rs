//! Holds cached values against the database: for the auditor, `explain` and `check`.

mod compare;
mod shape;
mod truth;

pub use compare::{Expected, Verdict};
pub use shape::mismatch;
pub use truth::Truth;
