//! Warm-ups, Bloom filters, semaphores and broadcasts.

use std::time::Duration;

use rig::{Java, Server, require, wait_for};

use crate::shop::{self, Shop, U, during, grow, rule};

const TEXT: &str = "action = 'rewrite'\nformat = 'text'\nvalue = '{v}'\n";
const BLOOM: &str = "[[rules]]\nname = 'ids'\ntable = 'shop.u'\naction = 'bloom'\nkeys = ['u:ids']\n\
    value = '{id}'\nexpected_items = 5000\nfalse_positive_rate = 0.03\n";

fn grow_unlogged(shop: &Shop, count: u64) {
    shop.mysql.sql("SET sql_log_bin = 0");
    grow(&shop.mysql, count);
    shop.mysql.sql("SET sql_log_bin = 1");
}

#[test]
fn a_warm_up_during_writes_leaves_no_stale_key() {
    require!(Server::MySql84, Server::Redis);
    let rows = std::env::var("WARM_ROWS").map_or(100_000, |rows| rows.parse().unwrap());
    let shop = Shop::start("", &[U, TEXT, "double_delete = false"].concat());
    grow_unlogged(&shop, rows);
    let (writer, mut random) = (shop.mysql.session(), fastrand::Rng::with_seed(1));
    // Each write aims at the rows that are being warmed. Deletes are the harder case.
    let write = || {
        let front: u64 = shop.redis.command(&["DBSIZE"]);
        let [deleted, updated] = [(); 2].map(|()| front + random.u64(..2000));
        writer.sql(&format!(
            "DELETE FROM u WHERE id = {deleted}; UPDATE u SET v = v + 1 WHERE id = {updated}"
        ));
    };
    let output = during(write, || shop.daemon.cli(&["warm", "--rate", "1000000"]));
    assert_eq!(output.code, 0, "{}", output.stderr);
    shop.settle();

    let text = |cell: &Option<Vec<u8>>| String::from_utf8(cell.clone().unwrap()).unwrap();
    let mut cached = 0;
    for chunk in shop
        .mysql
        .rows("SELECT CONCAT('u:', id), v FROM u")
        .chunks(10_000)
    {
        let keys: Vec<_> = chunk.iter().map(|row| text(&row[0])).collect();
        let values: Vec<Option<String>> = redis::cmd("MGET")
            .arg(&keys)
            .query(&mut shop.redis.connection())
            .unwrap();
        for (row, value) in chunk
            .iter()
            .zip(values)
            .filter_map(|(row, value)| Some((row, value?)))
        {
            assert_eq!(value, text(&row[1]), "{}", text(&row[0]));
            cached += 1;
        }
    }
    assert_eq!(shop.redis.count(), cached, "keys of deleted rows are left");
    assert!(cached as u64 > rows / 2);
}

#[test]
fn a_warm_up_fills_each_kind_of_rule_and_opens_the_latch() {
    require!(Server::MySql84, Server::Redis, Server::Redisson4);
    let pairs = "CREATE TABLE p (a INT, b VARCHAR(9), PRIMARY KEY (b, a));
        INSERT INTO p SELECT x.id, CONCAT('k', y.id) FROM u x, u y; CREATE TABLE bare SELECT id FROM u";
    let rules = [
        rule("p", "'p:{a}:{b}'")
            + "action = 'rewrite'\nformat = 'hash'\nttl = 'none'\nwhere = { a = [1, 2] }\n",
        rule("u", "'u:{id}'")
            + "action = 'refresh'\nquery = 'SELECT v FROM shop.u WHERE id = :id'\n",
        rule("bare", "'bare:{id}'") + "action = 'rewrite'\n",
    ];
    let shop = Shop::start(pairs, &rules.concat());
    let java = Java::start(Server::Redisson4, &shop.redis);
    shop.redis.fill(["u:3"]);
    std::thread::scope(|scope| {
        let warming = scope.spawn(|| {
            shop.daemon
                .cli(&["warm", "--latch", "ready", "--rate", "4"])
        });
        wait_for("the latch", || shop.redis.has("ready"));
        java.ask("await ready");
        assert_eq!(shop.redis.count(), 6 + 3 + 3);
        assert_eq!(warming.join().unwrap().code, 0);
    });
    let ttl = |key| shop.redis.command::<i64>(&["TTL", key]);
    assert!(ttl("p:2:k3") == -1 && ttl("u:1") > 3000);
    assert_eq!(
        shop.redis.command::<Vec<String>>(&["MGET", "u:1", "u:3"]),
        [r#"{"v":0}"#, "cached"]
    );
}

#[test]
fn redisson_finds_every_id_whatever_happens_to_the_filter() {
    require!(Server::MySql84, Server::Redis, Server::Redisson4);
    let mut shop = Shop::start(
        "",
        &[
            BLOOM,
            &rule("u", "'u:{id}', 'u:{v|hex|any}'"),
            "patterns = 'u:*'",
        ]
        .concat(),
    );
    let java = Java::start(Server::Redisson4, &shop.redis);
    let found = |first: u64, end: u64| {
        java.ask(&format!("bloom-contains u:ids long {first} {end}"))
            .parse::<u64>()
            .unwrap()
    };
    let fills = |shop: &Shop| shop.daemon.metric("cachetail_fills_total", &[]);
    wait_for("the first fill", || fills(&shop) == 1.0);
    grow(&shop.mysql, 4000);
    shop.mysql.sql("DELETE FROM u WHERE id = 1");
    shop.settle();
    assert_eq!((found(1, 4001), fills(&shop)), (4000, 1.0));

    // Rows that the log does not name, in a replay.
    shop.daemon.kill();
    shop.mysql.sql(
        "SET binlog_format = STATEMENT; INSERT INTO u SELECT id + 4000, 0 FROM u WHERE id <= 1001",
    );
    shop.daemon.start();
    shop.settle();
    assert_eq!(found(4002, 5002), 1000);

    for lost in ["u:ids", "{u:ids}:config"] {
        let before = fills(&shop);
        shop.redis.command::<()>(&["DEL", lost]);
        wait_for("another fill", || fills(&shop) > before);
        assert_eq!(found(2, 4001) + found(4002, 5002), 4999);
    }
    assert!((240..360).contains(&found(10_000, 20_000)));
    assert_eq!(shop.daemon.cli(&["check"]).code, 0);
    assert_eq!(shop.daemon.cli(&["sweep", "ids"]).code, 1);
}

#[test]
fn check_notices_a_filter_of_another_codec() {
    require!(Server::MySql84, Server::Redis, Server::Redisson4);
    let mut shop = Shop::start("", U);
    shop.daemon.terminate();
    let java = Java::start(Server::Redisson4, &shop.redis);
    java.ask("bloom-create u:ids 5000 0.03");
    java.ask("bloom-add u:ids jdk 1 4");
    shop.daemon.write_config(&shop::config(
        &shop.mysql.url(),
        &shop::url(&shop.redis),
        BLOOM,
    ));
    let output = shop.daemon.cli(&["check"]);
    assert!(
        output.code == 1 && output.stdout.contains("the codecs differ"),
        "{}",
        output.stdout
    );
}

#[test]
fn a_query_takes_a_permit_and_a_kill_loses_none() {
    require!(Server::MySql84, Server::Redis, Server::Redisson4);
    let refresh = "action = 'refresh'\nsemaphore = 'load'\n\
        query = \"SELECT v, GET_LOCK('gate', 20), RELEASE_LOCK('gate') FROM shop.u WHERE id = :id\"";
    let mut shop = Shop::start("", &[U, refresh].concat());
    let (java, gate) = (
        Java::start(Server::Redisson4, &shop.redis),
        shop.mysql.session(),
    );
    java.ask("set-permits load 3");
    java.ask("acquire load");
    gate.sql("DO GET_LOCK('gate', 60)");
    shop.mysql.sql("UPDATE u SET v = 1");
    let waiting = || {
        gate.value("SELECT COUNT(*) FROM information_schema.processlist WHERE state = 'User lock'")
    };
    wait_for("two of the three queries", || {
        waiting() == "2" && java.ask("permits load") == "0"
    });
    for _ in 0..2 {
        shop.daemon.kill();
        shop.daemon.start();
        wait_for("the permits", || java.ask("permits load") == "2");
    }
    gate.sql("DO RELEASE_LOCK('gate')");
    wait_for("a refresh", || {
        shop.after("UPDATE u SET v = v + 1", "u:1").is_some()
    });
    assert_eq!(java.ask("permits load"), "2");
}

#[test]
fn keys_are_broadcast_after_both_passes_and_a_marker_after_a_sweep() {
    require!(Server::MySql84, Server::Redis);
    let shop = Shop::start("", &[U, "broadcast = 'changes'"].concat());
    let mut connection = shop.redis.connection();
    let mut channel = connection.as_pubsub();
    channel.subscribe("changes").unwrap();
    channel
        .set_read_timeout(Some(Duration::from_secs(30)))
        .unwrap();
    let mut next = || {
        channel
            .get_message()
            .unwrap()
            .get_payload::<String>()
            .unwrap()
    };
    shop.redis.fill(["u:2"]);
    shop.mysql.sql("UPDATE u SET v = 1 WHERE id = 2");
    assert_eq!(
        (next(), shop.redis.has("u:2"), next()),
        ("u:2".into(), false, "u:2".into())
    );
    shop.mysql.sql("TRUNCATE u");
    assert_eq!(next(), "*");
}

#[test]
fn a_warm_up_asks_once_for_a_key_that_many_rows_share() {
    require!(Server::MySql84, Server::Redis);
    let refresh = "action = 'refresh'\nquery = 'SELECT COUNT(*) AS n FROM shop.u'";
    let shop = Shop::start("", &(rule("u", "'count'") + refresh));
    grow_unlogged(&shop, 900);
    let executed = || {
        let sql = "SELECT variable_value FROM performance_schema.global_status
            WHERE variable_name = 'Questions'";
        shop.mysql.value(sql).parse::<u64>().unwrap()
    };
    let before = executed();
    assert_eq!(shop.daemon.cli(&["warm"]).code, 0);
    assert!(executed() - before < 900);
    assert_eq!(
        shop.redis.command::<String>(&["GET", "count"]),
        r#"{"n":900}"#
    );
}

#[test]
fn a_filter_is_filled_again_when_its_rule_takes_in_more_rows() {
    require!(Server::MySql84, Server::Redis, Server::Redisson4);
    let only = |ids| format!("{BLOOM}where = {{ id = {ids} }}");
    let mut shop = Shop::start("", &only("[1]"));
    let java = Java::start(Server::Redisson4, &shop.redis);
    let holds = |count| {
        wait_for("a fill", || shop.redis.has("{u:ids}:config"));
        wait_for("the ids", || {
            java.ask("bloom-contains u:ids long 1 4") == count
        });
    };
    let config = |ids| shop::config(&shop.mysql.url(), &shop::url(&shop.redis), &only(ids));
    holds("1");
    shop.daemon.write_config(&config("[1, 2]"));
    holds("2");
    shop.daemon.kill();
    shop.daemon.write_config(&config("[1, 2, 3]"));
    shop.daemon.start();
    holds("3");
}

#[test]
fn a_warm_up_leaves_the_daemon_its_permits() {
    require!(Server::MySql84, Server::Redis);
    let refresh = "action = 'refresh'\nsemaphore = 'load'\n\
        query = \"SELECT GET_LOCK('gate', 20), RELEASE_LOCK('gate')\"\n";
    let rules = [U, refresh, &rule("unmapped", "'other:{v}'"), TEXT].concat();
    let shop = Shop::start("", &rules);
    let (gate, permits) = (shop.mysql.session(), || {
        shop.redis.command::<u64>(&["GET", "load"])
    });
    shop.redis.command::<()>(&["SET", "load", "1"]);
    gate.sql("DO GET_LOCK('gate', 60)");
    shop.mysql.sql("UPDATE u SET v = 1 WHERE id = 1");
    wait_for("the permit", || permits() == 0);
    assert_eq!(shop.daemon.cli(&["warm", "unmapped"]).code, 0);
    assert_eq!(permits(), 0);
}

#[test]
fn a_warm_up_does_not_lengthen_the_life_of_a_value_that_it_did_not_write() {
    require!(Server::MySql84, Server::Redis);
    let hash = "[[rules]]\nname = 'h'\ntable = 'shop.u'\nkeys = 'h:{id}'\naction = 'rewrite'\n\
        format = 'hash'\nttl = 'none'\n";
    let shop = Shop::start("INSERT INTO u VALUES (4, 0)", &[U, TEXT, hash].concat());
    let stale: [&[&str]; 5] = [
        &["SET", "u:1", "stale"],
        &["HSET", "u:2", "v", "0"],
        &["HSET", "h:1", "id", "1", "v", "stale"],
        &["HSET", "h:2", "id", "2", "v", "0", "dropped", "0"],
        &["SET", "h:3", "stale"],
    ];
    for write in stale {
        shop.redis.command::<()>(write);
        shop.redis.command::<()>(&["EXPIRE", write[1], "29"]);
    }
    assert_eq!(shop.daemon.cli(&["warm"]).code, 0);
    let ttl = |key| shop.redis.command::<i64>(&["TTL", key]);
    for key in stale.map(|write| write[1]) {
        assert!(ttl(key) != -1 && ttl(key) < 30, "{key}: {}", ttl(key));
    }
    assert!(ttl("u:4") > 3000 && ttl("h:4") == -1);
}
