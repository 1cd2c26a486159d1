//! The names of our keys: `PREFIX:VERSION:{TAG}:LIMIT:SHAPE:CLIENT`.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::limit::{Charge, Part};

/// Of the stored format: key names here and in `Terms`, values in `lua/`.
const VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub(super) struct Keys {
    stem: String,
}

impl Keys {
    /// All keys share one hash tag, so that a script may use any of them together on a Cluster.
    pub fn new(prefix: &str) -> Self {
        Self { stem: format!("{prefix}:{VERSION}:{{0}}:") }
    }

    pub fn gateways(&self) -> String {
        format!("{}gateways", self.stem)
    }

    pub fn write(&self, charge: &Charge, part: Part, key: &mut String) {
        key.push_str(&self.stem);
        key.push_str(charge.terms.scope(part));
        key.push(':');
        URL_SAFE_NO_PAD.encode_string(charge.client.0, key);
    }
}
