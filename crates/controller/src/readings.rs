//! Reads the cloud at every scan and after every write, and keeps the last good reading of each group.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use model::{Cloud, Group, Name, Node, Time};
use tokio::time::{Instant, sleep, sleep_until};

use crate::context::Context;

/// Lets the writes of one decision be answered before the cloud is read again.
const AFTER_WRITE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Readings {
    cloud: Option<Cloud>,
    writing: BTreeSet<Name>,
    /// When the read under way began, and the groups that have been written to during it.
    began: Time,
    overlapped: BTreeSet<Name>,
}

impl Readings {
    /// `None` until the set of groups is known.
    pub(crate) fn cloud(&self) -> Option<&Cloud> {
        self.cloud.as_ref()
    }

    pub(crate) fn write_begins(&mut self, group: &Name) {
        self.writing.insert(group.clone());
        self.overlapped.insert(group.clone());
    }

    pub(crate) fn write_ends(&mut self, group: &Name) {
        self.writing.remove(group);
    }

    pub(crate) fn shift(&mut self, millis: i64) {
        let groups =
            self.cloud.iter_mut().flat_map(|cloud| &mut cloud.groups).filter(|group| group.read_at != Time::default());
        for time in groups.map(|group| &mut Arc::make_mut(group).read_at).chain([&mut self.began]) {
            time.0 = time.0.saturating_add(millis);
        }
    }

    fn read_begins(&mut self, now: Time) {
        (self.began, self.overlapped) = (now, self.writing.clone());
    }

    /// A group that cannot be read keeps its last numbers beside the error: what was on order still is.
    fn read_ends(&mut self, result: provider::Result<Cloud>) {
        let with_error = |last: &Group, error| Arc::new(Group { error: Some(error), ..last.clone() });
        let mut cloud = match result {
            Ok(cloud) => cloud,
            Err(error) => {
                let groups = self.cloud.iter_mut().flat_map(|cloud| &mut cloud.groups);
                return groups.for_each(|group| *group = with_error(group, error.to_string()));
            }
        };
        let last = self.cloud.take().unwrap_or_default().groups;
        let last: BTreeMap<&Name, &Arc<Group>> = last.iter().map(|group| (&group.id, group)).collect();
        for group in &mut cloud.groups {
            match (last.get(&group.id), group.error.clone()) {
                (Some(last), _) if self.overlapped.contains(&group.id) => *group = Arc::clone(last),
                (Some(last), Some(error)) => *group = with_error(last, error),
                (None, Some(_)) => {
                    let group = Arc::make_mut(group);
                    (group.target, group.instances, group.read_at) = Default::default();
                }
                (_, None) => Arc::make_mut(group).read_at = self.began,
            }
        }
        self.cloud = Some(cloud);
    }
}

pub(crate) async fn follow_cloud(context: &Context) -> Infallible {
    let parts = &context.parts;
    let nodes = || parts.store.cluster().nodes.values().cloned().collect::<Vec<Arc<Node>>>();
    let (mut next_scan, mut last_trouble) = (Instant::now(), None);
    loop {
        let (began, now, known) = (Instant::now(), context.now(), nodes());
        context.readings.borrow_mut().read_begins(now);
        let result = context.call(|provider| async move { provider.refresh(&known).await }).await;
        parts.observer.refreshed(began.elapsed(), result.as_ref().err());
        context.readings.borrow_mut().read_ends(result);
        if Instant::now() >= next_scan {
            next_scan = Instant::now() + parts.config.scan_interval.clamp(AFTER_WRITE, Duration::from_secs(86_400));
            context.search_due.set(true);
        }
        context.reconsider.notify_one();

        if !parts.settings.dry_run && (parts.may_act)() {
            let known = nodes();
            let trouble = context.call(|provider| async move { provider.tend(&known).await }).await.err();
            if let Some(error) = trouble.as_ref().filter(|_| trouble != last_trouble) {
                tracing::warn!("the provider could not finish its own work: {error}");
            }
            last_trouble = trouble;
        }
        tokio::select! {
            biased;
            () = sleep_until(next_scan) => {}
            () = context.reread.notified() => sleep(AFTER_WRITE).await,
        }
    }
}
