use super::Meets::{No, Unknown, Yes};
use super::*;

/// Each case is a row's value, a value of the `where`, in quotes if it is text, and the outcome.
#[track_caller]
fn assert_compares(declared: &str, collation: &str, cases: &[(&str, &str, Meets)]) {
    let column = Column {
        declared: declared.into(),
        collation: Some(collation.to_owned()).filter(|name| !name.is_empty()),
        ..Column::text("c")
    };
    for &(value, wanted, expected) in cases {
        let literal = Literal {
            text: wanted.trim_matches('\'').into(),
            is_number: !wanted.starts_with('\''),
        };
        let outcome = Comparison::new(&column, &literal).equals(value.as_bytes());
        assert_eq!(
            outcome, expected,
            "{value:?} = {wanted} as {declared} {collation}"
        );
    }
}

#[test]
fn plain_text_is_certain_under_every_kind_of_collation() {
    for collation in [
        "utf8mb4_0900_ai_ci",
        "latin1_swedish_ci",
        "utf8mb4_tr_0900_ai_ci",
        "gbk_chinese_ci",
        "utf8mb4_bin",
    ] {
        let cases = [
            ("live", "'live'", Yes),
            ("draft", "'live'", No),
            ("a", "''", No),
            ("10", "'100'", No),
        ];
        assert_compares("text", collation, &cases);
    }
}

#[test]
fn other_text_is_certain_where_its_known_characters_decide() {
    let cases = [
        ("LIVE", "'live'", Yes),
        ("live ", "'live'", Unknown),
        ("café", "'cafe'", Unknown),
        ("café", "'live'", No),
        ("été", "'live'", No),
        ("é", "''", No),
        ("\u{200b}", "''", Unknown),
        ("下架", "'上架'", No),
        ("новый", "'старый'", No),
        ("01", "'1'", No),
        ("01", "1", Unknown),
        ("2", "1", No),
    ];
    assert_compares("text", "utf8mb4_0900_ai_ci", &cases);
    assert_compares(
        "text",
        "utf8mb4_bin",
        &[("a ", "'a'", Yes), ("A", "'a'", No)],
    );
    assert_compares("blob", "", &[("a ", "'a'", No)]);
    let members = [
        ("a,b", "'b,a'", Unknown),
        ("a,b", "'a'", No),
        ("a,b", "3", Unknown),
    ];
    assert_compares("set('a','b')", "utf8mb4_general_ci", &members);
}

#[test]
fn numbers_are_compared_by_value() {
    let cases = [
        ("1000", "'1e3'", Yes),
        ("0.00", "-0.0", Yes),
        ("00042", "'+42'", Yes),
        ("-1", "1", No),
        ("9007199254740993", "9007199254740993", Yes),
        ("9007199254740993", "9007199254740992", No),
        ("9007199254740993", "'9007199254740992e0'", Unknown),
    ];
    assert_compares("decimal(30,2)", "", &cases);
    assert_compares(
        "float",
        "",
        &[
            ("0.1", "0.1", Unknown),
            ("-0", "0", Yes),
            ("0.2", "0.1", No),
        ],
    );
    assert_compares(
        "double",
        "",
        &[("0.1", "0.1", Yes), ("1e15", "1000000000000000", Yes)],
    );
    assert_compares("year", "", &[("2024", "24", Unknown), ("2025", "24", No)]);
}

#[test]
fn dates_and_addresses_are_compared_by_value() {
    let cases = [
        ("2031-07-09 00:00:00", "'2031/7/9'", Yes),
        ("2031-07-09 10:00:00", "'2031-07-09T10:00:00.0'", Yes),
        ("2031-07-09 10:00:00", "'2031-07-09'", No),
        ("2031-07-09 10:00:00", "'2031-07-09 09:59:59.9'", Unknown),
        (
            "2031-07-09 10:00:00",
            "'2031-07-09T12:00:00+02:00'",
            Unknown,
        ),
        ("2031-07-09 00:00:00", "'31-07-09'", Unknown),
    ];
    assert_compares("datetime", "", &cases);
    assert_compares(
        "time(1)",
        "",
        &[
            ("-09:30:00.0", "'-9:30'", Yes),
            ("09:30:00.0", "'-9:30'", No),
        ],
    );
    assert_compares(
        "inet6",
        "",
        &[("::a", "'0:0::000A'", Yes), ("::b", "'::a'", No)],
    );
}
