//! `cachetail check`: the file, and then each server. It reports all that it finds at once.

mod filters;
mod keys;
mod mysql;
mod redis;
mod values;

use std::fmt::Display;
use std::io::{Write, stdout};

use anyhow::{Result, ensure};

use crate::config::Config;
use crate::observe::Health;
use crate::retry::Ladder;
use crate::rules::Rule;

#[derive(clap::Args)]
pub struct Options {
    /// Check only the file and the examples in it
    #[arg(long)]
    offline: bool,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
}

#[derive(Default)]
struct Findings(Vec<(Level, String)>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Note,
    Warning,
    Error,
}

impl Findings {
    fn add(&mut self, level: Level, subject: impl Display, message: impl Display) {
        let finding = (level, format!("{subject}: {message:#}"));
        if !self.0.contains(&finding) {
            self.0.push(finding);
        }
    }

    fn of_rule(&mut self, level: Level, rule: &Rule, message: impl Display) {
        self.add(level, format!("rule {:?}", rule.name), message);
    }
}

pub async fn run(config: &Config, options: Options) -> Result<()> {
    let mut findings = Findings::default();
    if !options.offline {
        let catalog = mysql::check(config, &mut findings).await;
        redis::check(config, &catalog, &mut findings).await;
        rabbitmq(config, &mut findings).await;
        if let Some(feed) = &config.feed
            && let Err(error) = crate::feed::check(feed, &config.mysql).await
        {
            findings.add(Level::Error, "feed", error);
        }
    }
    // The worst come last, where a terminal leaves them in view.
    findings.0.sort_by_key(|(level, _)| *level);
    for (level, message) in &findings.0 {
        let label = match level {
            Level::Note => "note",
            Level::Warning => "warning",
            Level::Error => "error",
        };
        writeln!(stdout(), "{label}: {message}")?;
    }
    let failing = if options.strict {
        Level::Warning
    } else {
        Level::Error
    };
    let failed = findings
        .0
        .iter()
        .filter(|(level, _)| *level >= failing)
        .count();
    let path = config.path.display();
    ensure!(failed == 0, "{path} failed {failed} of its checks");
    Ok(writeln!(stdout(), "{path} is in order")?)
}

async fn rabbitmq(config: &Config, findings: &mut Findings) {
    let Config {
        retry,
        name,
        state_dir,
        ..
    } = config;
    if retry.rabbitmq.is_none() {
        return;
    }
    let dead = async {
        let ladder = Ladder::open(retry, name, state_dir, Health::default()).await?;
        ladder.count_dead().await
    };
    match dead.await {
        Ok(0) => {}
        Ok(count) => findings.add(
            Level::Warning,
            "rabbitmq",
            format!("{count} dead letters wait; `cachetail dlq list` shows them"),
        ),
        Err(error) => findings.add(
            Level::Error,
            "rabbitmq",
            format!(
                "{error:#}; check rabbitmq.url, and that its user may configure, write and read \
                 cachetail.{name}.*"
            ),
        ),
    }
}
