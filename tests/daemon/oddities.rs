//! Tables and statements that are logged in ways of their own.

use rig::{MySql, Server, require};

use crate::on_servers;
use crate::shop::{Mode, Shop, U, U_KEYS, mysql, rule};

#[test]
fn the_history_of_a_system_versioned_table_is_not_its_rows() {
    require!(Server::MariaDb, Server::Redis);
    let watching = |table| rule(table, &format!("'{table}:{{id}}'")) + "watch_columns = ['v']\n";
    let shop = Shop::on(
        MySql::start(Server::MariaDb),
        "ALTER TABLE u ADD SYSTEM VERSIONING;
         CREATE TABLE c (uid INT, FOREIGN KEY (uid) REFERENCES u (id) ON DELETE CASCADE);
         CREATE TABLE t (
             b TIMESTAMP(6) AS ROW START, e TIMESTAMP(6) AS ROW END, id INT PRIMARY KEY, v INT,
             PERIOD FOR SYSTEM_TIME (b, e)) WITH SYSTEM VERSIONING;
         INSERT INTO c VALUES (1); INSERT INTO t (id) VALUES (1), (2)",
        &[watching("u"), watching("t"), rule("c", "'c:{uid}'")].concat(),
    );
    // These are logged as updates that change no column of the user's.
    shop.check("DELETE FROM u WHERE id = 1", &["u:1", "c:1"], &["u:2"]);
    shop.check("DELETE FROM t WHERE id = 1", &["t:1"], &["t:2"]);
    shop.check("INSERT INTO t (id) VALUES (3)", &["t:3"], &["t:2"]);
    shop.check(
        "SET system_versioning_alter_history = KEEP; ALTER TABLE u ADD w TEXT, ADD UNIQUE (w);
         UPDATE u SET v = 1 WHERE id = 2",
        &["u:2"],
        &["u:3"],
    );
    // This also logs the old row as an insert.
    shop.check("UPDATE u SET w = 'a' WHERE id = 3", &[], &U_KEYS);
    shop.check("DELETE FROM u WHERE id = 3", &["u:3"], &["u:2"]);
    assert_eq!(shop.sweeps(), 0.0);
}

on_servers!(rare_statements_leave_no_stale_key:
    mysql_5_7 = MySql57 Stock, mysql_8_4 = MySql84 Stock, mariadb = MariaDb Stock);
fn rare_statements_leave_no_stale_key(server: Server, mode: Mode) {
    let mut shop = Shop::on(
        mysql(server, mode, &["--secure-file-priv="]),
        "CREATE TABLE g (id INT PRIMARY KEY, v INT, twice INT AS (2 * v) VIRTUAL);
         CREATE TABLE j (doc JSON);
         INSERT INTO j VALUES (JSON_OBJECT('aa', REPEAT('z', 70000), 'bb', 'gone', 'cc', 123456));
         CREATE TABLE p (id INT) PARTITION BY LIST (id) (PARTITION a VALUES IN (1, 2));
         INSERT INTO g (id, v) VALUES (1, 1); INSERT INTO p VALUES (2)",
        &[
            U,
            &rule("g", "'g:{twice}'"),
            &rule("j", "'j:{doc|any}'"),
            &rule("p", "'p:{id}'"),
            &rule("copy", "'copy:{id}'"),
        ]
        .concat(),
    );
    shop.check("UPDATE g SET v = 2", &["g:2", "g:4"], &["g:6"]);
    shop.check("DELETE FROM g", &["g:4"], &["g:6"]);
    shop.check(
        "UPDATE j SET doc = JSON_REMOVE(doc, '$.bb'); UPDATE j SET doc = JSON_SET(doc, '$.aa', 's')",
        &[r#"j:{"aa": "s", "cc": 123456}"#],
        &["j:{}"],
    );
    if server == Server::MariaDb {
        let sequence = "CREATE SEQUENCE s NOCACHE; UPDATE u SET v = NEXTVAL(s) WHERE id = 1;
            ALTER SEQUENCE s RESTART 5; DROP SEQUENCE s";
        shop.check(sequence, &["u:1"], &["u:2"]);
    }
    assert_eq!(shop.sweeps(), 0.0);
    shop.check("CREATE TABLE copy SELECT * FROM u", &["copy:1"], &["u:1"]);
    shop.check(
        "ALTER TABLE p REORGANIZE PARTITION a INTO (PARTITION a VALUES IN (1))",
        &["p:2"],
        &["u:1"],
    );
    assert_eq!(shop.mysql.value("SELECT COUNT(*) FROM p"), "0");

    let file = shop.daemon.dir().join("rows");
    std::fs::write(&file, "1\t9\n").unwrap();
    let load = format!(
        "SET binlog_format = STATEMENT; LOAD DATA INFILE {file:?} REPLACE INTO TABLE u;
         SET binlog_format = ROW"
    );
    shop.check(&load, &U_KEYS, &["session:1"]);
    assert!(shop.daemon.log().contains("logged as a statement"));

    // Migrations leave a view under the old name, and our grants do not show views.
    shop.check_while_down(
        "RENAME TABLE copy TO moved; CREATE VIEW copy AS SELECT * FROM moved;
         UPDATE u SET v = 2 WHERE id = 2",
        &["copy:1", "u:2"],
        &["u:1"],
    );
}

#[test]
fn gtids_can_be_switched_on_and_off_online() {
    require!(Server::MySql84, Server::Redis);
    let mut shop = Shop::start("SET GLOBAL enforce_gtid_consistency = ON", U);
    let switch = |shop: &Shop, modes: [&str; 3]| {
        for mode in modes {
            let sql = format!("SET GLOBAL gtid_mode = {mode}; UPDATE u SET v = v + 1");
            shop.check(&sql, &U_KEYS, &["session:1"]);
        }
    };
    switch(&shop, ["OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"]);
    assert_eq!(shop.sweeps(), 0.0);
    shop.check_while_down("DO 0", &[], &U_KEYS);
    switch(&shop, ["ON_PERMISSIVE", "OFF_PERMISSIVE", "OFF"]);
    shop.check_while_down("UPDATE u SET v = 0 WHERE id = 1", &["u:1"], &["u:2"]);
}
