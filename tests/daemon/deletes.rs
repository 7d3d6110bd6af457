//! What delete rules remove, and what they leave.

use rig::{Server, require};

use crate::on_servers;
use crate::shop::{Mode, Shop, U, mysql, rule};

on_servers!(the_keys_of_the_old_row_and_the_new_one_go: each kind of position);
fn the_keys_of_the_old_row_and_the_new_one_go(server: Server, mode: Mode) {
    let shop = Shop::on(
        mysql(server, mode, &[]),
        "",
        &rule("u", "'u:{id}', 'v:{v}'"),
    );
    shop.check(
        "INSERT INTO u VALUES (4, 40)",
        &["u:4", "v:40"],
        &["u:1", "v:0"],
    );
    shop.check(
        "UPDATE u SET v = 41 WHERE id = 4",
        &["u:4", "v:40", "v:41"],
        &["u:1"],
    );
    shop.check(
        "UPDATE u SET v = NULL WHERE id = 4",
        &["u:4", "v:41"],
        &["v:", "v:NULL"],
    );
    shop.check("DELETE FROM u WHERE id = 1", &["u:1", "v:0"], &["u:2"]);
    shop.check("INSERT INTO unmapped VALUES (2)", &[], &["u:2", "v:2"]);
    assert_eq!(
        shop.daemon
            .metric("cachetail_keys_removed_total", &[("rule", "u")]),
        9.0
    );
    assert_eq!(shop.daemon.get("/healthz").unwrap().0, 200);
    assert_eq!(shop.sweeps(), 0.0);
}

#[test]
fn a_rule_takes_lists_and_shards() {
    require!(Server::MySql84, Server::Redis);
    let shop = Shop::start(
        "CREATE DATABASE shop_1; CREATE TABLE shop_1.order_7 LIKE u; CREATE TABLE shop_1.orders LIKE u",
        "[[rules]]\ntable = ['shop.U', 'shop_*.order_*']\nkeys = 'o:{ID}'",
    );
    let writes =
        "INSERT INTO shop_1.order_7 VALUES (7, 0); INSERT INTO shop_1.orders VALUES (8, 0);
        DELETE FROM u WHERE id = 1";
    shop.check(writes, &["o:7", "o:1"], &["o:8"]);
}

#[test]
fn watch_columns_and_where_narrow_what_counts() {
    require!(Server::MySql84, Server::Redis);
    let shop = Shop::start(
        "CREATE TABLE p (id INT, name TEXT, views INT, state VARCHAR(9), price DECIMAL(5,2), gone DATE);
         INSERT INTO p VALUES (1, 'a', 0, 'Live', 10, NULL), (2, 'b', 0, 'draft', 10, NULL)",
        &(rule("p", "'p:{id}'")
            + "watch_columns = ['name']\n\
               where = { state = ['live', 'sale'], price = { not = 0 }, gone = { null = true } }"),
    );
    shop.check("UPDATE p SET views = 1", &[], &["p:1", "p:2"]);
    shop.check("UPDATE p SET name = 'c'", &["p:1"], &["p:2"]);
    shop.check("UPDATE p SET id = 3 WHERE id = 1", &["p:1", "p:3"], &[]);
    shop.check("UPDATE p SET state = 'sale' WHERE id = 2", &["p:2"], &[]);
    shop.check(
        "UPDATE p SET price = IF(id = 2, 0, price), gone = IF(id = 3, NOW(), NULL)",
        &["p:2", "p:3"],
        &[],
    );
    shop.check("UPDATE p SET name = 'd'", &[], &["p:2", "p:3"]);
}

#[test]
fn hash_fields_other_databases_and_java_keys_are_reached() {
    require!(Server::MySql84, Server::Redis);
    let more = "[[rules]]\nname = 'field'\ntable = 'shop.u'\nkeys = 'all'\nhash_field = '{id}'\n\
        [[rules]]\nname = 'java'\ntable = 'shop.u'\nkeys = 'j:{id}'\nkey_encoding = 'jdk'\nredis_db = 5\n";
    let shop = Shop::start("", &format!("{U}{more}"));
    let java = |id: u8| [b"\xac\xed\x00\x05t\x00\x03j:", &[b'0' + id][..]].concat();
    let mut five = shop.redis.connection();
    let mut fill = redis::pipe();
    fill.cmd("SELECT")
        .arg(5)
        .mset(&[(java(1), 0), (java(2), 0), (b"u:1".into(), 0)]);
    fill.exec(&mut five).unwrap();
    shop.redis
        .command::<()>(&["HSET", "all", "1", "a", "2", "b", "total", "2"]);
    let mut left = || {
        let mut keys: Vec<Vec<u8>> = redis::cmd("KEYS").arg("*").query(&mut five).unwrap();
        keys.sort();
        (keys, shop.redis.command::<Vec<String>>(&["HKEYS", "all"]))
    };

    shop.mysql.sql("UPDATE u SET v = 1 WHERE id = 1");
    shop.settle();
    assert_eq!(
        left(),
        (
            vec![b"u:1".into(), java(2)],
            vec!["2".into(), "total".into()]
        )
    );
    shop.mysql.sql("TRUNCATE u");
    shop.settle();
    assert_eq!(left(), (vec![b"u:1".into()], vec!["total".into()]));
}
