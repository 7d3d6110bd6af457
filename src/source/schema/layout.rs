//! A table's columns and foreign keys, as read from the server at one moment.

use serde::{Deserialize, Serialize};

use super::tokens::{Parser, tokenize};
use super::{Column, TableName, quote};
use crate::source::error::{self, Error};
use crate::source::{Position, Record, Session};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// Empty if the table does not exist.
    pub columns: Vec<Column>,
    /// Columns that the table once had. Their types still tell sweeps what the keys look like.
    pub gone: Vec<Column>,
    /// The names of the primary key's columns, in the table's order.
    #[serde(default)]
    pub primary_key: Vec<String>,
    pub foreign_keys: Vec<ForeignKey>,
    /// Where the log ended just after the reading. A statement before this that changes the table
    /// shows that the layout was too new for the rows before it.
    pub read_at: Position,
}

/// A foreign key that changes this table's rows when its parent's change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForeignKey {
    pub columns: Vec<String>,
    pub parent: TableName,
    pub parent_columns: Vec<String>,
    pub on_delete: Option<Reaction>,
    pub on_update: Option<Reaction>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reaction {
    Cascade,
    SetNull,
}

impl Layout {
    pub fn exists(&self) -> bool {
        !self.columns.is_empty()
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.is_named(name))
    }

    /// The column of that name, or the last that had it.
    pub fn known(&self, name: &str) -> Option<&Column> {
        let mut all = self.columns.iter().chain(&self.gone);
        all.find(|column| column.is_named(name))
    }

    /// Whether every value under this layout is still there, unchanged, under `newer`.
    pub fn survives_in(&self, newer: &Self) -> bool {
        (self.columns.iter()).all(|column| newer.columns.contains(column))
    }
}

/// Reads a table's definition. SHOW waits for a statement that is logged but not yet visible,
/// which information_schema does not.
pub async fn describe(
    session: &mut Session,
    name: &TableName,
) -> Result<(Vec<Column>, Vec<String>, Vec<ForeignKey>), Error> {
    let mut show = async |what| match session.query(&format!("{what} {}", name.quoted())).await {
        Err(error) if error::NO_SUCH_TABLE.contains(&error::code(&error)) => Ok(Vec::new()),
        result => result,
    };
    let columns = show("SHOW FULL COLUMNS FROM").await?;
    let definition = show("SHOW CREATE TABLE").await?;
    let definition = definition
        .first()
        .map(|row| row.text(1))
        .unwrap_or_default();
    let foreign_keys = foreign_keys(&definition, &name.database);
    let primary = columns.iter().filter(|row| row.named(&["Key"]) == "PRI");
    let primary_key = primary.map(|row| row.named(&["Field"])).collect();
    Ok((
        columns.iter().map(|row| column(row, &definition)).collect(),
        primary_key,
        foreign_keys,
    ))
}

fn column(row: &Record, definition: &str) -> Column {
    let name = row.named(&["Field"]);
    Column {
        holds_json: definition.contains(&format!("CHECK (json_valid({}))", quote(&name))),
        name,
        declared: row.named(&["Type"]),
        collation: Some(row.named(&["Collation"])).filter(|name| !name.is_empty()),
        nullable: row.named(&["Null"]) == "YES",
        auto_increment: row.named(&["Extra"]).contains("auto_increment"),
    }
}

fn foreign_keys(definition: &str, database: &str) -> Vec<ForeignKey> {
    let tokens: Vec<_> = tokenize(definition, true).collect();
    let mut sql = Parser {
        rest: &tokens,
        database,
    };
    let mut keys = Vec::new();
    while sql.seek("FOREIGN") {
        keys.extend(foreign_key(&mut sql));
    }
    keys
}

fn foreign_key(sql: &mut Parser) -> Option<ForeignKey> {
    sql.eat("KEY");
    let columns = sql.names()?;
    sql.eat("REFERENCES");
    let (parent, parent_columns) = (sql.table()?, sql.names()?);
    let (mut on_delete, mut on_update) = (None, None);
    while sql.eat("ON") {
        let event = if sql.eat("DELETE") {
            &mut on_delete
        } else {
            &mut on_update
        };
        sql.eat("UPDATE");
        if sql.eat("CASCADE") {
            *event = Some(Reaction::Cascade);
        } else if sql.eat("SET") {
            *event = Some(Reaction::SetNull);
        }
        sql.eat_all("NULL DEFAULT RESTRICT NO ACTION");
    }
    on_delete.or(on_update).map(|_| ForeignKey {
        columns,
        parent,
        parent_columns,
        on_delete,
        on_update,
    })
}
