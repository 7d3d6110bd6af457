//! Finds out whether the source and the rules can work together.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::config::Config;
use crate::rules::{self, Finding, Rules, Severity};
use crate::source::{Catalog, Error, Position, Queries, Reader, Server};

/// The source as it is now.
pub struct Survey {
    pub end: Position,
    pub catalog: Arc<Catalog>,
    /// What keeps the server from being followed.
    pub faults: Vec<String>,
    pub warning: Option<&'static str>,
    pub findings: Vec<Finding>,
}

impl Survey {
    /// The faults of the rules whose fingerprints are not `accepted`. A rule that once fitted has
    /// lost its column to a migration, and must not stop the others. A new one is a mistake.
    pub fn mistakes(&self, rules: &Rules, accepted: &BTreeSet<String>) -> Vec<String> {
        let is_new = |name| {
            rules
                .get(name)
                .is_none_or(|rule| !accepted.contains(&rule.fingerprint))
        };
        let faults = self
            .findings
            .iter()
            .filter(|finding| finding.severity == Severity::Fault);
        faults
            .filter(|fault| is_new(&fault.rule))
            .map(ToString::to_string)
            .collect()
    }
}

/// Looks at the source's settings and tables, and tries its log. It changes nothing.
pub async fn survey(config: &Config) -> Result<Survey, Error> {
    let mut server = Server::connect(&config.mysql.endpoint).await?;
    let patterns = config.rules.tables();
    let tables = Catalog::list(&mut server).await?;
    let mapped = tables.iter().filter(|name| patterns.contains(name));
    let mut faults = server.faults(&mapped.collect::<Vec<_>>()).await?;
    if server.variable("log_bin") != "ON" {
        return Err(Error::Unfit(faults.join("; and ")));
    }

    if let Err(Error::Unfit(fault)) = server.try_grants(patterns.unmatched(&tables)).await {
        faults.push(fault);
    }
    let warning = (!server.shows_visibility()).then_some(
        "with neither GTIDs nor performance_schema, a stalled commit cannot be told from a visible \
         one; turn one of them on, or set mysql.replica_lag to the longest wait for semi-sync",
    );
    let end = server.log_end(Position::new_era()).await?;
    let mut catalog = Catalog::default();
    catalog.complete(&mut server, &patterns, end.era).await?;
    let catalog = Arc::new(catalog);
    if faults.is_empty() {
        let mut reader = Reader::new(config.mysql.clone(), patterns, end.clone(), catalog.clone());
        match async { reader.connect().await.and(reader.wait().await) }.await {
            Err(Error::Unfit(fault)) => faults.push(fault),
            result => result?,
        }
    }
    let mut findings = describe_queries(config).await?;
    findings.extend(rules::review(&config.rules, &catalog, &tables));
    Ok(Survey {
        end,
        catalog,
        faults,
        warning,
        findings,
    })
}

/// Tells each rule's query what columns it returns, and reports those that the server refuses.
pub async fn describe_queries(config: &Config) -> Result<Vec<Finding>, Error> {
    let (queries, mut findings) = (Queries::new(config.mysql.clone()), Vec::new());
    for rule in config.rules.iter() {
        let Some(query) = rule.work.query() else {
            continue;
        };
        match queries.describe(&query.sql).await {
            Ok(columns) => query.describe(columns),
            Err(Error::Unfit(why)) => findings.push(Finding {
                rule: rule.name.clone(),
                severity: Severity::Fault,
                message: format!("query: {why}"),
            }),
            Err(error) => return Err(error),
        }
    }
    Ok(findings)
}
