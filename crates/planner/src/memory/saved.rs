//! The saved form of [`Memory`]: versioned JSON that fits a ConfigMap.

use std::time::Duration;

use model::Time;
use serde::{Deserialize, Serialize};

use super::Memory;

const VERSION: u32 = 1;
const MAX_BYTES: usize = 400 << 10;
/// After a longer pause, a node may have been needed in between without anyone seeing it.
const TIMERS_LAST: Duration = Duration::from_secs(5 * 60);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saved<M> {
    version: u32,
    saved_at: Time,
    memory: M,
}

impl Memory {
    /// At most 400 KiB. If more is known, what is easiest to find out again is left out.
    pub fn save(&self, now: Time) -> String {
        let write = |memory: &Memory| {
            serde_json::to_string(&Saved { version: VERSION, saved_at: now, memory }).unwrap_or_default()
        };
        let cuts: [fn(&mut Memory); 6] = [
            |memory| memory.young.clear(),
            |memory| memory.groups.values_mut().for_each(|group| drop(group.learned.take_if(|l| l.orphaned.is_none()))),
            |memory| memory.groups.values_mut().for_each(|group| group.unregistered.clear()),
            |memory| memory.groups.values_mut().for_each(|group| (group.packing, group.learned) = (Vec::new(), None)),
            |memory| memory.unneeded.clear(),
            |memory| *memory = Memory::default(),
        ];
        let (mut text, mut smaller) = (write(self), None);
        for cut in cuts {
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

    /// Takes over from the process that saved `text`. Its requests in flight have an unknown outcome.
    pub fn restore(text: &str, now: Time) -> Result<Memory, String> {
        let (mut memory, saved_at) = Self::parse(text)?;
        if saved_at > now {
            memory.shift(now.0.saturating_sub(saved_at.0));
        }
        let too_old = now.since(saved_at) > TIMERS_LAST;
        if too_old {
            memory.unneeded.clear();
            memory.consolidation.proposed.clear();
        }
        for group in memory.groups.values_mut() {
            // A repair may have been sent after the save.
            group.repaired_at = Some(now);
            group.paused_until = group.paused_until.min(Some(now));
            if too_old {
                group.unregistered.clear();
                group.unlisted.clear();
                group.last_seen = None;
            }
            // Only reads from now on can settle them, whatever the two clocks say.
            for request in &mut group.requests {
                request.unknown |= request.answered.is_none();
                request.answered = request.answered.filter(|_| !too_old).or(Some(now));
            }
            for deletion in group.deletions.values_mut() {
                deletion.unknown |= deletion.answered.is_none();
                deletion.answered = deletion.answered.filter(|_| !too_old).or(Some(now));
            }
        }
        Ok(memory)
    }
}
