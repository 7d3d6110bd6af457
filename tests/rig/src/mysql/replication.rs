//! Making one server the replica of another.

use super::MySql;
use crate::Server;
use crate::wait::PATIENCE;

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
