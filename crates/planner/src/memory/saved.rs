//! Saving and restoring the [`Memory`], as versioned JSON that fits a ConfigMap.

use std::time::Duration;

use model::Time;
use serde::{Deserialize, Serialize};

use super::{DeletionEvent, GroupMemory, IncreaseEvent, Memory};

const VERSION: u32 = 1;
const MAX_BYTES: usize = 400 << 10;
/// A pool with more devices than this is the first part of a template to be left out.
const LARGE_POOL: usize = 32;
/// After a longer pause, a node may have been needed in between without anyone seeing it.
const LONG_PAUSE: Duration = Duration::from_secs(5 * 60);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saved<M> {
    version: u32,
    saved_at: Time,
    memory: M,
}

/// What is left out of a memory that is too large, beginning with what is easiest to find out again.
const CUTS: [fn(&mut Memory); 9] = [
    |memory| memory.marked.clear(),
    |memory| memory.young.clear(),
    |memory| {
        for group in memory.groups.values_mut() {
            group.template.learned.take_if(|learned| learned.orphaned.is_none());
        }
    },
    |memory| {
        for group in memory.groups.values_mut() {
            group.orders.unregistered.clear();
        }
    },
    |memory| {
        for learned in memory.groups.values_mut().filter_map(|group| group.template.learned.as_mut()) {
            learned.lost_devices.clear();
            learned.node.devices.retain(|pool| pool.devices.len() <= LARGE_POOL);
        }
    },
    |memory| {
        for group in memory.groups.values_mut() {
            group.packing.clear();
            group.template.learned = None;
        }
    },
    |memory| {
        memory.schedulers = Default::default();
        for group in memory.groups.values_mut() {
            group.outcomes = Default::default();
        }
    },
    |memory| memory.unneeded.clear(),
    |memory| *memory = Memory::default(),
];

impl Memory {
    /// At most 400 KiB. If more is known, what is easiest to find out again is left out.
    pub fn save(&self, now: Time) -> String {
        let write = |memory: &Memory| {
            serde_json::to_string(&Saved { version: VERSION, saved_at: now, memory }).unwrap_or_default()
        };
        let mut text = write(self);
        let mut smaller = None;
        for cut in CUTS {
            if text.len() > MAX_BYTES {
                let memory = smaller.get_or_insert_with(|| self.clone());
                cut(memory);
                text = write(memory);
            }
        }
        text
    }

    /// Reads what [`Memory::save`] wrote, as it was then.
    pub fn parse(text: &str) -> Result<(Memory, Time), String> {
        let header: Saved<serde::de::IgnoredAny> = serde_json::from_str(text).map_err(|error| error.to_string())?;
        if header.version > VERSION {
            return Err(format!("its format is version {}, and this release reads up to {VERSION}", header.version));
        }
        let saved: Saved<Memory> = serde_json::from_str(text).map_err(|error| error.to_string())?;
        Ok((saved.memory, saved.saved_at))
    }

    /// Takes over from the process that saved `text`. The replies to its calls in flight are lost.
    pub fn restore(text: &str, now: Time) -> Result<Memory, String> {
        let (mut memory, saved_at) = Self::parse(text)?;
        if saved_at > now {
            memory.shift(now.0.saturating_sub(saved_at.0));
        }
        let after_long_pause = now.since(saved_at) > LONG_PAUSE;
        if after_long_pause {
            memory.unneeded.clear();
            memory.replacements.proposed.clear();
        }
        for group in memory.groups.values_mut() {
            group.restart(now, after_long_pause);
        }
        Ok(memory)
    }
}

impl GroupMemory {
    fn restart(&mut self, at: Time, after_long_pause: bool) {
        // A repair may have been sent after the save.
        self.repaired_at = Some(at);
        self.paused_until = self.paused_until.map(|until| until.min(at));
        if after_long_pause {
            self.orders.unregistered.clear();
            self.orders.unlisted.clear();
            self.orders.last_read = None;
        }
        // A restart ends no increase, so the positions hold.
        for position in 0..self.orders.increases.len() {
            self.orders.apply(position, IncreaseEvent::Restarted { at, after_long_pause });
        }
        for instance in self.deletions.instances() {
            self.deletions.apply(&instance, DeletionEvent::Restarted { at, after_long_pause });
        }
    }
}
