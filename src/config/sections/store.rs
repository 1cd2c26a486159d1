//! `store`: where usage is kept. No message here quotes a value, since any may hold a password.

use percent_encoding::percent_decode_str;
use url::Host;

use crate::config::reader::{Block, Value};
use crate::store::{Address, Login, Password, RedisSettings, StoreSettings};

const KEYS: &[&str] = &["url", "username", "password", "prefix", "timeout", "memory"];
const MEMORY_KEYS: &[&str] = &["max_budgets"];

pub fn read(value: Value<'_>) -> Option<StoreSettings> {
    let block = value.block_or_short_for("url", KEYS)?;
    if let Some(memory) = block.get("memory") {
        for key in KEYS.iter().filter(|&&key| key != "memory") {
            if let Some(other) = block.get(key) {
                other.report(format!("`{key}` is for Redis"), "remove it, or remove `memory`");
            }
        }
        let max = memory.block(MEMORY_KEYS)?.get("max_budgets");
        let max = max.and_then(|max| max.count_in(1..=1_000_000_000));
        let max_budgets = max.unwrap_or(StoreSettings::DEFAULT_MAX_BUDGETS);
        Some(StoreSettings::Memory { max_budgets })
    } else if value.is("memory") {
        Some(StoreSettings::default())
    } else if block.has_misspelt("memory") {
        None
    } else {
        redis(block).map(StoreSettings::Redis)
    }
}

fn redis(block: Block<'_>) -> Option<RedisSettings> {
    let text = |key| Some(block.get(key)?.text()?.into_owned()).filter(|text| !text.is_empty());
    let (username, password) = (text("username"), text("password"));
    let prefix = block.get("prefix").and_then(|value| value.parse_with(prefix));
    let timeout = block.get("timeout").and_then(Value::timeout);
    let url = block.require("url")?.parse_with(redis_url)?;
    Some(RedisSettings {
        login: Login {
            username: username.or(url.login.username),
            password: password.map(Password).or(url.login.password),
        },
        prefix: prefix.unwrap_or(url.prefix),
        timeout: timeout.unwrap_or(url.timeout),
        ..url
    })
}

fn prefix(text: &str) -> Result<String, &'static str> {
    let allowed = |byte: u8| byte.is_ascii_graphic() && !b"{}".contains(&byte);
    match (1..=128).contains(&text.len()) && text.bytes().all(allowed) {
        true => Ok(text.into()),
        false => Err("a prefix is 1 to 128 ASCII characters, without spaces or braces"),
    }
}

/// Not by a URL parser, which would end a raw password at its first `/` or `#`.
fn redis_url(text: &str) -> Result<RedisSettings, &'static str> {
    let rest = match text.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("redis") => rest,
        Some(("rediss", _)) => return Err("TLS to Redis is not supported; use redis://"),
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
        return Err("a Redis URL takes no options; use the long form, `{url: ..., timeout: ...}`");
    }
    let (server, database) = rest.split_once('/').unwrap_or((rest, ""));
    let database = if database.is_empty() { Ok(0) } else { database.parse::<u32>() };
    Ok(RedisSettings {
        database: database.map_err(|_| "a Redis URL ends in a database number, like /0")?.into(),
        login: Login { username: decode(username)?, password: decode(password)?.map(Password) },
        ..RedisSettings::at(address(server)?)
    })
}

fn address(server: &str) -> Result<Address, &'static str> {
    let with_port = server.rsplit_once(':').filter(|_| !server.ends_with(']'));
    let (host, port) = with_port.unwrap_or((server, "6379"));
    let host = match Host::parse(host).map_err(|_| "the Redis URL has no valid host")? {
        Host::Ipv6(address) => address.to_string(),
        host => host.to_string(),
    };
    let port = port.parse().ok().filter(|&port| port != 0);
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
            let redis = redis_url(url).unwrap();
            assert_eq!(redis.login.username.as_deref(), username);
            assert_eq!(redis.login.password.map(|password| password.0).as_deref(), password);
            assert_eq!(
                format!("{}/{}", redis.topology, redis.database),
                format!("Redis at {place}")
            );
        }
    }
}
