//! Commits that are in the binlog but not yet visible: semi-sync replication, waiting for an
//! acknowledgement that never comes.

use std::sync::Mutex;
use std::time::Duration;

use super::Session;
use crate::Server;

#[derive(Default)]
pub struct Stall {
    /// While commits are stalled, what this server's semi-sync variables start with.
    prefix: Mutex<Option<String>>,
}

impl Stall {
    pub fn set(&self, server: Server, session: &Session, duration: Duration) {
        let role = match server {
            Server::MySql57 | Server::MariaDb => "master",
            _ => "source",
        };
        let prefix = format!("rpl_semi_sync_{role}");
        let variables = session.rows(&format!("SHOW VARIABLES LIKE '{prefix}_enabled'"));
        if variables.is_empty() {
            session.rows(&format!(
                "SET sql_log_bin = 0; INSTALL PLUGIN {prefix} SONAME 'semisync_{role}.so'"
            ));
        }

        let mut current = self.prefix.lock().unwrap();
        session.rows(&format!(
            "SET GLOBAL {prefix}_enabled = OFF;
             SET GLOBAL {prefix}_wait_point = AFTER_SYNC;
             SET GLOBAL {prefix}_timeout = {};
             SET GLOBAL {prefix}_enabled = {}",
            duration.as_millis(),
            !duration.is_zero(),
        ));
        *current = (!duration.is_zero()).then_some(prefix);
    }

    /// After one wait has timed out, the server waits no more until semi-sync is switched on anew.
    pub fn renew(&self, session: &Session) {
        if let Some(prefix) = &*self.prefix.lock().unwrap()
            && session.text_rows(&format!("SHOW STATUS LIKE '{prefix}_status'"))[0][1] == "OFF"
        {
            session.rows(&format!(
                "SET GLOBAL {prefix}_enabled = OFF; SET GLOBAL {prefix}_enabled = ON"
            ));
        }
    }
}
