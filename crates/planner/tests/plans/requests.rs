//! ProvisioningRequests, from their first answer to their deletion.

use std::{sync::Arc, time::Duration};

use model::{Failure, Group, ObjectKey};
use planner::{Answer, Finding, Plan, RequestConfig, Stay};
use serde_json::{Value, json};

use crate::{
    headroom::{findings, pod_template},
    scene::{MINUTE, Scene, bought, group, removed, stay},
};

const CHECK: &str = "check-capacity.autoscaling.x-k8s.io";
const ATOMIC: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";
const SECOND: Duration = Duration::from_secs(1);

fn scene(groups: impl IntoIterator<Item = Group>) -> Scene {
    let mut scene = Scene::new(groups);
    scene.config.capacity.requests = Some(RequestConfig::default());
    scene.add(pod_template("one", "1"));
    scene
}

fn spec(class: &str, count: impl Into<Value>) -> Value {
    json!({"provisioningClassName": class, "podSets": [{"podTemplateRef": {"name": "one"}, "count": count.into()}]})
}

fn consumer() -> Value {
    json!({"metadata": {"annotations": {"autoscaling.x-k8s.io/consume-provisioning-request": "job"}}})
}

impl Scene {
    fn request(&mut self, name: &str, spec: Value) {
        let metadata = json!({"name": name, "uid": name, "creationTimestamp": self.now.to_string()});
        self.add(json!({"apiVersion": "autoscaling.x-k8s.io/v1", "kind": "ProvisioningRequest", "metadata": metadata, "spec": spec}));
    }

    /// Plans after a wait, has the cloud accept the orders, and writes the conditions.
    fn answer_after(&mut self, wait: Duration) -> Plan {
        let plan = self.plan_after(wait);
        self.send(&plan, &Answer::Done);
        for update in &plan.status_updates {
            let request = Arc::make_mut(&mut self.snapshot.cluster.requests)
                .get_mut(&update.object.key)
                .expect("the request exists");
            for statement in &update.statements {
                request.conditions.set(statement.condition("".into()));
            }
        }
        plan
    }

    /// Its conditions but `Accepted`, as `Type=value/Reason`.
    fn state_of(&self, name: &str) -> String {
        let conditions = &self.snapshot.cluster.requests[&ObjectKey::new("default", name)].conditions.0;
        let telling = conditions.iter().filter(|it| &*it.name != "Accepted");
        telling.map(|it| format!("{}={}/{}", it.name, it.is_true, it.reason)).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn a_check_books_room_for_ten_minutes_and_the_next_is_retried_with_growing_pauses() {
    let mut scene = scene([group("a", 4, 1.0)]);
    scene.node("a", "a-1", json!({}));
    scene.request("first", spec(CHECK, 3));
    // It is not written yet, and holds its room all the same.
    scene.plan();
    scene.request("a-later-one", spec(CHECK, 3));
    let plan = scene.answer_after(SECOND);
    assert_eq!(bought(&plan), []);
    assert_eq!(scene.state_of("first"), "Provisioned=true/CapacityIsFound");
    assert_eq!(scene.state_of("a-later-one"), "Provisioned=false/CapacityIsNotFound");
    assert_eq!(stay(&plan, "a-1"), Some(&Stay::Reserved { subject: "provisioningrequest/default/first".into() }));

    let written: Vec<u32> = (1..=15).filter(|_| !scene.answer_after(MINUTE).status_updates.is_empty()).collect();
    assert_eq!(written, [1, 3, 7, 10, 15]);
    assert!(scene.state_of("first").ends_with("BookingExpired=true/CapacityReservationTimeExpired"));
    assert_eq!(scene.state_of("a-later-one"), "Provisioned=true/CapacityIsFound");
    let outdated = scene.answer_after(8 * 1440 * MINUTE).outdated_requests;
    assert_eq!(outdated.iter().map(|it| &*it.key.name).collect::<Vec<_>>(), ["first"]);
}

#[test]
fn an_atomic_request_uses_several_groups_and_is_provisioned_once_its_nodes_are_there() {
    let mut scene = scene([Group { max: 1, ..group("a", 4, 1.0) }, Group { max: 2, ..group("b", 4, 2.0) }]);
    scene.request("huge", spec(ATOMIC, 13));
    assert_eq!(bought(&scene.answer_after(SECOND)), []);
    scene.request("job", spec(ATOMIC, 8));
    assert_eq!(bought(&scene.answer_after(SECOND)), [("a", 1), ("b", 1)]);
    assert_eq!(scene.state_of("job"), "Provisioned=false/CapacityIsOrdered");

    scene.restart();
    scene.pods(1, "1", json!({}));
    assert_eq!(bought(&scene.answer_after(SECOND)), [("b", 1)], "a pod counted on the request's machines");
    for (group, name) in [("a", "a-1"), ("b", "b-1"), ("b", "b-2")] {
        scene.young_node(group, name, json!({}));
    }
    scene.bind("pod-1", "b-2");
    scene.answer_after(12 * MINUTE);
    assert_eq!(scene.state_of("job"), "Provisioned=true/CapacityIsProvisioned");

    for (node, left) in ["a-1", "b-1"].repeat(4).into_iter().zip((1..=8).rev()) {
        assert_eq!(scene.answer_after(SECOND).reservations[0].wanted, left);
        scene.pod_on(node, "1", consumer());
    }
    scene.answer_after(SECOND);
    assert!(scene.state_of("job").ends_with("BookingExpired=true/CapacityBookingConsumed"));
}

#[test]
fn a_consuming_pod_buys_only_while_requests_are_ignored() {
    let mut scene = scene([group("a", 4, 1.0)]);
    scene.pods(1, "1", consumer());
    assert_eq!(bought(&scene.plan()), []);
    scene.config.capacity.requests = None;
    assert_eq!(bought(&scene.plan()), [("a", 1)]);
}

#[test]
fn an_order_that_is_filled_in_part_is_completed_elsewhere_or_given_back_at_once() {
    for other_max in [0, 1] {
        let mut scene = scene([group("a", 4, 1.0), Group { max: other_max, ..group("b", 4, 2.0) }]);
        scene.request("job", spec(ATOMIC, 8));
        assert_eq!(bought(&scene.answer_after(SECOND)), [("a", 2)]);
        scene.answer_after(SECOND);
        scene.young_node("a", "a-1", json!({}));
        scene.machine("a", "a-2").failure = Some(Failure { sold_out: true, ..Failure::default() });
        let plan = scene.answer_after(MINUTE);
        if other_max == 1 {
            assert_eq!((bought(&plan), findings(&plan)), (vec![("b", 1)], vec![]));
        } else {
            assert!(
                matches!(findings(&plan)[..], [Finding::GivenBack { shortage, is_final: false }] if shortage.possible == 4)
            );
            assert_eq!(removed(&scene.answer_after(SECOND)), ["a-1"]);
        }
    }
}

#[test]
fn a_malformed_request_fails_and_is_told_the_field() {
    let absent =
        json!({"provisioningClassName": CHECK, "podSets": [{"podTemplateRef": {"name": "absent"}, "count": 1}]});
    for (spec, is_at_once, cause) in [
        (spec(ATOMIC, 1_000_000), true, "spec.podSets[0].count: 1000000 pods are more than the limit"),
        (spec(ATOMIC, "three"), true, "spec.podSets[0].count: invalid type"),
        (spec(ATOMIC, 0), true, "spec.podSets[0].count: it must be at least 1"),
        (json!({"provisioningClassName": CHECK}), true, "spec.podSets: "),
        (absent, false, "spec.podSets[0].podTemplateRef: PodTemplate absent does not exist"),
    ] {
        let mut scene = scene([group("a", 4, 1.0)]);
        scene.request("job", spec);
        assert_eq!(findings(&scene.plan()).len(), 1 + usize::from(is_at_once), "{cause}");
        let plan = scene.plan_after(MINUTE);
        let [Finding::Accepted, Finding::RequestMalformed { cause: found }] = findings(&plan)[..] else {
            panic!("{plan:?}")
        };
        assert!(found.starts_with(cause), "{found}");
    }
}

#[test]
fn each_instance_answers_only_its_own_requests() {
    let mut named = spec(CHECK, 1);
    named["parameters"] = json!({"processorInstance": "x"});
    for (instance, answered) in [("", ["atomic", "plain"]), ("x", ["named", "prefixed"])] {
        let mut scene = scene([group("a", 4, 1.0)]);
        scene.config.capacity.requests =
            Some(RequestConfig { processor_instance: instance.into(), ..Default::default() });
        scene.request("atomic", spec(ATOMIC, 1));
        scene.request("foreign", spec("queued.example.com", 1));
        scene.request("named", named.clone());
        scene.request("plain", spec(CHECK, 1));
        scene.request("prefixed", spec(&format!("x{CHECK}"), 1));
        assert_eq!(scene.plan().status_updates.iter().map(|it| &*it.object.key.name).collect::<Vec<_>>(), answered);
    }
}

#[test]
fn a_request_fails_when_the_cloud_has_let_it_down_twice() {
    let mut scene = scene([group("a", 4, 1.0)]);
    scene.request("job", spec(ATOMIC, 4));
    for state in ["Provisioned=false/CapacityIsNotFound", "Failed=true/CapacityIsNotFound"] {
        let plan = scene.plan_after(60 * MINUTE);
        assert_eq!(bought(&plan), [("a", 1)]);
        scene.send(&plan, &Answer::Refused(Failure { sold_out: true, ..Failure::default() }));
        scene.answer_after(SECOND);
        assert!(scene.state_of("job").ends_with(state), "{}", scene.state_of("job"));
    }
}

#[test]
fn a_stray_pod_on_a_delivered_order_costs_no_node_its_timer() {
    let mut scene = scene([Group { max: 2, ..group("a", 4, 1.0) }]);
    scene.request("job", spec(ATOMIC, 8));
    scene.answer_after(SECOND);
    scene.answer_after(SECOND);
    scene.young_node("a", "a-1", json!({}));
    scene.young_node("a", "a-2", json!({}));
    scene.pod_on(
        "a-1",
        "100m",
        json!({"metadata": {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}}),
    );
    for minute in 1..=12 {
        assert!(removed(&scene.answer_after(MINUTE)).is_empty(), "in minute {minute}");
        let reason = if minute <= 5 { "CapacityIsOrdered" } else { "CapacityIsNotFound" };
        assert_eq!(scene.state_of("job"), format!("Provisioned=false/{reason}"), "in minute {minute}");
    }
}

#[test]
fn a_gang_does_not_count_on_the_machines_of_an_order() {
    let mut scene = scene([Group { max: 10, ..group("a", 4, 1.0) }]);
    scene.request("job", spec(ATOMIC, 32));
    assert_eq!(bought(&scene.answer_after(SECOND)), [("a", 8)]);
    scene.pods(5, "4", json!({"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": "gang"}}}));
    assert_eq!(bought(&scene.answer_after(MINUTE)), []);
}

#[test]
fn a_request_is_told_if_the_role_hides_its_template() {
    let mut scene = Scene::new([group("a", 4, 1.0)]);
    scene.config.capacity.requests = Some(RequestConfig::default());
    scene.snapshot.cluster.forbidden.insert(model::Kind::PodTemplate);
    scene.request("job", spec(ATOMIC, 1));
    scene.answer_after(SECOND);
    assert_eq!(scene.state_of("job"), "Provisioned=false/FailedToCheckCapacity");
}

#[test]
fn groups_that_fail_slowly_do_not_take_turns_at_an_order_for_ever() {
    let mut scene = scene([group("a", 4, 1.0), group("b", 4, 1.0), group("c", 4, 1.0)]);
    scene.request("job", spec(ATOMIC, 4));
    for _ in 0..180 {
        let plan = scene.answer_after(MINUTE);
        for id in ["a", "b", "c"] {
            let is_backed_off = plan.groups.iter().any(|group| &*group.id == id && group.backoff.is_some());
            if is_backed_off {
                scene.group(id).target = 0;
            }
        }
    }
    assert!(scene.state_of("job").ends_with("Failed=true/CapacityIsNotFound"), "{}", scene.state_of("job"));
}

#[test]
fn a_delivered_order_outlasts_a_node_that_is_unready_for_a_while() {
    let mut scene = scene([Group { max: 2, ..group("a", 4, 1.0) }]);
    scene.request("job", spec(ATOMIC, 8));
    scene.answer_after(SECOND);
    scene.answer_after(SECOND);
    scene.young_node("a", "a-1", json!({}));
    scene.answer_after(MINUTE);
    scene.node("a", "a-1", json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    scene.young_node("a", "a-2", json!({}));
    for _ in 0..3 {
        assert!(removed(&scene.answer_after(MINUTE)).is_empty());
        assert_eq!(scene.state_of("job"), "Provisioned=false/CapacityIsOrdered");
    }
    scene.node("a", "a-1", json!({}));
    scene.answer_after(SECOND);
    assert_eq!(scene.state_of("job"), "Provisioned=true/CapacityIsProvisioned");
}

#[test]
fn a_broken_watch_of_requests_keeps_bookings_buys_for_no_new_one_and_lets_other_nodes_go() {
    let mut scene = scene([group("a", 4, 1.0)]);
    scene.node("a", "a-1", json!({}));
    scene.node("a", "a-2", json!({}));
    scene.request("booked", spec(ATOMIC, 4));
    scene.answer_after(SECOND);
    scene.request("new", spec(ATOMIC, 40));
    scene.snapshot.cluster.lagging.insert(model::Kind::ProvisioningRequest);
    scene.config.skip_waiting = true;
    let plan = scene.plan();
    assert_eq!((bought(&plan), removed(&plan).len()), (vec![], 1));
}
