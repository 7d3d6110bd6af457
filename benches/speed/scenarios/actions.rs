//! The actions that do more than delete.

use redis::{Cmd, SetExpiry, SetOptions};

use crate::cache::Goal;
use crate::contender::Cachetail;
use crate::limits::redis_alone;
use crate::report;
use crate::stage::{Stage, rule};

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
    let rewrite = race("action = 'rewrite'", Goal::Written, &backlog);
    let value: Vec<u8> = stage.redis.command(&["GET", "product:9999"]);
    let an_hour = || SetOptions::default().with_expiration(SetExpiry::PX(3_600_000));
    let sets = backlog
        .key_names()
        .map(|key| Cmd::set_options(key, &value, an_hour()));
    let alone = redis_alone(stage, &backlog, Goal::Written, sets);
    report::limit("Redis alone, taking the same SETs", alone, 1.0);
    report::run("rewrite as JSON", rewrite, rewrite.rate / alone);

    let run = race(REFRESH, Goal::Written, &stage.products(30_000));
    report::run("refresh of distinct keys", run, run.rate / alone);
    let run = race(LOCK, Goal::Gone, &stage.products(60_000));
    report::run("delete under a read-write lock", run, run.rate / alone);
}
