//! Start-up: waits for MySQL, refuses what cannot work, and saves the first state.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use tracing::info;

use super::state::{Checkpoint, Progress, Saved};
use super::{Daemon, survey};
use crate::backoff::Backoff;
use crate::config::Invalid;
use crate::source::Error;

/// Returns the state to start with, saved.
pub(super) async fn prepare(daemon: &Daemon, saved: Option<Saved>) -> Result<Saved> {
    let Daemon { config, health, .. } = daemon;
    let mut backoff = Backoff::default();
    let survey = loop {
        match survey(config).await {
            Ok(survey) if survey.faults.is_empty() => break survey,
            Ok(survey) => bail!(
                "mysql {}: {}",
                config.mysql.endpoint,
                survey.faults.join("; and ")
            ),
            Err(Error::Unfit(why)) => bail!("mysql {}: {why}", config.mysql.endpoint),
            Err(error) => health.problem("mysql", format!("{}: {error}", config.mysql.endpoint)),
        }
        backoff.wait().await;
    };
    health.clear("mysql");
    if let Some(warning) = survey.warning {
        health.warning("visibility", warning);
    }

    let none = BTreeSet::new();
    let problems = survey.mistakes(
        &config.rules,
        saved.as_ref().map_or(&none, |it| &it.accepted),
    );
    if !problems.is_empty() {
        let path = config.path.clone();
        return Err(Invalid { path, problems }.into());
    }

    let mut saved = saved.unwrap_or_else(|| {
        info!(
            "no saved position: starting at the end of the log, {}",
            survey.end
        );
        let checkpoint = Checkpoint {
            position: survey.end,
            layouts: survey.catalog,
            prepared: Default::default(),
        };
        let history = Default::default();
        Saved {
            progress: Progress {
                checkpoint,
                history,
                feed: None,
            },
            standby: false,
            drained: true,
            accepted: BTreeSet::new(),
        }
    });
    saved.accepted = config.rules.fingerprints().clone();
    daemon.store.save(&saved).await?;
    Ok(saved)
}
