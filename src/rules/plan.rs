//! What to do for each row of one table, worked out once.

use std::sync::Arc;

use super::condition::BoundCondition;
use super::template::{Bound, Columns};
use super::{Rule, Rules, Target, cascade, suggest};
use crate::operation::Shape;
use crate::source::{Catalog, Cause, Layout, RowChange, TableName};

/// One rule's part in a table's changes.
pub struct Step {
    /// The rule, and its place in the list.
    pub rule: (usize, Arc<Rule>),
    pub trigger: Trigger,
    pub conditions: Vec<BoundCondition>,
    pub outputs: Vec<Output>,
}

#[derive(Clone)]
pub enum Trigger {
    Always,
    /// An insert, a delete, or an update of one of these columns.
    Watched(Vec<usize>),
    /// A delete that cascades to the rule's table.
    Deleted,
    /// An update of these columns, which cascades to it.
    Updated(Vec<usize>),
}

pub struct Output {
    /// Nothing if this table's rows cannot give the key, so that only a sweep can remove it.
    pub target: Option<Target<Bound>>,
    pub columns: Vec<usize>,
    pub shape: Option<Arc<Shape>>,
}

impl Trigger {
    #[inline]
    pub fn fires(&self, change: &RowChange, hides_cascades: bool) -> bool {
        match self {
            Self::Always => true,
            Self::Watched(columns) => change.changes(columns),
            Self::Deleted => hides_cascades && change.after.is_none(),
            Self::Updated(key) => hides_cascades && change.after.is_some() && change.changes(key),
        }
    }

    /// What a sweep is put down to when the key cannot be told.
    pub fn cause(&self) -> Cause {
        match self {
            Self::Always | Self::Watched(_) => Cause::Incomplete,
            Self::Deleted | Self::Updated(_) => Cause::Cascade,
        }
    }
}

impl Output {
    pub fn new(target: &Target, rule: &Rule, layout: &Layout, columns: &Columns) -> Self {
        let bound = target.bind(columns).ok();
        let templates = bound.iter().flat_map(Target::templates);
        Self {
            columns: templates.flat_map(|t| t.columns.iter().copied()).collect(),
            target: bound,
            shape: target.shape(layout, rule),
        }
    }
}

pub fn steps(rules: &Rules, table: &TableName, layout: &Layout, catalog: &Catalog) -> Vec<Step> {
    let columns = columns_of(table, layout);
    let direct = rules.mapping(table).map(|(index, rule)| {
        let outputs = rule
            .targets
            .iter()
            .map(|t| Output::new(t, rule, layout, &columns));
        let outputs: Vec<_> = outputs.collect();
        // A condition that no longer fits the table is left out, so that more rows count.
        let conditions = rule.conditions.iter().filter_map(|c| c.bind(&columns).ok());
        let conditions: Vec<_> = conditions.collect();
        let watched = rule.watch_columns.as_ref().and_then(|names| {
            let watched = names.iter().map(|name| layout.index_of(name));
            let used = outputs
                .iter()
                .flat_map(|output| output.columns.iter().copied());
            let used = used.chain(conditions.iter().map(|condition| condition.column));
            let whole = outputs.iter().all(|output| output.target.is_some())
                && conditions.len() == rule.conditions.len();
            watched
                .chain(used.map(Some))
                .collect::<Option<_>>()
                .filter(|_| whole)
        });
        Step {
            rule: (index, rule.clone()),
            trigger: watched.map_or(Trigger::Always, Trigger::Watched),
            conditions,
            outputs,
        }
    });
    let mut steps: Vec<_> = direct.collect();
    steps.extend(cascade::steps(rules, table, layout, catalog));
    steps
}

pub fn columns_of<'a>(table: &'a TableName, layout: &'a Layout) -> Box<Columns<'a>> {
    Box::new(move |name| match layout.index_of(name) {
        Some(index) => Ok((index, &layout.columns[index])),
        None => {
            let hint = suggest(
                name,
                layout.columns.iter().map(|column| column.name.as_str()),
            );
            Err(format!("{table} has no column {name:?}{hint}"))
        }
    })
}
