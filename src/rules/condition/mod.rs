//! A rule's `where`: which rows are cached at all. A row is inside or outside the set only when the
//! server would certainly say the same.

mod collation;
mod comparison;
mod number;
mod time;

use super::template::Columns;
use crate::source::{Column, Kind, Presence, Values};
use comparison::Comparison;

#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    pub column: String,
    pub test: Test,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Test {
    OneOf(Vec<Literal>),
    NoneOf(Vec<Literal>),
    Null(bool),
}

/// A value in a `where`.
#[derive(Debug, Clone, PartialEq)]
pub struct Literal {
    pub text: String,
    /// It was written without quotes.
    pub is_number: bool,
}

/// Whether a row meets a condition. Of several that must all be met, the least counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Meets {
    No,
    /// The row does not show the column, or only the server could tell.
    Unknown,
    Yes,
}

impl From<bool> for Meets {
    fn from(meets: bool) -> Self {
        if meets { Self::Yes } else { Self::No }
    }
}

impl Meets {
    fn unknown_if(may_meet: bool) -> Self {
        if may_meet { Self::Unknown } else { Self::No }
    }
}

#[derive(Debug)]
pub struct BoundCondition {
    pub column: usize,
    test: BoundTest,
}

#[derive(Debug)]
enum BoundTest {
    OneOf(Vec<Comparison>),
    NoneOf(Vec<Comparison>),
    Null(bool),
    /// In a date column that cannot be NULL, the server's IS NULL finds the zero date.
    ZeroDate,
}

impl Condition {
    pub(super) fn bind(&self, columns: &Columns) -> Result<BoundCondition, String> {
        let (index, column) = columns(&self.column)?;
        let bind = |literals: &[Literal]| {
            let comparisons = literals.iter().map(|literal| comparison(column, literal));
            comparisons.collect::<Result<_, _>>()
        };
        let test = match &self.test {
            Test::OneOf(literals) => BoundTest::OneOf(bind(literals)?),
            Test::NoneOf(literals) => BoundTest::NoneOf(bind(literals)?),
            Test::Null(true) if !column.nullable && column.kind().is_date() => BoundTest::ZeroDate,
            Test::Null(wanted) => BoundTest::Null(*wanted),
        };
        Ok(BoundCondition {
            column: index,
            test,
        })
    }
}

fn comparison(column: &Column, literal: &Literal) -> Result<Comparison, String> {
    let comparison = Comparison::new(column, literal);
    let is_possible = match column.kind() {
        Kind::Enum(labels) => labels.iter().any(|label| {
            comparison.equals(label.as_bytes()) != Meets::No
                || label.contains(char::REPLACEMENT_CHARACTER)
        }),
        kind => !kind.is_number() || literal.text.parse::<f64>().is_ok(),
    };
    let (Column { name, declared, .. }, value) = (column, &literal.text);
    match is_possible {
        true => Ok(comparison),
        false => Err(format!("{name:?} is {declared}, and so is never {value:?}")),
    }
}

impl BoundCondition {
    /// `value` is room for the column's text.
    pub fn meets(&self, row: &(impl Values + ?Sized), value: &mut Vec<u8>) -> Meets {
        value.clear();
        let Ok(presence) = row.write(self.column, value) else {
            return Meets::Unknown;
        };
        let null = presence == Presence::Null;
        let listed = |list: &[Comparison]| {
            let outcomes = list.iter().filter(|_| !null).map(|it| it.equals(value));
            outcomes.max().unwrap_or(Meets::No)
        };
        match &self.test {
            BoundTest::Null(wanted) => (null == *wanted).into(),
            BoundTest::ZeroDate => Meets::unknown_if(value.starts_with(b"0000-00-00")),
            BoundTest::OneOf(list) => listed(list),
            BoundTest::NoneOf(list) => match listed(list) {
                Meets::Unknown => Meets::Unknown,
                certain => (certain == Meets::No).into(),
            },
        }
    }
}

#[cfg(test)]
mod tests;
