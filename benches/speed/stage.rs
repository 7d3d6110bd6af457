//! What the scenarios share: the servers, the table `product`, its two backlogs and the peers.

use std::cell::{OnceCell, RefCell};
use std::process::{Command, Stdio};

use rig::{Daemon, MySql, Redis, Server};

use crate::Options;
use crate::backlog::Backlog;
use crate::cache::Cache;
use crate::chart::Panel;
use crate::contender::Peer;

pub struct Stage {
    pub mysql: MySql,
    pub redis: Redis,
    pub peers: Vec<Peer>,
    pub panels: RefCell<Vec<Panel>>,
    pub quick: bool,
    binary: String,
    bulk: OnceCell<Backlog>,
    single: OnceCell<Backlog>,
}

pub const PRODUCTS: u64 = 1_000_000;

/// A rule that deletes `<table>:<id>`.
pub fn rule(table: &str) -> String {
    format!("[[rules]]\ntable = 'shop.{table}'\nkeys = ['{table}:{{id}}']\n")
}

impl Stage {
    pub fn new(options: &Options) -> Self {
        // These only shorten the writing of backlogs.
        let flags = [
            "--innodb-buffer-pool-size=2G",
            "--innodb-redo-log-capacity=1G",
            "--innodb-flush-log-at-trx-commit=0",
        ];
        let stage = Self {
            mysql: MySql::start_with(Server::MySql84, &flags),
            redis: Redis::start(),
            peers: if options.no_peers { vec![] } else { peers() },
            panels: RefCell::default(),
            quick: options.quick,
            binary: options.binary.clone(),
            bulk: OnceCell::new(),
            single: OnceCell::new(),
        };
        let thousands = stage.scaled(PRODUCTS) / 1000;
        stage.set_up(include_str!("product.sql"));
        stage.set_up(&format!("CALL add_products({thousands})"));
        stage
    }

    /// The size to use in place of `full`.
    pub fn scaled(&self, full: u64) -> u64 {
        if self.quick { full / 10 } else { full }
    }

    /// Runs statements that stay out of the binlog.
    pub fn set_up(&self, statements: &str) {
        let session = self.mysql.session();
        session.sql(&format!("SET sql_log_bin = 0; {statements}"));
    }

    /// Runs `statement` so many times, with 0, 1, 2 and so on for its `?`.
    pub fn repeat(&self, times: u64, statement: &str) {
        let call = format!("CALL repeatedly({times}, \"{statement}\")");
        self.mysql.sql(&call);
    }

    /// Updates the first `rows` rows of `table`, 1,000 in each transaction.
    pub fn update_in_bulk(&self, table: &str, rows: u64) {
        let update = format!(
            "UPDATE thousand STRAIGHT_JOIN {table} ON id = ? * 1000 + n SET stock = stock + 1"
        );
        self.repeat(rows / 1000, &update);
    }

    /// A backlog of updates to so many products, 1,000 in each transaction.
    pub fn products(&self, rows: u64) -> Backlog {
        let rows = self.scaled(rows).next_multiple_of(1000);
        Backlog::record(self, &rule("product"), "product", rows, || {
            self.update_in_bulk("product", rows);
        })
    }

    /// The same with one in each transaction.
    pub fn products_one_by_one(&self, rows: u64) -> Backlog {
        let rows = self.scaled(rows);
        Backlog::record(self, &rule("product"), "product", rows, || {
            self.repeat(rows, "UPDATE product SET stock = stock + 1 WHERE id = ?");
        })
    }

    pub fn bulk(&self) -> &Backlog {
        self.bulk.get_or_init(|| self.products(PRODUCTS))
    }

    pub fn single(&self) -> &Backlog {
        self.single
            .get_or_init(|| self.products_one_by_one(400_000))
    }

    pub fn cache(&self) -> Cache<'_> {
        Cache::One(&self.redis)
    }

    /// A daemon that has not been started. `rest` follows `[mysql]` in its file.
    pub fn daemon(&self, cache: Cache, rest: &str) -> Daemon {
        let (redis, mysql) = (cache.setting(), self.mysql.url());
        let config = format!("[redis]\n{redis}\n[mysql]\nurl = '{mysql}'\n{rest}");
        Daemon::new(&self.binary, &config)
    }

    /// A daemon that follows the end of the log, with an empty Redis.
    pub fn following(&self, rest: &str) -> Daemon {
        self.cache().empty();
        let mut daemon = self.daemon(self.cache(), rest);
        daemon.start();
        daemon
    }

    pub fn log_end(&self) -> (String, u64) {
        let status = self.mysql.rows("SHOW BINARY LOG STATUS").remove(0);
        let text = |column: usize| String::from_utf8(status[column].clone().unwrap()).unwrap();
        (text(0), text(1).parse().unwrap())
    }
}

fn peers() -> Vec<Peer> {
    let mut build = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/build"));
    let built = build.stderr(Stdio::inherit()).output().unwrap();
    assert!(built.status.success(), "no peers; --no-peers does without");
    let program = String::from_utf8(built.stdout).unwrap();
    let peer = |name| Peer::start(name, program.trim());
    ["bare loop", "canal", "Debezium"].map(peer).into()
}
