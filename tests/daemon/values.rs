//! Random tables, rows and changes on each server: what the daemon renders is what SELECT prints.
//! Set `SEED` to try other ones.

use std::collections::BTreeSet;
use std::fmt::Write;

use fastrand::Rng;
use rig::{MySql, Server, require};

use crate::on_servers;
use crate::shop::{Mode, Shop, mysql};

mod columns;

const TABLES: usize = 6;
const ROWS: usize = 25;

struct Table {
    name: String,
    columns: Vec<columns::Column>,
}

impl Table {
    fn create(&self) -> String {
        let columns = self.columns.iter().enumerate();
        let columns = columns.fold(String::new(), |all, (n, column)| {
            all + &format!(", c{n} {} NULL", column.declared)
        });
        format!("CREATE TABLE {} (id INT PRIMARY KEY{columns})", self.name)
    }

    fn rule(&self) -> String {
        let keys = (0..self.columns.len())
            .map(|n| format!("{}:{n}:{{id}}={{c{n}|default:NULL|any}}", self.name));
        format!(
            "[[rules]]\ntable = 'shop.{}'\nkeys = {:?}\n",
            self.name,
            Vec::from_iter(keys)
        )
    }

    /// Changes that touch every row.
    fn change(&self, round: usize, random: &mut Rng) -> String {
        let mut sql = String::new();
        for id in 0..ROWS {
            let values = self
                .columns
                .iter()
                .enumerate()
                .map(|(n, column)| match random.u8(..12) {
                    0 => format!("c{n} = NULL"),
                    _ => format!("c{n} = {}", (column.value)(random)),
                });
            let (name, values) = (&self.name, Vec::from_iter(values).join(", "));
            match round {
                0 => write!(sql, "INSERT IGNORE INTO {name} SET id = {id}, {values};"),
                1 => write!(
                    sql,
                    "UPDATE IGNORE {name} SET id = id + 100, {values} WHERE id = {id};"
                ),
                _ => write!(sql, "DELETE FROM {name} WHERE id = {id} + 100;"),
            }
            .unwrap();
        }
        sql
    }

    /// The keys of the rows as they are now, each with its column's type.
    fn keys(&self, mysql: &MySql) -> Vec<(Vec<u8>, &str)> {
        let mut keys = Vec::new();
        for (n, column) in self.columns.iter().enumerate() {
            let as_number = if column.declared.starts_with("BIT") {
                " + 0"
            } else {
                ""
            };
            for row in mysql.rows(&format!("SELECT id, c{n}{as_number} FROM {}", self.name)) {
                let [id, value] = [0, 1].map(|index| row[index].clone().unwrap_or(b"NULL".into()));
                keys.push((
                    [format!("{}:{n}:", self.name).into(), id, b"=".into(), value].concat(),
                    &*column.declared,
                ));
            }
        }
        keys
    }
}

fn compare(mysql: MySql, tables: &[Table], random: &mut Rng) {
    let creates = Vec::from_iter(tables.iter().map(Table::create)).join(";");
    let rules = String::from_iter(tables.iter().map(Table::rule));
    let rest = format!("time_zone = '+08:00'\n[double_delete]\nenabled = false\n{rules}");
    let mut shop = Shop::with(
        mysql,
        &format!("SET sql_mode = '', time_zone = '+08:00'; {creates}"),
        &rest,
    );
    shop.daemon.env("TZ", "America/Denver");
    for round in 0..3 {
        shop.daemon.terminate();
        let mut keys: BTreeSet<_> = tables
            .iter()
            .flat_map(|table| table.keys(&shop.mysql))
            .collect();
        for table in tables {
            shop.mysql.sql(&table.change(round, random));
            keys.extend(table.keys(&shop.mysql));
        }
        assert!(
            keys.len()
                >= ROWS
                    * tables
                        .iter()
                        .map(|table| table.columns.len())
                        .sum::<usize>()
        );
        shop.redis.fill(keys.iter().map(|(key, _)| key));
        shop.daemon.start();
        shop.settle();
        let left = keys.iter().filter(|(key, _)| shop.redis.has(key));
        let left: Vec<_> = left
            .map(|(key, declared)| format!("{declared}: {:.200}", key.escape_ascii().to_string()))
            .collect();
        assert!(
            left.is_empty(),
            "{} keys were rendered wrongly:\n{}",
            left.len(),
            left[..left.len().min(30)].join("\n")
        );
        assert_eq!(shop.sweeps(), 0.0);
    }
}

fn random(salt: u64) -> Rng {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    Rng::with_seed(seed * 100 + salt)
}

fn tables(mut columns: Vec<columns::Column>, random: &mut Rng) -> Vec<Table> {
    random.shuffle(&mut columns);
    let each = columns.len().div_ceil(TABLES);
    let tables = (0..TABLES).map(|n| Table {
        name: format!("t{n}"),
        columns: columns.drain(..each.min(columns.len())).collect(),
    });
    tables.filter(|table| !table.columns.is_empty()).collect()
}

on_servers!(every_type_renders_as_select_prints_it);
fn every_type_renders_as_select_prints_it(server: Server, mode: Mode) {
    let (mysql, mut random) = (
        mysql(server, mode, &[]),
        random(2 * server as u64 + mode as u64),
    );
    let columns = columns::all(&mysql, &mut random);
    compare(mysql, &tables(columns, &mut random), &mut random);
}

#[test]
fn mariadbs_old_temporal_formats_do_too() {
    require!(Server::MariaDb, Server::Redis);
    let mysql = mysql(
        Server::MariaDb,
        Mode::Stock,
        &["--mysql56-temporal-format=OFF"],
    );
    let mut random = random(99);
    compare(
        mysql,
        &tables(columns::temporal(), &mut random),
        &mut random,
    );
}

on_servers!(a_row_has_the_same_bytes_by_rewrite_and_by_refresh: mysql_5_7 = MySql57 Stock, mysql_9 = MySql9 Stock, mariadb = MariaDb Stock);
fn a_row_has_the_same_bytes_by_rewrite_and_by_refresh(server: Server, mode: Mode) {
    let (mysql, mut random) = (mysql(server, mode, &[]), random(50 + server as u64));
    let tables = tables(columns::all(&mysql, &mut random), &mut random);
    let rules = tables.iter().map(|Table { name, .. }| {
        let rule = |action| format!("[[rules]]\nname = '{action}-{name}'\ntable = 'shop.{name}'\naction = '{action}'\nkeys = '{action}:{name}:{{id}}'\n");
        format!("{}{}query = 'SELECT * FROM shop.{name} WHERE id = :id'\n", rule("rewrite"), rule("refresh"))
    });
    let creates = Vec::from_iter(tables.iter().map(Table::create)).join(";");
    let rest = format!(
        "time_zone = '-03:30'\n[double_delete]\nenabled = false\n{}",
        String::from_iter(rules)
    );
    let shop = Shop::with(mysql, &format!("SET sql_mode = ''; {creates}"), &rest);
    tables
        .iter()
        .for_each(|table| shop.mysql.sql(&table.change(0, &mut random)));
    shop.settle();
    for (table, id) in tables
        .iter()
        .flat_map(|table| (0..ROWS).map(move |id| (table, id)))
    {
        let [rewritten, refreshed] = ["rewrite", "refresh"].map(|action| {
            let value: Option<String> = shop
                .redis
                .command(&["GET", &format!("{action}:{}:{id}", table.name)]);
            value.unwrap_or_else(|| panic!("{action} did not write {} {id}", table.name))
        });
        let [a, b] = [&rewritten, &refreshed]
            .map(|text| serde_json::from_str::<serde_json::Value>(text).unwrap());
        for (n, column) in table.columns.iter().enumerate() {
            assert_eq!(
                a[format!("c{n}")],
                b[format!("c{n}")],
                "{}",
                column.declared
            );
        }
        assert_eq!(rewritten, refreshed);
    }
}
