//! A TCP proxy that breaks the network on request.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::thread;

pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    thawed: Condvar,
}

#[derive(Default)]
struct State {
    target: u16,
    links: Vec<Weak<Link>>,
    frozen: bool,
    refusing: bool,
    dropped: bool,
    bytes_until_cut: Option<usize>,
    needle: Vec<u8>,
    corruptions_left: usize,
}

struct Link {
    client: TcpStream,
    server: TcpStream,
}

impl Proxy {
    /// Forwards to `port` on loopback.
    pub fn to(port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("listen on loopback");
        let proxy = Self {
            port: listener.local_addr().expect("the proxy's address").port(),
            shared: Arc::default(),
        };
        proxy.state().target = port;
        let shared = proxy.shared.clone();
        thread::spawn(move || shared.accept(&listener));
        proxy
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Closes all current connections.
    pub fn cut(&self) {
        self.state().cut();
    }

    /// Stops forwarding, on new connections too, and closes nothing.
    pub fn freeze(&self) {
        self.state().frozen = true;
    }

    pub fn thaw(&self) {
        self.state().frozen = false;
        self.shared.thawed.notify_all();
    }

    /// Cuts, and closes each new connection at once.
    pub fn refuse(&self) {
        let mut state = self.state();
        state.refusing = true;
        state.cut();
    }

    pub fn admit(&self) {
        self.state().refusing = false;
    }

    /// Cuts, and sends new connections to `port`.
    pub fn switch_to(&self, port: u16) {
        let mut state = self.state();
        state.target = port;
        state.cut();
    }

    /// Sends new connections to `port` and leaves the others, as a change in DNS does.
    pub fn redirect_to(&self, port: u16) {
        self.state().target = port;
    }

    /// Cuts once, when the server has sent `bytes` more.
    pub fn cut_after(&self, bytes: usize) {
        self.state().bytes_until_cut = Some(bytes);
    }

    /// Flips the last bit of `needle`, the next `times` times that the server sends it.
    pub fn corrupt(&self, needle: &[u8], times: usize) {
        assert!(!needle.is_empty(), "an empty needle has no bit to flip");
        let mut state = self.state();
        state.needle = needle.to_vec();
        state.corruptions_left = times;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock().unwrap()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state().dropped = true;
        self.cut();
        self.thaw();
        // Wakes the thread that accepts, so that it ends.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

impl Shared {
    fn accept(self: Arc<Self>, listener: &TcpListener) {
        for client in listener.incoming().flatten() {
            let mut state = self.state.lock().unwrap();
            if state.dropped {
                return;
            }
            if state.refusing {
                continue;
            }
            let Ok(link) = Link::open(client, state.target).map(Arc::new) else {
                continue;
            };
            state.links.push(Arc::downgrade(&link));
            for forward in [Self::forward_requests, Self::forward_replies] {
                let (shared, link) = (self.clone(), link.clone());
                thread::spawn(move || {
                    let _ = forward(&shared, &link);
                    drop(shared.when_thawed());
                    link.close();
                });
            }
        }
    }

    fn forward_requests(&self, link: &Link) -> io::Result<()> {
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = (&link.client).read(&mut buffer)? {
            drop(self.when_thawed());
            (&link.server).write_all(&buffer[..length])?;
        }
        Ok(())
    }

    fn forward_replies(&self, link: &Link) -> io::Result<()> {
        let mut buffer = vec![0; 1 << 16];
        let mut recent = Vec::new();
        while let length @ 1.. = (&link.server).read(&mut buffer)? {
            let mut state = self.when_thawed();
            let cut_at = state.cut_within(length);
            let chunk = &mut buffer[..cut_at.unwrap_or(length)];
            state.corrupt(chunk, &mut recent);
            drop(state);
            (&link.client).write_all(chunk)?;
            if cut_at.is_some() {
                self.state.lock().unwrap().cut();
            }
        }
        Ok(())
    }

    fn when_thawed(&self) -> MutexGuard<'_, State> {
        let state = self.state.lock().unwrap();
        self.thawed.wait_while(state, |state| state.frozen).unwrap()
    }
}

impl State {
    fn cut(&mut self) {
        for link in self.links.drain(..).filter_map(|link| link.upgrade()) {
            link.close();
        }
    }

    /// Counts `length` bytes towards the planned cut, and says where among them it falls.
    fn cut_within(&mut self, length: usize) -> Option<usize> {
        let left = self.bytes_until_cut.take()?;
        if left > length {
            self.bytes_until_cut = Some(left - length);
            return None;
        }
        Some(left)
    }

    /// `recent` carries the end of one chunk to the next, since a needle may span both.
    fn corrupt(&mut self, chunk: &mut [u8], recent: &mut Vec<u8>) {
        for byte in chunk {
            if self.corruptions_left == 0 {
                recent.clear();
                return;
            }
            recent.push(*byte);
            if recent.ends_with(&self.needle) {
                *byte ^= 1;
                self.corruptions_left -= 1;
            }
        }
        recent.drain(..recent.len().saturating_sub(self.needle.len()));
    }
}

impl Link {
    fn open(client: TcpStream, port: u16) -> io::Result<Self> {
        let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        Ok(Self { client, server })
    }

    fn close(&self) {
        let _ = self.client.shutdown(Shutdown::Both);
        let _ = self.server.shutdown(Shutdown::Both);
    }
}
