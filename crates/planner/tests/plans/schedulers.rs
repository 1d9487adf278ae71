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
