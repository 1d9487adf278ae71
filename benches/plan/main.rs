//! One decision on large clusters. Each benchmark first checks that its plan does the work that it is named for.

mod devices;
mod expanders;
mod rules;
mod scene;
mod storage;

use divan::Bencher;
use planner::{ConsolidationConfig, Effort, Memory, Plan, Search, plan_with};
use scene::{NOW, Scene, anti_affinity, node_name, usual_rules};
use serde_json::json;

const NEVER_LIGHT: usize = usize::MAX;

fn main() {
    divan::Divan::default().sample_count(7).sample_size(1).config_with_args().main();
}

fn measure(bencher: Bencher, scene: &Scene, search: Search, did_the_work: impl Fn(&Plan) -> bool) {
    let decide =
        || plan_with(&scene.snapshot, &mut Memory::default(), &scene.config, NOW, &Effort { search, ..Effort::FULL });
    assert!(did_the_work(&decide()));
    bencher.bench_local(decide);
}

fn serves(pods: usize) -> impl Fn(&Plan) -> bool {
    move |plan| plan.placements.len() == pods && !plan.scale_ups.is_empty()
}

fn finds_unneeded(least: usize) -> impl Fn(&Plan) -> bool {
    move |plan| plan.survey.as_ref().is_some_and(|survey| survey.unneeded.len() >= least)
}

/// Nodes with 30 pods each, and less than a core free.
fn full(nodes: usize) -> Scene {
    Scene::new(nodes, 12).fill(500, NEVER_LIGHT, usual_rules)
}

#[divan::bench(args = [1000, 5000])]
fn one_pending_pod(bencher: Bencher, nodes: usize) {
    let mut scene = full(nodes);
    scene.add_app("large", (8000, 1024), json!({}), std::iter::once(None));
    measure(bencher, &scene, Search::Never, serves(1));
}

#[divan::bench(args = [1000, 5000])]
fn two_pending_pods_a_node(bencher: Bencher, nodes: usize) {
    measure(bencher, &full(nodes).pend(100, nodes / 50, usual_rules), Search::Never, serves(2 * nodes));
}

#[divan::bench(args = [1000, 5000])]
fn search_with_a_tenth_of_the_nodes_light(bencher: Bencher, nodes: usize) {
    measure(bencher, &Scene::new(nodes, 12).fill(500, 10, usual_rules), Search::Always, finds_unneeded(nodes / 40));
}

#[divan::bench(args = [1000, 5000])]
fn search_with_every_node_light(bencher: Bencher, nodes: usize) {
    measure(
        bencher,
        &Scene::new(nodes, 12).fill(200, NEVER_LIGHT, usual_rules),
        Search::Always,
        finds_unneeded(nodes / 10),
    );
}

#[divan::bench(args = [1000, 5000])]
fn search_with_consolidation(bencher: Bencher, nodes: usize) {
    let mut scene = Scene::new(nodes, 12).fill(450, NEVER_LIGHT, usual_rules);
    scene.config.consolidation = Some(ConsolidationConfig::default());
    measure(bencher, &scene, Search::Always, |plan| plan.replacement.is_some());
}

/// Shapes that defeat the sharing of work among alike pods and nodes. Five times the size should take about five
/// times as long.
mod awkward {
    use divan::Bencher;
    use model::well_known::HOSTNAME;
    use planner::Search;
    use serde_json::json;

    use super::{NEVER_LIGHT, Scene, anti_affinity, full, measure, node_name, serves, usual_rules};

    #[divan::bench(args = [1000, 5000])]
    fn every_pod_different(bencher: Bencher, nodes: usize) {
        measure(bencher, &full(nodes).pend(2 * nodes, 1, |_, _| json!({})), Search::Never, serves(2 * nodes));
    }

    #[divan::bench(args = [1000, 5000])]
    fn every_pod_with_anti_affinity(bencher: Bencher, nodes: usize) {
        let scene = Scene::new(nodes, 12).fill(500, 10, |app, _| anti_affinity(app));
        measure(
            bencher,
            &scene.pend(2 * nodes / 100, 100, |app, _| anti_affinity(app)),
            Search::Always,
            serves(2 * nodes),
        );
    }

    #[divan::bench(args = [1000, 5000])]
    fn five_hundred_groups(bencher: Bencher, nodes: usize) {
        let scene = Scene::new(nodes, 500).fill(500, NEVER_LIGHT, usual_rules);
        let mut scene = scene.pend(100, nodes / 50, usual_rules);
        scene.add_app("large", (60_000, 1024), json!({}), std::iter::repeat_n(None, nodes / 5));
        measure(bencher, &scene, Search::Never, serves(2 * nodes + nodes / 5));
    }

    #[divan::bench(args = [1000, 5000])]
    fn as_many_pods_that_fit_nowhere_and_one_that_does(bencher: Bencher, nodes: usize) {
        let mut scene = full(nodes).pend(nodes, 1, |app, _| json!({"nodeSelector": {"wants": app}}));
        scene.add_app("large", (8000, 1024), json!({}), std::iter::once(None));
        measure(bencher, &scene, Search::Never, |plan| serves(1)(plan) && plan.unschedulable.len() == nodes);
    }

    #[divan::bench(args = [1000, 5000])]
    fn a_daemon_set_pinned_to_each_node(bencher: Bencher, nodes: usize) {
        let mut scene = full(nodes);
        for name in (0..nodes).map(node_name) {
            let spec =
                json!({"nodeSelector": {HOSTNAME: name}, "containers": [{"resources": {"requests": {"cpu": "10m"}}}]});
            scene.add(json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": name}, "spec": {"template": {"spec": spec}}}));
            let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "controller": true});
            let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec});
            pod["spec"]["nodeName"] = name.into();
            scene.add(pod);
        }
        scene.add_app("large", (8000, 1024), json!({}), std::iter::once(None));
        measure(bencher, &scene, Search::Always, serves(1));
    }
}
