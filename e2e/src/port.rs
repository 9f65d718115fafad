//! Loopback ports that stay free for a server that has yet to start, or that will start again.

use std::{
    fmt,
    net::{Ipv4Addr, TcpListener, UdpSocket},
};

/// A reserved TCP port. It displays as `127.0.0.1:PORT`.
pub struct Port {
    pub number: u16,
    /// Holding the UDP port of the same number keeps other harnesses away, and leaves the TCP port free.
    _claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        // Below the ephemeral range, so that no outgoing connection takes the port meanwhile.
        let mut candidates = std::iter::repeat_with(|| fastrand::u16(15_000..32_000)).take(1000);
        let free = candidates.find_map(|number| {
            let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self { number, _claim: claim })
        });
        free.expect("a free port on 127.0.0.1")
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "127.0.0.1:{}", self.number)
    }
}
