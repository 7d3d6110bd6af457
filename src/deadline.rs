//! The deadline of a request to RabbitMQ or to the local store of retries.

use std::time::Duration;

use anyhow::{Result, anyhow};

const PATIENCE: Duration = Duration::from_secs(5);

pub async fn in_time<T>(request: impl Future<Output = Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(PATIENCE, request).await;
    answer.unwrap_or_else(|_| Err(anyhow!("no answer within {PATIENCE:?}")))
}
