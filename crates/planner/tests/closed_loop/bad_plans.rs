//! The checker refuses a sound plan once it is spoilt, or once the world that it was made for has changed.

use std::sync::Arc;

use model::{well_known::HOSTNAME, *};
use planner::{Config, Host, Plan, Span};

use crate::{
    app::{App, app},
    removal::cluster,
};

struct Case {
    snapshot: Snapshot,
    config: Config,
    plan: Plan,
}

impl Case {
    fn new(apps: &[App], nodes: &[(&str, &[&str])]) -> Self {
        let mut autoscaler = cluster(apps, nodes);
        autoscaler.config.skip_waiting = true;
        Self { plan: autoscaler.decide(), snapshot: autoscaler.world.snapshot, config: autoscaler.config }
    }

    fn each_group(&mut self, change: impl Fn(&mut Group)) {
        self.snapshot.cloud.groups.iter_mut().for_each(|group| change(Arc::make_mut(group)));
    }

    fn each_pod(&mut self, change: impl Fn(&mut PodPolicy)) {
        let pods = Arc::make_mut(&mut self.snapshot.cluster.bound_pods).values_mut().flat_map(Arc::make_mut);
        pods.for_each(|pod| change(Arc::make_mut(&mut pod.policy)));
    }
}

type Spoiler = (&'static str, fn(&mut Case));

fn assert_all_refused(sound: impl Fn() -> Case, spoilers: &[Spoiler]) {
    for (words, spoil) in spoilers {
        let mut case = sound();
        spoil(&mut case);
        let verdict = checker::check(&case.snapshot, &case.config, &case.plan);
        assert!(verdict.as_ref().is_err_and(|fault| fault.contains(words)), "wanted {words:?}, got {verdict:?}");
    }
}

#[test]
fn bad_purchases_are_refused() {
    assert_all_refused(
        || Case::new(&[app("web", 3, 500).one_per(HOSTNAME)], &[]),
        &[
            ("past its maximum", |case| case.each_group(|group| group.max = 2)),
            ("a request may hold", |case| case.config.scale_up.max_nodes_per_request = Some(2)),
            ("past 2 nodes", |case| case.config.limits.max_nodes = Some(2)),
            ("past 11 cores", |case| case.config.limits.cores.max = 11),
            ("past 47 GiB", |case| case.config.limits.memory_gib.max = 47),
            ("2 scale-ups", |case| case.plan.scale_ups.extend_from_within(..)),
            ("has no pod", |case| case.plan.scale_ups[0].to += 1),
            ("does not exist", |case| case.plan.scale_ups[0].to -= 1),
            ("twice", |case| case.plan.placements.extend_from_within(..1)),
            ("InterPodAffinity", |case| {
                case.plan.scale_ups[0].to -= 1;
                case.plan.placements[2].host = case.plan.placements[0].host.clone();
            }),
        ],
    );
}

#[test]
fn bad_removals_are_refused() {
    fn draw_on_one_disruption(case: &mut Case) {
        case.config.skip_waiting = false;
        Arc::make_mut(&mut case.snapshot.cluster.budgets).values_mut().for_each(|one| one.disruptions_allowed = 1);
    }
    fn move_to_a_removed_node(case: &mut Case) {
        let node = case.plan.removals[1].node.clone();
        case.plan.removals[0].moves[0].host = Host::Existing { node, group: None };
    }
    assert_all_refused(
        || Case::new(&[app("web", 3, 1300).with_budget(2)], &[("a", &["web-0"]), ("a", &["web-1"]), ("a", &["web-2"])]),
        &[
            ("below its minimum", |case| case.each_group(|group| group.min = 2)),
            ("below 5 cores", |case| case.config.limits.cores = Span { min: 5, max: 100 }),
            ("has no place", |case| case.plan.removals[0].moves.clear()),
            ("which is being removed", move_to_a_removed_node),
            ("is used up", draw_on_one_disruption),
            ("not safe to evict", |case| case.each_pod(|pod| pod.safe_to_evict = Some(SafeToEvict::No))),
            ("not replicated", |case| case.each_pod(|pod| pod.owner = None)),
            ("local storage", |case| case.each_pod(|pod| pod.local_volume = Some("scratch".into()))),
            ("lost its controller", |case| case.snapshot.cluster.controllers = Table::default()),
            ("a watch is broken", |case| case.snapshot.cluster.stale.extend([Kind::Pod])),
            ("protected", |case| case.each_group(|group| group.instances.iter_mut().for_each(|i| i.protected = true))),
        ],
    );
}
