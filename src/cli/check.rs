//! `cachetail check`

use std::io::{Write, stdout};

use anyhow::{Result, ensure};

use crate::cache::Cache;
use crate::config::Config;
use crate::pipeline::{Survey, survey};
use crate::rules::Severity;
use crate::source::{Error, Session, quote};

/// How many rows of a table are searched for separators.
const SAMPLE: u32 = 100_000;

#[derive(clap::Args)]
pub struct Options {
    /// Check only the file
    #[arg(long)]
    offline: bool,
}

pub async fn run(config: &Config, options: Options) -> Result<()> {
    let mut findings = Vec::new();
    if !options.offline {
        if let Err(error) = mysql(config, &mut findings).await {
            findings.push((
                Severity::Fault,
                format!("mysql {}: {error}", config.mysql.endpoint),
            ));
        }
        if let Err(error) = Cache::new(&config.redis)
            .check(config.rules.databases())
            .await
        {
            findings.push((Severity::Fault, format!("redis: {error}")));
        }
        if let Some(feed) = &config.feed
            && let Err(error) = crate::feed::check(feed, &config.mysql).await
        {
            findings.push((Severity::Fault, format!("feed: {error:#}")));
        }
    }
    let mut faults = 0;
    for (severity, message) in &findings {
        faults += usize::from(*severity == Severity::Fault);
        let label = if *severity == Severity::Fault {
            "error"
        } else {
            "warning"
        };
        writeln!(stdout(), "{label}: {message}")?;
    }
    ensure!(
        faults == 0,
        "{} failed {faults} checks",
        config.path.display()
    );
    Ok(writeln!(stdout(), "{} is in order", config.path.display())?)
}

async fn mysql(config: &Config, findings: &mut Vec<(Severity, String)>) -> Result<(), Error> {
    let survey = survey(config).await?;
    let faults = survey
        .faults
        .iter()
        .map(|fault| format!("mysql {}: {fault}", config.mysql.endpoint));
    findings.extend(faults.map(|fault| (Severity::Fault, fault)));
    findings.extend(survey.findings.iter().map(|f| (f.severity, f.to_string())));
    findings.extend(
        survey
            .warning
            .map(|warning| (Severity::Warning, warning.into())),
    );
    separators(config, &survey, findings).await
}

/// Looks for values that would hide their keys from a sweep.
async fn separators(
    config: &Config,
    survey: &Survey,
    findings: &mut Vec<(Severity, String)>,
) -> Result<(), Error> {
    let mut session = Session::open(&config.mysql.endpoint).await?;
    for rule in config.rules.iter() {
        let Some((table, layout)) = survey.catalog.iter().find(|(name, _)| rule.maps(name)) else {
            continue;
        };
        let templates = rule.targets.iter().flat_map(|target| target.templates());
        for (column, separators) in templates.flat_map(|template| template.separated(layout)) {
            let holds = separators
                .iter()
                .map(|byte| format!("INSTR(v, x'{byte:02x}')"));
            let sql = format!(
                "SELECT 1 FROM (SELECT CAST(CONVERT({} USING utf8mb4) AS BINARY) AS v FROM {} LIMIT {SAMPLE}) AS sample WHERE {} LIMIT 1",
                quote(column),
                table.quoted(),
                holds.collect::<Vec<_>>().join(" OR ")
            );
            if !session.query(&sql).await?.is_empty() {
                let message = format!(
                    "rule {:?}: values of {column:?} hold the key's separator, so a sweep would \
                     miss their keys; write the placeholder as {{{column}|any}}",
                    rule.name
                );
                findings.push((Severity::Warning, message));
            }
        }
    }
    Ok(())
}
