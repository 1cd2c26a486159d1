//! The names of our keys: `PREFIX:VERSION:{TAG}:LIMIT:SHAPE:CLIENT`.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::limit::{Charge, Part};

/// Of the stored format: key names here and in `Terms`, values in `lua/`.
const VERSION: u32 = 1;
const CLUSTER_SLOTS: u32 = 16_384;

/// The keys of one shard. They share a hash tag, so that a script may use any of them together.
#[derive(Clone, Debug)]
pub(super) struct Keys {
    stem: String,
    /// Tells this gateway from the others.
    pub gateway: String,
    pub slot: u16,
}

impl Keys {
    /// The tag is the least number whose slot is in the middle of this shard's part of all slots.
    /// A Cluster with as many masters as shards then has one on each.
    pub fn new(prefix: &str, shard: u16, shards: u16) -> Self {
        let middle = (2 * u32::from(shard) + 1) * CLUSTER_SLOTS / (2 * u32::from(shards));
        let slot_of = |tag: u32| {
            let sum = crc16::State::<crc16::XMODEM>::calculate(
                itoa::Buffer::new().format(tag).as_bytes(),
            );
            u32::from(sum) % CLUSTER_SLOTS
        };
        let tag = (0..u32::MAX).find(|tag| slot_of(*tag) == middle).unwrap_or_default();
        Self {
            stem: format!("{prefix}:{VERSION}:{{{tag}}}:"),
            gateway: format!("{:016x}", fastrand::u64(..)),
            slot: middle as u16,
        }
    }

    /// A key that belongs to no limit. No limit's name starts with `@`.
    pub fn own(&self, name: &str) -> String {
        format!("{}@{name}", self.stem)
    }

    pub fn receipt(&self) -> String {
        self.own(&format!("receipt:{}", self.gateway))
    }

    pub fn write(&self, charge: &Charge, part: Part, key: &mut String) {
        key.push_str(&self.stem);
        key.push_str(charge.terms.scope(part));
        key.push(':');
        URL_SAFE_NO_PAD.encode_string(charge.client.0, key);
    }
}
