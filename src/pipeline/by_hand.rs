//! Tells the daemon of keys that a command has removed. If Redis goes back to before that, no
//! replay of the log would remove them again, so the daemon has to know to sweep.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};

use super::state::{self, HiddenSets, Message, Shared};
use super::store::Store;
use crate::cache::{Cache, Lease};
use crate::config::Config;

const PATIENCE: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// Returns once the leader has saved the news, or the state folder has it. `cleared` is a rule whose
/// missed sweep has been made up for.
pub async fn report_removal(
    config: &Config,
    cache: &Arc<Cache>,
    cleared: Option<&str>,
) -> Result<()> {
    let message = Message {
        id: fastrand::u64(..),
        cleared: cleared.map(String::from),
    };
    if Store::file(&config.state_dir, &config.name).exists()
        && let Some((store, Some(mut saved))) =
            Store::open_if_free(&config.state_dir, &config.name)?
    {
        saved.progress.history.receive(&message);
        store.save(&saved).await?;
    }
    let (lease, text) = (
        Lease::new(cache.clone(), &config.name, ""),
        state::encode(&message)?,
    );
    if lease.record().await?.is_none() && !lease.is_taken().await? {
        return Ok(());
    }
    let delivered = async {
        // With no leader, the message waits for the next.
        while !lease.post(&text).await? && lease.is_taken().await? {
            sleep(LOOK_EVERY).await;
        }
        while lease.message().await?.as_ref() == Some(&text) && lease.is_taken().await? {
            sleep(LOOK_EVERY).await;
        }
        Ok(())
    };
    let late = "the leading daemon does not answer";
    timeout(PATIENCE, delivered).await.context(late)?
}

/// The keys that the daemon remembers for sweeps, from Redis or else from this disk.
pub async fn remembered_keys(config: &Config, cache: &Arc<Cache>) -> Result<HiddenSets> {
    let progress = match Lease::new(cache.clone(), &config.name, "").record().await {
        Ok(Some(text)) => Some(state::decode::<Shared>(&text)?.progress),
        _ => Store::read(&config.state_dir, &config.name)?.map(|saved| saved.progress),
    };
    Ok(progress.unwrap_or_default().history.hidden)
}

/// Whether a daemon of this name has left its state, in Redis or on this disk.
pub async fn has_run(config: &Config, cache: &Arc<Cache>) -> bool {
    let shared = Lease::new(cache.clone(), &config.name, "").record().await;
    matches!(shared, Ok(Some(_))) || Store::file(&config.state_dir, &config.name).exists()
}
