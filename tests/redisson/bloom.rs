//! Bloom filters are Redisson's, bit for bit, and their loss is noticed.

use std::ops::Range;

use cachetail::cache::{Bloom, BloomShape, BloomState};
use rig::{Java, Redis, Server};

use crate::fixture::{Fixture, refusal};

fn create(ours: &Fixture, name: &str, items: u64) -> Bloom {
    let bloom = Bloom::create(&ours.cache, 0, name.as_bytes(), items, 0.03);
    ours.run(bloom).unwrap()
}

fn add(ours: &Fixture, bloom: &Bloom, ids: Range<i64>) -> BloomState {
    let (bloom, ids) = (bloom.clone(), texts(ids));
    let adding = ours.begin(async move { bloom.add(&bytes(&ids)).await });
    adding.finish().unwrap()
}

fn count(ours: &Fixture, bloom: &Bloom, ids: Range<i64>) -> Option<usize> {
    let found = ours.run(bloom.contains(&bytes(&texts(ids)))).unwrap();
    found.map(|found| found.into_iter().filter(|&found| found).count())
}

fn texts(ids: Range<i64>) -> Vec<String> {
    ids.map(|id| id.to_string()).collect()
}

fn bytes(texts: &[String]) -> Vec<&[u8]> {
    texts.iter().map(String::as_bytes).collect()
}

pub fn java_reads_our_filter(ours: &Fixture, java: &Java) {
    let bloom = create(ours, "ids", 5000);
    ours.run(bloom.begin_fill()).unwrap();
    add(ours, &bloom, -1000..4000);
    assert_eq!(ours.run(bloom.end_fill()).unwrap(), BloomState::Filled);

    java.ask("bloom-create twin 5000 0.03");
    let settings = ["ids", "twin"].map(|name| java.ask(&format!("bloom-settings {name}")));
    assert_eq!(settings[0], settings[1]);
    for codec in ["string", "long"] {
        let found = java.ask(&format!("bloom-contains ids {codec} -1000 4000"));
        assert_eq!(found, "5000");
    }
    let false_positives = java.ask("bloom-contains ids long 10000 20000");
    let false_positives: usize = false_positives.parse().unwrap();
    assert!((240..360).contains(&false_positives), "{false_positives}");
    assert_eq!(count(ours, &bloom, 10_000..20_000), Some(false_positives));
}

pub fn we_read_javas_filter(ours: &Fixture, java: &Java) {
    java.ask("bloom-create {shop}:ids 1000 0.0001");
    java.ask("bloom-add {shop}:ids long 0 500");
    let bloom = create(ours, "{shop}:ids", 7);
    assert_eq!(Ok(bloom.shape()), BloomShape::for_items(1000, 0.0001));
    assert_eq!(count(ours, &bloom, 0..1000), Some(500));
    add(ours, &bloom, 500..1000);
    assert_eq!(java.ask("bloom-contains {shop}:ids long 0 1000"), "1000");
}

#[test]
fn lost_bits_are_noticed_even_after_an_addition() {
    rig::require!(Server::Redis);
    let redis = Redis::start();
    let ours = Fixture::on(&redis);
    let bloom = create(&ours, "ids", 100);
    let fill = |meanwhile: &[&str]| {
        ours.run(bloom.begin_fill()).unwrap();
        redis.command::<()>(meanwhile);
        assert_eq!(add(&ours, &bloom, 0..100), BloomState::Unfilled);
        ours.run(bloom.end_fill()).unwrap()
    };
    assert_eq!(fill(&["DEL", "ids"]), BloomState::Unfilled);
    assert_eq!(fill(&["PING"]), BloomState::Filled);
    assert_eq!(add(&ours, &bloom, 0..0), BloomState::Filled);
    redis.command::<()>(&["DEL", "ids"]);
    assert_eq!(add(&ours, &bloom, 0..100), BloomState::Unfilled);
}

#[test]
fn a_lost_or_foreign_config_is_noticed() {
    rig::require!(Server::Redis);
    let redis = Redis::start();
    let ours = Fixture::on(&redis);
    let open = || ours.run(Bloom::open(&ours.cache, 0, b"ids"));
    let old = create(&ours, "ids", 100);
    ours.run(old.begin_fill()).unwrap();
    add(&ours, &old, 0..1000);
    ours.run(old.end_fill()).unwrap();
    assert_eq!(open().unwrap().unwrap().shape(), old.shape());

    redis.command::<()>(&["DEL", "{ids}:config"]);
    assert!(open().unwrap().is_none());
    assert_eq!(count(&ours, &old, 0..1), None);
    let new = create(&ours, "ids", 50);
    assert_eq!(ours.run(new.state()).unwrap(), BloomState::Unfilled);
    assert_eq!(add(&ours, &old, 0..1), BloomState::Gone);

    redis.command::<()>(&["HSET", "{ids}:config", "size", "0"]);
    assert!(refusal(open()).contains("not the config of a Redisson Bloom filter"));
}
