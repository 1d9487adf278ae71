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

/// Something that the controller's role does not allow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MissingPermission {
    /// One line that says what is missing and which rule to add.
    pub advice: String,
    /// Whether the controller cannot do its work without it.
    pub is_required: bool,
}

#[derive(Debug)]
pub(crate) struct Health {
    limits: HealthLimits,
    /// `None` on a standby.
    timers: Option<Timers>,
    /// Why the last read of the cloud failed as a whole.
    provider_error: Option<String>,
    /// Why the last plan found no readable group.
    groups_error: Option<String>,
    /// They are shown, but fail no check: a restart would not bring them.
    pub(crate) missing_permissions: Vec<MissingPermission>,
    /// Why an extra kind cannot be followed. It fails no check either, or one broken CRD would stop everything.
    pub(crate) trouble_with_extras: Option<String>,
}

/// Both times start at the beginning of the phase.
#[derive(Clone, Copy, Debug)]
struct Timers {
    phase: Phase,
    last_activity: Instant,
    last_success: Instant,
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
        Self {
            limits,
            timers: None,
            provider_error: None,
            groups_error: None,
            missing_permissions: Vec::new(),
            trouble_with_extras: None,
        }
    }

    pub(crate) fn enter(&mut self, phase: Phase, now: Instant) {
        self.timers = Some(Timers { phase, last_activity: now, last_success: now });
    }

    /// A failed read counts as activity, since no decision need follow it.
    pub(crate) fn refreshed(&mut self, error: Option<String>, now: Instant) {
        if error.is_some()
            && let Some(timers) = &mut self.timers
        {
            timers.last_activity = now;
        }
        self.provider_error = error;
    }

    /// Returns whether the decision counts as a success.
    pub(crate) fn decided(&mut self, groups_error: Option<String>, watches_work: bool, now: Instant) -> bool {
        self.groups_error = groups_error;
        let is_success = watches_work && self.cloud_trouble().is_none();
        match &mut self.timers {
            Some(timers) if !is_success => timers.last_activity = now,
            _ => self.enter(Phase::Running, now),
        }
        is_success
    }

    fn cloud_trouble(&self) -> Option<&String> {
        self.provider_error.as_ref().or(self.groups_error.as_ref())
    }

    pub(crate) fn check(&self, watch_trouble: Option<String>, now: Instant) -> Verdict {
        let mut troubles = String::new();
        if let Some(error) = self.cloud_trouble() {
            troubles += &format!("\nprovider: {error}");
        }
        let has_trouble = !troubles.is_empty() || watch_trouble.is_some();
        if let Some(error) = watch_trouble.as_ref().or(self.trouble_with_extras.as_ref()) {
            troubles += &format!("\nAPI server: {error}");
        }
        let is_retrying = !troubles.is_empty();
        for permission in &self.missing_permissions {
            troubles += &format!("\nrole: {}", permission.advice);
        }
        if let Some(timers) = self.timers
            && self.is_overdue(timers, has_trouble, now)
        {
            let ago = |then| duration::format(Duration::from_secs(now.saturating_duration_since(then).as_secs()));
            let body = format!(
                "Error: last activity more than {} ago, last success more than {} ago{troubles}",
                ago(timers.last_activity),
                ago(timers.last_success)
            );
            return Verdict { healthy: false, body };
        }
        let is_held_up = is_retrying || self.missing_permissions.iter().any(|permission| permission.is_required);
        let headline = if is_held_up { "OK, but retrying" } else { "OK" };
        Verdict { healthy: true, body: format!("{headline}{troubles}") }
    }

    fn is_overdue(&self, timers: Timers, has_trouble: bool, now: Instant) -> bool {
        let inactive = now.saturating_duration_since(timers.last_activity);
        let failing = now.saturating_duration_since(timers.last_success);
        let HealthLimits { max_inactivity, max_failing_time, max_startup_time } = self.limits;
        let is_late = match timers.phase {
            Phase::Listing => false,
            Phase::Starting => failing > max_startup_time.max(max_inactivity).max(max_failing_time),
            Phase::Running => inactive > max_inactivity || failing > max_failing_time,
        };
        is_late || (has_trouble && failing > max_failing_time)
    }
}

#[cfg(test)]
mod tests {
    use super::{Duration, Health, HealthLimits, Instant, MissingPermission, Phase, Verdict};

    fn start(phase: Option<Phase>) -> (Health, impl Fn(u64) -> Instant) {
        let mut health = Health::new(HealthLimits::default());
        let began = Instant::now();
        if let Some(phase) = phase {
            health.enter(phase, began);
        }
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
    fn a_missing_permission_is_shown_but_restarts_nothing() {
        let (mut health, at) = start(Some(Phase::Listing));
        for (is_required, body) in [(false, "OK\nrole: add it"), (true, "OK, but retrying\nrole: add it")] {
            health.missing_permissions = vec![MissingPermission { advice: "add it".to_owned(), is_required }];
            assert_eq!(health.check(None, at(1000)), Verdict { healthy: true, body: body.to_owned() });
        }
    }

    #[test]
    fn a_broken_watch_of_an_extra_kind_is_shown_but_restarts_nothing() {
        let (mut health, at) = start(Some(Phase::Listing));
        health.trouble_with_extras = Some("no buffers".to_owned());
        let body = "OK, but retrying\nAPI server: no buffers".to_owned();
        assert_eq!(health.check(None, at(1000)), Verdict { healthy: true, body });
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
