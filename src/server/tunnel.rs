//! WebSockets: the handshake, and the tunnel that follows it.
