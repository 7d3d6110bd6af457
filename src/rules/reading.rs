//! What a rule makes of a table's rows as they stand, for a warm-up.

use std::sync::Arc;

use super::Rule;
use super::plan::{Source, Step, columns_of};
use super::sink::Sink;
use crate::operation::Operation;
use crate::source::{Layout, Page, TableName};

pub struct Reading(Step);

impl Reading {
    pub fn new(rule: &Arc<Rule>, table: &TableName, layout: &Layout) -> Result<Self, String> {
        let step = Step::direct(rule, layout, &columns_of(table, &layout.columns));
        match step.source {
            Source::Nothing => Err(format!(
                "it does not fit {table}; `cachetail check` says why"
            )),
            _ => Ok(Self(step)),
        }
    }

    /// The columns that it needs.
    pub fn columns(&self) -> Vec<usize> {
        self.0.columns().collect()
    }

    /// The writes or the additions for rows that have the table's columns.
    pub fn operations(&self, page: &Page) -> Vec<Operation> {
        let mut sink = Sink::default();
        page.rows
            .iter()
            .for_each(|row| sink.standing(&self.0, row.as_slice()));
        sink.collector.take()
    }
}
