//! What the feed's messages say.

use rig::{Java, Server, require, wait_for};
use serde_json::{Value, json};

use super::consumer::Consumer;
use super::{ROOMY, column, feed, trouble};
use crate::shop::{self, Shop};

/// A column's type, a value in SQL, that value in the feed, and the column's `sqlType`.
const COLUMNS: [(&str, &str, &str, i32); 22] = [
    ("tinyint", "-1", "-1", -6),
    ("smallint", "300", "300", 5),
    ("int(5) unsigned zerofill", "40", "40", 4),
    ("bigint", "-9223372036854775808", "-9223372036854775808", -5),
    ("decimal(6,2) unsigned zerofill", "0.5", "0.50", 3),
    ("float", "3", "3.0", 7),
    ("double", "12345678.9", "1.23456789E7", 8),
    ("bit(9)", "257", "257", -7),
    ("year", "2024", "2024", 12),
    ("date", "'2024-02-29'", "2024-02-29", 91),
    ("time(1)", "'-01:02:03.4'", "-01:02:03.4", 92),
    (
        "datetime(3)",
        "'2024-02-29 01:02:03'",
        "2024-02-29 01:02:03.000",
        93,
    ),
    (
        "timestamp",
        "FROM_UNIXTIME(86400)",
        "1970-01-02 00:00:00",
        93,
    ),
    ("enum('a','b')", "'b'", "2", 4),
    ("set('a','b','c')", "'a,c'", "5", -7),
    ("char(3)", "'ab'", "ab", 1),
    ("varchar(9)", r#"'"\\\n商😀'"#, "\"\\\n商😀", 12),
    ("text", "''", "", 2005),
    ("varbinary(4)", "x'00ff22'", "\0ÿ\"", 2004),
    ("blob", "x'80e9'", "\u{80}é", 2004),
    ("json", r#"'{"b":[1,null]}'"#, r#"{"b": [1, null]}"#, 12),
    ("mediumint", "-5", "-5", 4),
];

/// Without the fields that differ from run to run, once they have been checked.
fn steady(mut message: Value) -> Value {
    let mut take = |field| message.as_object_mut().unwrap().remove(field).unwrap();
    let [es, id, ts] = ["es", "id", "ts"].map(|field| take(field).as_i64().unwrap());
    let now = jiff::Timestamp::now().as_millisecond();
    assert!(id > 0 && es % 1000 == 0 && now - 600_000 < es && es <= ts && ts <= now);
    message
}

#[test]
fn messages_are_canals() {
    require!(
        Server::MySql84,
        Server::Redis,
        Server::RabbitMq4,
        Server::Redisson4
    );
    let mut consumer = Consumer::start();
    consumer.bind("shop.*", ROOMY);
    consumer.bind(".", ROOMY);
    // No rules, and a filter as it stands in canal's properties.
    let settings = r"filter = 'shop\\..*,other.t'
                     exclude = ['shop.unmapped', 'shop\.par.*']";
    let types = COLUMNS.iter().enumerate();
    let types: Vec<_> = types.map(|(n, it)| format!("c{n} {}", it.0)).collect();
    let tables = format!(
        "CREATE TABLE typed ({}) CHARSET utf8mb4; CREATE TABLE parent (id INT PRIMARY KEY);
         CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE);
         CREATE DATABASE other; CREATE TABLE other.t (id INT)",
        types.join(", ")
    );
    let shop = Shop::start(&tables, &feed(consumer.broker.port(), settings));

    rows_have_canals_fields(&shop, &mut consumer);
    values_are_printed_as_canal_prints_them(&shop, &mut consumer);
    ddl_goes_out_in_its_place(&shop, &mut consumer);
    xa_rows_go_out_when_prepared(&shop, &mut consumer);
    only_rows_of_one_statement_share_a_message(&shop, &mut consumer);
    canals_own_class_reads_each_and_writes_the_same(&shop, &consumer);

    shop.mysql.sql("INSERT INTO other.t VALUES (1)");
    assert!(trouble(&shop.daemon, "warnings", "feed-routing").contains("no queue is bound"));
    let metric = |name| shop.daemon.metric(name, &[]);
    assert_eq!(metric("cachetail_feed_unroutable_total"), 1.0);
    let now = jiff::Timestamp::now().as_second() as f64;
    wait_for("an idle feed to keep up with the clock", || {
        metric("cachetail_feed_confirmed_timestamp_seconds") > now + 1.0
    });
}

fn rows_have_canals_fields(shop: &Shop, consumer: &mut Consumer) {
    shop.mysql.sql(
        "INSERT INTO unmapped VALUES (1); INSERT INTO parent VALUES (1);
         INSERT INTO u VALUES (4, NULL); UPDATE u SET v = 7 WHERE id > 2;
         SET binlog_row_image = MINIMAL; UPDATE u SET v = 8 WHERE id = 3;
         SET binlog_row_image = FULL; DELETE FROM u WHERE id = 4",
    );
    let message = |kind, data, old| {
        json!({
            "type": kind, "data": data, "old": old, "database": "shop", "table": "u",
            "isDdl": false, "sql": "", "pkNames": ["id"],
            "mysqlType": {"id": "int", "v": "int"}, "sqlType": {"id": 4, "v": 4},
        })
    };
    let row = |id, v: Option<&str>| json!({"id": id, "v": v});
    let updated = json!([row("3", Some("7")), row("4", Some("7"))]);
    let expected = [
        message("INSERT", json!([row("4", None)]), Value::Null),
        message("UPDATE", updated, json!([{"v": "0"}, {"v": null}])),
        message("UPDATE", json!([row("3", Some("8"))]), json!([{}])),
        message("DELETE", json!([row("4", Some("7"))]), Value::Null),
    ];
    let messages = consumer.until("DELETE").into_iter().map(steady);
    assert_eq!(messages.collect::<Vec<_>>(), expected);
    let first = &consumer.received[0];
    assert_eq!(first.routing_key.as_str(), "shop.u");
    assert_eq!(*first.properties.delivery_mode(), Some(2));
    assert_eq!(*first.properties.content_type(), Some("text/plain".into()));
}

fn values_are_printed_as_canal_prints_them(shop: &Shop, consumer: &mut Consumer) {
    let values = COLUMNS.map(|it| it.1).join(", ");
    shop.mysql
        .sql(&format!("INSERT INTO typed VALUES ({values})"));
    let message = consumer.until("typed").remove(0);
    assert_eq!(message["pkNames"], Value::Null);
    for (n, (declared, _, printed, sql_type)) in COLUMNS.into_iter().enumerate() {
        let name = format!("c{n}");
        assert_eq!(message["data"][0][&name], printed, "{declared}");
        assert_eq!(message["mysqlType"][&name], declared);
        assert_eq!(message["sqlType"][&name], sql_type, "{declared}");
    }
}

fn ddl_goes_out_in_its_place(shop: &Shop, consumer: &mut Consumer) {
    for (sql, kind, table) in [
        ("CREATE TABLE n (id INT)", "CREATE", "n"),
        ("ALTER TABLE n ADD 名 INT", "ALTER", "n"),
        ("CREATE INDEX i ON n (id)", "CINDEX", "n"),
        ("RENAME TABLE n TO m", "RENAME", "m"),
        ("TRUNCATE TABLE m", "TRUNCATE", "m"),
        ("DROP TABLE `m` /* generated by server */", "ERASE", "m"),
    ] {
        shop.mysql.sql("TRUNCATE unmapped");
        shop.mysql.sql(sql);
        let expected = json!({
            "type": kind, "data": null, "old": null, "database": "shop", "table": table,
            "isDdl": true, "sql": sql, "pkNames": null, "mysqlType": null, "sqlType": null,
        });
        assert_eq!(steady(consumer.until("type").remove(0)), expected);
        if kind == "ALTER" {
            shop.mysql.sql("INSERT INTO n VALUES (1, 2)");
            assert_eq!(column(&consumer.until("INSERT"), "名"), [2]);
        }
    }
}

fn xa_rows_go_out_when_prepared(shop: &Shop, consumer: &mut Consumer) {
    let xa = |id: &str, sql: &str, end: &str| {
        let steps = format!("XA START '{id}'; {sql}; XA END '{id}'; XA PREPARE '{id}'");
        shop.mysql.sql(&format!("{steps}; XA {end} '{id}'"));
    };
    xa("a", "UPDATE u SET v = 1 WHERE id = 1", "COMMIT");
    xa("b", "INSERT INTO unmapped VALUES (1)", "ROLLBACK");
    xa("c", "UPDATE u SET v = 2 WHERE id = 1", "ROLLBACK");
    let messages = consumer.until("XAROLLBACK");
    assert_eq!((messages.len(), column(&messages, "v")), (3, vec![1, 2]));
    assert_eq!(messages[2]["sql"], "XA ROLLBACK X'63',X'',1");
}

fn only_rows_of_one_statement_share_a_message(shop: &Shop, consumer: &mut Consumer) {
    shop::grow(&shop.mysql, 10_000);
    let messages = consumer.until(r#""id":"10000""#);
    assert_eq!(column(&messages, "id"), Vec::from_iter(4..=10_000));
    assert!(messages.len() < 30, "{} messages", messages.len());
    assert!(consumer.received.iter().all(|it| it.data.len() < 100_000));

    shop.mysql.sql(
        "CREATE TRIGGER audit AFTER UPDATE ON u FOR EACH ROW INSERT INTO unmapped VALUES (1);
         BEGIN; UPDATE u SET v = 5 WHERE id = 1; UPDATE u SET v = 6 WHERE id = 1; COMMIT",
    );
    assert_eq!(consumer.until(r#""v":"6""#).len(), 2);
}

fn canals_own_class_reads_each_and_writes_the_same(shop: &Shop, consumer: &Consumer) {
    let java = Java::start(Server::Redisson4, &shop.redis);
    for delivery in &consumer.received {
        let ours = str::from_utf8(&delivery.data).unwrap();
        let canals = java.ask(&format!("canal-echo {ours}"));
        let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        assert_eq!(parse(&canals.replace(r#""gtid":null,"#, "")), parse(ours));
    }
}
