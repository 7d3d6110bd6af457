//! A MySQL server as a whole: who it is, whether it can be followed, and where its log ends.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::error::Error;
use super::position::{Position, age};
use super::schema::{Catalog, TableName, TablePattern};
use super::session::{Record, Session, parse};
use super::value::Style;
use crate::endpoint::Endpoint;

const VARIABLES: &str = "SHOW GLOBAL VARIABLES WHERE Variable_name IN (\
    'version', 'server_uuid', 'server_id', 'hostname', 'port', 'log_bin', 'binlog_format', \
    'gtid_mode', 'log_slave_updates', 'log_replica_updates', 'lower_case_table_names', \
    'performance_schema', 'binlog_expire_logs_seconds', 'expire_logs_days', 'binlog_row_image')";

pub struct Server {
    pub session: Session,
    variables: HashMap<String, String>,
}

impl Server {
    pub async fn connect(endpoint: &Endpoint) -> Result<Self, Error> {
        let mut session = Session::open(endpoint).await?;
        let rows = session.query(VARIABLES).await?;
        let variables = rows.iter().map(|row| (row.text(0), row.text(1))).collect();
        Ok(Self { session, variables })
    }

    /// A global variable as it was on connecting, or nothing if the server has none of that name.
    pub fn variable(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", String::as_str)
    }

    pub fn is_mariadb(&self) -> bool {
        self.variable("version").contains("MariaDB")
    }

    pub fn has_gtids(&self) -> bool {
        self.is_mariadb() || self.variable("gtid_mode") == "ON"
    }

    pub fn folds_names(&self) -> bool {
        self.variable("lower_case_table_names") != "0"
    }

    pub(super) fn style(&self, zone: &TimeZone) -> Style {
        Style {
            zone: zone.clone(),
            signed_zero: !self.is_mariadb(),
            json_point: !self.variable("version").starts_with("5."),
        }
    }

    pub fn identity(&self) -> Arc<str> {
        if !self.is_mariadb() {
            return self.variable("server_uuid").into();
        }
        let [id, host, port] = ["server_id", "hostname", "port"].map(|name| self.variable(name));
        format!("{id}@{host}:{port}").into()
    }

    /// Everything in the server's settings that would keep changes of `tables` out of its log.
    pub async fn faults(&mut self, tables: &[&TableName]) -> Result<Vec<String>, Error> {
        let mut faults = Vec::new();
        if self.variable("binlog_format") != "ROW" {
            faults.push(format!(
                "binlog_format is {}, so the log names no rows; run SET GLOBAL binlog_format = \
                 'ROW' and put binlog_format=ROW in the server's options (on RDS, Aurora and \
                 Azure: in its parameter group)",
                self.variable("binlog_format")
            ));
        }
        if self.variable("log_bin") != "ON" {
            faults.push(
                "the binlog is off; put log_bin=binlog and server_id=1 in the server's options \
                 and restart it (on RDS: set a backup retention above 0; on Cloud SQL: turn on \
                 point-in-time recovery)"
                    .into(),
            );
            return Ok(faults);
        }
        let relays = ["log_replica_updates", "log_slave_updates"].map(|name| self.variable(name));
        if !relays.contains(&"ON") && self.is_replica().await? {
            faults.push(
                "this is a replica that does not log what it applies; put log_replica_updates=ON \
                 (before MySQL 8.0.26, and on MariaDB: log_slave_updates) in its options and \
                 restart it, or follow its source"
                    .into(),
            );
        }
        let status = self.log_status().await?;
        let lists = |column, db: &str| status.named(&[column]).split(',').any(|name| name == db);
        let only_some = !status.named(&["Binlog_Do_DB"]).is_empty();
        let mut unlogged = tables.iter().filter(|table| {
            if only_some {
                !lists("Binlog_Do_DB", &table.database)
            } else {
                lists("Binlog_Ignore_DB", &table.database)
            }
        });
        faults.extend(unlogged.next().map(|table| {
            format!(
                "binlog-do-db or binlog-ignore-db keeps {table} out of the log; \
                 change that option and restart the server"
            )
        }));
        Ok(faults)
    }

    /// Fails if the user may not read what the daemon needs. Tables that it may not read look
    /// like tables that do not exist, so each pattern in `unmatched` is tried by name.
    pub async fn try_grants(
        &mut self,
        unmatched: impl Iterator<Item = &TablePattern>,
    ) -> Result<(), Error> {
        for pattern in unmatched {
            Catalog::default()
                .read(self, vec![pattern.as_name()], 0)
                .await?;
        }
        if !self.has_gtids() {
            self.session.query(include_str!("committing.sql")).await?;
        }
        Ok(())
    }

    /// Whether there is any way to tell when a commit has become visible.
    pub fn shows_visibility(&self) -> bool {
        self.has_gtids() || self.variable("performance_schema") == "ON"
    }

    async fn is_replica(&mut self) -> Result<bool, Error> {
        if !self.is_mariadb() {
            return Ok(!self.replica_status().await?.is_empty());
        }
        // MariaDB wants a fourth grant for the replica's status.
        let sql = "SHOW GLOBAL STATUS WHERE Variable_name = 'Slaves_running' AND Value > 0";
        Ok(!self.session.query(sql).await?.is_empty())
    }

    pub(super) async fn replica_status(&mut self) -> Result<Vec<Record>, Error> {
        let (new, old) = ("SHOW REPLICA STATUS", "SHOW SLAVE STATUS");
        Ok(self.session.query_either(new, old).await?)
    }

    async fn log_status(&mut self) -> Result<Record, Error> {
        let (new, old) = ("SHOW BINARY LOG STATUS", "SHOW MASTER STATUS");
        let status = self.session.query_either(new, old).await?.pop();
        status.ok_or_else(|| Error::Unfit("the binlog is off".into()))
    }

    /// The end of the log. Its GTIDs are read first, so they are never ahead of its offset.
    pub async fn log_end(&mut self, era: u32) -> Result<Position, Error> {
        let gtids = match (self.is_mariadb(), self.has_gtids()) {
            (true, _) => Some(self.session.value("SELECT @@gtid_binlog_pos").await?),
            (_, true) => Some(self.session.value("SELECT @@GLOBAL.gtid_executed").await?),
            _ => None,
        };
        let status = self.log_status().await?;
        Ok(Position {
            era,
            server: self.identity(),
            file: status.named(&["File"]).into(),
            offset: parse(&status.named(&["Position"]))?,
            created: None,
            gtids: gtids.as_deref().map(parse).transpose()?,
        })
    }

    /// Where this server's log goes on from `position`, if it holds all that was read up to `read`.
    pub(super) async fn resume(
        &mut self,
        position: &Position,
        read: &Position,
    ) -> Result<Position, Error> {
        self.continues(read).await?;
        let mut from = position.clone();
        if from.server != self.identity() {
            (from.server, from.file, from.offset, from.created) =
                (self.identity(), "".into(), 0, None);
        } else if from.gtids.is_some() != self.has_gtids() {
            // GTIDs were switched off, or on. The set is known only for the end of the log.
            let end = self.log_end(from.era).await?;
            from.gtids = None;
            if from.covers(&end) {
                from.gtids = end.gtids;
            }
        }
        Ok(from)
    }

    async fn continues(&mut self, read: &Position) -> Result<(), Error> {
        let gap = |why: &str| Err(Error::Gap(why.into()));
        if read.is_lost() {
            return gap("the position is unknown");
        }
        let identity = self.identity();
        if read.server == identity {
            let files = self.session.query("SHOW BINARY LOGS").await?;
            let reaches = |file: &Record| match file.text(0) {
                name if *name == *read.file => {
                    parse(&file.text(1)).is_ok_and(|size: u64| size >= read.offset)
                }
                _ => false,
            };
            let purged = (files.first()).is_some_and(|first| age(&first.text(0)) > age(&read.file));
            if !purged && !files.iter().any(reaches) {
                return gap("the log was reset or cut short");
            }
            return Ok(());
        }
        // MariaDB's GTIDs name a server by its id alone, which strangers share and replicas cannot.
        let id = |identity: &str| identity.split_once('@').map(|(id, _)| id.to_owned());
        let stranger = self.is_mariadb() && id(&identity) == id(&read.server);
        if stranger || !self.log_end(read.era).await?.covers(read) {
            return gap("another server answers at this address, with a different history");
        }
        Ok(())
    }
}

/// Where the log ends on the server that answers at this address now.
pub async fn log_end(endpoint: &Endpoint, era: u32) -> Result<Position, Error> {
    Server::connect(endpoint).await?.log_end(era).await
}
