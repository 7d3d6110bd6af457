//! Columns as canal prints them: always a JSON string or null, and not always as SELECT would.

use core::fmt::NumBuffer;
use std::fmt::{Debug, UpperExp};

use crate::source::{Column, Kind, Row, Unknown, Values, little, padding};

#[derive(Debug, Clone, Copy)]
pub enum Form {
    /// As the server prints it, which needs no escapes.
    Plain,
    /// A number without the zeros of ZEROFILL.
    Unpadded,
    /// An ENUM's index, or a SET's bits.
    Ordinal,
    Float,
    Text,
    /// Each byte as the character of that number, as ISO-8859-1 has it.
    Bytes,
}

impl Form {
    pub fn of(column: &Column) -> Self {
        match column.kind() {
            Kind::Integer { width: 1.., .. } | Kind::Decimal { width: 1.. } => Self::Unpadded,
            Kind::Enum(_) | Kind::Set(_) => Self::Ordinal,
            Kind::Float { .. } => Self::Float,
            Kind::Text { .. } | Kind::Json => Self::Text,
            Kind::Bytes { .. } => Self::Bytes,
            _ => Self::Plain,
        }
    }

    pub fn write(
        self,
        row: &Row,
        column: usize,
        scratch: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Result<(), Unknown> {
        let Some(raw) = row.raw(column)? else {
            out.extend_from_slice(b"null");
            return Ok(());
        };
        scratch.clear();
        let mut printed = || row.write(column, scratch);
        match self {
            Self::Plain => {
                out.push(b'"');
                row.write(column, out)?;
                out.push(b'"');
            }
            Self::Unpadded => {
                printed()?;
                json(&String::from_utf8_lossy(&scratch[padding(scratch)..]), out);
            }
            Self::Ordinal => json(little(raw).format_into(&mut NumBuffer::new()), out),
            Self::Float if raw.len() == 4 => json(&java(f32::from_bits(little(raw) as u32)), out),
            Self::Float => json(&java(f64::from_bits(little(raw))), out),
            Self::Text => {
                printed()?;
                json(&String::from_utf8_lossy(scratch), out);
            }
            Self::Bytes => {
                printed()?;
                json(&encoding_rs::mem::decode_latin1(scratch), out);
            }
        }
        Ok(())
    }
}

pub fn json(value: &(impl serde::Serialize + ?Sized), out: &mut Vec<u8>) {
    // Neither texts, numbers and lists nor writing to memory can fail.
    let _ = serde_json::to_writer(out, value);
}

/// A number as Java's `toString` prints it.
fn java(number: impl Into<f64> + Copy + Debug + UpperExp) -> String {
    let size = number.into().abs();
    if size == 0.0 || (1e-3..1e7).contains(&size) {
        return format!("{number:?}");
    }
    match format!("{number:E}") {
        text if text.contains('.') => text,
        text => text.replace('E', ".0E"),
    }
}

/// The constant of `java.sql.Types` that canal gives the column.
pub fn sql_type(column: &Column) -> i32 {
    let name = column.declared.split(['(', ' ']).next();
    match (name.unwrap_or_default(), column.kind()) {
        ("char", _) => 1,
        ("tinyint", _) => -6,
        ("smallint", _) => 5,
        ("bigint", _) => -5,
        ("float", _) => 7,
        (text, _) if text.ends_with("text") => 2005,
        (_, Kind::Integer { .. } | Kind::Enum(_)) => 4,
        (_, Kind::Decimal { .. }) => 3,
        (_, Kind::Float { .. }) => 8,
        (_, Kind::Bit | Kind::Set(_)) => -7,
        (_, Kind::Date) => 91,
        (_, Kind::Time { .. }) => 92,
        (_, Kind::DateTime { .. } | Kind::Timestamp { .. }) => 93,
        (_, Kind::Bytes { .. }) => 2004,
        _ => 12,
    }
}

#[cfg(test)]
mod tests {
    use super::java;

    #[test]
    fn floats_look_like_javas() {
        let doubles = [0.0, -3.0, 0.001, 0.00099, 9_999_999.0, 1e7, -1.25e300].map(java);
        let expected = "0.0 -3.0 0.001 9.9E-4 9999999.0 1.0E7 -1.25E300";
        assert_eq!(doubles.join(" "), expected);
        let floats = [0.1_f32, 0.001, 1.234_567_8, 1.5e10].map(java);
        assert_eq!(floats.join(" "), "0.1 0.001 1.2345678 1.5E10");
    }
}
