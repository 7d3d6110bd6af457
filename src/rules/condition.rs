//! A rule's `where`: which rows are cached at all.

use super::template::Columns;
use crate::source::{Column, Kind, Presence, Values};

#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    pub column: String,
    pub test: Test,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Test {
    OneOf(Vec<String>),
    NoneOf(Vec<String>),
    Null(bool),
}

#[derive(Debug)]
pub struct BoundCondition {
    pub column: usize,
    test: Test,
    comparison: Comparison,
}

#[derive(Debug, Clone, Copy)]
enum Comparison {
    Exact,
    Number,
    /// Without regard to case or trailing spaces, as most collations compare.
    Loose,
}

impl Condition {
    pub(super) fn bind(&self, columns: &Columns) -> Result<BoundCondition, String> {
        let (index, column) = columns(&self.column)?;
        let kind = column.kind();
        let comparison = match () {
            () if kind.is_number() => Comparison::Number,
            () if column.ignores_case() => Comparison::Loose,
            () => Comparison::Exact,
        };
        if let Test::OneOf(values) | Test::NoneOf(values) = &self.test {
            let possible = |value: &String| match &kind {
                Kind::Enum(labels) => labels.iter().any(|l| {
                    comparison.equal(l.as_bytes(), value) || l.contains(char::REPLACEMENT_CHARACTER)
                }),
                kind => !kind.is_number() || value.parse::<f64>().is_ok(),
            };
            if let Some(value) = values.iter().find(|value| !possible(value)) {
                let Column { name, declared, .. } = column;
                return Err(format!("{name:?} is {declared}, and so is never {value:?}"));
            }
        }
        Ok(BoundCondition {
            column: index,
            test: self.test.clone(),
            comparison,
        })
    }
}

impl BoundCondition {
    /// Whether the row meets the condition, or `None` if the row does not show.
    pub fn holds(&self, row: &(impl Values + ?Sized), value: &mut Vec<u8>) -> Option<bool> {
        value.clear();
        let null = row.write(self.column, value).ok()? == Presence::Null;
        let listed = |values: &[String]| values.iter().any(|v| self.comparison.equal(value, v));
        Some(match &self.test {
            Test::Null(wanted) => null == *wanted,
            Test::OneOf(values) => !null && listed(values),
            Test::NoneOf(values) => null || !listed(values),
        })
    }
}

impl Comparison {
    fn equal(self, value: &[u8], wanted: &str) -> bool {
        let Ok(value) = str::from_utf8(value) else {
            return false;
        };
        let loose = |text| {
            str::trim_end_matches(text, ' ')
                .chars()
                .flat_map(char::to_lowercase)
        };
        match self {
            Self::Exact => value == wanted,
            Self::Number => bare(value) == bare(wanted),
            Self::Loose => loose(value).eq(loose(wanted)),
        }
    }
}

/// A number without the zeros that do not count.
fn bare(number: &str) -> &str {
    let number = match number.contains('.') && !number.contains('e') {
        true => number.trim_end_matches('0').trim_end_matches('.'),
        false => number,
    };
    number.trim_start_matches('0')
}
