//! The rules of `/health-check`.

use std::time::{Duration, Instant};

use model::duration;

/// Defaults are those of the flags.
#[derive(Clone, Copy, Debug)]
pub struct HealthLimits {
    pub max_inactivity: Duration,
    pub max_failing_time: Duration,
    pub max_startup_time: Duration,
}

impl Default for HealthLimits {
    fn default() -> Self {
        let minutes = |count: u64| Duration::from_secs(60 * count);
        Self { max_inactivity: minutes(10), max_failing_time: minutes(15), max_startup_time: minutes(20) }
    }
}

#[derive(Debug)]
pub(crate) struct Health {
    limits: HealthLimits,
    /// `None` on a standby.
    progress: Option<Progress>,
    /// Why the last read of the cloud failed as a whole.
    provider_error: Option<String>,
    /// Why the last plan found no readable group.
    groups_error: Option<String>,
}

#[derive(Clone, Copy, Debug)]
struct Progress {
    phase: Phase,
    /// Until there is one, when the phase began. The same goes for the next.
    activity: Instant,
    success: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// The watches are making their first listing, which may take any time.
    Listing,
    /// No decision has succeeded yet.
    Starting,
    Running,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub healthy: bool,
    pub body: String,
}

impl Health {
    pub(crate) fn new(limits: HealthLimits) -> Self {
        Self { limits, progress: None, provider_error: None, groups_error: None }
    }

    pub(crate) fn enter(&mut self, phase: Phase, now: Instant) {
        self.progress = Some(Progress { phase, activity: now, success: now });
    }

    /// A failed read counts as activity, since no decision need follow it.
    pub(crate) fn refreshed(&mut self, error: Option<String>, now: Instant) {
        if let Some(progress) = self.progress.as_mut().filter(|_| error.is_some()) {
            progress.activity = now;
        }
        self.provider_error = error;
    }

    /// Returns whether the decision counts as a success.
    pub(crate) fn decided(&mut self, groups_error: Option<String>, watches_work: bool, now: Instant) -> bool {
        self.groups_error = groups_error;
        let sound = watches_work && self.cloud_trouble().is_none();
        match &mut self.progress {
            Some(progress) if !sound => progress.activity = now,
            _ => self.enter(Phase::Running, now),
        }
        sound
    }

    fn cloud_trouble(&self) -> Option<&String> {
        self.provider_error.as_ref().or(self.groups_error.as_ref())
    }

    pub(crate) fn check(&self, watch_trouble: Option<String>, now: Instant) -> Verdict {
        let cloud = self.cloud_trouble().map(|error| format!("\nprovider: {error}"));
        let troubles: String =
            cloud.into_iter().chain(watch_trouble.map(|error| format!("\nAPI server: {error}"))).collect();
        match self.overdue(!troubles.is_empty(), now) {
            Some((inactive, failing)) => {
                let [inactive, failing] =
                    [inactive, failing].map(|ago| duration::format(Duration::from_secs(ago.as_secs())));
                let body = format!(
                    "Error: last activity more than {inactive} ago, last success more than {failing} ago{troubles}"
                );
                Verdict { healthy: false, body }
            }
            None if troubles.is_empty() => Verdict { healthy: true, body: "OK".to_owned() },
            None => Verdict { healthy: true, body: format!("OK, but retrying{troubles}") },
        }
    }

    /// How long ago the last activity and the last success were, if either is too long.
    fn overdue(&self, has_trouble: bool, now: Instant) -> Option<(Duration, Duration)> {
        let Progress { phase, activity, success } = self.progress?;
        let (inactive, failing) = (now.saturating_duration_since(activity), now.saturating_duration_since(success));
        let HealthLimits { max_inactivity, max_failing_time, max_startup_time } = self.limits;
        let is_late = match phase {
            Phase::Listing => false,
            Phase::Starting => failing > max_startup_time.max(max_inactivity).max(max_failing_time),
            Phase::Running => inactive > max_inactivity || failing > max_failing_time,
        };
        (is_late || (has_trouble && failing > max_failing_time)).then_some((inactive, failing))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start(phase: Option<Phase>) -> (Health, impl Fn(u64) -> Instant) {
        let (mut health, began) = (Health::new(HealthLimits::default()), Instant::now());
        phase.into_iter().for_each(|phase| health.enter(phase, began));
        (health, move |minutes| began + Duration::from_secs(60 * minutes))
    }

    #[test]
    fn a_standby_and_a_slow_listing_are_healthy_for_ever() {
        for phase in [None, Some(Phase::Listing)] {
            let (health, at) = start(phase);
            assert_eq!(health.check(None, at(1000)), Verdict { healthy: true, body: "OK".to_owned() });
        }
    }

    #[test]
    fn the_first_success_has_the_start_up_time_and_later_ones_have_less() {
        let (mut health, at) = start(Some(Phase::Starting));
        assert!(health.check(None, at(20)).healthy);
        assert!(!health.check(None, at(21)).healthy);
        assert!(health.decided(None, true, at(21)));
        assert!(health.check(None, at(31)).healthy);
        let body = "Error: last activity more than 11m0s ago, last success more than 11m0s ago".to_owned();
        assert_eq!(health.check(None, at(32)), Verdict { healthy: false, body });
    }

    #[test]
    fn an_unreachable_provider_shows_at_once_and_fails_the_check_later() {
        let (mut health, at) = start(Some(Phase::Running));
        health.refreshed(Some("refused".to_owned()), at(1));
        let body = "OK, but retrying\nprovider: refused".to_owned();
        assert_eq!(health.check(None, at(1)), Verdict { healthy: true, body });
        assert!(!health.decided(None, true, at(14)));
        assert!(health.check(None, at(15)).healthy);
        let late = health.check(None, at(16));
        assert!(!late.healthy && late.body.ends_with("16m0s ago\nprovider: refused"), "{late:?}");
        health.refreshed(None, at(17));
        health.decided(None, true, at(17));
        assert_eq!(health.check(None, at(17)).body, "OK");
    }

    #[test]
    fn an_unreachable_api_server_fails_the_check_even_before_the_first_listing() {
        let (health, at) = start(Some(Phase::Listing));
        let check = |minutes| health.check(Some("no route".to_owned()), at(minutes));
        assert!(check(15).healthy && check(15).body.ends_with("API server: no route"));
        assert!(!check(16).healthy);
    }
}
