//! The profiles of `--scheduler-config-file`.

use model::{decode::SchedulerConfig, well_known::*, *};
use planner::NoScaleUp;
use serde_json::{Value, json};
use simulator::Refusal;

use crate::scene::{Scene, bought, group, removed};

impl Scene {
    fn with_profiles(groups: impl IntoIterator<Item = Group>, profiles: Value) -> Self {
        let config = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "profiles": profiles});
        let mut scene = Self::new(groups);
        scene.snapshot.cluster.schedulers =
            SchedulerConfig::parse(&config.to_string()).expect("a sound configuration").profiles;
        scene
    }
}

fn profile(name: &str, plugin: &str, args: Value) -> Value {
    json!({"schedulerName": name, "pluginConfig": [{"name": plugin, "args": args}]})
}

fn confined_to(name: &str, pool: &str) -> Value {
    let terms = json!([{"matchExpressions": [{"key": "pool", "operator": "In", "values": [pool]}]}]);
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
    profile(name, "NodeAffinity", json!({"addedAffinity": required}))
}

fn of_scheduler(name: &str) -> Value {
    json!({"spec": {"schedulerName": name}})
}

#[test]
fn each_pod_buys_what_its_profile_allows() {
    let groups = [group("cheap", 1, 0.1), group("batch", 1, 1.0), group("web", 1, 1.0)];
    let profiles = json!([confined_to(DEFAULT_SCHEDULER, "web"), confined_to("batch", "batch")]);
    let mut scene = Scene::with_profiles(groups, profiles);
    scene.pods(1, "1", json!({}));
    scene.pods(2, "1", of_scheduler("batch"));
    scene.pods(3, "1", of_scheduler("without-a-profile"));
    assert_eq!(bought(&scene.plan()), [("batch", 2), ("cheap", 3), ("web", 1)]);
}

#[test]
fn an_only_profile_judges_every_pod_and_its_refusal_names_the_rule() {
    let mut scene = Scene::with_profiles([group("cheap", 1, 0.1)], json!([confined_to("batch", "batch")]));
    scene.pods(1, "1", json!({}));
    let unmet = Some(Requirement::equals("pool".into(), "batch".into()));
    assert_eq!(scene.plan().unschedulable[0].reasons[0].why, NoScaleUp::Refused(Refusal::AddedAffinity { unmet }));
}

#[test]
fn added_affinity_keeps_a_node_whose_pod_may_go_nowhere_else() {
    for (scheduler, goes) in [("batch", &[][..]), (DEFAULT_SCHEDULER, &["a"])] {
        let groups = [group("batch", 8, 1.0), group("web", 8, 1.0)];
        let mut scene = Scene::with_profiles(groups, json!([{}, confined_to("batch", "batch")]));
        scene.config.skip_waiting = true;
        scene.node("batch", "a", json!({}));
        scene.node("web", "b", json!({}));
        scene.pod_on("a", "1", of_scheduler(scheduler));
        scene.pod_on("b", "6", json!({}));
        assert_eq!(removed(&scene.plan()), goes);
    }
}

#[test]
fn an_ignored_resource_needs_no_node_to_have_it() {
    let ignoring = profile("sharing", "NodeResourcesFit", json!({"ignoredResourceGroups": ["example.com"]}));
    let mut scene = Scene::with_profiles([group("a", 2, 1.0)], json!([{}, ignoring]));
    for scheduler in ["sharing", DEFAULT_SCHEDULER] {
        let mut pod = of_scheduler(scheduler);
        pod["spec"]["containers"] = json!([{"resources": {"limits": {"cpu": "1", "example.com/slice": "1"}}}]);
        scene.pods(4, "1", pod);
    }
    let plan = scene.plan();
    assert_eq!((bought(&plan), plan.placements.len()), (vec![("a", 2)], 4));
}

#[test]
fn default_constraints_spread_the_replicas_that_have_none() {
    let constraint =
        json!({"topologyKey": "pool", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "minDomains": 2});
    let args = json!({"defaultingType": "List", "defaultConstraints": [constraint]});
    let soft = json!([{"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}]);
    for (own, machines) in [(Value::Null, &[("a", 2), ("b", 2)][..]), (soft, &[("a", 4)])] {
        let profiles = json!([profile(DEFAULT_SCHEDULER, "PodTopologySpread", args.clone())]);
        let mut scene = Scene::with_profiles([group("a", 1, 1.0), group("b", 1, 2.0)], profiles);
        scene.pods(4, "1", json!({"spec": {"topologySpreadConstraints": own}}));
        assert_eq!(bought(&scene.plan()), machines);
    }
}

/// Whether a light node goes, whose pod of `scheduler` could only move to a node with such a taint.
fn moves_past_taint(scheduler: &str, effect: &str) -> bool {
    let lenient = json!({"schedulerName": "batch", "plugins": {"filter": {"disabled": [{"name": "TaintToleration"}]}}});
    let mut scene = Scene::with_profiles([group("g", 8, 1.0)], json!([lenient]));
    scene.config.skip_waiting = true;
    scene.node("g", "a", json!({}));
    scene.node("g", "b", json!({"spec": {"taints": [{"key": "special", "effect": effect}]}}));
    scene.pod_on("a", "1", of_scheduler(scheduler));
    scene.pod_on("b", "6", json!({}));
    removed(&scene.plan()) == ["a"]
}

#[test]
fn a_filter_is_off_only_for_the_profile_s_own_pods_and_never_for_the_kubelet() {
    assert!(moves_past_taint("batch", "NoSchedule"));
    assert!(!moves_past_taint(DEFAULT_SCHEDULER, "NoSchedule"));
    assert!(!moves_past_taint("batch", "NoExecute"));
}

#[test]
fn headroom_is_held_where_the_default_scheduler_can_use_it() {
    let profiles = json!([confined_to(DEFAULT_SCHEDULER, "web"), confined_to("batch", "batch")]);
    let mut scene = Scene::with_profiles([group("batch", 1, 0.1), group("web", 1, 1.0)], profiles);
    let spec = json!({"name": "spare", "replicas": 1, "requests": {"cpu": "1"}});
    scene.config.capacity.headroom = vec![serde_json::from_value(spec).unwrap()];
    assert_eq!(bought(&scene.plan()), [("web", 1)]);
}

#[test]
fn a_daemon_set_takes_room_where_its_profile_puts_it() {
    let bought_beside = |profile: Value, limits: Value| {
        let mut scene = Scene::with_profiles([group("small", 8, 1.0), group("large", 16, 3.0)], json!([{}, profile]));
        let spec = json!({"schedulerName": "agents", "containers": [{"resources": {"limits": limits}}]});
        scene.add(json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": {"template": {"spec": spec}}}));
        let listing = json!({"allocatable": {"example.com/slice": "1"}});
        scene.add(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "other"}, "status": listing}));
        scene.pods(1, "7", json!({}));
        scene.plan().scale_ups[0].group.to_string()
    };
    assert_eq!(bought_beside(confined_to("agents", "large"), json!({"cpu": "2"})), "small");
    let ignoring = profile("agents", "NodeResourcesFit", json!({"ignoredResourceGroups": ["example.com"]}));
    assert_eq!(bought_beside(ignoring, json!({"cpu": "2", "example.com/slice": "1"})), "large");
}

#[test]
fn an_ignored_resource_that_nodes_list_is_checked_as_their_kubelets_do() {
    let goes = |slots_in_use: &str| {
        let ignoring =
            profile(DEFAULT_SCHEDULER, "NodeResourcesFit", json!({"ignoredResources": ["example.com/slot"]}));
        let mut scene = Scene::with_profiles([group("g", 8, 1.0)], json!([ignoring]));
        scene.config.skip_waiting = true;
        for (node, cpu, slots) in [("a", "1", "1"), ("b", "6", slots_in_use)] {
            scene.node("g", node, json!({"status": {"allocatable": {"example.com/slot": "4"}}}));
            let containers = json!([{"resources": {"limits": {"cpu": cpu, "example.com/slot": slots}}}]);
            scene.pod_on(node, cpu, json!({"spec": {"containers": containers}}));
        }
        removed(&scene.plan()) == ["a"]
    };
    assert!(goes("3") && !goes("4"));
}

#[test]
fn a_share_of_headroom_is_of_the_nodes_that_the_default_scheduler_uses() {
    let profiles = json!([confined_to(DEFAULT_SCHEDULER, "web"), confined_to("batch", "batch")]);
    let mut scene = Scene::with_profiles([group("batch", 64, 1.0), group("web", 2, 1.0)], profiles);
    scene.node("batch", "b", json!({}));
    scene.pod_on("b", "60", of_scheduler("batch"));
    scene.node("web", "w", json!({}));
    scene.pod_on("w", "2", json!({}));
    let spec = json!({"name": "half", "percent": 50, "requests": {"cpu": "1"}});
    scene.config.capacity.headroom = vec![serde_json::from_value(spec).unwrap()];
    assert_eq!(bought(&scene.plan()), [("web", 1)]);
}
