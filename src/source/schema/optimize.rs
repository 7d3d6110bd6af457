//! OPTIMIZE TABLE changes no row and no column, but gives its tables a new time of creation.

use super::TableName;
use super::tokens::{Dialect, Parser, tokenize};

/// The tables that `sql` rebuilds, if it is such a statement.
pub fn optimized(sql: &str, database: &str) -> Vec<TableName> {
    let mut tokens = tokenize(sql, Dialect::SHOWN);
    if !tokens.next().is_some_and(|verb| verb.is("OPTIMIZE")) {
        return Vec::new();
    }
    let rest = &Vec::from_iter(tokens);
    let mut sql = Parser { rest, database };
    sql.seek("TABLE TABLES");
    sql.clauses().filter_map(|mut name| name.table()).collect()
}
