//! Config files that would take all memory, all stack or all time to read.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use rig::{Daemon, MySql, Redis, Server, require, wait_for};

use crate::shop::{self, U, with_tables};

/// A daemon that fails at 3 GiB, rather than take the machine down.
fn capped(name: &str, config: &str) -> Daemon {
    let mut daemon = Daemon::with_file(env!("CARGO_BIN_EXE_cachetail"), name, config);
    daemon.ulimit("-v 3145728");
    daemon
}

/// Each line repeats the line before it `width` times.
fn aliases(first: &str, lines: usize, width: usize) -> String {
    let line = |n: usize| {
        format!(
            "a{n}: &a{n} [{}]\n",
            vec![format!("*a{}", n - 1); width].join(",")
        )
    };
    format!(
        "a0: &a0 {first}\n{}",
        String::from_iter((1..=lines).map(line))
    )
}

fn make_fifo(path: &Path) {
    assert!(Command::new("mkfifo").arg(path).status().unwrap().success());
}

#[track_caller]
fn assert_refused(daemon: &Daemon, why: &str) {
    for command in ["check", "run"] {
        let output = daemon.cli(&[command]);
        let said = output.stdout + &output.stderr;
        assert!(output.code > 0 && said.contains(why), "{said:.500}");
    }
}

#[test]
fn aliases_that_repeat_too_much_are_refused() {
    for text in [aliases("x", 12, 9), aliases(&"x".repeat(1 << 20), 4, 9)] {
        assert_refused(&capped("c.yaml", &text), "aliases repeat more than");
    }
}

#[test]
fn deep_yaml_is_refused() {
    for text in [
        format!("a:\n{}x", "- ".repeat(200_000)),
        aliases("x", 500, 1),
    ] {
        assert_refused(&capped("c.yaml", &text), "nested more than 32 deep");
    }
}

#[test]
fn deep_toml_is_refused() {
    let level = format!("{} = {{ ", ["a"; 79].join("."));
    let text = format!("{}a = 1{}", level.repeat(79), " }".repeat(79));
    assert_refused(&capped("c.toml", &text), "nested more than 32 deep");
}

#[test]
fn huge_regular_expressions_are_refused() {
    let feed = format!(
        "[rabbitmq]\nurl = 'amqp://127.0.0.1:1'\n[feed]\nexchange = 'e'\nfilter = '{}'",
        r"\w".repeat(1 << 20)
    );
    let example = format!(
        "{U}patterns = 'list:{}*'\nexamples = [{{ row = {{ id = '{}' }}, keys = [] }}]",
        "{id}:".repeat(500),
        "x".repeat(1 << 20)
    );
    for (rest, why) in [
        (feed, "feed.filter: use at most"),
        (example, "at most 4096 bytes"),
    ] {
        let config = shop::config(
            "mysql://cdc@127.0.0.1:1",
            "url = 'redis://127.0.0.1:1'",
            &rest,
        );
        assert_refused(&capped("c.toml", &config), why);
    }
}

#[test]
fn only_regular_files_are_read() {
    let daemon = capped("c.toml", "");
    let path = daemon.config_path();
    fs::remove_file(&path).unwrap();
    symlink("/dev/zero", &path).unwrap();
    assert_refused(&daemon, "not a regular file");
    fs::remove_file(&path).unwrap();
    make_fifo(&path);
    assert_refused(&daemon, "not a regular file");

    let rest = format!("password_file = 'secret'\n{U}");
    let config = shop::config(
        "mysql://cdc@127.0.0.1:1",
        "url = 'redis://127.0.0.1:1'",
        &rest,
    );
    daemon.write_config(&config);
    make_fifo(&daemon.dir().join("secret"));
    assert!(daemon.cli(&["check"]).stdout.contains("not a regular file"));
}

#[test]
fn a_reload_of_nested_aliases_is_refused_and_ordinary_ones_go_on() {
    require!(Server::MySql84, Server::Redis);
    let (mysql, redis) = (with_tables(MySql::start(Server::MySql84)), Redis::start());
    let config = format!(
        "mysql: {{ url: '{}' }}\nredis: {{ url: '{}' }}\nrules:\n\
         - {{ name: a, table: &u shop.u, keys: 'a:{{id}}', where: &live {{ v: [0, 1] }} }}\n\
         - {{ name: b, table: *u, keys: 'b:{{id}}', where: *live }}\n",
        mysql.url(),
        redis.url()
    );
    let mut daemon = capped("cachetail.yaml", &config);
    daemon.start();
    daemon.write_config(&(config + &aliases("x", 12, 9)));
    daemon.signal("HUP");
    wait_for("the refusal", || {
        daemon.log().contains("aliases repeat more than")
    });
    redis.fill(["a:1", "b:1"]);
    mysql.sql("UPDATE u SET v = 1");
    wait_for("the keys to go", || redis.keys().is_empty());
    assert!(daemon.is_ready() && daemon.peak_memory() < 200 << 20);
}
