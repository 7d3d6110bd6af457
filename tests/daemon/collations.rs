//! What `where` takes for certain about two texts, held against each server's collations.

use std::collections::BTreeSet;

use cachetail::rules::{Condition, Literal, Meets, Test, TextRow};
use cachetail::source::Column;
use rig::{MySql, Server};

use crate::on_servers;
use crate::shop::Mode;

/// Texts that some collation takes for others, between bars.
const ODD: &str = "|a |a\t|\u{1}a|a\u{a0}|a\u{200b}|\u{200b}|\u{301}|e\u{301}|é|É|ß|ss|æ|ae|ä|å|aa|Aa|\
    aA|ch|Ch|cH|ll|l·|ccs|cscs|dz|ij|ĳ|ı|İ|ü|ue|ö|oe|þ|th|ﬁ|fi|ａ|²|½|a-b|ab|a b|-a|и|й|и\u{306}|е|ё|\
    Е|一|⼀|二|㈠|(一)|あ|ア|가|\u{1100}\u{1161}|😀|😁|\u{640}|ا|ก";

fn text(cell: &Option<Vec<u8>>) -> String {
    String::from_utf8(cell.clone().unwrap_or_default()).unwrap()
}

fn meets(collation: &str, value: &str, wanted: &str) -> Meets {
    let row = TextRow {
        columns: vec![Column {
            collation: Some(collation.into()),
            ..Column::text("c")
        }],
        cells: vec![Some(value.into())],
        ..TextRow::default()
    };
    let test = Test::OneOf(vec![Literal {
        text: wanted.into(),
        is_number: false,
    }]);
    let column = "c".into();
    row.meets(&Condition { column, test }).unwrap()
}

on_servers!(no_collation_contradicts_what_is_taken_for_certain:
    mysql_5_7 = MySql57 Stock, mysql_9 = MySql9 Stock, mariadb = MariaDb Stock);
fn no_collation_contradicts_what_is_taken_for_certain(server: Server, _: Mode) {
    let mysql = MySql::start(server);
    let ascii = (' '..='~').map(String::from);
    let texts = Vec::from_iter(ascii.chain(ODD.split('|').map(String::from)));
    let rows = texts.iter().enumerate();
    let rows = Vec::from_iter(rows.map(|(id, text)| format!("({id}, x'{}')", hex::encode(text))));
    mysql.sql(&format!(
        "CREATE TABLE t (id INT, c VARCHAR(9) CHARSET utf8mb4); INSERT INTO t VALUES {}",
        rows.join(",")
    ));
    let name = match server {
        Server::MariaDb => "full_collation_name",
        _ => "collation_name",
    };
    // The other encodings of Unicode have the same collations.
    let collations = mysql.rows(&format!(
        "SELECT {name} FROM information_schema.collation_character_set_applicability
         WHERE character_set_name NOT IN ('binary', 'utf8', 'utf8mb3', 'ucs2', 'utf16', 'utf16le', 'utf32')"
    ));
    // Only texts that differ in no more than case and spaces can be taken for equal.
    let folded = Vec::from_iter(texts.iter().map(|text| text.trim_end().to_lowercase()));
    let mut wrong = Vec::new();
    for row in &collations {
        let collation = text(&row[0]);
        mysql.sql(&format!(
            "DROP TEMPORARY TABLE IF EXISTS a, b;
             CREATE TEMPORARY TABLE a (id INT, c VARCHAR(9) COLLATE {collation}) ENGINE = MyISAM;
             INSERT IGNORE INTO a SELECT * FROM t;
             DELETE a FROM a JOIN t USING (id) WHERE HEX(CONVERT(a.c USING utf8mb4)) <> HEX(t.c);
             CREATE TEMPORARY TABLE b ENGINE = MyISAM SELECT * FROM a"
        ));
        // As an expression, which no index or hash stands in for.
        let pairs = mysql.rows("SELECT a.id, b.id FROM a, b WHERE (a.c = b.c) + 0 > 0");
        let id = |cell| text(cell).parse::<usize>().unwrap();
        let equal = BTreeSet::from_iter(pairs.iter().map(|pair| (id(&pair[0]), id(&pair[1]))));
        let held = Vec::from_iter((0..texts.len()).filter(|&id| equal.contains(&(id, id))));
        for (&a, &b) in held.iter().flat_map(|a| held.iter().map(move |b| (a, b))) {
            let is_equal = equal.contains(&(a, b));
            if (is_equal || folded[a] == folded[b])
                && meets(&collation, &texts[a], &texts[b]) == Meets::from(!is_equal)
            {
                wrong.push(format!("{collation}: {:?}, {:?}", texts[a], texts[b]));
            }
        }
    }
    assert!(collations.len() > 90);
    assert!(wrong.is_empty(), "{:#?}", &wrong[..wrong.len().min(60)]);
}
