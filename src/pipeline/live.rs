//! Follows the end of the log: through lost connections, gaps and reloads.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::warn;

use super::follower::Follower;
use super::state::Checkpoint;
use super::term::Term;
use crate::backoff::Backoff;
use crate::observe::{Role, metrics};
use crate::rules::{self, Mapper, Severity};
use crate::source::{Catalog, Error, Position};

const CHECKPOINT_EVERY: Duration = Duration::from_millis(100);

/// Follows the end of the log until the daemon is stopped.
pub(super) async fn follow(term: &Arc<Term>) {
    let mut follower = Follower::new(term, &term.ledger.hold());
    follower
        .reader
        .use_server_id(term.daemon.config.mysql.server_id);
    term.daemon.follow(follower.rules.clone());
    let mut live = Live {
        term,
        follower,
        checkpointed: Instant::now(),
        reviewed: None,
        backoff: Backoff::default(),
    };
    while let Err(error) = live.stream().await {
        let recovered = term.daemon.stop.run_until_cancelled(live.recover(error));
        if recovered.await.is_none() {
            return;
        }
    }
    live.checkpoint();
}

struct Live<'a> {
    term: &'a Arc<Term>,
    follower: Follower,
    checkpointed: Instant,
    /// The layouts that the rules were last held against.
    reviewed: Option<Arc<Catalog>>,
    backoff: Backoff,
}

impl Live<'_> {
    async fn stream(&mut self) -> Result<(), Error> {
        let daemon = &self.term.daemon;
        let reach = self.follower.reader.reach();
        if !self.follower.reader.position().covers(&reach) {
            self.term.executor.gate.reread(reach);
        }
        self.follower.connect().await?;
        daemon.worker.queries.reconnect();
        self.follower.reader.wait().await?;
        self.review();
        daemon.health.clear("mysql");
        daemon.health.set_role(Role::Leader);
        metrics::connected("mysql").set(1);
        let connected = Instant::now();
        let stop = &daemon.stop;
        while let Some(arrived) = stop.run_until_cancelled(self.follower.reader.wait()).await {
            arrived?;
            self.switch_rules().await?;
            let read = self.follower.read(&self.term.sampler).await;
            self.dispatch().await;
            read?;
            daemon.health.set_read(self.follower.reader.committed());
            if self.checkpointed.elapsed() > CHECKPOINT_EVERY {
                self.checkpoint();
                if connected.elapsed() > Duration::from_secs(5) {
                    self.backoff.reset();
                }
            }
            // Lets the batch leave before the next is read.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Goes over to reloaded rules, as soon as no transaction is half read.
    async fn switch_rules(&mut self) -> Result<(), Error> {
        let (daemon, rules) = (&self.term.daemon, self.term.daemon.rules());
        if Arc::ptr_eq(&rules, &self.follower.rules)
            || !self.follower.reader.follow(rules.tables()).await?
        {
            return Ok(());
        }
        self.dispatch().await;
        let former = std::mem::replace(&mut self.follower.rules, rules.clone());
        for rule in former.iter().filter(|rule| rules.get(&rule.name).is_none()) {
            daemon.health.clear(&format!("rule {:?}", rule.name));
        }
        self.follower.mapper = Mapper::new(rules.clone(), self.follower.mapper.prepared().clone());
        self.reviewed = None;
        self.checkpoint();
        daemon.follow(rules);
        Ok(())
    }

    async fn recover(&mut self, mut error: Error) {
        let daemon = &self.term.daemon;
        if let Error::Gap(why) = &error {
            let position = self.follower.reader.position();
            warn!("the log cannot be followed from {position}: {why}; sweeping every rule");
            match self.skip_gap().await {
                Ok(()) => return self.backoff.wait().await,
                Err(next) => error = next,
            }
        }
        metrics::connected("mysql").set(0);
        daemon.health.problem(
            "mysql",
            format!("{}: {error}", daemon.config.mysql.endpoint),
        );
        self.backoff.wait().await;
    }

    /// The sweep holds the position from before the gap, so a crash finds the gap again.
    async fn skip_gap(&mut self) -> Result<(), Error> {
        self.follower.sweep_all();
        self.follower.reader.skip_to_end().await?;
        // Prepared XA transactions may have ended in the gap. One that has not is swept at its commit.
        self.follower.mapper.forget_prepared();
        self.follower.sweep_all();
        let end: &Position = self.follower.reader.position();
        self.term.visibility.restart(end.clone());
        self.term.dispatched.lock().clone_from(end);
        self.dispatch().await;
        self.checkpoint();
        Ok(())
    }

    async fn dispatch(&mut self) {
        if let Some(batch) = self.follower.take(|| self.term.ledger.hold()) {
            self.term.dispatched.lock().clone_from(&batch.reach);
            self.term.dispatch(batch).await;
        }
    }

    fn checkpoint(&mut self) {
        self.checkpointed = Instant::now();
        let Follower { reader, mapper, .. } = &self.follower;
        self.term.ledger.advance(Checkpoint {
            position: reader.position().clone(),
            layouts: reader.catalog().clone(),
            prepared: mapper.prepared().clone(),
        });
        self.review();
    }

    /// Reports the rules that do not fit the tables, whenever the tables have changed.
    fn review(&mut self) {
        let catalog = self.follower.reader.catalog();
        if self
            .reviewed
            .replace(catalog.clone())
            .is_some_and(|last| Arc::ptr_eq(&last, catalog))
        {
            return;
        }
        let daemon = &self.term.daemon;
        let findings = rules::review(&self.follower.rules, catalog, &[]);
        for rule in self.follower.rules.iter() {
            let own = findings.iter().filter(|finding| finding.rule == rule.name);
            let broken = own
                .clone()
                .any(|finding| finding.severity == Severity::Fault);
            metrics::rule_broken(&rule.name).set(u8::from(broken));
            let messages = own.map(|finding| finding.message.as_str());
            let remedy = broken.then_some(
                "the rule is broken, and removes more than it needs to until it is mended",
            );
            let part = format!("rule {:?}", rule.name);
            match Vec::from_iter(messages.chain(remedy)).join("; ") {
                message if message.is_empty() => daemon.health.clear(&part),
                message => daemon.health.warning(&part, message),
            }
        }
    }
}
