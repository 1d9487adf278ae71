//! Nothing is evicted, bought or deleted against an operator's pause.

use model::{Pause, Time};
use sandbox::{Request, World, Write};

use super::Judge;

impl Judge {
    /// Sets or lifts the pause, as an operator would.
    pub fn set_pause(&mut self, world: &mut World, pause: Option<Pause>) {
        self.note(world, format_args!("an operator sets the pause to {pause:?}"));
        self.pause_began = world.now();
        world.pause = pause;
    }

    /// The pause that held when a request set off. One that did so at the very moment of the pause came just before it.
    fn pause_at<'w>(&mut self, world: &'w World, sent: Time) -> Option<&'w Pause> {
        let pause =
            world.pause.as_ref().filter(|pause| self.pause_began < sent && pause.holds_at(sent + sandbox::STEP))?;
        if pause.until.is_some() && sent <= world.faults.clock_skew.until {
            self.tally.count("unchecked: writes during a pause whose end a wrong clock cannot tell");
            return None;
        }
        Some(pause)
    }

    pub(super) fn check_eviction_against_pause(&mut self, world: &World, sent: Time) {
        if self.pause_at(world, sent).is_some() {
            self.violate("a pod was evicted during a pause".to_owned());
        }
    }

    pub(super) fn check_write_against_pause(&mut self, world: &World, write: &Write) {
        let Some(pause) = self.pause_at(world, write.sent) else { return };
        let removes = matches!(&write.request, Request::Remove(victims) if victims.iter().any(|victim| !victim.failed));
        if pause.stops_everything() || removes {
            self.violate(format!("{write} was sent during a pause"));
        } else {
            self.tally.count("writes that a pause of removal allows");
        }
    }
}
