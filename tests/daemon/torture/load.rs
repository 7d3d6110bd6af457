//! The application: writers, and readers that fill the cache on a miss.
//!
//! They work on a window of rows that moves on, so at every moment some rows get their last
//! change. A later change would hide a missed one.

use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use redis::{Client, Commands, Connection, RedisResult};
use rig::Session;

use super::views::View;

const ITEMS: u32 = 50_000;
const WINDOW: u32 = 100;
const ITEMS_AN_OWNER: u32 = 10;
/// The promise is for readers that are quicker than the delay, so a slower one caches nothing.
const SLOWEST_READER: Duration = Duration::from_millis(800);

#[derive(Default)]
pub struct Window(AtomicU32);

impl Window {
    fn item(&self, rng: &mut Rng) -> u32 {
        (self.0.load(Ordering::Relaxed) + rng.u32(..WINDOW)) % ITEMS
    }

    fn owner(&self, rng: &mut Rng) -> u32 {
        self.item(rng) / ITEMS_AN_OWNER
    }
}

pub struct Writer {
    session: Session,
    rng: Rng,
}

impl Writer {
    pub fn new(session: Session, rng: Rng) -> Self {
        session.sql("SET @changes = 0, transaction_isolation = 'READ-COMMITTED'");
        Self { session, rng }
    }

    /// The rows that it has changed.
    pub fn changes(&self) -> u64 {
        self.session.value("SELECT @changes").parse().unwrap()
    }

    pub fn write(&mut self, window: &Window) {
        let counted = |_| self.statement(window) + "; SET @rows = @rows + ROW_COUNT();";
        let statements: String = (0..3).map(counted).collect();
        let transaction =
            format!("SET @rows = 0; BEGIN; {statements} COMMIT; SET @changes = @changes + @rows");
        if let Err(error) = self.session.try_sql(&transaction) {
            assert!(error.contains("Deadlock"), "{error}");
            self.session.sql("ROLLBACK");
        }
        window.0.fetch_add(1, Ordering::Relaxed);
        sleep(Duration::from_millis(self.rng.u64(..12)));
    }

    fn statement(&mut self, window: &Window) -> String {
        let rng = &mut self.rng;
        let (id, other) = (window.item(rng), window.item(rng));
        let (owner, version) = (window.owner(rng), rng.u32(..1 << 30));
        match rng.u32(..20) {
            0..8 => format!(
                "INSERT IGNORE INTO item (id, owner, version) VALUES ({id}, {owner}, {version}), ({other}, {owner}, {version})"
            ),
            8..11 => format!("UPDATE item SET version = {version} WHERE id = {id}"),
            11..15 => {
                format!("UPDATE item SET version = version + 1 WHERE id BETWEEN {id} AND {id} + 30")
            }
            15 => format!("UPDATE item SET owner = {owner} WHERE id = {id}"),
            16 => format!("UPDATE IGNORE item SET id = {other} WHERE id = {id}"),
            17 => format!("DELETE FROM item WHERE id = {id}"),
            18 => format!("INSERT IGNORE INTO owner (id, version) VALUES ({owner}, {version})"),
            _ => format!("UPDATE owner SET version = {version} WHERE id = {owner}"),
        }
    }
}

pub struct Reader {
    session: Session,
    rng: Rng,
    client: Client,
    redis: Option<Connection>,
}

impl Reader {
    pub fn new(session: Session, rng: Rng, redis_port: u16) -> Self {
        let client = Client::open(("127.0.0.1", redis_port)).unwrap();
        Self {
            session,
            rng,
            client,
            redis: None,
        }
    }

    pub fn read(&mut self, window: &Window, views: &[View]) {
        let view = self.rng.choice(views).unwrap();
        // Some reads are of rows that the window has left, whose keys should stay.
        let behind = self.rng.choice([0, 0, WINDOW, 4 * WINDOW]).unwrap();
        let item = window.item(&mut self.rng).saturating_sub(behind);
        let id = if view.of_owners {
            item / ITEMS_AN_OWNER
        } else {
            item
        };
        if self.fill(view, id).is_err() {
            sleep(Duration::from_millis(20));
        }
    }

    fn fill(&mut self, view: &View, id: u32) -> RedisResult<()> {
        let mut redis = (self.redis.take()).map_or_else(|| self.client.get_connection(), Ok)?;
        let key = view.key(id);
        let miss = !redis.exists::<_, bool>(&key)?;
        let deadline = SystemTime::UNIX_EPOCH.elapsed().unwrap() + SLOWEST_READER;
        let value = miss.then(|| view.read(&self.session, id));
        sleep(Duration::from_micros(self.rng.u64(..3000)));
        if let Some(value) = value {
            let arguments = (
                include_str!("fill.lua"),
                1,
                key,
                value,
                deadline.as_millis() as u64,
            );
            redis::cmd("EVAL").arg(arguments).exec(&mut redis)?;
        }
        self.redis = Some(redis);
        Ok(())
    }
}
