//! What a rule makes of the answer to its query.

use std::sync::Arc;

use super::collector::Collector;
use super::plan::{Step, columns_of};
use super::sink::Sink;
use super::template::Rendering;
use super::{HiddenKeys, Rule, Write};
use crate::operation::Operation;
use crate::source::Page;

pub(super) const RESULT: &str = "the query's result";

impl Write {
    /// The [`Value`](crate::operation::Value) that a refresh writes.
    pub fn value_of(&self, page: &Page) -> Result<Vec<u8>, String> {
        let format = self
            .format
            .bind(&page.columns, &columns_of(&RESULT, &page.columns))?;
        let (rows, mut value) = (page.rows.iter().map(Vec::as_slice), Vec::new());
        match format.render(rows, &mut Rendering::default(), &mut value) {
            Ok(()) => Ok(value),
            Err(_) => Err(format!(
                "{RESULT}, of {} rows, does not make one value; only format = \"json-array\" takes several",
                page.rows.len()
            )),
        }
    }
}

impl Rule {
    /// The deletes for some rows of the rule's `keys_query`. Those of their keys that a sweep would
    /// not recognise are added to `hidden`.
    pub fn deletes_of(
        self: &Arc<Self>,
        page: &Page,
        hidden: &mut HiddenKeys,
    ) -> Result<Vec<Operation>, String> {
        let step = Step::of_result(self, &columns_of(&RESULT, &page.columns))?;
        let mut sink = Sink::default();
        for (output, row) in step
            .outputs
            .iter()
            .flat_map(|o| page.rows.iter().map(move |r| (o, r)))
        {
            let rendered = sink.output(&step, output, row.as_slice());
            rendered.map_err(|_| format!("a key cannot be made from {RESULT}"))?;
        }
        sink.add_hidden_keys(hidden);
        Ok(Collector::take(&mut sink.collector))
    }
}
