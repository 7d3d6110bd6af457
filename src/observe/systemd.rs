//! Tells systemd how the daemon is doing. Without `NOTIFY_SOCKET` nothing is sent.

use sd_notify::NotifyState::{self, Ready, Reloading, Status, Stopping};

use super::Role;

pub(super) fn announce(role: Role) {
    match role {
        Role::Starting => notify(&[Status("starting")]),
        Role::Leader => notify(&[Ready, Status("leading")]),
        Role::Standby => notify(&[Ready, Status("standing by")]),
        Role::Stopping => notify(&[Stopping, Status("stopping")]),
    }
}

/// Brackets a reload, which `systemctl reload` then waits for.
pub async fn reloading<T>(reload: impl Future<Output = T>) -> T {
    if let Ok(now) = NotifyState::monotonic_usec_now() {
        notify(&[Reloading, now]);
    }
    let outcome = reload.await;
    notify(&[Ready]);
    outcome
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("systemd cannot be notified: {error}; check NOTIFY_SOCKET");
    }
}
