//! Each recipe in `config/` removes the keys that its framework writes, and leaves their neighbours.

use rig::{MySql, Redis, Server, require};

use crate::shop::{self, settle};

const TABLES: &str = "
    CREATE TABLE product (id INT PRIMARY KEY, sku TEXT, name TEXT, price INT, category_id INT,
                          brand_id INT, deleted_at DATETIME);
    CREATE TABLE products LIKE product;
    CREATE TABLE catalog_product LIKE product;
    CREATE TABLE category (id INT PRIMARY KEY);
    CREATE TABLE catalog_category LIKE category;
    CREATE TABLE brand LIKE category;
    CREATE TABLE stock (product_id INT, warehouse_id INT, PRIMARY KEY (product_id, warehouse_id));
    CREATE TABLE order_01 (id INT PRIMARY KEY, user_id INT, created_at DATETIME);
    INSERT INTO product VALUES (9, 'TEAPOT', 'Clay teapot', 24, 4, 5, NULL)";
const KETTLE: &str = "VALUES (7, 'KETTLE', 'Steel kettle', 39, 3, 1, NULL)";

/// Runs `sql` under the recipe, and checks that `gone` goes and `kept` stays.
#[track_caller]
fn check(recipe: &str, redis: &Redis, sql: &str, gone: &[&[u8]], kept: &[&str]) {
    let mysql = shop::with_tables(MySql::start(Server::MySql84));
    mysql.sql(TABLES);
    let mut daemon = shop::daemon(&std::fs::read_to_string(format!("config/{recipe}")).unwrap());
    daemon.env("CACHETAIL_MYSQL__URL", mysql.url());
    daemon.env("CACHETAIL_REDIS__URL", redis.url());
    daemon.env("CACHETAIL_DOUBLE_DELETE__DELAY", "100ms");
    daemon.start();

    redis.fill(gone);
    redis.fill(kept);
    mysql.sql(sql);
    settle(&mysql, &daemon);
    assert!(gone.iter().all(|key| !redis.has(key)), "{:?}", redis.keys());
    assert!(kept.iter().all(|key| redis.has(key)), "{:?}", redis.keys());
}

#[test]
fn spring_cache() {
    require!(Server::MySql84, Server::Redis);
    let sql = format!(
        "INSERT INTO product {KETTLE}; INSERT INTO category VALUES (3);
         INSERT INTO stock VALUES (7, 2)"
    );
    let gone: [&[u8]; _] = [
        b"product::7",
        b"productBySku::KETTLE",
        b"categories::SimpleKey []",
        b"stock::SimpleKey [7, 2]",
        b"stock::SimpleKey [7,2]",
        b"listing::3:1",
        b"\xac\xed\x00\x05t\x00\x0acategory:3",
    ];
    let kept = ["product::8", "listing::30:1", "listing~lock", "category:3"];
    check("spring-cache.toml", &Redis::start(), &sql, &gone, &kept);
}

#[test]
fn django() {
    require!(Server::MySql84, Server::Redis);
    let sql =
        format!("INSERT INTO catalog_product {KETTLE}; INSERT INTO catalog_category VALUES (3)");
    let gone: [&[u8]; _] = [
        b":1:product:7",
        b":1:listing:3:1",
        b":1:template.cache.menu.d41d8cd98f00b204e9800998ecf8427e",
    ];
    let kept = [
        ":1:product:8",
        ":1:listing:30:1",
        ":1:template.cache.menus.0",
    ];
    check("django.toml", &Redis::start(), &sql, &gone, &kept);
}

#[test]
fn laravel() {
    require!(Server::MySql84, Server::Redis);
    let sql = format!("INSERT INTO products {KETTLE}");
    let gone: [&[u8]; _] = [
        b"laravel-database-laravel-cache-product:7",
        b"laravel-database-laravel-cache-listing:3:1",
    ];
    let kept = ["laravel-database-laravel-cache-product:8"];
    check("laravel.toml", &Redis::start(), &sql, &gone, &kept);
}

#[test]
fn hand_written() {
    require!(Server::MySql84, Server::Redis);
    let redis = Redis::start();
    redis.command::<()>(&["HSET", "stock:7", "1", "10", "2", "20"]);
    let sql = format!(
        "INSERT INTO product {KETTLE}; INSERT INTO stock VALUES (7, 2);
         INSERT INTO order_01 VALUES (1, 42, '2026-03-01 09:30:00'); INSERT INTO brand VALUES (5)"
    );
    let gone: [&[u8]; _] = [
        b"product:7",
        b"product:sku:kettle",
        b"product:9",
        b"product:sku:teapot",
        b"listing:3:1",
        b"orders:{42}:20260301",
    ];
    let kept = ["product:8", "orders:{42}:20260302"];
    check("hand-written.toml", &redis, &sql, &gone, &kept);
    assert_eq!(redis.command::<Vec<String>>(&["HKEYS", "stock:7"]), ["1"]);
    assert_eq!(redis.command::<String>(&["GET", "price:7"]), "39");
}
