//! Loopback ports that no other test takes, even while their server is down.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicUsize, Ordering};

use socket2::{Domain, Socket, Type};

// Below the range from which the kernel gives ports to outgoing connections.
const FIRST: usize = 12_000;
const COUNT: usize = 20_000;

/// A TCP port, reserved until dropped.
pub(crate) struct Port {
    pub number: u16,
    /// The UDP port of the same number: a lock across processes and users that leaves no file.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        static TRIED: AtomicUsize = AtomicUsize::new(0);
        let start = std::process::id() as usize * 101;
        (0..COUNT)
            .map(|_| FIRST + (start + TRIED.fetch_add(1, Ordering::Relaxed)) % COUNT)
            .find_map(|number| Self::try_reserve(number as u16).ok())
            .expect("no loopback port is free")
    }

    fn try_reserve(number: u16) -> std::io::Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let _lock = UdpSocket::bind(address)?;
        // The probe never listens, so a copy caught in another thread's fork blocks no server.
        let probe = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        probe.set_reuse_address(true)?;
        probe.bind(&address.into())?;
        Ok(Self { number, _lock })
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}

/// A loopback port on which nothing listens, reserved until this process ends.
pub fn free_port() -> u16 {
    Box::leak(Box::new(Port::reserve())).number
}
