//! Tables as the server defines them, and the statements that change them.

mod alter;
mod catalog;
mod column;
mod ddl;
mod filter;
mod index;
mod layout;
mod name;
mod set;
mod statement;
mod tokens;

pub use catalog::Catalog;
pub use column::{Column, Kind};
pub use ddl::{Ddl, Verb};
pub use filter::Filter;
pub(super) use layout::describe;
pub use layout::{ForeignKey, Layout, Reaction};
pub use name::{TableName, TablePattern, quote};
pub use set::TableSet;
pub use statement::{Effect, Statement};
