//! Gathers a batch's keys by rule, each key once.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::Rules;
use crate::operation::{Action, Keys, Operation, Shape};

#[derive(Default)]
pub struct Collector {
    /// By the rule's place in the list.
    deletes: HashMap<usize, Distinct>,
    /// `None` sweeps the whole shape.
    sweeps: HashMap<(usize, Arc<Shape>), Option<Distinct>>,
    ready: Vec<Operation>,
    size: usize,
}

/// Keys, with their fields if they have any, without repeats.
#[derive(Default)]
struct Distinct {
    keys: Keys,
    fields: Keys,
    seen: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl Collector {
    /// About how many bytes have been gathered.
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub fn delete(&mut self, rule: usize, key: &[u8], field: Option<&[u8]>) {
        self.size += self.deletes.entry(rule).or_default().insert(key, field);
    }

    pub fn pattern(&mut self, rule: usize, shape: &Arc<Shape>, regex: &[u8]) {
        let sweep = self.sweeps.entry((rule, shape.clone()));
        if let Some(only) = sweep.or_insert_with(|| Some(Distinct::default())) {
            self.size += only.insert(regex, None);
        }
    }

    /// Asks for a sweep of the whole shape, and says whether that is news.
    pub fn sweep(&mut self, rule: usize, shape: &Arc<Shape>) -> bool {
        match self.sweeps.entry((rule, shape.clone())) {
            Entry::Occupied(mut sweep) => sweep.insert(None).is_some(),
            Entry::Vacant(sweep) => sweep.insert(None).is_none(),
        }
    }

    pub fn add(&mut self, operations: Vec<Operation>) {
        self.size += operations.iter().map(Operation::size).sum::<usize>();
        self.ready.extend(operations);
    }

    pub fn take(&mut self, rules: &Rules) -> Vec<Operation> {
        let deletes = self.deletes.drain().map(|(rule, distinct)| {
            let action = match distinct.finish() {
                (keys, fields) if fields.is_empty() => Action::Delete { keys },
                (keys, fields) => Action::DeleteFields { keys, fields },
            };
            (rule, action)
        });
        let sweeps = self.sweeps.drain().map(|((rule, shape), only)| {
            let only = only.map(|patterns| patterns.finish().0);
            (rule, Action::Sweep { shape, only })
        });
        let actions = deletes.chain(sweeps);
        let operations = actions.map(|(rule, action)| rules.list[rule].operation(action));
        self.size = 0;
        self.ready.drain(..).chain(operations).collect()
    }
}

impl Distinct {
    /// Returns the bytes that this added.
    #[inline]
    fn insert(&mut self, key: &[u8], field: Option<&[u8]>) -> usize {
        let Self { keys, fields, .. } = self;
        // Keeping 32 bits of the hash lets the table grow without reading the keys again.
        let spread = |short: u32| u64::from(short) * 0x1_0000_0001;
        let short = self.hasher.hash_one((key, field)) as u32;
        let same = |&(other, index): &(u32, u32)| {
            let index = index as usize;
            other == short && keys.get(index) == key && field.is_none_or(|f| fields.get(index) == f)
        };
        let entry = self
            .seen
            .entry(spread(short), same, |&(short, _)| spread(short));
        let hashbrown::hash_table::Entry::Vacant(entry) = entry else {
            return 0;
        };
        entry.insert((short, keys.len() as u32));
        keys.push(key);
        fields.extend(field);
        key.len() + field.map_or(0, <[u8]>::len) + size_of::<u32>()
    }

    fn finish(mut self) -> (Keys, Keys) {
        self.keys.shrink_to_fit();
        self.fields.shrink_to_fit();
        (self.keys, self.fields)
    }
}
