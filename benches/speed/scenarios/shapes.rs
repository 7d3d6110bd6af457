//! Other rows, keys and traffic than those that the daemon was tuned on.

use crate::backlog::Backlog;
use crate::contender::Cachetail;
use crate::report;
use crate::stage::{Stage, rule};

const ROWS: u64 = 200_000;

pub fn run(stage: &Stage) {
    report::runs("Other workloads, 1,000 rows a transaction", "of plain");
    let products = rule("product");
    let plain = Cachetail::new(stage, &products).race(&stage.products(ROWS));
    report::run("plain", plain, 1.0);
    let race = |name: &str, rule: &str, backlog: Backlog| {
        let run = Cachetail::new(stage, rule).race(&backlog);
        report::run(name, run, run.rate / plain.rate);
    };

    let columns: String = (0..88).map(|nth| format!(", sku AS c{nth}")).collect();
    race(
        "100 columns, 1.8 kB",
        &rule("wide"),
        copy(stage, "wide", &columns, 50_000),
    );
    let picture = ", CAST(REPEAT(MD5(id), 512) AS BINARY) AS picture";
    race(
        "a blob of 16 kB",
        &rule("blobs"),
        copy(stage, "blobs", picture, 10_000),
    );

    let mut backlog = copy(
        stage,
        "named",
        ", CONCAT('Café-Crème-Größe-XL:', id) AS slug",
        ROWS,
    );
    backlog.prefix = "named:café-crème-größe-xl".into();
    race(
        "text keys, lower-cased",
        &rule("named").replace("{id}", "{slug|lower}"),
        backlog,
    );

    let compress = |on| {
        stage
            .mysql
            .sql(&format!("SET binlog_transaction_compression = {on}"))
    };
    compress(true);
    race("compressed transactions", &products, stage.products(ROWS));
    compress(false);

    race("99% on 990 hot keys", &products, mostly(stage, "product"));
    race(
        "99% on an unmapped table",
        &products,
        mostly(stage, "named"),
    );
}

/// Copies products to a table with more `columns`, and updates them all.
fn copy(stage: &Stage, table: &str, columns: &str, rows: u64) -> Backlog {
    let rows = stage.scaled(rows);
    stage.set_up(&format!(
        "CREATE TABLE {table} (PRIMARY KEY (id)) SELECT *{columns} FROM product WHERE id < {rows}"
    ));
    Backlog::record(stage, &rule(table), table, rows, || {
        stage.update_in_bulk(table, rows);
    })
}

/// Each transaction updates the same 990 rows of `table`, and 10 products whose keys are timed.
fn mostly(stage: &Stage, table: &str) -> Backlog {
    let rows = stage.scaled(ROWS);
    let mut backlog = Backlog::record(stage, &rule("product"), "product", rows, || {
        for first in (0..rows / 100).step_by(10) {
            stage.mysql.sql(&format!(
                "BEGIN;
                 UPDATE {table} SET stock = stock + 1 WHERE id >= 10000 AND id < 10990;
                 UPDATE product SET stock = stock + 1 WHERE id >= {first} AND id < {first} + 10;
                 COMMIT"
            ));
        }
    });
    backlog.keys = rows / 100;
    backlog
}
