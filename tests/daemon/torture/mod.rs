//! An application runs while faults come at random, and then every cached key is compared with
//! the database. `scripts/torture` makes the long run.

mod faults;
mod load;
mod views;
mod world;

use std::env;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rig::{Server, require};

use crate::shop::during;
use faults::{FAULTS, linger};
use load::{Reader, Window, Writer};
use views::{VIEWS, View, absent_from_filter};
use world::{World, foreign_keys};

/// The faults in each round, over and over. The cache is compared after every round, and some are
/// short, since the sweep or the replay that one fault brings hides what others left stale.
const ROUNDS: [usize; 4] = [0, 2, 4, 6];
/// How long the load goes on after a round's last fault.
const AFTERMATH: Duration = Duration::from_secs(2);

struct Plan {
    seed: u64,
    /// The run ends when it has seen both so many faults and so many changes.
    faults: usize,
    changes: u64,
    /// No round begins after this.
    limit: Duration,
    binary: String,
    is_bare_loop: bool,
}

#[derive(Default)]
struct Outcome {
    faults: usize,
    changes: u64,
    compared: usize,
    stale: Vec<String>,
    lost: Vec<String>,
}

#[test]
fn a_short_run_leaves_no_stale_key() {
    require!(Server::MySql84, Server::Redis);
    run(&Plan {
        seed: 2,
        faults: 6,
        changes: 1000,
        limit: Duration::from_secs(120),
        binary: env!("CARGO_BIN_EXE_cachetail").into(),
        is_bare_loop: false,
    });
}

#[test]
#[ignore = "scripts/torture runs it"]
fn as_planned() {
    let text = |name| env::var(format!("TORTURE_{name}")).expect("scripts/torture sets this");
    let number = |name| text(name).parse::<u64>().expect("a whole number");
    run(&Plan {
        seed: number("SEED"),
        faults: number("FAULTS") as usize,
        changes: number("CHANGES"),
        limit: Duration::from_secs(60 * number("MINUTES")),
        binary: text("BINARY"),
        is_bare_loop: text("BARE_LOOP") == "true",
    });
}

fn run(plan: &Plan) {
    let (began, mut rng) = (Instant::now(), Rng::with_seed(plan.seed));
    let (mut world, window) = (World::start(plan), Window::default());
    let views = &VIEWS[..if plan.is_bare_loop { 1 } else { VIEWS.len() }];
    let mut writers = [(); 2].map(|()| Writer::new(world.source.session(), rng.fork()));
    let mut readers = [&world.source, &world.replica]
        .map(|mysql| Reader::new(mysql.session(), rng.fork(), world.front.port()));
    let (mut outcome, mut deck) = (Outcome::default(), Vec::new());
    for faults in ROUNDS.into_iter().cycle() {
        if outcome.faults >= plan.faults && outcome.changes >= plan.changes && outcome.compared > 0
        {
            break;
        }
        assert!(began.elapsed() < plan.limit, "the time is up");
        let strike = || {
            for _ in 0..faults {
                if deck.is_empty() {
                    deck.extend(FAULTS);
                    deck.retain(|(name, _)| world.broker.is_some() || !name.contains("RabbitMQ"));
                    rng.shuffle(&mut deck);
                }
                let (name, fault) = deck.pop().unwrap();
                linger(&mut rng, 1000);
                eprintln!("{} {name}", jiff::Timestamp::now().strftime("%T%.3f"));
                let primary = world.redis.primary().port();
                fault(&mut world, &mut rng);
                if world.redis.primary().port() != primary {
                    world.front.switch_to(world.redis.primary().port());
                }
            }
            std::thread::sleep(AFTERMATH);
        };
        let ([a, b], [c, d]) = (&mut writers, &mut readers);
        let read = || {
            during(
                || c.read(&window, views),
                || during(|| d.read(&window, views), strike),
            )
        };
        during(|| a.write(&window), || during(|| b.write(&window), read));
        outcome.faults += faults;
        outcome.changes = writers.iter().map(Writer::changes).sum();
        world.catch_up();
        outcome.check(&world, views);
    }
}

impl Outcome {
    /// Gives retries and repairs time to end, and panics unless the cache is then right.
    fn check(&mut self, world: &World, views: &[View]) {
        let began = Instant::now();
        let compared = loop {
            let compare = |view: &View| view.compare(&world.source, world.redis.primary());
            let (counts, stale): (Vec<_>, Vec<_>) = views.iter().map(compare).unzip();
            self.stale = stale.concat();
            if !world.is_bare_loop {
                (self.stale).extend(absent_from_filter(&world.source, world.redis.primary()));
            }
            if self.stale.is_empty() || began.elapsed() > Duration::from_secs(30) {
                break counts.iter().sum::<usize>();
            }
            std::thread::sleep(Duration::from_millis(500));
        };
        self.compared += compared;
        let primary = world.redis.primary();
        self.lost = foreign_keys().filter(|key| !primary.has(key)).collect();
        let Self {
            faults,
            changes,
            compared,
            stale,
            lost,
        } = self;
        println!(
            "{changes} changes, {faults} faults, {compared} keys compared: {} stale, {} foreign keys lost",
            stale.len(),
            lost.len()
        );
        let wrong: Vec<_> = stale.iter().chain(&*lost).take(30).collect();
        assert!(wrong.is_empty(), "among them: {wrong:#?}");
    }
}
