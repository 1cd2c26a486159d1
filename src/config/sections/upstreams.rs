//! `upstream` and `upstreams`: where requests go.

use std::collections::HashMap;

use crate::config::reader::{Block, Names, Value};
use crate::policy::UpstreamId;
use crate::upstream::{ServerUrl, UpstreamSettings};

const KEYS: &[&str] = &["servers", "timeout", "idle_timeout"];

pub struct Upstreams<'a> {
    pub all: Vec<UpstreamSettings>,
    pub default: Option<UpstreamId>,
    /// The policy is a proxy's, and yet each route must say where it goes.
    pub lacks_default: bool,
    names: Names<'a, UpstreamId>,
    /// Routes that give the same URL share its connections.
    by_url: HashMap<String, UpstreamId>,
}

pub fn read(top: Block<'_>) -> Upstreams<'_> {
    let mut all = Vec::new();
    let mut names = Names::read("upstream", top, "upstreams", |key, value| {
        Some(add(&mut all, upstream(key.written(), value)?))
    });
    let default = top.get("upstream").and_then(|value| match names.is_named_by(value) {
        true => names.find(value).copied(),
        false => Some(add(&mut all, upstream("default", value)?)),
    });
    let lacks_default =
        top.get("upstream").is_none() && !top.has_misspelt("upstream") && !names.is_empty();
    Upstreams { all, default, lacks_default, names, by_url: HashMap::new() }
}

fn add(all: &mut Vec<UpstreamSettings>, upstream: UpstreamSettings) -> UpstreamId {
    all.push(upstream);
    UpstreamId(all.len() - 1)
}

fn upstream(name: &str, value: Value<'_>) -> Option<UpstreamSettings> {
    let block = value.block_or_short_for("servers", KEYS)?;
    let timeout = block.get("timeout").and_then(Value::timeout);
    let idle_timeout = block.get("idle_timeout").and_then(Value::timeout);
    let servers = block.require("servers")?;
    let mut urls = servers.one_or_more(|url| url.parse_with(str::parse::<ServerUrl>))?;
    if urls.len() > 1 {
        let fix = "give one URL, such as that of a load balancer";
        return servers.refuse("an upstream has one server", fix);
    }
    let mut upstream = UpstreamSettings::new(name, urls.pop()?);
    upstream.timeout = timeout.unwrap_or(upstream.timeout);
    upstream.idle_timeout = idle_timeout.unwrap_or(upstream.idle_timeout);
    Some(upstream)
}

impl Upstreams<'_> {
    /// A route's `upstream`: a name or a URL.
    pub fn find(&mut self, value: Value<'_>) -> Option<UpstreamId> {
        if !value.text()?.contains([':', '/']) {
            return self.names.find(value).copied();
        }
        let url: ServerUrl = value.parse_with(str::parse)?;
        let id = self.by_url.entry(url.to_string());
        Some(*id.or_insert_with_key(|name| add(&mut self.all, UpstreamSettings::new(name, url))))
    }
}
