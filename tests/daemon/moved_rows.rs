//! Statements that move rows without logging them, in the forms that each server accepts.

use rig::{Server, require};

use crate::on_servers;
use crate::shop::{Mode, Shop, mysql, rule};

const TABLES: &str = "CREATE TABLE p (id INT PRIMARY KEY) PARTITION BY RANGE (id)
        (PARTITION lo VALUES LESS THAN (10), PARTITION hi VALUES LESS THAN (20));
    INSERT INTO p VALUES (1), (11)";

fn shop(server: Server, mode: Mode) -> Shop {
    let rules = [rule("p", "'p:{id}'"), rule("t", "'t:{id}'")];
    Shop::on(mysql(server, mode, &[]), TABLES, &rules.concat())
}

on_servers!(rows_that_arrive_or_leave_by_ddl_lose_their_keys:
    mysql_5_7 = MySql57 Stock, mysql_8_0 = MySql80 Stock, mysql_8_4 = MySql84 Stock,
    mysql_9 = MySql9 Stock, mariadb = MariaDb Stock);
fn rows_that_arrive_or_leave_by_ddl_lose_their_keys(server: Server, mode: Mode) {
    let shop = shop(server, mode);
    let sweeps_t = |sql| shop.check(sql, &["t:1"], &["p:1"]);
    sweeps_t("CREATE TABLE x LIKE u; INSERT INTO x VALUES (1, 0); ALTER TABLE x RENAME = t");
    sweeps_t("CREATE DATABASE tables; RENAME TABLE t TO tables.t");
    shop.check("TRUNCATE tables.t", &[], &["t:1"]);

    // A MERGE table has the rows of the tables that it names.
    sweeps_t(
        "CREATE TABLE a (id INT) ENGINE = MyISAM; CREATE TABLE b LIKE a; INSERT INTO a VALUES (1);
         CREATE TABLE t (id INT) ENGINE = MERGE UNION = (a)",
    );
    sweeps_t("ALTER TABLE t COMMENT = 'emptied' UNION = (b)");

    // To MySQL this is a comment, and to MariaDB it is code.
    match server {
        Server::MariaDb => sweeps_t("/*M! DROP TABLE t */"),
        _ => sweeps_t("/*M! SET */ DROP TABLE t"),
    }
    shop.check(
        "ALTER TABLE p REBUILD PARTITION lo, hi; ALTER TABLE p ANALYZE PARTITION lo, hi;
         ALTER TABLE p REORGANIZE PARTITION lo, hi INTO (PARTITION both_ VALUES LESS THAN (30));
         ALTER TABLE p COMMENT = 'a' ROW_FORMAT = DYNAMIC ENGINE = 'InnoDB' REMOVE PARTITIONING",
        &[],
        &["p:1"],
    );
}

#[test]
fn rows_that_move_by_mariadbs_own_statements_lose_their_keys() {
    require!(Server::MariaDb, Server::Redis);
    let shop = shop(Server::MariaDb, Mode::Stock);
    let sweeps_both = |sql| shop.check(sql, &["p:1", "t:1"], &["u:1"]);
    let sweeps_t = |sql| shop.check(sql, &["t:1"], &["p:1"]);
    sweeps_both("ALTER TABLE p CONVERT PARTITION hi TO TABLE t");
    sweeps_both("ALTER TABLE p CONVERT TABLE t TO PARTITION hi VALUES LESS THAN (20)");
    sweeps_t("CREATE TABLE x LIKE u; ALTER TABLE x WAIT 1.5 RENAME t");
    sweeps_t("ALTER IGNORE ONLINE TABLE t COMMENT 'a'");
    sweeps_t(
        "SET STATEMENT lock_wait_timeout = 9 FOR SET STATEMENT max_statement_time = 9 FOR TRUNCATE t",
    );
    sweeps_t("CREATE OR REPLACE SEQUENCE t");
    sweeps_t("DROP SEQUENCE t");
    sweeps_t("SET binlog_format = STATEMENT; CREATE TABLE t (id INT) AS VALUES (1)");
    sweeps_both("ANALYZE UPDATE t SET id = 2; SET binlog_format = ROW");

    // The row stays in the default partition, where queries by its id no longer look.
    sweeps_t(
        "CREATE OR REPLACE TABLE t (id INT) PARTITION BY LIST (id) (PARTITION rest DEFAULT);
         INSERT INTO t VALUES (1)",
    );
    sweeps_t("ALTER TABLE t ADD PARTITION (PARTITION first VALUES IN (1))");
    assert_eq!(shop.mysql.value("SELECT COUNT(*) FROM t WHERE id = 1"), "0");
}
