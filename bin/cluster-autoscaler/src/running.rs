//! What a running controller records in its status ConfigMap, so that commands can simulate as it would decide.

use std::{collections::BTreeMap, time::Duration};

use model::Cloud;
use planner::Memory;
use provider::ConfigError;
use report::{GROUPS_KEY, MAX_SETTINGS_BYTES, REASONS_KEY, SETTINGS_KEY, STATE_KEY};
use serde::{Deserialize, Serialize};

use crate::flags::{Flags, Given};

/// The ConfigMap outlives its autoscaler, whose last words must not pass for present ones.
const FRESH_FOR: Duration = Duration::from_secs(10 * 60);

/// The settings that bear on plans. None of them is a secret or names one.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RecordedSettings {
    pub flags: BTreeMap<String, Vec<String>>,
    /// The text of the `--node-groups` file.
    pub node_groups: String,
    /// What is read of `--scheduler-config-file`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler_config: Option<serde_json::Value>,
}

impl RecordedSettings {
    /// The text of the `settings` key, which is empty if they are too large for it.
    pub fn write(given: &Given, flags: &Flags) -> Result<String, ConfigError> {
        let scheduler_config = flags.scheduler_config()?.reduced;
        let mut recorded = Self { flags: given.planning(), node_groups: String::new(), scheduler_config };
        // Only the provider knows what its entries mean. The recorded groups have their bounds.
        recorded.flags.remove("nodes");
        if let Some(path) = &flags.node_groups {
            recorded.node_groups = provider::read_text(path)?;
        }
        let text = serde_json::to_string(&recorded).unwrap_or_default();
        Ok(if text.len() <= MAX_SETTINGS_BYTES { text } else { String::new() })
    }
}

pub struct Running {
    pub memory: Memory,
    pub reasons: String,
    /// Each is `None` if there was no room for it, or the controller is of a release that does not record it.
    pub settings: Option<RecordedSettings>,
    pub cloud: Option<Cloud>,
}

impl Running {
    /// From the ConfigMap's data. `None` unless a controller has written that lately.
    pub fn from_data(data: &BTreeMap<String, String>) -> Option<Self> {
        let key = |name: &str| data.get(name).map_or("", String::as_str);
        let now = crate::now();
        let (_, saved_at) = Memory::parse(key(STATE_KEY)).ok()?;
        if now.since(saved_at) >= FRESH_FOR {
            return None;
        }
        Some(Self {
            memory: Memory::restore(key(STATE_KEY), now).ok()?,
            reasons: key(REASONS_KEY).to_owned(),
            settings: serde_json::from_str(key(SETTINGS_KEY)).ok(),
            cloud: report::read_groups(key(GROUPS_KEY)),
        })
    }
}
