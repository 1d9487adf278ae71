//! Dynamic resource allocation, against the real scheduler.

use std::ops::Range;

use device_selector::DeviceSelector;
use model::*;
use serde_json::{Value, json};
use testbed::{
    kubernetes_minor,
    objects::{cluster_wide, namespaced, node},
};

use crate::{
    answers::{FITS, Verdict},
    cluster_of,
    differential::check,
    generate::{self, Features, PROBE},
    scheduler::Scheduler,
    tally::RuleTally,
};

const API: &str = "resource.k8s.io/v1";

#[tokio::test]
async fn agrees_on_a_few_clusters_with_devices() {
    if kubernetes_minor() < 34 {
        return;
    }
    let mut scheduler = Scheduler::start_for_devices().await;
    assert!(agrees_on(&mut scheduler, 0..4).await.all.iter().all(|count| *count >= 50));
    scheduler.turn_on(Features::Capacity);
    evaluates_alike(&scheduler).await;
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn agrees_on_many_clusters_with_devices() {
    if kubernetes_minor() < 34 {
        return;
    }
    let tally = agrees_on(&mut Scheduler::start_for_devices().await, crate::seeds(60)).await;
    assert!(tally.has_both_answers_for_all());
}

async fn agrees_on(scheduler: &mut Scheduler, seeds: Range<u64>) -> RuleTally {
    let mut tally = RuleTally::default();
    for seed in seeds {
        let parts = [Features::Default, Features::TaintsAndExtendedResources, Features::Partitions, Features::Capacity];
        let features = parts[seed as usize % parts.len()];
        scheduler.turn_on(features);
        let objects = generate::cluster_with_devices(seed, 4 + seed as usize % 7, 30, features);
        check(scheduler, &format!("devices-{seed}"), objects, |cluster, verdict| {
            // A no counts only if it is for want of devices.
            let counts = verdict.is_decided_by("DynamicResources");
            tally.add(verdict, rules_of(cluster, verdict).into_iter().map(|(rule, applies)| (rule, counts && applies)));
        })
        .await;
    }
    println!("{tally}");
    tally
}

fn rules_of(cluster: &Cluster, Verdict { pod, node, .. }: &Verdict) -> Vec<(&'static str, bool)> {
    let is_named = |key: &ObjectKey| pod.class.resource_claims.contains(&ResourceClaimUse::Named(key.name.clone()));
    let is_own = |claim: &ResourceClaim| claim.made_for.as_ref().is_some_and(|it| it.pod_uid == pod.uid);
    let claims = || cluster.resource_claims.iter().filter(|(key, claim)| is_named(key) || is_own(claim));
    let specs = || claims().filter(|(_, claim)| claim.allocation.is_none()).map(|(_, claim)| &claim.spec);
    let requests = || specs().flat_map(|spec| &spec.requests);
    let asks = |holds: fn(&Alternative) -> bool| requests().flat_map(|request| &request.alternatives).any(holds);
    let slices =
        |of: Option<&Name>| cluster.resource_slices.values().filter(|it| it.node.as_ref() == of).collect::<Vec<_>>();
    let meets = |holds: fn(&Device) -> bool| {
        requests().next().is_some() && slices(Some(&node.name)).iter().flat_map(|it| &it.devices).any(|it| holds(&it.0))
    };
    let is_served = |name: &Name| cluster.device_classes.values().any(|it| it.extended_resource.as_ref() == Some(name));
    let is_constrained =
        |is_distinct| specs().flat_map(|spec| &spec.constraints).any(|it| it.is_distinct == is_distinct);
    let mut rules = vec![
        ("Selectors", asks(|one| !one.selectors.is_empty())),
        ("A count above one", asks(|one| one.count > Some(1))),
        ("All devices", asks(|one| one.count.is_none())),
        ("Several claims", specs().count() > 1),
        ("Prioritized lists", requests().any(|request| request.alternatives.len() > 1)),
        ("Admin access", asks(|one| one.admin_access)),
        ("`matchAttribute`", is_constrained(false)),
        ("A claim that is allocated", claims().any(|(_, claim)| claim.allocation.is_some())),
        ("Devices that several nodes reach", asks(|one| &*one.class != "gpu") && !slices(None).is_empty()),
        ("An outdated slice", meets(|device| &*device.name == "d9")),
        ("Partitions", meets(|device| !device.consumes.is_empty())),
        ("Consumable capacity", meets(|device| device.is_shareable) && asks(|one| !one.capacity.is_empty())),
        ("Device taints", meets(|device| !device.taints.is_empty())),
        ("Extended resources", pod.class.requests.iter().any(|(it, _)| is_served(it) && node.allocatable.get(it) == 0)),
    ];
    if kubernetes_minor() >= 36 {
        let has_both = specs().next().is_some() && pod.class.requests.iter().any(|(it, _)| is_served(it));
        rules.extend([("`distinctAttribute`", is_constrained(true)), ("Claims beside an extended resource", has_both)]);
    } else {
        rules.push(("DeviceTaintRules", meets(|_| true) && !cluster.device_taint_rules.is_empty()));
    }
    rules
}

/// `a` and `c` are the attributes and the capacities of the driver's domain.
const EXPRESSIONS: &[&str] = &[
    "device.driver == 'gpu.example.com'",
    "device.driver != 'gpu.example.com'",
    "device.allowMultipleAllocations",
    "a.index == 3 && a.healthy",
    "a['index'] in [1, 2]",
    "a.index >= 2.5",
    "a.index == 'three'",
    "a.absent == 1",
    "a.absent == 1 || true",
    "a.absent == 1 && false",
    "has(a.absent)",
    "has(a.index)",
    "'index' in a",
    "a.?absent.orValue('x') == 'x'",
    "a.?index.hasValue()",
    "a.index",
    "a.size() == 4",
    "a.exists(name, name.startsWith('prod'))",
    "device.attributes['other.io'].bus == '0000:01'",
    "device.attributes['absent.io'].size() == 0",
    "has(device.attributes['absent.io'].x)",
    "device.attributes['absent.io'].x == 1",
    "'absent.io' in device.attributes",
    "'other.io' in device.attributes",
    "a.product.lowerAscii().matches('^.*a100.*$')",
    "a.product.matches('(?i)^nvidia h')",
    "a.product.find('[0-9]+') == '100'",
    "'a b'.split(' ').size() == 2 && a.product.upperAscii() == a.product",
    "a.product.contains('A1') && a.product.endsWith('GB') && a.product.indexOf('A100') == 7",
    "a.product.substring(0, 2) == 'nV'.replace('n', 'N')",
    "sets.contains([1, 2, 3], [a.index])",
    "[1, 2, 3].all(i, v, v > i)",
    "[1, 2, 3].filter(v, v > a.index).size() == 0",
    "c.memory == quantity('40960Mi')",
    "c.memory == quantity('40G')",
    "c.memory.compareTo(quantity('40Gi')) == 0",
    "c.memory.isGreaterThan(quantity('40Gi'))",
    "c.memory.isLessThan(quantity('1Ti'))",
    "c.memory.sub(quantity('41Gi')).isLessThan(quantity('0'))",
    "c.memory.add(1).asInteger() == 42949672961",
    "sign(quantity('-1m')) == -1",
    "quantity('1500m').isInteger()",
    "quantity('1500m').asInteger() == 1",
    "quantity('1500m').asApproximateFloat() == 1.5",
    "isQuantity('1 Gi') || isQuantity('1GB')",
    "c.absent.isLessThan(quantity('1'))",
    "a.firmware.isGreaterThan(semver('1.9.0'))",
    "a.firmware.isLessThan(semver('1.10.0'))",
    "a.firmware.compareTo(semver('1.10.0-rc.2+build')) == 0",
    "a.firmware == semver('1.10.0-rc.2')",
    "a.firmware.major() == 1 && a.firmware.minor() == 10 && a.firmware.patch() == 0",
    "isSemver('1.2')",
    "isSemver('v1.02', true) && semver('v1.02', true) == semver('1.2.0')",
    "semver(a.product).major() == 1",
    "ip('10.0.0.1').family() == 4 && cidr('10.0.0.0/8').containsIP('10.1.1.1')",
];

/// Each expression is true, false or an error for us as it is for the scheduler.
async fn evaluates_alike(scheduler: &Scheduler) {
    let attributes = json!({
        "index": {"int": 3},
        "healthy": {"bool": true},
        "product": {"string": "NVIDIA A100 40GB"},
        "firmware": {"version": "1.10.0-rc.2"},
        "other.io/bus": {"string": "0000:01"},
    });
    let slice = json!({
        "driver": "gpu.example.com",
        "nodeName": "n0",
        "pool": {"name": "n0", "generation": 1, "resourceSliceCount": 1},
        "devices": [{"name": "d0", "attributes": attributes, "capacity": {"memory": {"value": "40Gi"}}}],
    });
    let mut objects = vec![
        node("n0", "", "4", "4Gi"),
        cluster_wide(API, "DeviceClass", "any", json!({"spec": {}})),
        cluster_wide(API, "ResourceSlice", "n0", json!({"spec": slice})),
    ];
    let whole = |body| {
        format!("cel.bind(a, device.attributes[device.driver], cel.bind(c, device.capacity[device.driver], {body}))")
    };
    for (number, body) in EXPRESSIONS.iter().enumerate() {
        objects.extend(probe_selecting(&format!("{PROBE}{number}"), &whole(body)));
    }
    let cluster = cluster_of(&objects);
    let (scenario, _) = scheduler.ask(objects).await.unwrap();
    let (device, _) = &cluster.resource_slices["n0"].devices[0];
    for (number, body) in EXPRESSIONS.iter().enumerate() {
        let answer = &scenario.answers[&format!("{PROBE}{number}")];
        let theirs = (!answer.contains("CEL runtime error")).then(|| answer.contains(FITS));
        let ours = DeviceSelector::new(&whole(body)).evaluate("gpu.example.com", device);
        assert_eq!(ours.clone().ok(), theirs, "{body}: we say {ours:?}, and the scheduler {answer}");
    }
}

fn probe_selecting(name: &str, expression: &str) -> [Value; 2] {
    let exactly = json!({"deviceClassName": "any", "selectors": [{"cel": {"expression": expression}}]});
    let claim = json!({"spec": {"devices": {"requests": [{"name": "a", "exactly": exactly}]}}});
    let spec = json!({"containers": [{"name": "main", "image": "app"}], "resourceClaims": [{"name": "a", "resourceClaimName": name}]});
    [namespaced(API, "ResourceClaim", name, claim), namespaced("v1", "Pod", name, json!({"spec": spec}))]
}
