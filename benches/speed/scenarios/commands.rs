//! What an operator waits for, with a small file and with a large one.

use std::time::{Duration, Instant};

use rig::{Daemon, wait_up_to};

use crate::report;
use crate::stage::{Stage, rule};

const COMMANDS: [&str; 6] = [
    "check --offline",
    "check",
    "explain shop.part_0 id=7",
    "status",
    "dlq list",
    "sweep shop.part_0 --dry-run",
];

pub fn run(stage: &Stage) {
    let (tables, keys) = (stage.scaled(2000), stage.scaled(1_000_000));
    for table in 0..tables {
        stage.set_up(&format!(
            "CREATE TABLE part_{table} LIKE product;
             INSERT INTO part_{table} SELECT * FROM product WHERE id = 7"
        ));
    }
    let small = time_each(stage, 1, 1000);
    let large = time_each(stage, tables, keys);
    let size = format!("{tables} rules, {} keys", report::count(keys as f64));
    report::table("Commands", &["1 rule, 1,000 keys", &size]);
    for ((name, small), (_, large)) in small.into_iter().zip(large) {
        let cells = [small, large].map(|time| format!("{:.2} s", time.as_secs_f64()));
        report::row(&name, &cells);
    }
}

fn time_each(stage: &Stage, tables: u64, keys: u64) -> Vec<(String, Duration)> {
    let rules = (0..tables).map(|table| rule(&format!("part_{table}")));
    let mut daemon = stage.daemon(stage.cache(), &rules.collect::<String>());
    stage.cache().fill("part_0", keys);
    let mut times = vec![("`run`, until it is ready".into(), time(|| daemon.start()))];
    times.extend(COMMANDS.map(|line| (format!("`{line}`"), command(&daemon, line))));
    let name = "`run`, until it is past an ALTER of each table".into();
    times.push((name, migration(stage, &mut daemon, tables)));

    std::fs::remove_file(daemon.dir().join("cachetail.toml")).expect("remove the config");
    let last = if tables == 1 { "0" } else { "*" };
    let init = format!("init --mysql {} shop.part_{last}", stage.mysql.url());
    times.push(("`init`".into(), command(&daemon, &init)));
    times
}

fn command(daemon: &Daemon, line: &str) -> Duration {
    time(|| {
        let output = daemon.cli(&Vec::from_iter(line.split(' ')));
        assert_eq!(output.code, 0, "{line}: {}{}", output.stdout, output.stderr);
    })
}

fn migration(stage: &Stage, daemon: &mut Daemon, tables: u64) -> Duration {
    assert!(daemon.terminate().success());
    for table in 0..tables {
        (stage.mysql).sql(&format!("ALTER TABLE part_{table} ADD one_of_{tables} INT"));
    }
    stage.mysql.sql("UPDATE part_0 SET stock = stock + 1");
    time(|| {
        daemon.spawn();
        let is_gone = || !stage.redis.has("part_0:7");
        wait_up_to(Duration::from_secs(300), "the key to go", is_gone);
    })
}

fn time(body: impl FnOnce()) -> Duration {
    let began = Instant::now();
    body();
    began.elapsed()
}
