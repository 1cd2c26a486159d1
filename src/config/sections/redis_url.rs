//! `redis://` and `rediss://` URLs. No message here quotes one, since it may hold a password.

use percent_encoding::percent_decode_str;
use url::Host;

use crate::store::{Address, Login, Password};

#[derive(Clone, Debug)]
pub struct RedisUrl {
    pub is_secure: bool,
    pub login: Login,
    pub address: Address,
    pub database: u32,
}

impl RedisUrl {
    /// Not by a URL parser, which would end a raw password at its first `/` or `#`.
    pub fn parse(text: &str, default_port: u16) -> Result<Self, &'static str> {
        let (is_secure, rest) = match text.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("redis") => (false, rest),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("rediss") => (true, rest),
            _ => return Err("a store is `memory` or a URL like redis://127.0.0.1:6379"),
        };
        let (credentials, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        // A lone word is the password, as it is to redis-cli.
        let (username, password) = credentials.split_once(':').unwrap_or(("", credentials));
        let decode = |text| match percent_decode_str(text).decode_utf8() {
            Ok(text) => Ok(Some(text.into_owned()).filter(|text| !text.is_empty())),
            Err(_) => Err("a `%` in the user name or password must be written `%25`"),
        };
        if rest.contains(['?', '#']) {
            return Err(
                "a Redis URL takes no options; use the long form, `{url: ..., timeout: ...}`",
            );
        }
        let (server, database) = rest.split_once('/').unwrap_or((rest, ""));
        let database = if database.is_empty() { Ok(0) } else { database.parse::<u32>() };
        Ok(Self {
            is_secure,
            database: database.map_err(|_| "a Redis URL ends in a database number, like /0")?,
            login: Login { username: decode(username)?, password: decode(password)?.map(Password) },
            address: address(server, default_port)?,
        })
    }
}

fn address(server: &str, default_port: u16) -> Result<Address, &'static str> {
    let with_port = server.rsplit_once(':').filter(|_| !server.ends_with(']'));
    let (host, port) =
        with_port.map_or((server, Some(default_port)), |(host, port)| (host, port.parse().ok()));
    let host = match Host::parse(host).map_err(|_| "the Redis URL has no valid host")? {
        Host::Ipv6(address) => address.to_string(),
        host => host.to_string(),
    };
    let port = port.filter(|&port| port != 0);
    Ok(Address { host, port: port.ok_or("the port in a Redis URL is from 1 to 65535")? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_work_raw_and_percent_encoded() {
        for (url, username, password, place) in [
            ("redis://cache", None, None, "cache:6379/0"),
            ("redis://[::1]:7000/2", None, None, "[::1]:7000/2"),
            ("redis://secret@[::1]/", None, Some("secret"), "[::1]:6379/0"),
            ("redis://:p@s/s#?:%@cache:1/3", None, Some("p@s/s#?:%"), "cache:1/3"),
            ("redis://me:p%40s%2Fs%23@cache", Some("me"), Some("p@s/s#"), "cache:6379/0"),
        ] {
            let redis = RedisUrl::parse(url, 6379).unwrap();
            assert_eq!(redis.login.username.as_deref(), username);
            assert_eq!(redis.login.password.map(|password| password.0).as_deref(), password);
            assert_eq!(format!("{}/{}", redis.address, redis.database), place);
        }
    }
}
