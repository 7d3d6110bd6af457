//! Whether a date or a time equals one that is written in another form.

use super::Meets;
use crate::source::Kind;

#[derive(Debug)]
pub struct Moment {
    is_time: bool,
    wanted: Fields,
}

#[derive(Debug, PartialEq, Eq)]
struct Fields {
    negative: bool,
    /// Year, month, day, hour, minute and second.
    parts: [u32; 6],
    micros: u32,
}

impl Moment {
    /// Nothing for a form that servers read in different ways, as they do a year of two digits, a
    /// time zone, and more digits than the column has.
    pub fn new(kind: &Kind, text: &str) -> Option<Self> {
        let is_time = matches!(kind, Kind::Time { .. });
        let wanted = parse(text, is_time)?;
        let fits = match *kind {
            Kind::Time { digits } | Kind::DateTime { digits } | Kind::Timestamp { digits } => {
                wanted
                    .micros
                    .is_multiple_of(10_u32.pow(6 - u32::from(digits)))
            }
            _ => wanted.parts[3..] == [0; 3] && wanted.micros == 0,
        };
        fits.then_some(Self { is_time, wanted })
    }

    pub fn equals(&self, text: &str) -> Meets {
        parse(text, self.is_time).map_or(Meets::Unknown, |own| (own == self.wanted).into())
    }
}

fn parse(text: &str, is_time: bool) -> Option<Fields> {
    let unsigned = text.strip_prefix('-').filter(|_| is_time);
    let text = unsigned.unwrap_or(text);
    let (date, time) = match is_time {
        true => ("0000-0-0", text),
        false => text.split_once([' ', 'T']).unwrap_or((text, "0:0")),
    };
    let (time, fraction) = time.split_once('.').unwrap_or((time, "0"));
    let mut parts = [0; 6];
    let (date_parts, time_parts) = parts.split_at_mut(3);
    let is_whole = date.find(['-', '/']) == Some(4)
        && fill(date_parts, date.split(['-', '/']))? == 3
        && fill(time_parts, time.split(':'))? >= 2;
    let micros = number(fraction)? * 10_u32.pow(6 - fraction.len() as u32);
    let [_, month, day, hour, minute, second] = parts;
    let is_valid = month <= 12 && day <= 31 && minute < 60 && second < 60;
    (is_whole && is_valid && hour <= if is_time { 838 } else { 23 }).then_some(Fields {
        negative: unsigned.is_some() && (parts, micros) != ([0; 6], 0),
        parts,
        micros,
    })
}

/// Says how many parts there were.
fn fill<'a>(parts: &mut [u32], texts: impl Iterator<Item = &'a str>) -> Option<usize> {
    let mut count = 0;
    for text in texts {
        *parts.get_mut(count)? = number(text)?;
        count += 1;
    }
    Some(count)
}

/// One of up to six digits.
fn number(text: &str) -> Option<u32> {
    let is_plain = text.len() <= 6 && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| is_plain)
}
