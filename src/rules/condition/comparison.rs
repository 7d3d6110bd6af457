//! Whether a column's value equals one value of a `where`, by the column's type.

use std::net::IpAddr;

use super::collation::Collation;
use super::number::{self, Number};
use super::time::Moment;
use super::{Literal, Meets};
use crate::source::{Column, Kind};

#[derive(Debug)]
pub struct Comparison {
    wanted: String,
    method: Method,
}

#[derive(Debug)]
enum Method {
    Number(Number),
    Moment(Moment),
    Text(Collation),
    /// The server reads text as a number to compare it with one, so `01` equals 1.
    TextOrNumber(Collation, f64),
    /// A SET can also be named by its members in another order, and by their bits.
    Set(Collation),
    Uuid,
    Address(IpAddr),
    /// Only the very same text is known to be equal, and nothing to differ.
    Unknown,
}

impl Comparison {
    pub fn new(column: &Column, literal: &Literal) -> Self {
        let (wanted, kind) = (literal.text.as_str(), column.kind());
        let collation = Collation::named(column.collation.as_deref().unwrap_or("binary"));
        let method = match kind {
            _ if kind.is_number() => Number::new(column, wanted).map(Method::Number),
            Kind::Date | Kind::Time { .. } | Kind::DateTime { .. } | Kind::Timestamp { .. } => {
                Moment::new(&kind, wanted).map(Method::Moment)
            }
            Kind::Text { .. } | Kind::Bytes { .. } if literal.is_number => {
                let number = wanted.parse().ok();
                number.map(|number| Method::TextOrNumber(collation, number))
            }
            Kind::Text { .. } | Kind::Bytes { .. } | Kind::Enum(_) => Some(Method::Text(collation)),
            Kind::Set(_) => (!literal.is_number).then_some(Method::Set(collation)),
            Kind::Uuid => (uuid_digits(wanted).count() == 32).then_some(Method::Uuid),
            Kind::Inet4 | Kind::Inet6 => wanted.parse().ok().map(Method::Address),
            _ => None,
        };
        Self {
            wanted: wanted.to_owned(),
            method: method.unwrap_or(Method::Unknown),
        }
    }

    /// `value` is as SELECT prints it.
    pub fn equals(&self, value: &[u8]) -> Meets {
        let wanted = self.wanted.as_str();
        let text = &*String::from_utf8_lossy(value);
        match &self.method {
            Method::Number(number) => number.equals(text),
            _ if value == wanted.as_bytes() => Meets::Yes,
            // What cannot be decoded is not the character that stands in for it.
            _ if text == wanted => Meets::Unknown,
            Method::Moment(moment) => moment.equals(text),
            Method::Text(collation) => collation.equal(text, wanted),
            Method::TextOrNumber(collation, number) => {
                let as_number = Meets::unknown_if(number::leading(text) == *number);
                collation.equal(text, wanted).max(as_number)
            }
            Method::Set(collation) => {
                let is_within = |some: &str, all: &str| {
                    let is_in = |one| {
                        all.split(',')
                            .any(|it| collation.equal(one, it) != Meets::No)
                    };
                    some.split(',').all(is_in)
                };
                let same_members = is_within(text, wanted) && is_within(wanted, text);
                collation
                    .equal(text, wanted)
                    .max(Meets::unknown_if(same_members))
            }
            Method::Uuid => uuid_digits(text).eq(uuid_digits(wanted)).into(),
            Method::Address(address) => match text.parse::<IpAddr>() {
                Ok(own) if own == *address => Meets::Yes,
                Ok(own) => Meets::unknown_if(own.to_canonical() == address.to_canonical()),
                Err(_) => Meets::Unknown,
            },
            Method::Unknown => Meets::Unknown,
        }
    }
}

fn uuid_digits(text: &str) -> impl Iterator<Item = u8> {
    let digits = text.bytes().filter(|&byte| byte != b'-');
    digits.map(|digit| digit.to_ascii_lowercase())
}
