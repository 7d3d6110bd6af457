//! Turns a stream of changes into batches of operations.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tracing::{error, warn};

use super::collector::Collector;
use super::plan::{self, Output, Step};
use super::template::Rendering;
use super::{Prepared, Rule, Rules, Target, cascade};
use crate::observe::metrics;
use crate::operation::{Operation, Shape};
use crate::source::{
    Catalog, Cause, Change, Layout, Presence, Row, RowChange, Rows, TableName, Unknown,
};

/// A batch is sent when nothing more has arrived, or when it has this many bytes of keys.
const BATCH_BYTES: usize = 128 << 10;
const MOST_PLANS: usize = 16_384;
const NOTICE_EVERY: Duration = Duration::from_secs(60);

pub struct Mapper {
    rules: Arc<Rules>,
    /// By the table's serial.
    plans: HashMap<u64, Vec<Step>>,
    sink: Sink,
    prepared: Prepared,
    /// While an XA transaction is read: the batch that it interrupted, and the room that it has.
    interrupted: Option<(Collector, usize)>,
    rows: u64,
}

/// Where keys and requests for sweeps go.
#[derive(Default)]
struct Sink {
    collector: Collector,
    key: Rendering,
    field: Rendering,
    /// When each rule's last notice of each kind was logged.
    noticed: HashMap<(usize, &'static str), Instant>,
}

impl Mapper {
    pub fn new(rules: Arc<Rules>, prepared: Prepared) -> Self {
        Self {
            rules,
            plans: HashMap::default(),
            sink: Sink::default(),
            prepared,
            interrupted: None,
            rows: 0,
        }
    }

    pub fn prepared(&self) -> &Prepared {
        &self.prepared
    }

    /// Takes in a change, and says whether the batch is full.
    pub fn apply(&mut self, change: Change, catalog: &Catalog) -> bool {
        match change {
            Change::Rows(rows) => self.map_rows(rows, catalog),
            Change::Table(table, layout, cause) => self.sweep_table(table, layout, cause, catalog),
            Change::Anything(cause) => self.sweep_all(cause, catalog),
            Change::Ddl(..) => {}
            Change::XaStart => {
                self.abandon_transaction();
                let batch = std::mem::take(&mut self.sink.collector);
                self.interrupted = Some((batch, self.prepared.room()));
            }
            Change::XaPrepare(xid) => {
                // Without a start, the rows went out as they came and the commit will sweep.
                if self.interrupted.is_some() {
                    self.prepared
                        .insert(xid, self.sink.collector.take(&self.rules));
                    self.abandon_transaction();
                }
            }
            Change::XaCommit(xid) => match self.prepared.remove(xid) {
                Some(operations) => self.sink.collector.add(operations),
                None => self.sweep_all(Cause::Xa, catalog),
            },
            Change::XaRollback(xid) => drop(self.prepared.remove(xid)),
        }
        self.interrupted.is_none() && self.sink.collector.size() >= BATCH_BYTES
    }

    /// Forgets a half-read XA transaction, which will be read again.
    pub fn abandon_transaction(&mut self) {
        if let Some((batch, _)) = self.interrupted.take() {
            self.sink.collector = batch;
        }
    }

    pub fn take(&mut self) -> Vec<Operation> {
        if self.rows > 0 {
            metrics::rows().increment(std::mem::take(&mut self.rows));
        }
        match &mut self.interrupted {
            Some((batch, _)) => batch.take(&self.rules),
            None => self.sink.collector.take(&self.rules),
        }
    }

    fn map_rows(&mut self, rows: Rows, catalog: &Catalog) {
        let (table, hides_cascades) = (rows.table, rows.hides_cascades());
        if self
            .interrupted
            .as_ref()
            .is_some_and(|&(_, room)| self.sink.collector.size() > room)
        {
            return self.sweep_table(&table.name, &table.layout, Cause::Xa, catalog);
        }
        if self.plans.len() > MOST_PLANS {
            self.plans.clear();
        }
        let steps = (self.plans.entry(table.serial))
            .or_insert_with(|| plan::steps(&self.rules, &table.name, &table.layout, catalog));
        let walked = rows.for_each(|change| {
            for step in steps
                .iter()
                .filter(|s| s.trigger.fires(&change, hides_cascades))
            {
                self.sink.step(step, change);
            }
        });
        match walked {
            Ok(count) => self.rows += count,
            Err(_) => self.sweep_table(&table.name, &table.layout, Cause::Unreadable, catalog),
        }
    }

    pub fn sweep_all(&mut self, cause: Cause, catalog: &Catalog) {
        for (table, layout) in catalog.iter() {
            self.sweep_rules(table, layout, cause);
        }
    }

    fn sweep_table(&mut self, table: &TableName, layout: &Layout, cause: Cause, catalog: &Catalog) {
        self.sweep_rules(table, layout, cause);
        // DDL does not cascade. Rows that could not be read may have.
        let children = cascade::descendants(catalog, table).into_iter();
        for child in children.filter(|_| cause != Cause::Ddl) {
            if let Some(layout) = catalog.get(child) {
                self.sweep_rules(child, layout, cause);
            }
        }
    }

    fn sweep_rules(&mut self, table: &TableName, layout: &Layout, cause: Cause) {
        for (index, rule) in self.rules.mapping(table) {
            for target in &rule.targets {
                self.sink
                    .sweep((index, rule), target.shape(layout, rule).as_ref(), cause);
            }
        }
    }
}

impl Sink {
    #[inline]
    fn step(&mut self, step: &Step, change: RowChange) {
        let mut cached = |row: &Row| {
            let mut outcomes = step
                .conditions
                .iter()
                .map(|c| c.holds(row, &mut self.key.bytes));
            outcomes.all(|holds| holds != Some(false))
        };
        let (before, after) = (
            change.before.filter(&mut cached),
            change.after.filter(cached),
        );
        for output in &step.outputs {
            let after = after.filter(|_| before.is_none() || change.changes(&output.columns));
            for row in [before, after].iter().flatten() {
                if self.output(step, output, row).is_err() {
                    let (index, rule) = &step.rule;
                    self.sweep((*index, rule), output.shape.as_ref(), step.trigger.cause());
                }
            }
        }
    }

    #[inline]
    fn output(&mut self, step: &Step, output: &Output, row: &Row) -> Result<(), Unknown> {
        let target = output.target.as_ref().ok_or(Unknown)?;
        let mut hidden = false;
        for (template, out) in target.templates().zip([&mut self.key, &mut self.field]) {
            if template.render(row, out)? == Presence::Null {
                return Ok(());
            }
            hidden |= out.hidden;
        }
        let ((index, rule), key) = (&step.rule, &self.key.bytes);
        match target {
            Target::Key(_) => self.collector.delete(*index, key, None),
            Target::Field { .. } => self.collector.delete(*index, key, Some(&self.field.bytes)),
            Target::Pattern(_) => {
                self.collector
                    .pattern(*index, output.shape.as_ref().ok_or(Unknown)?, key)
            }
        }
        if hidden {
            metrics::separator_values(&rule.name).increment(1);
            if self.is_due(*index, "separator") {
                warn!(
                    rule = &*rule.name,
                    "a value holds its key's separator, so a sweep would miss that key; \
                     mark the placeholder, as in {{column|any}}"
                );
            }
        }
        Ok(())
    }

    fn sweep(&mut self, (index, rule): (usize, &Rule), shape: Option<&Arc<Shape>>, cause: Cause) {
        let (name, why) = (&*rule.name, cause.explanation());
        let Some(shape) = shape else {
            metrics::sweeps_skipped(name).increment(1);
            if self.is_due(index, "skipped") {
                error!(
                    rule = name,
                    "keys may be stale, and have no literal text to be swept by: {why}"
                );
            }
            return;
        };
        if self.collector.sweep(index, shape) {
            metrics::sweep_requests(name, cause.label()).increment(1);
            if self.is_due(index, cause.label()) {
                warn!(rule = name, "sweeping: {why}");
            }
        }
    }

    /// Keeps a notice that every row gives rise to from flooding the log.
    fn is_due(&mut self, rule: usize, kind: &'static str) -> bool {
        let last = self.noticed.get(&(rule, kind));
        let due = last.is_none_or(|last| last.elapsed() > NOTICE_EVERY);
        if due {
            self.noticed.insert((rule, kind), Instant::now());
        }
        due
    }
}
