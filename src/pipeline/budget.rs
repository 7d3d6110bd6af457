//! A bound on memory, which makes those wait who would pass it.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) struct Budget<const BYTES: usize>(Arc<Semaphore>);

impl<const BYTES: usize> Default for Budget<BYTES> {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BYTES)))
    }
}

impl<const BYTES: usize> Budget<BYTES> {
    pub async fn take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.0
            .clone()
            .acquire_many_owned(bytes.min(BYTES) as u32)
            .await
            .ok()
    }

    pub fn try_take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.0
            .clone()
            .try_acquire_many_owned(bytes.min(BYTES) as u32)
            .ok()
    }

    pub fn taken(&self) -> usize {
        BYTES - self.0.available_permits()
    }
}
