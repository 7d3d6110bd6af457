use super::*;
use crate::operation::whole_match;
use crate::source::{Column, Kind, Layout, Presence};

fn layout(declared: &str) -> Layout {
    let mut column = Column::text("v");
    column.declared = declared.into();
    column.collation.take_if(|_| declared.contains("binary"));
    Layout {
        columns: vec![column],
        ..Layout::default()
    }
}

fn render(template: &Template, layout: &Layout, value: Option<&[u8]>) -> Option<Vec<u8>> {
    let bound = template.bind(&|_| Ok((0, &layout.columns[0]))).unwrap();
    let mut out = Rendering::default();
    (bound.render(&[value][..], &mut out).unwrap() == Presence::Value).then_some(out.bytes)
}

/// Renders a key, and checks that a sweep would find it.
fn key(text: &str, declared: &str, value: Option<&[u8]>) -> Option<String> {
    let (template, layout) = (
        Template::key(text, Encoding::Utf8).unwrap(),
        layout(declared),
    );
    let key = render(&template, &layout, value)?;
    assert!(
        whole_match(&template.regex(&layout, &Kind::Json))
            .unwrap()
            .is_match(&key),
        "{text}"
    );
    Some(String::from_utf8(key).unwrap())
}

fn sweeps(text: &str, declared: &str, key: &str) -> bool {
    let regex = Template::key(text, Encoding::Utf8)
        .unwrap()
        .regex(&layout(declared), &Kind::Json);
    whole_match(&regex).unwrap().is_match(key.as_bytes())
}

#[test]
fn filters_do_what_applications_do() {
    let uuid = hex::decode("6ccd780cbaba102695645b8c656024db").unwrap();
    let swapped = hex::decode("1026baba6ccd780c95645b8c656024db").unwrap();
    let printed = "6ccd780c-baba-1026-9564-5b8c656024db";
    let cases: [(&str, &str, &[u8], &str); 10] = [
        ("{ v | Trim | lower }", "text", " ÄB ".as_bytes(), "äb"),
        ("{v|upper}", "enum('a','b')", b"b", "B"),
        ("{v|hex|upper}", "varbinary(9)", b"\xc0\x00", "C000"),
        (
            "{v|md5}",
            "text",
            b"abc",
            "900150983cd24fb0d6963f7d28e17f72",
        ),
        ("{v|uuid}", "binary(16)", &uuid, printed),
        ("{v|uuid:swapped}", "binary(16)", &swapped, printed),
        (
            "{v|date:%y%m%d-%H:%M}",
            "datetime",
            b"2031-07-00 08:09:10",
            "310700-08:09",
        ),
        ("{v|date:%Y年%H}", "date", b"2031-07-01", "2031年00"),
        ("{v|default:none}", "int", b"-7", "-7"),
        ("{{{v}}}:a", "int", b"7", "{7}:a"),
    ];
    for (template, declared, value, expected) in cases {
        assert_eq!(key(template, declared, Some(value)).unwrap(), expected);
    }
}

#[test]
fn null_makes_no_key_unless_there_is_a_default() {
    assert_eq!(key("a:{v}", "int", None), None);
    assert_eq!(
        key("a:{v|default:none|upper}", "int", None).unwrap(),
        "a:NONE"
    );
}

#[test]
fn jdk_keys_are_serialised_strings() {
    let (template, layout) = (
        Template::key("a:{v}", Encoding::Jdk).unwrap(),
        layout("text"),
    );
    let key = render(&template, &layout, Some("🦀".as_bytes())).unwrap();
    assert_eq!(key, b"\xac\xed\x00\x05t\x00\x08a:\xed\xa0\xbe\xed\xb6\x80");
    assert!(
        whole_match(&template.regex(&layout, &Kind::Json))
            .unwrap()
            .is_match(&key)
    );
}

#[test]
fn a_sweep_takes_only_what_the_template_could_produce() {
    for foreign in [
        "product:7:views",
        "product:lock:7",
        "product:007",
        "product:7\n",
        "session:1",
    ] {
        assert!(!sweeps("product:{v}", "int", foreign), "{foreign}");
    }
    assert!(sweeps("user_{v}", "text", "user_a-b"));
    assert!(!sweeps("user_{v}", "text", "user_a_b"));
    assert!(!sweeps("user_{v}", "text", "user_a:b"));
    assert!(sweeps("user_{v|any}", "text", "user_a_b:c"));
}

#[test]
fn a_value_in_a_pattern_is_never_a_wildcard() {
    let pattern = Template::pattern("list:{v}:*", Encoding::Utf8).unwrap();
    let regex = render(&pattern, &layout("text"), Some(b"*?[a].")).unwrap();
    let regex = whole_match(str::from_utf8(&regex).unwrap()).unwrap();
    assert!(regex.is_match(b"list:*?[a].:page:1"));
    assert!(!regex.is_match(b"list:xya.:page:1"));
}
