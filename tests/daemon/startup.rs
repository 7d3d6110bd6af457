//! What the daemon refuses to start with, and what it says then.

use rig::{Daemon, MySql, Redis, Server, require};

use crate::on_servers;
use crate::shop::{self, Mode, Shop, U, mysql, rule, with_tables};

#[track_caller]
fn assert_refused(daemon: &Daemon, code: i32, expected: &str) {
    let output = daemon.cli(&["run"]);
    assert!(
        output.code == code && output.stderr.contains(expected),
        "{}: {}",
        output.code,
        output.stderr
    );
}

on_servers!(a_server_that_cannot_work_is_told_with_its_remedy: mysql = MySql84 Stock, mariadb = MariaDb Stock);
fn a_server_that_cannot_work_is_told_with_its_remedy(server: Server, mode: Mode) {
    let redis = Redis::start();
    let refused = |mysql: &MySql, expected| {
        assert_refused(
            &shop::daemon(&shop::config(&mysql.url(), &shop::url(&redis), U)),
            1,
            expected,
        );
    };
    let start = |flags| with_tables(mysql(server, mode, flags));
    refused(&start(&["--skip-log-bin"]), "put log_bin=binlog");
    refused(
        &start(&["--binlog-ignore-db=shop"]),
        "keeps shop.u out of the log",
    );

    let source = start(&[]);
    let replica = mysql(
        server,
        mode,
        &["--log-slave-updates=OFF", "--slave-parallel-workers=0"],
    );
    replica.replicate_from(&source);
    replica.catch_up_with(&source);
    refused(&replica, "log_replica_updates=ON");

    for grant in ["REPLICATION SLAVE", "REPLICATION CLIENT", "SELECT"] {
        source.sql(&format!("REVOKE {grant} ON *.* FROM cdc"));
        refused(
            &source,
            "GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT",
        );
        source.sql(&format!("GRANT {grant} ON *.* TO cdc"));
    }
    source.sql("SET GLOBAL binlog_format = 'STATEMENT'");
    refused(&source, "SET GLOBAL binlog_format = 'ROW'");
}

#[test]
fn a_held_folder_a_damaged_state_and_a_mistyped_rule_are_refused() {
    require!(Server::MySql84, Server::Redis);
    let mut shop = Shop::start("", U);
    assert_refused(&shop.daemon, 1, "holds this folder");
    shop.daemon.terminate();

    let state = shop.daemon.dir().join("cachetail-state/default.json");
    let sound = std::fs::read_to_string(&state).unwrap();
    for (text, expected) in [
        (
            sound[..sound.len() / 2].to_owned(),
            "default.json is damaged",
        ),
        (
            sound.replace("\"version\":1", "\"version\":2"),
            "format version 2",
        ),
    ] {
        std::fs::write(&state, &text).unwrap();
        assert_refused(&shop.daemon, 1, expected);
        assert_eq!(std::fs::read_to_string(&state).unwrap(), text);
    }
    std::fs::write(&state, sound).unwrap();

    shop.daemon.write_config(&shop::config(
        &shop.mysql.url(),
        &shop::url(&shop.redis),
        &rule("u", "'u:{idd}'"),
    ));
    let expected = r#"cachetail.toml: rule "u": key "u:{idd}": shop.u has no column "idd" (did you mean "id"?)"#;
    assert_refused(&shop.daemon, 2, expected);
}

#[test]
fn the_environment_overrides_the_file() {
    require!(Server::MySql84, Server::Redis);
    let (mysql, redis) = (with_tables(MySql::start(Server::MySql84)), Redis::start());
    let mut daemon = shop::daemon(&format!("[MySQL]\nURL = 'mysql://127.0.0.1:1'\n{U}"));
    daemon.env("CACHETAIL_MYSQL__URL", mysql.url());
    daemon.env("CACHETAIL_REDIS__URL", redis.url());
    daemon.env("CACHETAIL_DOUBLE_DELETE__ENABLED", "false");
    daemon.env("CACHETAIL_PORT", "tcp://set-by-kubernetes");
    daemon.start();
    let shop = Shop {
        daemon,
        mysql,
        redis,
    };
    shop.check("DELETE FROM u WHERE id = 1", &["u:1"], &["u:2"]);
    assert_eq!(shop.daemon.metric("cachetail_operations_total", &[]), 1.0);
}

#[test]
fn a_database_that_redis_lacks_is_refused() {
    require!(Server::Redis);
    let redis = Redis::start();
    let nobody = format!("mysql://cdc@127.0.0.1:{}", rig::free_port());
    let config = shop::config(&nobody, &shop::url(&redis), &format!("{U}redis_db = 16"));
    assert_refused(&shop::daemon(&config), 1, "check database 16");
}
