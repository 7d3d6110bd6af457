//! The application's Redis client. It asks the sentinel or follows a cluster's redirects, and
//! reconnects after any error.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};

use redis::{Cmd, Connection, ErrorKind, FromRedisValue, RedisResult, ServerErrorKind, Value, cmd};

pub const SLOTS: u16 = 16_384;
const TIMEOUT: Duration = Duration::from_millis(500);
/// How long it relies on what the sentinel has said.
const PRIMARY_KNOWN_FOR: Duration = Duration::from_millis(100);
const MOST_REDIRECTS: usize = 3;

/// The ports that a client starts from.
#[derive(Clone)]
pub enum Address {
    Sentinel(u16),
    Cluster(Vec<u16>),
}

pub struct Client {
    address: Address,
    connections: HashMap<u16, Connection>,
    /// The primary that the sentinel named, and when.
    primary: Option<(u16, Instant)>,
    /// The port of each slot that a redirect has named.
    owners: HashMap<u16, u16>,
}

pub fn slot(key: &str) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(key.as_bytes()) % SLOTS
}

impl Client {
    pub fn new(address: Address) -> Self {
        Self {
            address,
            connections: HashMap::new(),
            primary: None,
            owners: HashMap::new(),
        }
    }

    /// Runs a `command` on one `key`, which has no hash tag.
    pub fn run<T: FromRedisValue>(&mut self, key: &str, command: &Cmd) -> RedisResult<T> {
        let port = self.port_for(key)?;
        let reply = self.send(port, &[command])?.remove(0);
        self.follow_redirects(reply, command)
    }

    /// The value of each of `keys`.
    pub fn get_all(&mut self, keys: &[String]) -> RedisResult<Vec<Option<String>>> {
        let mut values = vec![None; keys.len()];
        let mut left: Vec<_> = (0..keys.len()).collect();
        while let Some(&first) = left.first() {
            let port = self.port_for(&keys[first])?;
            let is_elsewhere = |index: usize| {
                let owner = self.owners.get(&slot(&keys[index]));
                owner.is_some_and(|&owner| owner != port)
            };
            let indexes: Vec<_> = left.extract_if(.., |it| !is_elsewhere(*it)).collect();
            let get = |&index: &usize| cmd("GET").arg(&keys[index]).take();
            let commands: Vec<_> = indexes.iter().map(get).collect();
            let replies = self.send(port, &Vec::from_iter(&commands))?;
            for ((index, command), reply) in indexes.into_iter().zip(&commands).zip(replies) {
                values[index] = self.follow_redirects(reply, command)?;
            }
        }
        Ok(values)
    }

    fn follow_redirects<T: FromRedisValue>(
        &mut self,
        mut reply: Value,
        command: &Cmd,
    ) -> RedisResult<T> {
        for _ in 0..MOST_REDIRECTS {
            let error = match reply.extract_error() {
                Ok(value) => return Ok(redis::from_redis_value(value)?),
                Err(error) => error,
            };
            let Some((node, slot)) = error.redirect_node() else {
                return Err(error);
            };
            let (_, port) = node.rsplit_once(':').expect("a host and a port");
            let port = port.parse().expect("a port");
            reply = if error.kind() == ErrorKind::Server(ServerErrorKind::Ask) {
                self.send(port, &[&cmd("ASKING"), command])?.remove(1)
            } else {
                self.owners.insert(slot, port);
                self.send(port, &[command])?.remove(0)
            };
        }
        Err((ErrorKind::Client, "too many redirects").into())
    }

    fn port_for(&mut self, key: &str) -> RedisResult<u16> {
        match (&self.address, self.primary) {
            (Address::Cluster(nodes), _) => {
                let owner = self.owners.get(&slot(key));
                Ok(*owner.or(fastrand::choice(nodes)).expect("a node"))
            }
            (_, Some((port, named))) if named.elapsed() < PRIMARY_KNOWN_FOR => Ok(port),
            (&Address::Sentinel(sentinel), _) => {
                let words = ["GET-MASTER-ADDR-BY-NAME", "cache"];
                let reply = self.send(sentinel, &[cmd("SENTINEL").arg(&words)])?;
                let (_, port): (String, u16) = redis::from_redis_value_ref(&reply[0])?;
                self.primary = Some((port, Instant::now()));
                Ok(port)
            }
        }
    }

    fn send(&mut self, port: u16, commands: &[&Cmd]) -> RedisResult<Vec<Value>> {
        let replies = self.exchange(port, commands);
        if replies.is_err() {
            self.connections.remove(&port);
            self.owners.retain(|_, owner| *owner != port);
        }
        replies
    }

    /// The library's own pipeline would wait out the timeout once for each reply.
    fn exchange(&mut self, port: u16, commands: &[&Cmd]) -> RedisResult<Vec<Value>> {
        let connection = match self.connections.entry(port) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(place) => {
                let client = redis::Client::open(("127.0.0.1", port))?;
                let connection = client.get_connection_with_timeout(TIMEOUT)?;
                connection.set_read_timeout(Some(TIMEOUT))?;
                connection.set_write_timeout(Some(TIMEOUT))?;
                place.insert(connection)
            }
        };
        let packed = Vec::from_iter(commands.iter().map(|it| it.get_packed_command()));
        connection.send_packed_command(&packed.concat())?;
        let replies = commands.iter().map(|_| connection.recv_response());
        replies.collect()
    }
}
