//! canal's flat message. Its fields are written in the order that canal has them.

use std::io::Write;

use lapin::types::ShortString;

use super::value::{Form, json, sql_type};
use crate::source::{Column, Layout, Row, RowChange, TableName, Unknown};

pub struct Message {
    pub routing_key: ShortString,
    pub body: Vec<u8>,
    pub rows: u64,
}

/// What all messages about a table have in common, as JSON.
pub struct Subject {
    routing_key: ShortString,
    database: Vec<u8>,
    table: Vec<u8>,
    mysql_types: Vec<u8>,
    sql_types: Vec<u8>,
    primary_key: Vec<u8>,
    /// Each column's name with a colon after it.
    columns: Vec<(Vec<u8>, Form)>,
}

/// What differs from one message to the next.
#[derive(Default)]
pub struct Content {
    pub kind: &'static str,
    /// When the statement ran, in Unix seconds.
    pub time: u32,
    pub is_ddl: bool,
    pub sql: String,
    pub rows: u64,
    /// JSON objects, each followed by a comma.
    pub data: Vec<u8>,
    pub old: Vec<u8>,
}

impl Subject {
    /// A statement's message has no layout.
    pub fn new(routing_key: &str, name: &TableName, layout: Option<&Layout>) -> Self {
        let routing_key = routing_key
            .replace("{database}", &name.database.to_lowercase())
            .replace("{table}", &name.table.to_lowercase());
        let columns = layout.map_or(&[][..], |layout| &layout.columns);
        let label = |column: &Column| [to_json(&column.name), b":".into()].concat();
        let by_column = |value: &dyn Fn(&Column) -> Vec<u8>| {
            let pairs = columns
                .iter()
                .map(|c| [label(c), value(c), b",".into()].concat());
            let mut out = Vec::new();
            enclose(*b"{}", &pairs.collect::<Vec<_>>().concat(), &mut out);
            out
        };
        Self {
            routing_key: ShortString::truncated(routing_key),
            database: to_json(&name.database),
            table: to_json(&name.table),
            mysql_types: by_column(&|column| to_json(&column.declared)),
            sql_types: by_column(&|column| to_json(&sql_type(column))),
            primary_key: to_json(&layout.map(|it| &it.primary_key).filter(|it| !it.is_empty())),
            columns: columns.iter().map(|c| (label(c), Form::of(c))).collect(),
        }
    }

    /// Adds the row as it is now, or was last, and the old values of what an update changed.
    /// Of a row that cannot be read, it adds nothing.
    pub fn add(
        &self,
        change: RowChange,
        content: &mut Content,
        scratch: &mut Vec<u8>,
    ) -> Result<(), Unknown> {
        let row = change.after.or(change.before).ok_or(Unknown)?;
        let lengths = (content.data.len(), content.old.len());
        let mut added = self.object(row, |_| true, scratch, &mut content.data);
        if let (Some(before), Some(_)) = (change.before, change.after) {
            let changed = |column| change.changes(&[column]);
            added = added.and(self.object(before, changed, scratch, &mut content.old));
        }
        match added {
            Ok(()) => content.rows += 1,
            Err(Unknown) => {
                content.data.truncate(lengths.0);
                content.old.truncate(lengths.1);
            }
        }
        added
    }

    fn object(
        &self,
        row: Row,
        wanted: impl Fn(usize) -> bool,
        scratch: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Result<(), Unknown> {
        out.push(b'{');
        for (column, (label, form)) in self.columns.iter().enumerate() {
            if row.holds(column) && wanted(column) {
                out.extend_from_slice(label);
                form.write(&row, column, scratch, out)?;
                out.push(b',');
            }
        }
        out.pop_if(|last| *last == b',');
        out.extend_from_slice(b"},");
        Ok(())
    }

    pub fn message(&self, id: u64, content: &Content) -> Message {
        let Content { kind, is_ddl, .. } = content;
        let es = u64::from(content.time) * 1000;
        let ts = jiff::Timestamp::now().as_millisecond();
        let sizes = [
            &content.data,
            &content.old,
            &self.mysql_types,
            &self.sql_types,
        ];
        let mut body = Vec::with_capacity(sizes.map(Vec::len).iter().sum::<usize>() + 256);
        body.extend_from_slice(br#"{"data":"#);
        enclose(*b"[]", &content.data, &mut body);
        field("database", &self.database, &mut body);
        let _ = write!(body, r#","es":{es},"id":{id},"isDdl":{is_ddl}"#);
        field("mysqlType", &self.mysql_types, &mut body);
        field("old", b"", &mut body);
        enclose(*b"[]", &content.old, &mut body);
        field("pkNames", &self.primary_key, &mut body);
        field("sql", &to_json(&content.sql), &mut body);
        field("sqlType", &self.sql_types, &mut body);
        field("table", &self.table, &mut body);
        let _ = write!(body, r#","ts":{ts},"type":"{kind}"}}"#);
        Message {
            routing_key: self.routing_key.clone(),
            body,
            rows: content.rows,
        }
    }
}

fn field(name: &str, value: &[u8], out: &mut Vec<u8>) {
    for part in [b",\"", name.as_bytes(), b"\":", value] {
        out.extend_from_slice(part);
    }
}

/// Puts items that are each followed by a comma in brackets. For none, canal writes null.
fn enclose([open, close]: [u8; 2], items: &[u8], out: &mut Vec<u8>) {
    let Some((_comma, items)) = items.split_last() else {
        return out.extend_from_slice(b"null");
    };
    out.push(open);
    out.extend_from_slice(items);
    out.push(close);
}

fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    let mut out = Vec::new();
    json(value, &mut out);
    out
}
