//! Keys that a sweep cannot tell by their shape, and sweeps that cannot be made.

use rig::{Server, require, wait_for};

use crate::shop::{self, QUICK, Shop, rule, wait_ready, wait_unready, wait_warning};

const PAGES: &str = "CREATE TABLE page (slug VARCHAR(50) PRIMARY KEY);
    INSERT INTO page VALUES ('home'), ('docs:intro')";

fn edit(shop: &Shop, rules: &str) {
    let rest = [QUICK, rules].concat();
    (shop.daemon).write_config(&shop::config(
        &shop.mysql.url(),
        &shop::url(&shop.redis),
        &rest,
    ));
    shop.daemon.signal("HUP");
}

#[test]
fn a_value_that_holds_the_separator_is_swept_and_a_stranger_is_not() {
    require!(Server::MySql84, Server::Redis);
    let rules = rule("page", "'page:{slug}'") + "patterns = 'list:{slug}:all:*'\n";
    let mut shop = Shop::start(PAGES, &rules);
    let strangers = ["page:home:views", "list:a:b:all:1"];
    let ours = ["page:home", "page:docs:intro", "list:docs:intro:all:1"];
    shop.check("TRUNCATE page", &ours, &strangers);
    // One that came through the log is remembered, through a restart too.
    shop.check("INSERT INTO page VALUES ('docs:api')", &[], &[]);
    shop.check_while_down("TRUNCATE page", &["page:docs:api"], &strangers);

    // Rows can come with their table, and outdate a cached "not found".
    shop.redis.fill(["page:docs:new"]);
    shop.mysql.sql(
        "CREATE TABLE next LIKE page; INSERT INTO next VALUES ('docs:new'); RENAME TABLE page TO old, next TO page",
    );
    shop.wait_gone("page:docs:new");

    shop.daemon.terminate();
    shop.redis.fill(["page:docs:api", "page:docs:new"]);
    assert_eq!(shop.daemon.cli(&["sweep", "page"]).code, 0);
    assert_eq!(shop.redis.keys(), ["list:a:b:all:1", "page:home:views"]);
}

#[test]
fn a_hidden_field_goes_from_a_table_without_a_primary_key() {
    require!(Server::MySql84, Server::Redis);
    let rules = rule("page", "'pages'") + "hash_field = 'of:{slug}'\n";
    let shop = Shop::start(&PAGES.replace("PRIMARY KEY", ""), &rules);
    (shop.redis).command::<()>(&["HSET", "pages", "of:docs:intro", "1", "of:home:views", "1"]);
    shop.mysql.sql("TRUNCATE page");
    shop.settle();
    assert_eq!(
        shop.redis.command::<Vec<String>>(&["HKEYS", "pages"]),
        ["of:home:views"]
    );
}

#[test]
fn a_hidden_key_that_a_query_has_named_is_swept() {
    require!(Server::MySql84, Server::Redis);
    let rules = rule("u", "'page:{slug}'") + "keys_query = 'SELECT slug FROM shop.page'\n";
    let shop = Shop::start(PAGES, &rules);
    for sql in ["UPDATE u SET v = 1", "TRUNCATE u"] {
        shop.check(sql, &["page:docs:intro"], &["page:home:views"]);
    }
}

#[test]
fn too_many_such_values_ask_for_any_and_the_edit_makes_up_for_the_sweep() {
    require!(Server::MySql84, Server::Redis);
    let values = Vec::from_iter((0..1500).map(|n| format!("('docs:{n}')"))).join(",");
    let shop = Shop::start(
        &format!("{PAGES}, {values}"),
        &rule("page", "'page:{slug}'"),
    );
    wait_warning(&shop.daemon, "{column|any}");
    shop.check(
        "DELETE FROM page WHERE slug = 'docs:7'",
        &["page:docs:7"],
        &["page:docs:999"],
    );
    assert!(shop.daemon.is_ready());

    shop.mysql.sql("TRUNCATE page");
    wait_unready(&shop.daemon, "{column|any}");
    edit(&shop, &rule("page", "'page:{slug|any}'"));
    shop.wait_gone("page:docs:999");
    wait_ready(&shop.daemon);
}

#[test]
fn a_bare_key_that_has_missed_a_sweep_is_not_ready_until_that_is_made_up_for() {
    require!(Server::MySql84, Server::Redis);
    let bare = rule("u", "'{id}'");
    let mut shop = Shop::start("", &bare);
    shop.check("TRUNCATE u", &[], &["1", "session"]);
    wait_unready(&shop.daemon, "exclusive = true");
    shop.daemon.terminate();
    shop.daemon.spawn();
    wait_unready(&shop.daemon, "rule \"u\" may have stale keys");
    assert_eq!(shop.daemon.cli(&["sweep", "--done", "u"]).code, 0);
    wait_ready(&shop.daemon);

    shop.mysql.sql("TRUNCATE u");
    wait_unready(&shop.daemon, "exclusive = true");
    edit(&shop, &(bare + "exclusive = true"));
    wait_for("the sweep", || shop.redis.keys() == ["session"]);
    wait_ready(&shop.daemon);
}
