//! Every column type, each with a maker of SQL for its values.

use fastrand::Rng;
use rig::{MySql, Server};

pub struct Column {
    pub declared: String,
    pub value: Box<dyn Fn(&mut Rng) -> String>,
}

fn column(declared: impl Into<String>, value: impl Fn(&mut Rng) -> String + 'static) -> Column {
    Column {
        declared: declared.into(),
        value: Box::new(value),
    }
}

pub fn all(mysql: &MySql, random: &mut Rng) -> Vec<Column> {
    let mut columns = numbers(random);
    columns.extend(temporal());
    columns.extend(strings(mysql, random));
    columns.push(column("JSON", |r| format!("JSON_ARRAY({})", json(r, 3))));
    columns.push(column("POINT", |r| {
        format!("POINT({}, {})", r.i8(..), r.f64())
    }));
    match mysql.server() {
        Server::MySql9 => columns.push(column("VECTOR(2)", |r| {
            format!("STRING_TO_VECTOR('[{}, 2]')", r.f32())
        })),
        Server::MariaDb => columns.extend([
            column("UUID", |r| {
                format!(
                    "'{:08x}-{:04x}-{}abc-8def-{:08x}0000'",
                    r.u32(..),
                    r.u16(..),
                    r.u8(1..8),
                    r.u32(..)
                )
            }),
            column("INET4", |r| format!("'{}.0.{}.0'", r.u8(..), r.u8(..2))),
            column("INET6", |r| {
                format!(
                    "x'{}'",
                    [(); 8]
                        .map(|()| pick(r, &["0000", "0000", "0000", "ffff", "0a01"]))
                        .concat()
                )
            }),
            column("VARCHAR(300) COMPRESSED", |r| {
                format!("REPEAT('é{}', {})", r.u8(..9), r.u8(..140))
            }),
            column("BLOB COMPRESSED", |r| {
                format!("REPEAT({}, {})", bytes(r, 4), r.u8(..))
            }),
        ]),
        _ => {}
    }
    columns
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn digits(random: &mut Rng, most: usize) -> String {
    (0..random.usize(..=most))
        .map(|_| pick(random, &["0", "0", "1", "5", "7", "9"]))
        .collect()
}

fn bytes(random: &mut Rng, most: usize) -> String {
    let bytes = (0..random.usize(..=most)).map(|_| random.u8(..) * u8::from(random.bool()));
    format!("x'{}'", hex::encode(Vec::from_iter(bytes)))
}

/// Past a column's range too, which stores its least or its greatest value.
fn number(random: &mut Rng, whole: usize, fraction: usize) -> String {
    format!(
        "{}0{}.{}0",
        pick(random, &["", "-"]),
        digits(random, whole),
        digits(random, fraction)
    )
}

fn float(random: &mut Rng) -> String {
    let exponent = if random.u8(..5) == 0 {
        random.i32(-300..290)
    } else {
        random.i32(-20..20)
    };
    format!("{}e{exponent}", number(random, 3, 17))
}

fn numbers(random: &mut Rng) -> Vec<Column> {
    let mut columns = Vec::new();
    for (name, length) in [
        ("TINYINT", 3),
        ("SMALLINT", 5),
        ("MEDIUMINT", 8),
        ("INT", 10),
        ("BIGINT", 21),
    ] {
        for variant in ["", " UNSIGNED", " ZEROFILL", "(4) ZEROFILL"] {
            columns.push(column(format!("{name}{variant}"), move |r| {
                number(r, length, 0)
            }));
        }
    }
    for variant in ["", "", "", "", "", "", " ZEROFILL", " ZEROFILL"] {
        let precision = random.usize(1..=65);
        let scale = random.usize(..=precision.min(30));
        columns.push(column(
            format!("DECIMAL({precision},{scale}){variant}"),
            move |r| number(r, precision - scale, scale),
        ));
    }
    for name in [
        "FLOAT",
        "DOUBLE",
        "FLOAT(9,3)",
        "FLOAT(30,12)",
        "DOUBLE(12,0)",
        "DOUBLE(40,20)",
        "FLOAT ZEROFILL",
        "DOUBLE(9,2) ZEROFILL",
    ] {
        columns.push(column(name, float));
    }
    for bits in [1, 8, 9, 64] {
        columns.push(column(format!("BIT({bits})"), move |r| {
            (r.u64(..) >> (64 - bits)).to_string()
        }));
    }
    columns
}

fn date(r: &mut Rng, years: std::ops::Range<u32>) -> String {
    match r.u8(..10) {
        0 => "0000-00-00".into(),
        _ => format!("{:04}-{:02}-{:02}", r.u32(years), r.u8(..=12), r.u8(..=28)),
    }
}

fn time(r: &mut Rng, hours: u32) -> String {
    format!(
        "{:02}:{:02}:{:02}.{}0",
        r.u32(..hours) * r.u32(..2),
        r.u8(..60) * r.u8(..2),
        r.u8(..60) * r.u8(..2),
        digits(r, 5)
    )
}

pub fn temporal() -> Vec<Column> {
    let mut columns = vec![
        column("YEAR", |r| (r.u32(1901..2156) * r.u32(..2)).to_string()),
        column("DATE", |r| format!("'{}'", date(r, 0..10_000))),
    ];
    for digits in 0..=6 {
        columns.extend([
            column(format!("TIME({digits})"), |r| {
                format!("'{}{}'", pick(r, &["", "-"]), time(r, 839))
            }),
            column(format!("DATETIME({digits})"), |r| {
                format!("'{} {}'", date(r, 0..10_000), time(r, 24))
            }),
            column(format!("TIMESTAMP({digits})"), |r| {
                format!("'{} {}'", date(r, 1971..2038), time(r, 24))
            }),
        ]);
    }
    columns
}

/// Characters of many scripts. Each character set keeps those it has.
fn text(random: &mut Rng, most: usize) -> String {
    const RANGES: [(u32, u32); 12] = [
        (0x20, 0x7e),
        (0x20, 0x7e),
        (0xa0, 0x17f),
        (0x391, 0x45f),
        (0x531, 0x64a),
        (0xe01, 0xe3a),
        (0x10d0, 0x10f0),
        (0x2010, 0x2260),
        (0x3000, 0x30ff),
        (0x4e00, 0x9fa5),
        (0xac00, 0xd7a3),
        (0x1f980, 0x1f990),
    ];
    let characters = (0..random.usize(..=most)).filter_map(|_| {
        let (first, last) = RANGES[random.usize(..RANGES.len())];
        char::from_u32(random.u32(first..=last))
    });
    format!(
        "_utf8mb4 x'{}'",
        hex::encode(String::from_iter(characters) + pick(random, &["", " "]))
    )
}

fn strings(mysql: &MySql, random: &mut Rng) -> Vec<Column> {
    let mut columns = Vec::new();
    for row in mysql.rows("SHOW CHARACTER SET") {
        let charset = String::from_utf8(row[0].clone().unwrap()).unwrap();
        let kind = pick(
            random,
            &[
                "CHAR(40)",
                "CHAR(100)",
                "VARCHAR(40)",
                "VARCHAR(300)",
                "TINYTEXT",
                "TEXT",
                "MEDIUMTEXT",
                "LONGTEXT",
            ],
        );
        columns.push(column(
            format!("{kind} CHARACTER SET {charset}"),
            move |r| format!("CONVERT({} USING {charset})", text(r, 30)),
        ));
    }
    for name in [
        "BINARY(6)",
        "VARBINARY(6)",
        "TINYBLOB",
        "BLOB",
        "MEDIUMBLOB",
        "LONGBLOB",
    ] {
        columns.push(column(name, |r| bytes(r, 6)));
    }
    let many = |count| Vec::from_iter((0..count).map(|n| format!("'m{n}'"))).join(",");
    columns.extend([
        column(
            r"ENUM('x,y', 'it''s', 'a\\b', 'é\n', '', 'why?') CHARACTER SET latin1",
            |r| r.u8(..8).to_string(),
        ),
        column(format!("ENUM({})", many(300)), |r| {
            r.u16(..=300).to_string()
        }),
        column("SET('p', 'q', '缓存') CHARACTER SET gbk", |r| {
            r.u8(..8).to_string()
        }),
        column(format!("SET({})", many(64)), |r| r.u64(..).to_string()),
    ]);
    columns
}

fn json(r: &mut Rng, depth: u8) -> String {
    let list = |r: &mut Rng, item: &dyn Fn(&mut Rng) -> String| {
        Vec::from_iter((0..r.u8(..4)).map(|_| item(r))).join(", ")
    };
    match r.u8(..if depth == 0 { 10 } else { 18 }) {
        0 => pick(
            r,
            &[
                "NULL",
                "TRUE",
                "FALSE",
                r"'a\n\t\b\\\0/'",
                "REPEAT('z', 70000)",
            ],
        )
        .into(),
        1 => (r.i64(..) >> r.u32(..64)).to_string(),
        2 => r.u64(..).to_string(),
        3 => number(r, 12, 12),
        4 | 5 => float(r),
        6 => format!(
            "CAST('2031-07-09 {}' AS {})",
            time(r, 24),
            pick(r, &["DATE", "DATETIME(3)"])
        ),
        7 => format!("CAST('-{}' AS TIME(6))", time(r, 800)),
        8 | 9 => text(r, 9),
        10..14 => format!("JSON_ARRAY({})", list(r, &|r| json(r, depth - 1))),
        _ => format!(
            "JSON_OBJECT({})",
            list(r, &|r| format!("{}, {}", text(r, 3), json(r, depth - 1)))
        ),
    }
}
