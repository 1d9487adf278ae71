//! What a running controller records in its status ConfigMap, so that commands can simulate as it would decide.

use std::collections::BTreeMap;

use provider::ConfigError;
use report::MAX_SETTINGS_BYTES;
use serde::{Deserialize, Serialize};

use crate::flags::{Flags, Given};

/// The settings that bear on plans. None of them is a secret or names one.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RecordedSettings {
    pub flags: BTreeMap<String, Vec<String>>,
    /// The text of the `--node-groups` file.
    pub node_groups: String,
}

impl RecordedSettings {
    /// The text of the `settings` key, which is empty if they are too large for it.
    pub fn write(given: &Given, flags: &Flags) -> Result<String, ConfigError> {
        let mut recorded = Self { flags: given.planning(), node_groups: String::new() };
        // Only the provider knows what its entries mean. The recorded groups have their bounds.
        recorded.flags.remove("nodes");
        if let Some(path) = &flags.node_groups {
            recorded.node_groups = provider::read_text(path)?;
        }
        let text = serde_json::to_string(&recorded).unwrap_or_default();
        Ok(if text.len() <= MAX_SETTINGS_BYTES { text } else { String::new() })
    }
}
