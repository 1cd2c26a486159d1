//! A port that no other test can be given.

use std::net::{Ipv4Addr, SocketAddr};

use socket2::{Domain, Socket, Type};

/// Bound but not listening: connections to it are refused, the system hands it to nobody else, and
/// a server that sets `SO_REUSEADDR` can listen on it, again and again.
pub struct ReservedPort(Socket);

impl ReservedPort {
    pub fn new() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_reuse_address(true).unwrap();
        // The BSDs let a server share the port only if its address is more specific than this one.
        socket.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0)).into()).unwrap();
        Self(socket)
    }

    /// Two ports `distance` apart, as a Cluster's node needs.
    pub fn pair(distance: u16) -> [Self; 2] {
        loop {
            let first = Self::new();
            let Some(port) = first.port().checked_add(distance) else { continue };
            let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
            if socket.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)).into()).is_ok() {
                socket.set_reuse_address(true).unwrap();
                return [first, Self(socket)];
            }
        }
    }

    pub fn port(&self) -> u16 {
        self.0.local_addr().unwrap().as_socket().unwrap().port()
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port()).into()
    }
}
