//! More servers, more tables and more rules, each against the plainest set-up.

use rig::{Cluster, MySql, Redis, Server};

use crate::backlog::Backlog;
use crate::cache::Cache;
use crate::contender::{Cachetail, race_in_turn};
use crate::report;
use crate::stage::{Stage, rule};

const SHARDS: u64 = 1024;

pub fn topologies(stage: &Stage) {
    report::runs("Topologies, 1,000 rows a transaction", "of one Redis");
    let (backlog, rule) = (stage.bulk(), rule("product"));
    let plain = Cachetail::new(stage, &rule).race(backlog);
    report::run("one Redis", plain, 1.0);

    let cluster = Cluster::start(Server::Redis, 0);
    cluster.fill(backlog.key_names());
    cluster.nodes.iter().for_each(Redis::save);
    let mut cachetail = Cachetail::new(stage, &rule);
    cachetail.cache = Cache::Cluster(&cluster);
    let run = cachetail.race(backlog);
    report::run("Cluster of three primaries", run, run.rate / plain.rate);
    drop(cluster);

    // The daemon asks a replica only for its position, so this one begins at the end of the log.
    let replica = MySql::start(Server::MySql84);
    let (port, (file, offset)) = (stage.mysql.port(), stage.log_end());
    replica.sql(&format!(
        "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port},
             SOURCE_USER = 'root', SOURCE_LOG_FILE = '{file}', SOURCE_LOG_POS = {offset};
         START REPLICA"
    ));
    replica.catch_up_with(&stage.mysql);
    let mut cachetail = Cachetail::new(stage, format!("replicas = ['{}']\n{rule}", replica.url()));
    cachetail.with_standby = true;
    let run = cachetail.race(backlog);
    report::run("a listed replica and a standby", run, run.rate / plain.rate);
}

pub fn shards(stage: &Stage) {
    let rows_each = stage.scaled(250);
    stage.set_up("CREATE TABLE spare SELECT * FROM product LIMIT 1; UPDATE spare SET id = -1");
    for shard in 0..SHARDS {
        let ids = format!("thousand STRAIGHT_JOIN product ON id = n * {SHARDS} + {shard}");
        stage.set_up(&format!(
            "CREATE TABLE shard_{shard} (PRIMARY KEY (id))
             SELECT product.* FROM {ids} WHERE n < {rows_each};
             INSERT INTO shard_{shard} SELECT * FROM spare"
        ));
    }
    let rule_on =
        |table: &str| format!("[[rules]]\ntable = '{table}'\nkeys = ['product:{{id}}']\n");
    let one_rule = rule_on("shop.shard_*");
    let rules = (0..SHARDS).map(|shard| rule_on(&format!("shop.shard_{shard}")));
    let many_rules: String = rules.collect();
    let compare = |title, plain: &Backlog, sharded: &Backlog| {
        report::runs(title, "of one table");
        let [plain, one, many] = race_in_turn([
            (Cachetail::new(stage, rule("product")), plain),
            (Cachetail::new(stage, &one_rule), sharded),
            (Cachetail::new(stage, &many_rules), sharded),
        ]);
        report::run("one rule, one table", plain, 1.0);
        report::run("one rule, 1,024 tables", one, one.rate / plain.rate);
        report::run("1,024 rules, 1,024 tables", many, many.rate / plain.rate);
    };
    let update =
        |shard, ids: &str| format!("UPDATE shard_{shard} SET stock = stock + 1 WHERE id {ids};");
    // A table's first change makes its plan, once. These changes have no cached key, so are untimed.
    let introduce = || {
        let change = |shard| update(shard, "= -1");
        stage
            .mysql
            .sql(&(0..SHARDS).map(change).collect::<String>());
    };

    let rows = rows_each * SHARDS;
    let bulk = Backlog::record(stage, &one_rule, "product", rows, || {
        introduce();
        for first in (0..SHARDS).step_by(4) {
            let updates = [0, 1, 2, 3].map(|nth| update(first + nth, ">= 0")).concat();
            stage.mysql.sql(&format!("BEGIN; {updates} COMMIT"));
        }
    });
    compare(
        "Shards, 1,000 rows a transaction",
        &stage.products(250 * SHARDS),
        &bulk,
    );

    let single = Backlog::record(stage, &one_rule, "product", rows, || {
        introduce();
        for first in (0..rows).step_by(SHARDS as usize / 2) {
            let ids = first..first + SHARDS / 2;
            let updates = ids.map(|id| update(id % SHARDS, &format!("= {id}")));
            stage.mysql.sql(&updates.collect::<String>());
        }
    });
    compare("Shards, 1 row a transaction", stage.single(), &single);
}
