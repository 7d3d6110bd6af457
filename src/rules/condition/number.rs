//! Whether a numeric column's value equals a number, however that is written.

use super::Meets;
use crate::source::{Column, Kind};

#[derive(Debug)]
pub struct Number {
    wanted: f64,
    method: Method,
}

#[derive(Debug)]
enum Method {
    /// `whole` says that the number was written as one. The server may compare others as doubles.
    Exact { digits: Digits, whole: bool },
    /// A year of two digits, whose century the server chooses.
    ShortYear,
    /// A printed value is rounded. The stored one is at most `margin` away from it.
    Float { margin: f64 },
    /// A DOUBLE(M,D) is compared to its D decimals.
    Double { margin: f64 },
}

/// A number's sign, its digits without the zeros around them, and the power of ten of the last.
type Digits = (bool, String, i64);

impl Number {
    pub fn new(column: &Column, text: &str) -> Option<Self> {
        let wanted = text.parse().ok().filter(|it: &f64| it.is_finite())?;
        let method = match column.kind() {
            Kind::Year if (0.0..100.0).contains(&wanted) => Method::ShortYear,
            Kind::Float { decimals, .. } => {
                let margin = decimals.map_or(0.0, |decimals| 0.6 / 10_f64.powi(decimals as i32));
                match column.declared.starts_with("float") {
                    true => Method::Float {
                        margin: margin + wanted.abs() / 1e5,
                    },
                    false => Method::Double { margin },
                }
            }
            _ => Method::Exact {
                digits: digits(text)?,
                whole: !text.contains(['.', 'e', 'E']),
            },
        };
        Some(Self { wanted, method })
    }

    pub fn equals(&self, text: &str) -> Meets {
        let Ok(value) = text.parse::<f64>() else {
            return Meets::Unknown;
        };
        let distance = (value - self.wanted).abs();
        match self.method {
            Method::Exact { .. } if distance > 0.0 => Meets::No,
            // A double holds any 15 digits, so nearly every row is decided here.
            Method::Exact { ref digits, .. } if digits.1.len().max(text.len()) <= 15 => Meets::Yes,
            Method::Exact { ref digits, .. } if self::digits(text).as_ref() == Some(digits) => {
                Meets::Yes
            }
            Method::Exact { whole, .. } => Meets::unknown_if(!whole),
            Method::ShortYear => Meets::unknown_if(value % 100.0 == self.wanted.round() % 100.0),
            Method::Float { .. } if value == 0.0 && distance == 0.0 => Meets::Yes,
            Method::Double { .. } if distance == 0.0 => Meets::Yes,
            Method::Float { margin } | Method::Double { margin } => {
                Meets::unknown_if(distance <= margin)
            }
        }
    }
}

/// `number` must be one that parses as a double.
fn digits(number: &str) -> Option<Digits> {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let decimals = mantissa
        .split_once('.')
        .map_or(0, |(_, decimals)| decimals.len());
    let all: String = mantissa.chars().filter(char::is_ascii_digit).collect();
    let zeros = all.len() - all.trim_end_matches('0').len();
    let power = i64::from(exponent.parse::<i32>().ok()?) + zeros as i64 - decimals as i64;
    Some(match all.trim_matches('0') {
        "" => Digits::default(),
        digits => (mantissa.starts_with('-'), digits.to_owned(), power),
    })
}

/// The number that the server reads at the start of a text, which is 0 if there is none.
pub fn leading(text: &str) -> f64 {
    let text = text.trim_start();
    let sign = |at: usize| at + usize::from(text[at..].starts_with(['+', '-']));
    let digits = |at: usize| at + text[at..].bytes().take_while(u8::is_ascii_digit).count();
    let mut end = digits(sign(0));
    if text[end..].starts_with('.') {
        end = digits(end + 1);
    }
    let with_exponent = match text[end..].starts_with(['e', 'E']) {
        true => digits(sign(end + 1)),
        false => end,
    };
    let number = text[..with_exponent]
        .parse()
        .or_else(|_| text[..end].parse());
    number.unwrap_or(0.0)
}
