//! The actions that do more than delete, and the warm-up.

use std::time::Instant;

use redis::{Cmd, SetExpiry, SetOptions};

use crate::cache::Goal;
use crate::contender::Cachetail;
use crate::limits::redis_alone;
use crate::report::{self, count};
use crate::stage::{PRODUCTS, Stage, rule};

const REWRITE: &str = "action = 'rewrite'";
const REFRESH: &str = "action = 'refresh'\nquery = 'SELECT * FROM shop.product WHERE id = :id'";
const LOCK: &str = "lock = { name = '{{product:{id}}}:lock', kind = 'read-write' }";

pub fn run(stage: &Stage) {
    report::runs("Actions, 1,000 rows a transaction", "of Redis alone");
    let race = |settings: &str, goal, backlog: &_| {
        let mut cachetail = Cachetail::new(stage, rule("product") + settings);
        cachetail.goal = goal;
        cachetail.race(backlog)
    };

    let backlog = stage.products(400_000);
    // One SET a key, as Redis alone gets. With a second pass, this many values would not fit the
    // memory for waiting operations, and some of the keys would end up deleted.
    let once = format!("{REWRITE}\ndouble_delete = false");
    let rewrite = race(&once, Goal::Written, &backlog);
    let value: Vec<u8> = stage.redis.command(&["GET", "product:9999"]);
    let an_hour = || SetOptions::default().with_expiration(SetExpiry::PX(3_600_000));
    let sets = backlog
        .key_names()
        .map(|key| Cmd::set_options(key, &value, an_hour()));
    let alone = redis_alone(stage, &backlog, Goal::Written, sets);
    report::limit("Redis alone, taking the same SETs", alone, 1.0);
    report::run("rewrite as JSON, once", rewrite, rewrite.rate / alone);

    let run = race(REFRESH, Goal::Written, &stage.products(30_000));
    report::run("refresh of distinct keys", run, run.rate / alone);
    let run = race(LOCK, Goal::Gone, &stage.products(60_000));
    report::run("delete under a read-write lock", run, run.rate / alone);
}

/// Times the whole command, start-up included.
pub fn warm(stage: &Stage) {
    let rows = stage.scaled(PRODUCTS);
    report::table(
        &format!("Warm-up of {} rows", count(rows as f64)),
        &["rows/s"],
    );
    let (daemon, began) = (
        stage.following(&(rule("product") + REWRITE)),
        Instant::now(),
    );
    let output = daemon.cli(&["warm", "--rate", "1000000000"]);
    let rate = rows as f64 / began.elapsed().as_secs_f64();
    assert_eq!(output.code, 0, "{}", output.stderr);
    assert_eq!(stage.redis.count() as u64, rows);
    report::row("rewrite as JSON, unpaced", &[count(rate)]);
}
