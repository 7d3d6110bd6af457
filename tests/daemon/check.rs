//! What `cachetail check` finds on real servers.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rig::{MySql, Output, Redis, Server, require};

use crate::shop::{self, U, rule, with_tables};

#[track_caller]
pub fn assert_says(output: &Output, code: i32, expected: &[&str]) {
    let said = format!("{}{}", output.stdout, output.stderr);
    assert_eq!(output.code, code, "{said}");
    for text in expected {
        assert!(said.contains(text), "no {text:?} in:\n{said}");
    }
}

#[test]
fn a_sound_setup_passes_and_a_mistyped_key_is_noticed() {
    require!(Server::MySql84, Server::Redis);
    let (mysql, redis) = (with_tables(MySql::start(Server::MySql84)), Redis::start());
    redis.command::<()>(&["SET", "u:1", "x", "EX", "600"]);
    let check = |rules: &str| {
        shop::daemon(&shop::config(&mysql.url(), &shop::url(&redis), rules))
            .cli(&["check", "--strict"])
    };
    assert_says(&check(U), 0, &["matches keys such as u:1", "is in order"]);
    let mistyped = check(&rule("u", "'u:{id}', 'usr:{id}'"));
    assert_says(
        &mistyped,
        1,
        &[
            r#"key "usr:{id}" matches nothing in database 0"#,
            "failed 1 of",
        ],
    );
    assert_eq!(redis.count(), 1);
}

#[test]
fn a_replica_passes_only_if_it_follows_the_source() {
    require!(Server::MariaDb, Server::Redis);
    let (source, redis) = (with_tables(MySql::start(Server::MariaDb)), Redis::start());
    let replica = MySql::start(Server::MariaDb);
    let rest = format!("replicas = ['{}']\n{U}", replica.url());
    let daemon = shop::daemon(&shop::config(&source.url(), &shop::url(&redis), &rest));
    assert_says(&daemon.cli(&["check"]), 0, &["it has not caught up"]);
    replica.replicate_from(&source);
    replica.catch_up_with(&source);
    assert!(!daemon.cli(&["check"]).stdout.contains("replica"));
}

#[test]
fn every_problem_is_reported_at_once() {
    require!(Server::MySql84, Server::Redis);
    let flags = [
        "--binlog-expire-logs-seconds=600",
        "--binlog-row-image=MINIMAL",
    ];
    let (mysql, redis) = (
        with_tables(MySql::start_with(Server::MySql84, &flags)),
        Redis::start(),
    );
    let closed = Redis::start();
    closed.stop();
    mysql.sql(
        "CREATE TABLE child (id INT PRIMARY KEY, u INT, name TEXT,
           FOREIGN KEY (u) REFERENCES u (id) ON DELETE CASCADE);
         INSERT INTO child VALUES (1, 1, 'a:b')",
    );
    redis.fill(["u:1"]);
    redis.command::<()>(&[
        "ACL",
        "SETUSER",
        "cdc",
        "on",
        ">pw",
        "~u:*",
        "~cachetail:*",
        "+@all",
        "-eval",
    ]);
    let rest = format!(
        "replicas = ['mysql://127.0.0.1:{0}']\n[rabbitmq]\nurl = 'amqp://127.0.0.1:{0}'\n{1}{2}",
        closed.port(),
        rule("u", "'u:{id}', 'u:{idd}:x'"),
        rule("child", "'child:{name}:x'"),
    );
    let login = format!("{}\nuser = 'cdc'\npassword = 'pw'", shop::url(&redis));
    let expected = [
        "kept for only 10m",
        "binlog_row_image is MINIMAL",
        r#"has no column "idd" (did you mean "id"?)"#,
        "a foreign key cascades from shop.u",
        "write the placeholder as {name|any}",
        "error: replica 127.0.0.1",
        "error: rabbitmq",
        "warning: redis: EVAL is needed for the leader's lock",
        r#"error: rule "child": UNLINK is needed for deletes"#,
        "have no TTL, such as u:1",
        "scans the 1 keys of database 0",
    ];
    let daemon = shop::daemon(&shop::config(&mysql.url(), &login, &rest));
    assert_says(&daemon.cli(&["check"]), 1, &expected);
}

#[test]
fn a_value_of_another_shape_and_a_bad_query_are_found() {
    require!(Server::MySql84, Server::Redis);
    let (mysql, redis) = (with_tables(MySql::start(Server::MySql84)), Redis::start());
    let mut rules = String::new();
    for (name, cached, settings) in [
        ("alike", r#"{"v":7,"id":2}"#, "action = 'rewrite'"),
        (
            "typed",
            r#"{"@class":"U","id":2,"v":7}"#,
            "action = 'rewrite'",
        ),
        ("quoted", r#"{"id":"2","v":7}"#, "action = 'rewrite'"),
        ("hashed", "{}", "action = 'rewrite'\nformat = 'hash'"),
        (
            "many",
            "{}",
            "action = 'refresh'\nquery = 'SELECT * FROM shop.u'",
        ),
        (
            "wrong",
            "{}",
            "action = 'refresh'\nquery = 'SELECT nope FROM shop.u'",
        ),
    ] {
        redis.command::<()>(&["SET", &format!("{name}:2"), cached, "EX", "600"]);
        rules += &format!(
            "[[rules]]\nname = '{name}'\ntable = 'shop.u'\nkeys = '{name}:{{id}}'\n{settings}\n"
        );
    }
    let output =
        shop::daemon(&shop::config(&mysql.url(), &shop::url(&redis), &rules)).cli(&["check"]);
    let expected = [
        r#"typed:2 holds the fields ["@class"]"#,
        r#"quoted:2 holds "id" as text, and the rule writes a number"#,
        "hashed:2 holds a string, and the rule writes a hash",
        "of 3 rows, does not make one value",
        r#"error: rule "wrong": query: Unknown column 'nope'"#,
    ];
    assert_says(&output, 1, &expected);
    assert!(
        !output.stdout.contains(r#"warning: rule "alike""#),
        "{}",
        output.stdout
    );
}

#[test]
fn examples_are_tried_without_a_server() {
    let check = |example: &str| {
        let rule = rule("u", "'u:{ID}', 'day:{at|date:%Y%m%d}'");
        let rest = format!(
            "{rule}patterns = 'list:{{id}}:*'\nwhere = {{ gone = 0 }}\nexamples = [{example}]"
        );
        let config = shop::config("mysql://127.0.0.1:1", "url = 'redis://127.0.0.1:1'", &rest);
        shop::daemon(&config).cli(&["check", "--offline"])
    };
    let sound = "{ row = { id = 7, at = '2031-07-09', gone = 0 }, keys = ['day:20310709', 'u:7', 'list:7:new'] },
        { row = { id = 7, gone = 0 }, null = ['at'], keys = ['u:7'] }, { row = { gone = 1 }, keys = [] }";
    assert_says(&check(sound), 0, &["is in order"]);
    let wrong = sound
        .replace("'u:7', 'list", "'list")
        .replace("['u:7']", "['user:7']");
    let expected = [
        "example 1: only",
        r#"example 2: "user:7" is expected, but the row gives ["u:7"]"#,
    ];
    assert_says(&check(&wrong), 2, &expected);
}

/// The config files under `path`, and the blocks of its pages that are whole files.
fn shipped(path: &Path, found: &mut Vec<(PathBuf, &'static str, String)>) {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries.for_each(|entry| shipped(&entry.unwrap().path(), found));
    }
    let text = fs::read_to_string(path).unwrap_or_default();
    if path.extension().is_some_and(|it| it == "toml") {
        return found.push((path.into(), "toml", text));
    }
    for block in text.split("```").skip(1).step_by(2) {
        let (format, sections) = match block.split_once('\n') {
            Some(("toml", _)) => ("toml", ["\n[mysql]", "\n[redis]", "\n[[rules]]"]),
            Some(("yaml", _)) => ("yaml", ["\nmysql:", "\nredis:", "\nrules:"]),
            _ => continue,
        };
        if sections.iter().all(|section| block.contains(section)) {
            found.push((path.into(), format, block[format.len()..].into()));
        }
    }
}

#[test]
fn every_shipped_config_passes() {
    let (root, mut found) = (Path::new(env!("CARGO_MANIFEST_DIR")), Vec::new());
    for place in ["config", "deploy", "docs", "README.md"] {
        shipped(&root.join(place), &mut found);
    }
    assert!(found.len() >= 7);
    let dir = tempfile::tempdir().unwrap();
    for (origin, format, text) in found {
        let file = dir.path().join("shipped").with_extension(format);
        fs::write(&file, text).unwrap();
        let mut check = Command::new(env!("CARGO_BIN_EXE_cachetail"));
        let output = check
            .args(["check", "--offline", "-c"])
            .arg(file)
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{}: {said}", origin.display());
    }
}
