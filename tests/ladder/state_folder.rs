//! What can go wrong with the SQLite file.

use std::fs;

use rig::wait_for;
use rusqlite::Connection;

use crate::fixture::{Fixture, letters};

fn why_it_does_not_open(fixture: &Fixture) -> String {
    let error = format!("{:#}", fixture.try_open(&[]).err().unwrap());
    assert!(error.contains(fixture.file().to_str().unwrap()), "{error}");
    error
}

#[test]
fn a_damaged_file_is_refused() {
    let fixture = Fixture::new("damaged", None);
    fixture.open(&[]).submit(&letters(["key"]));
    let whole = fs::read(fixture.file()).unwrap();
    for start in [0, whole.len() - 4096] {
        let mut damaged = whole.clone();
        damaged[start..].fill(0xff);
        fs::write(fixture.file(), damaged).unwrap();
        assert!(why_it_does_not_open(&fixture).contains("is damaged"));
    }
}

#[test]
fn a_newer_file_is_refused() {
    let fixture = Fixture::new("newer", None);
    let db = Connection::open(fixture.file()).unwrap();
    db.pragma_update(None, "user_version", 2).unwrap();
    assert!(why_it_does_not_open(&fixture).contains("newer cachetail"));
}

#[test]
fn a_locked_file_is_given_up_on() {
    let fixture = Fixture::new("locked", None);
    let ladder = fixture.open(&[]);
    let db = Connection::open(fixture.file()).unwrap();
    db.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert!(ladder.refusal().unwrap().contains("is locked"));
    drop(db);
    assert_eq!(ladder.refusal(), None);
}

#[test]
fn the_file_shrinks_as_letters_leave() {
    let fixture = Fixture::new("shrinks", None);
    let size = || fs::metadata(fixture.file()).unwrap().len();
    let many = letters((0..100_000).map(|id| format!("product:{id}")));
    fixture.open(&[0]).submit(&many);
    assert!(size() > 1_000_000);

    let ladder = fixture.open(&[0]);
    let running = ladder.run();
    wait_for("an empty store", || !ladder.holds_local_letters());
    drop((running, ladder));
    wait_for("a small file", || size() < 100_000);
}
