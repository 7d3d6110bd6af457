//! Follows the end of the log: through lost connections, gaps, reloads and unlogged writes.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use tracing::warn;

use super::follower::Follower;
use super::ledger::Hold;
use super::state::Checkpoint;
use super::term::Term;
use super::unlogged::Touched;
use crate::backoff::Backoff;
use crate::observe::{Role, metrics};
use crate::rules::{self, Mapper, Severity};
use crate::source::{Catalog, Cause, Change, Error, Position};

const CHECKPOINT_EVERY: Duration = Duration::from_millis(100);
/// While old work holds the position, checkpoints are made further apart, so that those which wait
/// behind it stay few: at most so many in a time as long as that work is old.
const CHECKPOINTS_AN_AGE: u32 = 32;

/// Follows the end of the log until the daemon is stopped.
pub(super) async fn follow(term: &Arc<Term>) {
    let mut follower = Follower::new(term, &term.ledger.hold());
    follower.reader.serve_cache(term.reached.lock().clone());
    term.daemon.follow(follower.rules.clone());
    // Whatever was committed while no daemon led is unread, until the server says more.
    term.health.lag.set_read(Some(SystemTime::now()));
    term.report_missed();
    let mut live = Live {
        term,
        follower,
        checkpointed: Instant::now(),
        touched: Touched::default(),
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
    touched: Touched,
    /// The layouts that the rules were last held against.
    reviewed: Option<Arc<Catalog>>,
    backoff: Backoff,
}

impl Live<'_> {
    async fn stream(&mut self) -> Result<(), Error> {
        let Term {
            daemon,
            health,
            sampler,
            ..
        } = &**self.term;
        let reach = self.follower.reader.reach();
        if !self.follower.reader.position().covers(&reach) {
            self.term.executor.gate.reread(reach);
        }
        self.follower.connect().await?;
        daemon.worker.queries.reconnect();
        self.follower.reader.wait().await?;
        self.checkpoint();
        self.sweep_mended().await;
        if health.role() == Role::Starting {
            daemon.searcher.wait_a_while().await;
        }
        daemon.watch.hurry();
        health.clear("mysql");
        daemon.set_role(Role::Leader);
        metrics::connected("mysql").set(1);
        let connected = Instant::now();
        let stop = &daemon.stop;
        while let Some(arrived) = stop.run_until_cancelled(self.follower.reader.wait()).await {
            arrived?;
            self.switch_rules().await?;
            self.sweep_unlogged().await?;
            let samples = sampler.is_waiting();
            let read = self.follower.read(|change| {
                self.touched.note(change);
                if samples && let Change::Rows(rows) = change {
                    sampler.offer(rows);
                }
            });
            let read = read.await;
            self.dispatch().await;
            read?;
            if !self.follower.reader.is_seeking() {
                health.lag.set_read(self.follower.reader.committed());
            }
            if self.is_checkpoint_due() {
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
        daemon.follow(rules);
        self.checkpoint();
        self.sweep_mended().await;
        Ok(())
    }

    /// Sweeps the rules that had missed a sweep, and have been edited since.
    async fn sweep_mended(&mut self) {
        let Follower {
            reader,
            mapper,
            rules,
        } = &mut self.follower;
        let mended = self.term.take_mended(rules);
        if !mended.is_empty() {
            mapper.sweep_some(Cause::Missed, reader.catalog(), |rule| {
                mended.contains(&rule.name)
            });
            self.dispatch_unlogged(self.term.ledger.lose()).await;
            self.term.report_missed();
        }
    }

    /// Sweeps for tables that have changed outside the log, by their layouts of before and of now.
    async fn sweep_unlogged(&mut self) -> Result<(), Error> {
        let found = &self.term.unlogged.found;
        let Some(tables) = found.lock().first().map(|it| it.tables.clone()) else {
            return Ok(());
        };
        let Follower { reader, mapper, .. } = &mut self.follower;
        let before = reader.catalog().clone();
        if !reader.reread(&tables).await? {
            return Ok(());
        }
        for catalog in [&before, reader.catalog()] {
            for name in &tables {
                if let Some(layout) = catalog.get(name).filter(|layout| layout.exists()) {
                    mapper.apply(Change::Table(name, layout, Cause::Unlogged), catalog);
                }
            }
        }
        let finding = found.lock().remove(0);
        self.dispatch_unlogged(finding.hold.clone()).await;
        self.checkpoint();
        Ok(())
    }

    /// `hold` is a checkpoint from which a daemon would find the need for these sweeps again.
    async fn dispatch_unlogged(&mut self, hold: Hold) {
        if let Some(mut batch) = self.follower.take(self.term, || hold) {
            (batch.committed, batch.noticed) = (None, Some(Instant::now()));
            self.term.dispatch(batch).await;
        }
    }

    async fn recover(&mut self, mut error: Error) {
        let daemon = &self.term.daemon;
        if let Error::Gap(why) = &error {
            let position = self.follower.reader.position();
            let line =
                format!("the log cannot be followed from {position}: {why}; sweeping every rule");
            (self.term.health.may_log("gap", &line)).inspect(|more| warn!("{line}{more}"));
            match self.skip_gap().await {
                Ok(()) => return self.backoff.wait().await,
                Err(next) => error = next,
            }
        }
        if let Error::Unfit(_) = error {
            daemon.watch.hurry();
            // The operator's remedy may be to remove a rule.
            if let Err(next @ Error::Unfit(_)) = self.switch_rules().await {
                error = next;
            }
        }
        metrics::connected("mysql").set(0);
        self.term.health.problem(
            "mysql",
            format!("{}: {error}", daemon.config.mysql.endpoint),
        );
        self.backoff.wait().await;
    }

    /// The sweep holds a lost position, so a crash finds the gap again.
    async fn skip_gap(&mut self) -> Result<(), Error> {
        let _lag = self.term.health.lag.begin("gap in the log");
        // The history that these values come from may be lost.
        self.term.executor.gate.void_writes();
        let hold = self.term.ledger.lose();
        self.follower.sweep_all();
        self.follower.reader.skip_to_end().await?;
        // Prepared XA transactions may have ended in the gap. One that has not is swept at its commit.
        self.follower.mapper.forget_prepared();
        self.follower.sweep_all();
        let end: &Position = self.follower.reader.position();
        self.term.visibility.restart(end.clone());
        self.term.unlogged.account.lock().forget();
        self.term.dispatched.lock().clone_from(end);
        self.dispatch_unlogged(hold).await;
        self.checkpoint();
        Ok(())
    }

    async fn dispatch(&mut self) {
        if let Some(batch) = self.follower.take(self.term, || self.term.ledger.hold()) {
            self.term.dispatched.lock().clone_from(&batch.reach);
            self.term.dispatch(batch).await;
        }
    }

    fn is_checkpoint_due(&self) -> bool {
        let (since, ledger) = (self.checkpointed.elapsed(), &self.term.ledger);
        since > CHECKPOINT_EVERY
            && (since > ledger.settled().made().elapsed() / CHECKPOINTS_AN_AGE
                || ledger.is_newest_free()
                || !Arc::ptr_eq(&ledger.hold().layouts, self.follower.reader.catalog()))
    }

    fn checkpoint(&mut self) {
        self.checkpointed = Instant::now();
        let Term {
            ledger,
            visibility,
            unlogged,
            ..
        } = &**self.term;
        let Follower { reader, mapper, .. } = &self.follower;
        let (layouts, known) = (reader.catalog().clone(), ledger.hold().layouts.clone());
        if !Arc::ptr_eq(&layouts, &known) {
            // The log has not been read for the writes of tables that are followed only from now on.
            let new = layouts.iter().filter(|(name, _)| known.get(name).is_none());
            new.for_each(|(name, _)| self.touched.redefine(name));
        }
        let (touches, reach) = (self.touched.take(&layouts), reader.reach());
        let mut reached = self.term.reached.lock();
        if reached.era != reach.era || reach.covers(&reached) {
            reached.clone_from(&reach);
        }
        let readable = |position: &Position| {
            visibility.want(position);
            visibility.since_on_source(position)
        };
        ledger.advance(Checkpoint {
            position: reader.position().clone(),
            accounted: unlogged.account.lock().add(touches, &reach, readable),
            prepared: mapper.prepared().clone(),
            layouts,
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
        self.term.daemon.watch.set_layouts(catalog);
        self.term.daemon.searcher.wake();
        let health = &self.term.health;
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
                message if message.is_empty() => health.clear(&part),
                message => health.warning(&part, message),
            }
        }
    }
}
