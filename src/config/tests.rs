use super::*;

const SERVERS: &str = "[mysql]\nurl = 'mysql://cdc:hunter2@db'\n[redis]\nurl = 'redis://cache/3'\n";
const RULE: &str = "[[rules]]\ntable = 'shop.product'\nkeys = ['product:{id}']\n";

fn load_as(name: &str, text: &str) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, text).unwrap();
    Config::load(&path).map_err(|invalid| invalid.to_string())
}

#[track_caller]
fn assert_refused(text: &str, expected: &str) {
    let error = load_as("c.toml", text).unwrap_err();
    assert!(
        error.contains("c.toml: ") && error.contains(expected),
        "{error}"
    );
    assert!(!error.contains("hunter2"), "{error}");
}

#[test]
fn the_smallest_file_gets_safe_defaults() {
    let config = load_as("c.toml", &format!("{SERVERS}{RULE}")).unwrap();
    let rule = config.rules.get("shop.product").unwrap();
    assert_eq!(
        (rule.double_delete, rule.redis_db),
        (Some(Duration::from_secs(1)), 3)
    );
    assert!(config.listen.ip().is_loopback());
    assert!(!format!("{config:?}").contains("hunter2"));
}

#[test]
fn files_as_people_save_them_work_like_clean_ones() {
    let toml = "\u{feff}[MySQL]\r\nURL = ' mysql://db '\r\n[Redis]\r\nUrl='redis://cache'\r\n\
        [[Rules]]\r\nTable='shop . product'\r\nKeys='p:{id}'\r\nKey-Encoding='JDK'\r\ndouble_delete='2M'\r\n";
    let yaml = "\u{feff}mysql: {url: 'mysql://db'}\r\nredis: {url: 'redis://cache'}\r\nRules:\r\n\
        - {table: shop.product, keys: ['p:{id}'], key_encoding: jdk, double_delete: 120s}\r\n";
    let [toml, yaml] = [("c.toml", toml), ("c.YML", yaml)].map(|(name, text)| {
        let rule = load_as(name, text)
            .unwrap()
            .rules
            .iter()
            .next()
            .cloned()
            .unwrap();
        (
            rule.tables.clone(),
            rule.targets.clone(),
            rule.double_delete,
        )
    });
    assert_eq!(toml, yaml);
}

#[test]
fn an_error_names_the_rule_the_setting_and_the_remedy() {
    let rule = |extra: &str, expected: &str| {
        let expected = format!("rule \"shop.product\": {expected}");
        assert_refused(&format!("{SERVERS}{RULE}{extra}"), &expected);
    };
    rule(
        "watch_column = []",
        "unknown setting \"watch_column\" (did you mean \"watch_columns\"?)",
    );
    rule(
        "double_delete = 3",
        "double_delete: expected a delay such as \"3s\", or false",
    );
    rule(
        "key_encoding = 'java'",
        "key_encoding: unknown variant `java`, expected",
    );
    rule(
        "hash_field = '{id|lowr}'",
        "hash_field \"{id|lowr}\": there is no filter \"lowr\" (did you mean \"lower\"?)",
    );
    rule("patterns = '*'", "pattern \"*\": has no literal text");
    rule("where = { a = { nott = 1 } }", "where.a: expected a value");
    rule(RULE, "two rules have this name");
    assert_refused(
        &format!("{SERVERS}[htpp]\n{RULE}"),
        "(did you mean \"http\"?)",
    );
    assert_refused(
        &format!("[mysql]\n[redis]\n{RULE}"),
        "\"mysql.url\" is missing",
    );
    assert_refused(SERVERS, "rules: give 1 to");
}

#[test]
fn no_error_repeats_a_password() {
    let url = |url: &str, expected| {
        assert_refused(
            &format!("[redis]\nurl='redis://cache'\n[mysql]\n{url}\n{RULE}"),
            expected,
        );
    };
    url("url = 'mysql://cdc:hunter2@db", "line 4");
    url("url = 'mysql://cdc:1/hunter2@db'", "percent-encoded");
    url(
        "url = 'jdbc:mysql://cdc:hunter2@db'",
        "write it as mysql://",
    );
    url(
        "url = 'mysql://db?password=hunter2'",
        "takes nothing after ?",
    );
    url(
        "url = 'mysql://db'\ntls = 'hunter2'",
        "mysql.tls: found a string",
    );
    assert_refused(
        &format!("mysql = 'mysql://cdc:hunter2@db'\n{RULE}"),
        "mysql: found a string",
    );
}

#[test]
fn a_feed_needs_a_broker_and_sound_settings() {
    let feed = |settings: &str, expected| {
        let broker = "[rabbitmq]\nurl = 'amqp://mq'\n";
        assert_refused(&format!("{SERVERS}{broker}[feed]\n{settings}"), expected);
    };
    feed("exchange = ''", "feed.exchange: name the exchange");
    feed(&format!("exchange = '{:256}'", "x"), "at most 255 bytes");
    feed(
        "exchange = 'x'\nfilter = 'a.(b'",
        "feed.filter: unclosed group",
    );
    feed("exchange = 'x'\nrouting_key = '{db}'", "only placeholders");
    assert_refused(
        &format!("{SERVERS}[feed]\nexchange = 'x'"),
        "add [rabbitmq]",
    );
}
