//! Dynamic resource allocation: buying, learning and removing.

use std::sync::Arc;

use model::{well_known::*, *};
use planner::{Limit, NoScaleUp, Plan, Skip, Span, Stay};
use serde_json::{Value, json};
use simulator::Refusal;

use crate::scene::{MINUTE, Scene, bought, group, removed, stay};

const DRIVER: &str = "gpu.example.com";

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn with_gpus(id: &str, count: u32, price: f64) -> Group {
    let mut group = group(id, 8, price);
    let attributes = [("model".into(), Attribute::String(id.into()))].into();
    let spec = DeviceSpec { driver: DRIVER.into(), count, attributes, ..DeviceSpec::default() };
    group.template.as_mut().expect("every test group has one").devices = vec![spec.pool()];
    group
}

fn asking(exactly: Value) -> Value {
    let mut request = json!({"name": "gpu", "exactly": exactly});
    request["exactly"]["deviceClassName"] = "gpu".into();
    json!({"devices": {"requests": [request]}})
}

fn selecting(expression: &str) -> Value {
    asking(json!({"selectors": [{"cel": {"expression": expression}}]}))
}

fn from_template(template: &str) -> Value {
    json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template}]}})
}

fn refusal(plan: &Plan) -> &Refusal {
    match &plan.unschedulable[0].reasons[0].why {
        NoScaleUp::Refused(refusal) => refusal,
        other => panic!("{other:?}"),
    }
}

fn why_pods_cannot_move<'p>(plan: &'p Plan, node: &str) -> &'p Refusal {
    match stay(plan, node) {
        Some(Stay::NoPlace { refusals, .. }) => &refusals[0].0,
        other => panic!("{node}: {other:?}"),
    }
}

impl Scene {
    /// It has the class `gpu`, and the template `one` for one device of it.
    fn with_devices(groups: impl IntoIterator<Item = Group>) -> Self {
        let mut scene = Self::new(groups);
        scene.add(object("DeviceClass", "gpu", json!({"extendedResourceName": NVIDIA_GPU})));
        scene.template("one", asking(json!({})));
        scene
    }

    fn template(&mut self, name: &str, spec: Value) {
        self.add(object("ResourceClaimTemplate", name, json!({"spec": spec})));
    }

    fn publish(&mut self, node: &str, devices: Vec<Value>, counters: Value) {
        let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
        let spec =
            json!({"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices, "sharedCounters": counters});
        self.add(object("ResourceSlice", node, spec));
    }

    fn publish_gpus(&mut self, node: &str, count: u32) {
        let device =
            |at| json!({"name": format!("gpu-{at}"), "attributes": {"uuid": {"string": format!("{node}-{at}")}}});
        self.publish(node, (0..count).map(device).collect(), Value::Null);
    }

    fn gpu_node(&mut self, group: &str, name: &str, count: u32) {
        self.node(group, name, json!({}));
        self.publish_gpus(name, count);
    }

    /// A claim for one device, which holds it for these pods.
    fn allocated_claim(&mut self, name: &str, node: &str, device: u32, pods: &[&str]) -> Value {
        let result = json!({"driver": DRIVER, "pool": node, "device": format!("gpu-{device}")});
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        let mut claim = object("ResourceClaim", name, asking(json!({})));
        claim["status"] = json!({
            "allocation": {"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [term]}},
            "reservedFor": pods.iter().map(|uid| json!({"uid": uid})).collect::<Vec<_>>(),
        });
        self.add(claim.clone());
        claim
    }

    /// A pending pod of the template `one`, whose claim holds a device. Returns its name.
    fn pod_holding(&mut self, node: &str, device: u32) -> String {
        let name = format!("on-{node}-{device}");
        let mut pod = from_template("one");
        pod["metadata"] = json!({"name": name, "uid": name});
        self.pods(1, "100m", pod);
        let mut claim = self.allocated_claim(&name, node, device, &[&name]);
        claim["metadata"]["annotations"] = json!({POD_CLAIM_NAME: "gpu"});
        claim["metadata"]["ownerReferences"] = json!([{"kind": "Pod", "uid": name, "controller": true}]);
        self.add(claim);
        name
    }

    fn run_on(&mut self, node: &str, devices: std::ops::Range<u32>) {
        for device in devices {
            let pod = self.pod_holding(node, device);
            self.bind(&pod, node);
        }
    }

    /// The plan once every wait for a removal is over.
    fn plan_removals(&mut self) -> Plan {
        self.config.skip_waiting = true;
        self.plan()
    }
}

#[test]
fn nodes_with_the_gpu_label_and_their_gpus_in_slices_are_healthy() {
    let mut scene = Scene::with_devices([group("gpu", 8, 1.0), group("plain", 4, 0.1)]);
    scene.snapshot.cloud.gpu_label = Some("accelerator".into());
    let names = ["a", "b", "c", "d", "e"];
    for name in names {
        scene.node("gpu", name, json!({"metadata": {"labels": {"accelerator": "t4"}}}));
    }
    scene.pods(1, "1", json!({"spec": {"nodeSelector": {"pool": "plain"}}}));
    assert_eq!(bought(&scene.plan()), []);
    names.iter().for_each(|name| scene.publish_gpus(name, 1));
    assert_eq!(bought(&scene.plan()), [("plain", 1)]);

    // Where slices cannot be read, the pods show that there are devices.
    scene.snapshot.cluster.forbidden.insert(Kind::ResourceSlice);
    assert_eq!(bought(&scene.plan()), []);
    names.iter().for_each(|name| scene.run_on(name, 0..1));
    assert_eq!(bought(&scene.plan()), [("plain", 1)]);
}

#[test]
fn pods_with_claims_of_their_own_share_a_class_and_fill_nodes_like_the_known_one() {
    let mut scene = Scene::with_devices([group("gpu", 8, 1.0)]);
    scene.gpu_node("gpu", "a", 4);
    scene.run_on("a", 0..4);
    scene.pods(5, "100m", from_template("one"));
    let pods: Vec<&Pod> = scene.snapshot.cluster.pods().collect();
    assert!(pods.iter().all(|pod| Arc::ptr_eq(&pod.class, &pods[0].class)));
    assert_eq!(bought(&scene.plan()), [("gpu", 2)]);
}

#[test]
fn a_node_is_starting_until_its_slices_come() {
    let mut scene = Scene::with_devices([with_gpus("gpu", 1, 1.0)]);
    scene.pods(1, "100m", from_template("one"));
    assert_eq!(scene.buy_after(MINUTE), 1);
    scene.young_node("gpu", "a", json!({}));
    let plan = scene.plan_after(5 * MINUTE);
    assert_eq!((bought(&plan), plan.groups[0].counts.not_started), (vec![], 1));
    scene.publish_gpus("a", 1);
    let plan = scene.plan();
    assert_eq!((bought(&plan), plan.groups[0].counts.ready, plan.placements.len()), (vec![], 1, 1));
}

#[test]
fn a_group_whose_nodes_never_publish_is_not_bought_without_end() {
    for others_come in [false, true] {
        let mut scene = Scene::with_devices([with_gpus("gpu", 1, 1.0)]);
        scene.pods(1, "100m", from_template("one"));
        let mut machines = 0;
        for _ in 0..120 {
            for _ in 0..scene.buy_after(MINUTE) {
                machines += 1;
                scene.young_node("gpu", &format!("n{machines}"), json!({}));
                if others_come {
                    scene.pod_on(&format!("n{machines}"), "100m", json!({}));
                }
            }
        }
        assert_eq!(machines, 2, "{others_come}");
    }
}

#[test]
fn gpus_that_were_promised_as_a_resource_may_come_in_slices() {
    let mut promised = group("gpu", 8, 1.0);
    promised.template.as_mut().unwrap().allocatable.set(NVIDIA_GPU, 2);
    let mut scene = Scene::with_devices([promised]);
    scene.young_node("gpu", "a", json!({"status": {"allocatable": {NVIDIA_GPU: "0"}}}));
    assert_eq!(scene.plan().groups[0].counts.not_started, 1);
    scene.publish_gpus("a", 2);
    let plan = scene.plan();
    assert_eq!(
        (plan.groups[0].counts.ready, plan.groups[0].template.as_ref().unwrap().node.allocatable.gpus()),
        (1, 0)
    );
}

#[test]
fn devices_are_remembered_at_size_zero_without_their_serial_numbers() {
    let mut scene = Scene::with_devices([group("gpu", 8, 1.0)]);
    scene.gpu_node("gpu", "a", 2);
    scene.plan();
    scene.delete_node("gpu", "a");
    scene.plan();
    scene.restart();
    scene.template("that", selecting(&format!("device.attributes['{DRIVER}'].uuid == 'a-0'")));
    scene.pods(1, "100m", from_template("that"));
    assert_eq!(*refusal(&scene.plan()), Refusal::NoFreeDevices { class: "gpu".into() });
    scene.pods(3, "100m", from_template("one"));
    assert_eq!(bought(&scene.plan()), [("gpu", 2)]);
}

#[test]
fn one_node_that_has_lost_devices_does_not_set_the_template() {
    let mut scene = Scene::with_devices([group("gpu", 8, 1.0)]);
    for (name, count) in [("a", 4), ("b", 4), ("c", 1), ("d", 4), ("e", 0)] {
        scene.gpu_node("gpu", name, count);
    }
    assert_eq!(scene.plan().groups[0].template.as_ref().unwrap().node.devices[0].devices.len(), 4);
}

#[test]
fn node_groups_can_describe_devices() {
    let described = |count: i64| {
        let devices = json!([{"driver": DRIVER, "count": count, "capacity": {"memory": "80Gi"}, "allowMultipleAllocations": true}]);
        serde_json::from_value::<GroupSpec>(json!({"id": "gpu", "template": {"devices": devices}}))
    };
    assert!(described(1 << 30).unwrap_err().to_string().contains("from 1 to 1024"));
    let mut scene = Scene::with_devices([group("gpu", 8, 1.0)]);
    scene.config.groups = vec![described(2).unwrap()];
    scene.template("part", asking(json!({"capacity": {"requests": {"memory": "30Gi"}}})));
    scene.pods(9, "100m", from_template("part"));
    assert_eq!(bought(&scene.plan()), [("gpu", 3)]);
}

#[test]
fn the_cheapest_machines_for_the_devices_are_bought() {
    let mut scene = Scene::with_devices([with_gpus("eight", 8, 6.0), with_gpus("one", 1, 1.0), group("plain", 8, 0.1)]);
    scene.template("three", asking(json!({"count": 3})));
    scene.pods(2, "100m", from_template("three"));
    scene.pods(4, "100m", from_template("one"));
    assert_eq!(bought(&scene.plan()), [("eight", 1), ("one", 2)]);
}

#[test]
fn a_selector_chooses_the_group() {
    let mut scene = Scene::with_devices([with_gpus("a100", 1, 3.0), with_gpus("t4", 4, 1.0)]);
    scene.template("large", selecting("device.attributes[device.driver].model.startsWith('a')"));
    scene.pods(2, "100m", from_template("large"));
    assert_eq!(bought(&scene.plan()), [("a100", 2)]);
}

#[test]
fn an_extended_resource_is_served_by_devices() {
    let mut scene = Scene::with_devices([with_gpus("gpu", 4, 1.0), group("plain", 8, 0.1)]);
    scene.pods(3, "100m", json!({"spec": {"containers": [{"resources": {"limits": {NVIDIA_GPU: "2"}}}]}}));
    scene.pods(3, "100m", from_template("one"));
    assert_eq!(bought(&scene.plan()), [("gpu", 3)]);
}

#[test]
fn a_daemon_set_may_ask_for_its_device_as_an_extended_resource() {
    let mut scene = Scene::with_devices([with_gpus("gpu", 2, 1.0)]);
    let spec = json!({"template": {"spec": {"containers": [{"resources": {"limits": {NVIDIA_GPU: "1"}}}]}}});
    scene.add(json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "watch"}, "spec": spec}));
    scene.pods(4, "100m", from_template("one"));
    assert_eq!(bought(&scene.plan()), [("gpu", 4)]);
}

#[test]
fn a_daemon_set_takes_its_devices_from_each_new_node() {
    for (admin_access, machines) in [(false, 4), (true, 2)] {
        let mut scene = Scene::with_devices([with_gpus("gpu", 2, 1.0)]);
        scene.template("watch", asking(json!({"adminAccess": admin_access})));
        let spec = json!({"template": from_template("watch")});
        scene.add(json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "watch"}, "spec": spec}));
        scene.pods(4, "100m", from_template("one"));
        assert_eq!(bought(&scene.plan()), [("gpu", machines)]);
    }
}

#[test]
fn devices_count_in_estimated_prices_and_in_limits() {
    let mut gpu = Group { price: None, ..with_gpus("gpu", 4, 0.0) };
    gpu.template.as_mut().unwrap().labels.insert("accelerator", "t4");
    let mut scene = Scene::with_devices([gpu, Group { price: None, ..group("plain", 8, 0.0) }]);
    scene.snapshot.cloud.gpu_label = Some("accelerator".into());
    scene.config.limits.gpus = vec![("t4".into(), Span { min: 0, max: 9 })];
    scene.gpu_node("gpu", "a", 4);
    scene.run_on("a", 0..4);
    scene.pods(8, "100m", from_template("one"));
    let plan = scene.plan();
    assert_eq!((bought(&plan), (plan.groups[0].price - plan.groups[1].price).round()), (vec![("gpu", 1)], 4.0));
    let limits = vec![Limit::Gpus { model: "t4".into(), value: 9 }];
    assert!(
        plan.unschedulable[0]
            .reasons
            .iter()
            .any(|it| it.why == NoScaleUp::Skipped(Skip::Limits { limits: limits.clone() }))
    );
}

#[test]
fn a_pod_whose_claim_has_just_been_allocated_buys_nothing() {
    let mut scene = Scene::with_devices([group("gpu", 8, 1.0)]);
    scene.gpu_node("gpu", "a", 1);
    scene.pod_holding("a", 0);
    let plan = scene.plan();
    assert_eq!((bought(&plan), plan.placements.len()), (vec![], 1));
}

#[test]
fn what_cannot_be_evaluated_buys_nothing_and_says_why() {
    let eight = |name| json!({"name": name, "exactly": {"deviceClassName": "gpu", "count": 8}});
    let hard = json!({"devices": {
        "requests": [eight("a"), eight("b"), eight("c")],
        "constraints": [{"requests": ["c"], "matchAttribute": "x.io/absent"}],
    }});
    for (spec, cause) in [
        (selecting("device.attributes[device.driver].colour == 'red'"), "No such key: colour"),
        (asking(json!({"allocationMode": "Some"})), "spec.devices.requests[0]"),
        (hard, "too many ways"),
    ] {
        let mut scene = Scene::with_devices([with_gpus("gpu", 32, 1.0)]);
        scene.template("odd", spec);
        scene.pods(1, "100m", from_template("odd"));
        let plan = scene.plan();
        assert!(matches!(refusal(&plan), Refusal::DevicesInDoubt { cause: own } if own.contains(cause)), "{plan:#?}");
    }
}

#[test]
fn a_selector_that_fails_on_one_node_buys_no_other() {
    let mut scene = Scene::with_devices([with_gpus("a100", 1, 1.0), group("old", 8, 1.0)]);
    scene.gpu_node("old", "a", 1);
    scene.template("large", selecting("device.attributes[device.driver].model == 'a100'"));
    scene.pods(1, "100m", from_template("large"));
    assert_eq!(bought(&scene.plan()), []);
    let mut kept_away = from_template("large");
    kept_away["spec"]["nodeSelector"] = json!({"pool": "a100"});
    scene.pods(1, "100m", kept_away);
    assert_eq!(bought(&scene.plan()), [("a100", 1)]);
}

/// Of two nodes with four devices, `a` has so many in use and `b` one.
fn two_nodes(in_use: u32) -> Scene {
    let mut scene = Scene::with_devices([group("gpu", 8, 1.0)]);
    scene.gpu_node("gpu", "a", 4);
    scene.gpu_node("gpu", "b", 4);
    scene.run_on("a", 0..in_use);
    scene.run_on("b", 0..1);
    scene
}

#[test]
fn a_claim_keeps_its_node_only_if_no_other_has_a_free_device() {
    let plan = two_nodes(3).plan_removals();
    assert_eq!(removed(&plan), ["b"]);
    let Some(Stay::Utilized { utilization, .. }) = stay(&plan, "a") else { panic!("{plan:#?}") };
    assert_eq!((&*utilization.resource, utilization.ratio), (DRIVER, 0.75));
    assert_eq!(
        *why_pods_cannot_move(&two_nodes(4).plan_removals(), "b"),
        Refusal::NoFreeDevices { class: "gpu".into() }
    );
}

#[test]
fn a_claim_without_a_pod_still_holds_its_device() {
    let mut scene = two_nodes(3);
    scene.allocated_claim("idle", "a", 3, &[]);
    assert_eq!(removed(&scene.plan_removals()), [""; 0]);
}

#[test]
fn a_successor_is_judged_by_the_template_where_that_can_be_read() {
    let mut scene = two_nodes(3);
    scene.template("one", asking(json!({"count": 2})));
    assert_eq!(removed(&scene.plan_removals()), [""; 0]);
    scene.snapshot.cluster.claim_templates = Table::default();
    assert_eq!(
        *why_pods_cannot_move(&scene.plan_removals(), "b"),
        Refusal::ClaimTemplateNotFound { template: "one".into() }
    );
    scene.snapshot.cluster.forbidden.insert(Kind::ResourceClaimTemplate);
    assert_eq!(removed(&scene.plan_removals()), ["b"]);
}

#[test]
fn a_role_that_cannot_read_claims_keeps_their_nodes() {
    let mut scene = two_nodes(1);
    scene.snapshot.cluster.resource_claims = Table::default();
    scene.snapshot.cluster.forbidden.insert(Kind::ResourceClaim);
    let plan = scene.plan_removals();
    assert_eq!(removed(&plan), [""; 0]);
    assert_eq!(*why_pods_cannot_move(&plan, "b"), Refusal::Forbidden { kind: Kind::ResourceClaim });
}

#[test]
fn a_named_claim_moves_only_with_its_one_consumer() {
    for (consumers, goes) in [(&["x"][..], &["b"][..]), (&["x", "y"], &[]), (&["x", "other"], &[])] {
        let mut scene = Scene::with_devices([group("gpu", 8, 1.0)]);
        scene.gpu_node("gpu", "a", 4);
        scene.gpu_node("gpu", "b", 4);
        scene.run_on("a", 0..3);
        scene.allocated_claim("shared", "b", 0, consumers);
        for uid in consumers.iter().filter(|uid| **uid != "other") {
            let spec = json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "shared"}]});
            scene.pod_on("b", "100m", json!({"metadata": {"uid": uid}, "spec": spec}));
        }
        assert_eq!(removed(&scene.plan_removals()), goes);
    }
}

#[test]
fn a_partitioned_gpu_is_as_full_as_its_fullest_counter() {
    let mut scene = Scene::with_devices([group("gpu", 8, 1.0)]);
    scene.node("gpu", "a", json!({}));
    let counters = |cores, memory| json!({"cores": {"value": cores}, "memory": {"value": memory}});
    let part = |name, cores, memory| json!({"name": name, "consumesCounters": [{"counterSet": "card", "counters": counters(cores, memory)}]});
    let parts = vec![part("gpu-0", "2", "30Gi"), part("gpu-1", "2", "10Gi"), part("gpu-2", "8", "40Gi")];
    scene.publish("a", parts, json!([{"name": "card", "counters": counters("8", "40Gi")}]));
    scene.run_on("a", 0..1);
    let plan = scene.plan_removals();
    assert!(
        matches!(stay(&plan, "a"), Some(Stay::Utilized { utilization, .. }) if utilization.ratio == 0.75),
        "{plan:#?}"
    );
    // One more fits beside it, and two on a new node.
    scene.pods(4, "100m", from_template("one"));
    assert_eq!(bought(&scene.plan()), [("gpu", 2)]);
}

#[test]
fn the_pod_with_more_devices_is_evicted_first() {
    let mut scene = Scene::with_devices([group("gpu", 8, 1.0)]);
    scene.template("two", asking(json!({"count": 2})));
    scene.gpu_node("gpu", "a", 8);
    scene.gpu_node("gpu", "b", 8);
    scene.run_on("b", 0..5);
    for (name, cpu, template) in [("large", "4", "one"), ("small", "1", "two")] {
        let mut pod = from_template(template);
        pod["metadata"] = json!({"name": name});
        scene.pod_on("a", cpu, pod);
    }
    let plan = scene.plan_removals();
    let (cluster, removal) = (&scene.snapshot.cluster, &plan.removals[0]);
    let drain = planner::plan_drain_in(cluster, removal, cluster.pods_on("a"), &scene.config);
    assert_eq!((&*removal.moves[0].pod.key.name, &*drain.waves[0][0].pod.key.name), ("small", "small"));
}

#[test]
fn a_busy_node_whose_slices_have_gone_is_neither_idle_nor_unready() {
    let mut scene = Scene::with_devices([group("gpu", 8, 1.0)]);
    scene.snapshot.cloud.gpu_label = Some("accelerator".into());
    scene.node("gpu", "a", json!({"metadata": {"labels": {"accelerator": "t4"}}}));
    scene.run_on("a", 0..1);
    scene.gpu_node("gpu", "b", 4);
    scene.run_on("b", 0..3);
    let plan = scene.plan_removals();
    assert!(matches!(stay(&plan, "a"), Some(Stay::Utilized { .. })), "{plan:#?}");
    assert_eq!(plan.groups[0].counts.ready, 2);
}

#[test]
fn devices_that_select_their_nodes_make_those_ready() {
    let mut scene = Scene::with_devices([group("gpu", 8, 1.0)]);
    scene.snapshot.cloud.gpu_label = Some("accelerator".into());
    for (name, model) in [("a", "t4"), ("b", "t4"), ("c", "other")] {
        scene.node("gpu", name, json!({"metadata": {"labels": {"accelerator": model}}}));
    }
    let terms = json!([{"matchExpressions": [{"key": "accelerator", "operator": "In", "values": ["t4"]}]}]);
    let pool = json!({"name": "all", "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": DRIVER, "nodeSelector": {"nodeSelectorTerms": terms}, "pool": pool, "devices": [{"name": "d"}]});
    scene.add(object("ResourceSlice", "all", spec));
    assert_eq!(scene.plan().groups[0].counts.ready, 2);
}

#[test]
fn a_selector_is_not_held_against_devices_that_are_in_use_or_only_expected() {
    let mut vague = with_gpus("vague", 1, 1.0);
    vague.template.as_mut().unwrap().devices =
        vec![DeviceSpec { driver: DRIVER.into(), count: 1, ..DeviceSpec::default() }.pool()];
    let mut scene = Scene::with_devices([with_gpus("a100", 1, 1.0), group("old", 8, 1.0), vague]);
    scene.gpu_node("old", "full", 1);
    scene.run_on("full", 0..1);
    scene.young_node("vague", "starting", json!({}));
    scene.template("large", selecting("device.attributes[device.driver].model == 'a100'"));
    scene.pods(1, "100m", from_template("large"));
    assert_eq!(bought(&scene.plan()), [("a100", 1)]);
}

#[test]
fn a_request_for_all_devices_buys_nothing_while_a_pool_is_incomplete() {
    let mut scene = Scene::with_devices([with_gpus("gpu", 2, 1.0), group("old", 8, 1.0)]);
    scene.node("old", "a", json!({}));
    let pool = json!({"name": "a", "generation": 1, "resourceSliceCount": 2});
    scene.add(object(
        "ResourceSlice",
        "a",
        json!({"driver": DRIVER, "nodeName": "a", "pool": pool, "devices": [{"name": "d"}]}),
    ));
    scene.template("all", asking(json!({"allocationMode": "All"})));
    scene.pods(1, "100m", from_template("all"));
    assert!(matches!(refusal(&scene.plan()), Refusal::DevicesInDoubt { cause } if cause.contains("incomplete")));
}

#[test]
fn devices_that_a_groups_last_nodes_lacked_are_expected_again_in_time() {
    let mut scene = Scene::with_devices([group("gpu", 8, 1.0)]);
    scene.gpu_node("gpu", "a", 2);
    scene.gpu_node("gpu", "b", 2);
    scene.plan();
    scene.snapshot.cluster.resource_slices = Table::default();
    scene.plan();
    scene.delete_node("gpu", "a");
    scene.delete_node("gpu", "b");
    scene.pods(1, "100m", from_template("one"));
    assert_eq!(bought(&scene.plan()), []);
    scene.restart();
    assert_eq!(bought(&scene.plan_after(scene.config.health.backoff_reset + MINUTE)), [("gpu", 1)]);
}

#[test]
fn selectors_that_cost_too_much_are_given_up_and_say_so() {
    let mut scene = Scene::with_devices([group("gpu", 8, 1.0)]);
    scene.gpu_node("gpu", "a", 1);
    // Each is too long to be parsed, and is charged all the same.
    let padding = " ".repeat(10 << 10);
    for number in 0..2100 {
        let name = format!("odd-{number}");
        scene.template(&name, selecting(&format!("{number} < 0{padding}")));
        scene.pods(1, "100m", from_template(&name));
    }
    let plan = scene.plan();
    let is_given_up = |why: &NoScaleUp| matches!(why, NoScaleUp::Refused(Refusal::DevicesInDoubt { cause }) if cause.contains("too many different"));
    assert!(plan.unschedulable.iter().any(|pods| is_given_up(&pods.reasons[0].why)));
}

#[test]
fn a_broken_watch_of_devices_stops_removals_only_where_pods_have_claims() {
    for (in_use, removals) in [(0..0, 1), (0..1, 0)] {
        let mut scene = Scene::with_devices([group("gpu", 8, 1.0)]);
        scene.gpu_node("gpu", "a", 1);
        scene.gpu_node("gpu", "b", 1);
        scene.pod_on("a", "1", json!({"metadata": {"annotations": {SAFE_TO_EVICT: "false"}}}));
        scene.run_on("a", in_use);
        scene.snapshot.cluster.stale.insert(Kind::ResourceSlice);
        assert_eq!(scene.plan_removals().removals.len(), removals);
    }
}

#[test]
fn a_node_like_those_with_a_device_plugin_and_slices_waits_for_both() {
    let mut scene = Scene::with_devices([group("gpu", 8, 1.0)]);
    scene.add(object("DeviceClass", "gpu", json!({})));
    scene.node("gpu", "a", json!({"status": {"allocatable": {NVIDIA_GPU: "2"}}}));
    scene.publish_gpus("a", 2);
    scene.young_node("gpu", "b", json!({}));
    scene.publish_gpus("b", 2);
    assert_eq!(scene.plan().groups[0].counts.not_started, 1);
}

#[test]
fn a_large_pool_of_devices_pushes_no_template_out_of_the_saved_state() {
    let mut scene = Scene::with_devices([group("gpu", 8, 1.0), group("plain", 8, 1.0)]);
    let device = |at| json!({"name": format!("d{at}"), "attributes": {"text": {"string": "x".repeat(5000)}}});
    scene.node("gpu", "a", json!({}));
    scene.publish("a", (0..100).map(device).collect(), Value::Null);
    scene.node("plain", "b", json!({"metadata": {"labels": {"learned": "yes"}}}));
    scene.plan();
    scene.delete_node("gpu", "a");
    scene.delete_node("plain", "b");
    scene.plan();
    scene.restart();
    assert_eq!(scene.plan().groups[1].template.as_ref().unwrap().node.labels.get("learned"), Some("yes"));
}
