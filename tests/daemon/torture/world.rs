//! The servers and daemons under torture.

use std::time::Duration;

use rig::{Daemon, MySql, Proxy, RabbitMq, Redis, Sentinel, Server, wait_up_to};

use super::Plan;
use super::views::TABLES;
use crate::shop::{self, Mode};

pub struct World {
    /// A leader and a standby, or the bare loop.
    pub daemons: Vec<Daemon>,
    pub source: MySql,
    pub replica: MySql,
    pub redis: Sentinel,
    pub broker: Option<RabbitMq>,
    /// The daemons' way to the source.
    pub link: Proxy,
    /// The way to Redis's primary for those that do not ask the sentinel.
    pub front: Proxy,
    pub is_bare_loop: bool,
    /// Goes into the daemons' file, to give a reload something to do.
    pub edition: u32,
}

/// Keys that no rule names, some of them much like those that one does.
pub fn foreign_keys() -> impl Iterator<Item = String> {
    let prefixes = [
        "session:",
        "items:",
        "item:views:",
        "app:item:",
        "sum:of:",
        "pages:1:",
    ];
    (0..200).flat_map(move |id| prefixes.map(|prefix| format!("{prefix}{id}")))
}

impl World {
    /// The seed's two lowest bits choose GTIDs, and RabbitMQ or SQLite for the retries.
    pub fn start(plan: &Plan) -> Self {
        let mode = [Mode::Stock, Mode::Full][plan.seed as usize & 1];
        let [source, replica] = [(); 2].map(|()| shop::mysql(Server::MySql84, mode, &[]));
        let source = shop::with_tables(source);
        source.sql(TABLES);
        // Up to two seconds, so more than the double-delete delay.
        replica.sql("CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 2");
        replica.replicate_from(&source);
        let redis = Sentinel::start(Server::Redis);
        redis.primary().fill(foreign_keys());
        redis.primary().command::<()>(&["WAIT", "1", "20000"]);
        redis.nodes.iter().for_each(Redis::save);
        replica.catch_up_with(&source);
        let mut world = Self {
            daemons: Vec::new(),
            link: Proxy::to(source.port()),
            front: Proxy::to(redis.primary().port()),
            broker: (plan.seed & 2 == 0).then(|| RabbitMq::start(Server::RabbitMq4)),
            is_bare_loop: plan.is_bare_loop,
            edition: 0,
            source,
            replica,
            redis,
        };
        for _ in 0..if plan.is_bare_loop { 1 } else { 2 } {
            let mut daemon = Daemon::new(&plan.binary, &world.config());
            match plan.is_bare_loop {
                true => daemon.spawn(),
                false => daemon.start(),
            }
            world.daemons.push(daemon);
        }
        world
    }

    pub fn config(&self) -> String {
        if self.is_bare_loop {
            // It saves no position, so it starts at the end.
            let (file, offset) = shop::log_end(&self.source);
            let (mysql, redis) = (self.link.port(), self.front.port());
            return format!(
                "peer=bare loop\ntable=item\nmysql={mysql}\nredis={redis}\nfile={file}\noffset={offset}"
            );
        }
        let broker = self.broker.as_ref().map(RabbitMq::url);
        let rest = [
            format!("replicas = ['{}']", self.replica.url()),
            broker.map_or(String::new(), |url| format!("[rabbitmq]\nurl = '{url}'")),
            format!("[retry]\ndelays = {:?}", ["2s"; 30]),
            include_str!("rules.toml").into(),
            shop::rule("item", &format!("'edition-{}:{{id}}'", self.edition)),
        ];
        let redis = format!(
            "sentinel = {{ urls = {:?}, service = 'cache' }}",
            self.redis.urls()
        );
        shop::config(
            &self.source.url_at(self.link.port()),
            &redis,
            &rest.join("\n"),
        )
    }

    /// Waits until the replica and the leader's saved position have passed every change.
    pub fn catch_up(&self) {
        self.source.sql("INSERT INTO unmapped VALUES (0)");
        let end = shop::log_end(&self.source);
        self.replica.catch_up_with(&self.source);
        wait_up_to(Duration::from_secs(120), "the saved position", || {
            self.is_bare_loop || self.daemons.iter().any(|daemon| shop::saved(daemon) >= end)
        });
    }
}
