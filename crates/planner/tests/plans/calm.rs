//! What no saving is worth.

use std::time::Duration;

use model::{
    Group, GroupSpec,
    well_known::{DO_NOT_DISRUPT, HOSTNAME, ZONE},
};
use planner::{Balancing, Blocker, ConsolidationConfig, Expander, Stay};
use serde_json::{Value, json};

use crate::scene::{MINUTE, Scene, blocker, bought, group, removed, stay};

fn at_once(groups: impl IntoIterator<Item = Group>) -> Scene {
    let mut scene = Scene::new(groups);
    scene.config.skip_waiting = true;
    scene
}

fn consolidating(groups: impl IntoIterator<Item = Group>) -> Scene {
    let mut scene = at_once(groups);
    scene.config.consolidation = Some(ConsolidationConfig::default());
    scene
}

fn in_zone(zone: &str, mut group: Group) -> Group {
    group.template.as_mut().expect("a template").labels = [(ZONE, zone)].into_iter().collect();
    group
}

/// `idle` could go, since `busy` has room for its pod.
fn idle_and_busy(pod: Value) -> Scene {
    let mut scene = at_once([group("a", 4, 1.0)]);
    scene.node("a", "idle", json!({}));
    scene.pod_on("idle", "1", pod);
    scene.node("a", "busy", json!({}));
    scene.pod_on("busy", "2500m", json!({"metadata": {"ownerReferences": []}}));
    scene
}

#[test]
fn karpenters_annotation_protects_pods_and_nodes() {
    let annotated = |value| json!({"metadata": {"annotations": {DO_NOT_DISRUPT: value}}});
    assert_eq!(removed(&idle_and_busy(annotated("false")).plan()), ["idle"]);
    assert_eq!(blocker(&idle_and_busy(annotated("true")).plan(), "idle"), Some(&Blocker::DoNotDisrupt { until: None }));

    assert_eq!(blocker(&idle_and_busy(annotated("30m")).plan(), "idle"), Some(&Blocker::DoNotDisrupt { until: None }));
    let mut started = annotated("30m");
    started["status"]["startTime"] = json!((at_once([]).now + 60 * MINUTE).to_string());
    let mut scene = idle_and_busy(started);
    assert!(matches!(blocker(&scene.plan_after(89 * MINUTE), "idle"), Some(Blocker::DoNotDisrupt { until: Some(_) })));
    assert_eq!(removed(&scene.plan_after(2 * MINUTE)), ["idle"]);

    let mut scene = idle_and_busy(json!({}));
    scene.node("a", "idle", annotated("true"));
    assert_eq!(stay(&scene.plan(), "idle"), Some(&Stay::DisabledByAnnotation));
}

#[test]
fn the_last_ready_replica_keeps_its_node() {
    let beside_sibling = |ready| {
        let mut scene = idle_and_busy(json!({}));
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]});
        scene.pod_on("busy", "0", json!({"status": status}));
        scene.plan()
    };
    assert_eq!(removed(&beside_sibling("True")), ["idle"]);
    assert_eq!(blocker(&beside_sibling("False"), "idle"), Some(&Blocker::LastReadyReplica));
}

#[test]
fn the_replica_sets_of_a_rollout_are_one_workload() {
    let of_revision = |hash: &str| {
        let name = format!("web-{hash}");
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "controller": true});
        json!({"metadata": {"labels": {"pod-template-hash": hash}, "ownerReferences": [owner]}})
    };
    let mut scene = idle_and_busy(of_revision("old"));
    scene.add(json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "web-old"}}));
    assert_eq!(removed(&scene.plan()), ["idle"]);
    scene.pods(1, "64", of_revision("new"));
    assert_eq!(blocker(&scene.plan(), "idle"), Some(&Blocker::LastReadyReplica));
}

#[test]
fn a_replacement_must_pay_for_its_evictions() {
    let is_replaced = |price, hours: u64| {
        let mut scene = consolidating([group("dear", 4, 1.0), group("cheap", 4, price)]);
        scene.config.consolidation.as_mut().unwrap().eviction_cost = Duration::from_secs(hours * 3600);
        scene.node("dear", "old", json!({}));
        scene.pods(3, "1", json!({"spec": {"nodeName": "old"}}));
        removed(&scene.plan()) == ["old"]
    };
    assert!(is_replaced(0.85, 0));
    assert!(!is_replaced(0.85, 6));
    assert!(is_replaced(0.7, 6));
}

#[test]
fn a_node_that_is_what_would_be_bought_is_kept() {
    let mut scene = consolidating([group("a", 4, 1.0), group("large", 16, 4.0)]);
    scene.node("a", "twin", json!({}));
    scene.pod_on("twin", "3", json!({}));
    scene.node("large", "old", json!({}));
    scene.pod_on("old", "3", json!({}));
    scene.config.scale_down.utilization_threshold = 0.0;
    let plan = scene.plan();
    assert_eq!((bought(&plan), removed(&plan)), (vec![("a", 1)], vec!["old"]));
}

#[test]
fn soft_rules_are_not_made_worse() {
    let selector = json!({"matchLabels": {"app": "web"}});
    let spread = |key, skew| {
        let rule = json!({"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector});
        json!({"topologySpreadConstraints": [rule]})
    };
    let avoid = |key| {
        let term = json!({"weight": 1, "podAffinityTerm": {"topologyKey": key, "labelSelector": selector}});
        json!({"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}})
    };
    let cases = [
        (json!({}), 3),
        (spread(ZONE, 1), 0),
        (spread(ZONE, 3), 0),
        (spread(HOSTNAME, 1), 0),
        (spread(HOSTNAME, 3), 3),
        (avoid(ZONE), 0),
        (avoid(HOSTNAME), 0),
    ];
    for (spec, removals) in cases {
        let zonal = ["a", "b", "c"].map(|zone| in_zone(zone, group(zone, 4, 1.0)));
        let mut scene = consolidating(zonal.into_iter().chain([in_zone("a", group("big", 8, 1.5))]));
        for zone in ["a", "b", "c"] {
            scene.node(zone, zone, json!({}));
            scene.pod_on(zone, "2200m", json!({"metadata": {"labels": {"app": "web"}}, "spec": spec}));
        }
        assert_eq!(removed(&scene.plan()).len(), removals, "{spec}");
    }
}

#[test]
fn balanced_groups_are_not_moved_into_the_cheapest_zone() {
    for (balancing, is_any_replaced) in [(None, true), (Some(Balancing::default()), false)] {
        let prices = [("a", 0.5), ("b", 1.0), ("c", 1.0)];
        let mut scene = consolidating(prices.map(|(zone, price)| in_zone(zone, group(zone, 4, price))));
        scene.config.scale_up.balancing = balancing;
        for (zone, _) in prices {
            scene.node(zone, zone, json!({}));
            scene.pod_on(zone, "3", json!({}));
        }
        assert_eq!(!removed(&scene.plan()).is_empty(), is_any_replaced);
    }
}

#[test]
fn the_largest_of_balanced_groups_shrink_first() {
    let sizes = [("a", 1), ("b", 4), ("c", 3)];
    let mut scene = at_once(sizes.map(|(zone, _)| in_zone(zone, group(zone, 4, 1.0))));
    scene.config.scale_up.balancing = Some(Balancing::default());
    scene.config.limits.cores.min = 12;
    for (zone, size) in sizes {
        for number in 0..size {
            scene.node(zone, &format!("{zone}{number}"), json!({}));
        }
    }
    let plan = scene.plan();
    let mut groups: Vec<&str> = plan.removals.iter().map(|removal| &*removal.group).collect();
    groups.sort_unstable();
    assert_eq!(groups, ["b", "b", "b", "c", "c"]);
}

#[test]
fn no_pod_moves_to_a_group_of_lower_priority() {
    let is_replaced = |priorities: &str, has_room| {
        let mut scene = consolidating([group("steady", 4, 1.0), group("spot", 4, 0.3)]);
        let metadata = json!({"name": "cluster-autoscaler-priority-expander", "namespace": "kube-system"});
        scene.add(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"priorities": priorities}}),
        );
        scene.config.scale_up.expanders = vec![Expander::Priority];
        scene.node("steady", "old", json!({}));
        scene.pod_on("old", "3", json!({}));
        if has_room {
            scene.group("spot").min = 1;
            scene.node("spot", "room", json!({}));
        }
        removed(&scene.plan()) == ["old"]
    };
    for has_room in [false, true] {
        assert!(is_replaced("10: [steady]\n20: [spot]", has_room));
        assert!(!is_replaced("20: [steady]\n10: [spot]", has_room));
        assert!(!is_replaced("20: [steady]", has_room));
    }
}

#[test]
fn a_group_that_opts_out_is_neither_replaced_nor_bought() {
    for (id, is_replaced) in [("unrelated", true), ("large", false), ("small", false)] {
        let mut scene = consolidating([group("large", 16, 4.0), group("small", 4, 1.0)]);
        scene.config.groups.push(GroupSpec { id: id.into(), consolidate: Some(false), ..GroupSpec::default() });
        scene.node("large", "old", json!({}));
        scene.pod_on("old", "3", json!({}));
        assert_eq!(removed(&scene.plan()) == ["old"], is_replaced, "{id}");
    }
}

#[test]
fn of_two_nodes_the_one_with_fewer_pods_goes() {
    let mut scene = at_once([Group { min: 1, ..group("a", 4, 1.0) }]);
    scene.node("a", "many", json!({}));
    scene.pods(40, "10m", json!({"spec": {"nodeName": "many"}}));
    scene.node("a", "one", json!({}));
    scene.pod_on("one", "500m", json!({}));
    assert_eq!(removed(&scene.plan()), ["one"]);
}
