//! A connection as root, in utf8mb4 and in the database `shop`.

use std::path::Path;
use std::sync::{Arc, Mutex};

use mysql::prelude::Queryable;
use mysql::{Conn, OptsBuilder, from_value};

use super::stall::Stall;

type Rows = Vec<Vec<Option<Vec<u8>>>>;

pub struct Session {
    connection: Mutex<Conn>,
    stall: Arc<Stall>,
}

impl Session {
    pub(super) fn open(socket: &Path, stall: Arc<Stall>) -> Self {
        let mut connection = connect(socket).expect("connect to MySQL as root");
        // A test may have dropped the database.
        let _ = connection.select_db("shop");
        Self {
            connection: Mutex::new(connection),
            stall,
        }
    }

    /// Runs one or more statements, separated by semicolons.
    #[track_caller]
    pub fn sql(&self, statements: &str) {
        self.stall.renew(self);
        self.rows(statements);
    }

    pub fn try_sql(&self, statements: &str) -> Result<(), String> {
        self.stall.renew(self);
        let result = self.run(statements);
        result.map(drop).map_err(|error| error.to_string())
    }

    /// The rows of `query`, each value exactly as the server prints it.
    #[track_caller]
    pub fn rows(&self, query: &str) -> Rows {
        match self.run(query) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}\nin: {query:.2000}"),
        }
    }

    /// The first value of the first row, with NULL as `NULL`.
    #[track_caller]
    pub fn value(&self, query: &str) -> String {
        match self.text_rows(query).first() {
            Some(row) => row[0].clone(),
            None => panic!("no row from: {query}"),
        }
    }

    #[track_caller]
    pub(super) fn text_rows(&self, query: &str) -> Vec<Vec<String>> {
        let text = |value: Option<Vec<u8>>| {
            String::from_utf8_lossy(value.as_deref().unwrap_or(b"NULL")).into_owned()
        };
        let rows = self.rows(query).into_iter();
        rows.map(|row| row.into_iter().map(text).collect())
            .collect()
    }

    /// Reads every result, because the error of a later statement is one of them.
    fn run(&self, statements: &str) -> mysql::Result<Rows> {
        let mut connection = self.connection.lock().unwrap();
        let mut results = connection.query_iter(statements)?;
        let mut rows = Vec::new();
        while let Some(result) = results.iter() {
            for row in result {
                rows.push(row?.unwrap().into_iter().map(from_value).collect());
            }
        }
        Ok(rows)
    }
}

pub(super) fn connect(socket: &Path) -> mysql::Result<Conn> {
    let options = OptsBuilder::new()
        .socket(socket.to_str())
        .user(Some("root"))
        .max_allowed_packet(Some(1 << 30))
        .init(vec!["SET NAMES utf8mb4"]);
    Conn::new(options)
}
