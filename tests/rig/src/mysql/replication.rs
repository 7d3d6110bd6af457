//! Making one server the replica of another.

use super::{MySql, Session};
use crate::Server;
use crate::wait::PATIENCE;

struct LogEnd {
    file: String,
    offset: String,
    gtids: String,
}

impl LogEnd {
    fn of(session: &Session) -> Self {
        let status = session.text_rows("SHOW BINARY LOG STATUS").remove(0);
        let [file, offset, gtids] = [0, 1, 4].map(|column| status[column].clone());
        Self {
            file,
            offset,
            gtids,
        }
    }
}

impl MySql {
    /// Replicates all that `source` has logged, by GTID where both servers have them.
    pub fn replicate_from(&self, source: &MySql) {
        let position = if self.server == Server::MariaDb {
            "SOURCE_USE_GTID = slave_pos".to_owned()
        } else if self.has_gtids() && source.has_gtids() {
            "SOURCE_AUTO_POSITION = 1".to_owned()
        } else {
            let (oldest, _) = &source.binlogs()[0];
            format!("SOURCE_LOG_FILE = '{oldest}', SOURCE_LOG_POS = 4")
        };
        self.administer(&format!(
            "STOP REPLICA;
             CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {},
                 SOURCE_USER = 'root', SOURCE_CONNECT_RETRY = 1, {position};
             START REPLICA",
            source.port,
        ));
    }

    /// Sets this server up to replicate what `source` logs from now on, and does not start it.
    /// The two must hold the same rows, and take no writes meanwhile. For MySQL 8.4 and later.
    pub fn point_at_end_of(&self, source: &MySql) {
        self.point_at(source, &LogEnd::of(&source.session()));
    }

    /// Replaces this server's log and the tables of `shop` with a copy of `source`, whose writers
    /// wait for a moment. Sets it up to replicate from there, and does not start it.
    /// For MySQL 8.4 and later.
    pub fn restore_from(&self, source: &MySql) {
        let session = source.session();
        session.sql("FLUSH TABLES WITH READ LOCK; START TRANSACTION WITH CONSISTENT SNAPSHOT");
        let end = LogEnd::of(&session);
        session.sql("UNLOCK TABLES");
        let tables = dump(&session);
        drop(session);

        self.stop_being_replica();
        self.reset_log();
        let session = self.session();
        session.sql(&format!("SET sql_log_bin = 0; {tables}"));
        if !end.gtids.is_empty() {
            session.sql(&format!("SET GLOBAL gtid_purged = '{}'", end.gtids));
        }
        self.point_at(source, &end);
    }

    /// Forgets its source, and what it has received but not applied.
    pub fn stop_being_replica(&self) {
        self.administer("STOP REPLICA; RESET REPLICA ALL");
    }

    /// Removes every binlog, and forgets every GTID.
    pub fn reset_log(&self) {
        self.session().sql(match self.server {
            Server::MySql57 | Server::MySql80 | Server::MariaDb => "RESET MASTER",
            _ => "RESET BINARY LOGS AND GTIDS",
        });
    }

    pub fn stop_replication(&self) {
        self.administer("STOP REPLICA");
    }

    pub fn start_replication(&self) {
        self.administer("START REPLICA");
    }

    /// Waits until this replica has applied all that `source` has logged so far.
    #[track_caller]
    pub fn catch_up_with(&self, source: &MySql) {
        let (file, end) = source.binlogs().pop().expect("a binlog");
        let limit = PATIENCE.as_secs();
        let result = self.administer(&format!("SELECT SOURCE_POS_WAIT('{file}', {end}, {limit})"));
        assert!(
            !matches!(result[0][0].as_str(), "NULL" | "-1"),
            "the replica did not reach {file}:{end}; its status is {:?}",
            self.administer("SHOW REPLICA STATUS"),
        );
    }

    fn point_at(&self, source: &MySql, LogEnd { file, offset, .. }: &LogEnd) {
        let position = match self.has_gtids() {
            true => "SOURCE_AUTO_POSITION = 1".to_owned(),
            false => format!("SOURCE_LOG_FILE = '{file}', SOURCE_LOG_POS = {offset}"),
        };
        self.administer(&format!(
            "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {},
                 SOURCE_USER = 'root', SOURCE_CONNECT_RETRY = 1, {position}",
            source.port,
        ));
    }

    fn has_gtids(&self) -> bool {
        self.session().value("SELECT @@gtid_mode") == "ON"
    }

    /// Runs `statements` in the words that this server knows.
    fn administer(&self, statements: &str) -> Vec<Vec<String>> {
        let statements = match self.server {
            Server::MySql57 | Server::MariaDb => &statements
                .replace("REPLICATION SOURCE", "MASTER")
                .replace("SOURCE", "MASTER")
                .replace("REPLICA", "SLAVE"),
            _ => statements,
        };
        self.session().text_rows(statements)
    }
}

/// Statements that make each table of `shop` anew, with its rows.
fn dump(session: &Session) -> String {
    session.sql("SET group_concat_max_len = 1 << 30");
    let tables = session.text_rows(
        "SELECT table_name, GROUP_CONCAT('QUOTE(`', column_name, '`)' ORDER BY ordinal_position)
         FROM information_schema.columns WHERE table_schema = 'shop' GROUP BY table_name",
    );
    let statements = tables.iter().map(|row| {
        let (table, values) = (&row[0], &row[1]);
        let create = &session.text_rows(&format!("SHOW CREATE TABLE `{table}`"))[0][1];
        let rows = format!("GROUP_CONCAT('(', CONCAT_WS(',', {values}), ')')");
        let insert = match &*session.value(&format!("SELECT {rows} FROM `{table}`")) {
            "NULL" => String::new(),
            rows => format!("; INSERT INTO `{table}` VALUES {rows}"),
        };
        format!("DROP TABLE IF EXISTS `{table}`; {create}{insert}")
    });
    Vec::from_iter(statements).join("; ")
}
