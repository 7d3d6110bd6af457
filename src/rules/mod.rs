//! Changes in, operations out. Nothing here talks to a server.

mod cascade;
mod collector;
mod condition;
mod mapper;
mod plan;
mod prepared;
mod review;
mod target;
mod template;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub use condition::{Condition, Test};
pub use mapper::Mapper;
pub use prepared::Prepared;
pub use review::{Finding, Severity, review, suggest};
pub use target::Target;
pub use template::{Encoding, Template};

use crate::observe::Listed;
use crate::operation::{Action, Operation};
use crate::source::{Catalog, TableName, TablePattern};

#[derive(Debug, Clone, PartialEq)]
pub struct Rule {
    pub name: Arc<str>,
    /// A digest of the rule as written, which tells an edited rule from an unchanged one.
    pub fingerprint: String,
    pub tables: Vec<TablePattern>,
    pub targets: Vec<Target>,
    /// If given, an update counts only if it changes one of these or a column that the rule uses.
    pub watch_columns: Option<Vec<String>>,
    pub conditions: Vec<Condition>,
    pub redis_db: u32,
    /// The delay of the second delete, if there is one.
    pub double_delete: Option<Duration>,
    /// Every key of the rule's shape is the rule's, even where no literal text says so.
    pub exclusive: bool,
}

impl Rule {
    pub fn maps(&self, table: &TableName) -> bool {
        self.tables.iter().any(|pattern| pattern.matches(table))
    }

    pub fn operation(&self, action: Action) -> Operation {
        Operation {
            rule: self.name.clone(),
            redis_db: self.redis_db,
            action,
        }
    }

    /// The sweeps of all that the rule could have produced from the tables of `catalog`.
    pub fn sweeps(&self, catalog: &Catalog) -> Vec<Operation> {
        let layouts = catalog.iter().filter(|(name, _)| self.maps(name));
        let mut shapes: Vec<_> = layouts
            .flat_map(|(_, layout)| self.targets.iter().filter_map(|t| t.shape(layout, self)))
            .collect();
        shapes.sort_by(|a, b| (&a.key, &a.field).cmp(&(&b.key, &b.field)));
        shapes.dedup();
        let sweep = |shape| self.operation(Action::Sweep { shape, only: None });
        shapes.into_iter().map(sweep).collect()
    }
}

#[derive(Debug, Default)]
pub struct Rules {
    list: Vec<Arc<Rule>>,
    by_name: HashMap<Arc<str>, Arc<Rule>>,
}

impl Rules {
    pub fn new(list: Vec<Rule>) -> Self {
        let list: Vec<_> = list.into_iter().map(Arc::new).collect();
        let by_name = list.iter().map(|rule| (rule.name.clone(), rule.clone()));
        let by_name = by_name.collect();
        Self { list, by_name }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.list.iter()
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Rule>> {
        self.by_name.get(name)
    }

    /// The rules that map a table, each with its place in the list.
    fn mapping(&self, table: &TableName) -> impl Iterator<Item = (usize, &Arc<Rule>)> {
        self.iter().enumerate().filter(|(_, rule)| rule.maps(table))
    }

    /// The rules as `/status` lists them.
    pub fn listed(&self) -> Arc<[Listed]> {
        let listed = |rule: &Arc<Rule>| Listed {
            name: rule.name.to_string(),
            tables: rule.tables.iter().map(ToString::to_string).collect(),
        };
        self.iter().map(listed).collect()
    }

    pub fn tables(&self) -> Vec<TablePattern> {
        self.iter().flat_map(|rule| rule.tables.clone()).collect()
    }
}
