//! What the API server and the controllers would make of manifests.

use manifests::{Input, Inventory};
use model::{Kind, ObjectKey, Remark};

use crate::{apply, pods, read, refusal};

fn workload(kind: &str, name: &str, fields: &str) -> String {
    let api_version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
    let fields = fields.replace("TEMPLATE", "template: {metadata: {labels: {app: web}}, spec: {containers: [{}]}}");
    format!("---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: {name}}}, {fields}}}\n")
}

fn owned_pod(name: &str, node: &str, kind: &str, owner: &str) -> String {
    let owner = serde_json::json!({"apiVersion": "apps/v1", "kind": kind, "name": owner, "controller": true});
    let labels = serde_json::json!({"app": "web", "pod-template-hash": "5d4f"});
    let metadata = serde_json::json!({"name": name, "labels": labels, "ownerReferences": [owner]});
    serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node}}).to_string()
}

#[test]
fn a_deployment_stands_for_the_pods_that_it_lacks() {
    let mut inventory = Inventory::default();
    inventory.observe(Kind::Pod, &owned_pod("web-1", "n", "ReplicaSet", "web-5d4f"));
    inventory.observe(Kind::Pod, &owned_pod("other", "n", "ReplicaSet", "web-api-5d4f"));
    apply(&mut inventory, &workload("Deployment", "web", "spec: {replicas: 3, TEMPLATE}")).unwrap();
    assert_eq!(pods(&inventory), ["default/other@n", "default/web-1@n", "default/web-2", "default/web-3"]);
    assert!(inventory.cluster.controllers.contains_key(&(Kind::ReplicaSet, ObjectKey::new("default", "web"))));
}

#[test]
fn a_dump_counts_a_deployment_and_its_replica_set_once() {
    let set = workload(
        "ReplicaSet",
        "web-5d4f, ownerReferences: [{kind: Deployment, name: web}]",
        "spec: {replicas: 2, TEMPLATE}",
    );
    assert_eq!(pods(&read(&set)), ["default/web-5d4f-1", "default/web-5d4f-2"]);
    let deployment = workload("Deployment", "web", "spec: {replicas: 2, TEMPLATE}");
    assert_eq!(pods(&read(&format!("{set}{deployment}{deployment}"))), ["default/web-1", "default/web-2"]);
}

#[test]
fn a_job_runs_what_is_left_to_do() {
    for (fields, count) in [
        ("spec: {TEMPLATE}", 1),
        ("spec: {parallelism: 5, completions: 3, TEMPLATE}", 3),
        ("spec: {parallelism: 5, completions: 9, TEMPLATE}, status: {succeeded: 7}", 2),
        ("spec: {parallelism: 5, TEMPLATE}, status: {succeeded: 1}", 0),
        ("spec: {suspend: true, TEMPLATE}", 0),
        ("spec: {TEMPLATE}, status: {conditions: [{type: Failed, status: 'True'}]}", 0),
    ] {
        assert_eq!(pods(&read(&workload("Job", "j", fields))).len(), count, "{fields}");
    }
}

#[test]
fn a_stateful_set_gets_claims_of_the_default_class() {
    let mut inventory = Inventory::default();
    let default = r#"{"name": "fast", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}"#;
    inventory.observe(
        Kind::StorageClass,
        &format!(r#"{{"metadata": {default}, "volumeBindingMode": "WaitForFirstConsumer"}}"#),
    );
    inventory.observe(
        Kind::PersistentVolumeClaim,
        r#"{"metadata": {"name": "data-db-1"}, "spec": {"storageClassName": "old"}}"#,
    );
    inventory.observe(Kind::Pod, &owned_pod("db-2", "n", "StatefulSet", "db"));
    let fields = "spec: {replicas: 3, TEMPLATE, volumeClaimTemplates: [{metadata: {name: data}}]}";
    apply(&mut inventory, &workload("StatefulSet", "db", fields)).unwrap();

    assert_eq!(pods(&inventory), ["default/db-0", "default/db-1", "default/db-2@n"]);
    let cluster = &inventory.cluster;
    let claims = cluster.unbound_pods.values().map(|pod| ObjectKey::new("default", pod.class.claims[0].claim.clone()));
    let claims: Vec<_> = claims.map(|key| (&*cluster.claims[&key].storage.class, cluster.claims[&key].bound)).collect();
    assert_eq!(claims, [("fast", false), ("old", false)]);
}

#[test]
fn an_ephemeral_volume_gets_a_claim_and_with_no_class_known_a_volume() {
    let volume = "{name: tmp, ephemeral: {volumeClaimTemplate: {spec: {}}}}";
    let inventory =
        read(&format!("{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{volumes: [{volume}]}}}}"));
    let claim = &inventory.cluster.claims[&ObjectKey::new("default", "a-tmp")];
    assert_eq!(claim.owner_uid, inventory.cluster.pods().next().unwrap().class.claims[0].owner);
    assert!(claim.bound && inventory.cluster.volumes.contains_key(claim.volume.as_ref().unwrap()));
    assert!(inventory.notes[0].ends_with("every node can reach: default/a-tmp."));
}

#[test]
fn a_daemon_set_runs_on_the_nodes_that_admit_it() {
    let nodes = "{apiVersion: v1, kind: NodeList, items: [
        {metadata: {name: bare}, status: {allocatable: {cpu: 1}}},
        {metadata: {name: served}},
        {metadata: {name: tainted}, spec: {taints: [{key: k, effect: NoSchedule}]}},
        {metadata: {name: down}, spec: {taints: [{key: k, effect: NoExecute}]}, status: {conditions: [{type: Ready, status: 'False'}]}}]}";
    let (pod, daemon_set) =
        (owned_pod("x", "served", "DaemonSet", "d"), workload("DaemonSet", "d", "spec: {TEMPLATE}"));
    let inventory = read(&format!("{nodes}\n---\n{pod}\n{daemon_set}"));
    assert_eq!(pods(&inventory), ["default/d-bare@bare", "default/x@served"]);
    let nodes = &inventory.cluster.nodes;
    assert_eq!((nodes["bare"].ready, nodes["bare"].allocatable.get("pods"), nodes["down"].ready), (true, 110, false));
}

#[test]
fn priority_classes_are_resolved() {
    let class = |name, fields| {
        format!(
            "---\n{{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {{name: {name}}}, {fields}}}\n"
        )
    };
    let pod =
        |name, spec| format!("---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n");
    let text = [
        pod("a", "priorityClassName: spare"),
        pod("b", ""),
        pod("c", "priorityClassName: system-node-critical"),
        pod("d", "priorityClassName: spare, priority: 3"),
        pod("e", "priorityClassName: absent"),
        workload("Job", "f", "spec: {template: {spec: {priorityClassName: spare}}}"),
        class("spare", "value: -20, preemptionPolicy: Never"),
        class("usual", "value: 7, globalDefault: true"),
    ];
    let inventory = read(&text.concat());
    let priorities: Vec<_> = inventory.cluster.pods().map(|pod| pod.class.priority).collect();
    assert_eq!(priorities, [-20, 7, 2_000_001_000, 3, 0, -20]);
    let never_preempt: Vec<_> = inventory.cluster.pods().map(|pod| pod.class.never_preempts).collect();
    assert_eq!(never_preempt, [true, false, false, false, false, true]);
    assert!(inventory.notes[0].ends_with("count as priority 0: absent."));
}

#[test]
fn a_budget_without_a_status_counts_only_ready_pods_as_healthy() {
    let pod = |name: &str, app: &str, ready: &str| {
        let status = format!("{{phase: Running, conditions: [{{type: Ready, status: '{ready}'}}]}}");
        let metadata = format!("{{name: {name}, labels: {{app: {app}}}}}");
        format!("---\n{{apiVersion: v1, kind: Pod, metadata: {metadata}, spec: {{nodeName: one}}, status: {status}}}\n")
    };
    let pods = [pod("a", "web", "True"), pod("b", "web", "True"), pod("c", "web", "False"), pod("d", "db", "True")];
    for selector in ["key: app, operator: In, values: [web]", "key: app, operator: NotIn, values: [db]"] {
        for (rule, allowed, lets_unready_go) in [
            ("minAvailable: 1", 1, true),
            ("maxUnavailable: 1", 0, true),
            ("minAvailable: 3", 0, false),
            ("minAvailable: 3, unhealthyPodEvictionPolicy: AlwaysAllow", 0, true),
        ] {
            let spec = format!("{{selector: {{matchExpressions: [{{{selector}}}]}}, {rule}}}");
            let budget =
                format!("{{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{name: b}}, spec: {spec}}}");
            let cluster = read(&format!("{}---\n{budget}", pods.concat())).cluster;
            let key = ObjectKey::new("default", "b");
            assert_eq!(cluster.budgets[&key].disruptions_allowed, allowed, "{spec}");
            let remark = cluster.remark(Kind::PodDisruptionBudget, key);
            assert_eq!(remark == Some(&Remark::LetsUnreadyPodsGo), lets_unready_go, "{spec}");
        }
    }
}

#[test]
fn a_budget_without_a_status_gets_its_allowance() {
    let running: String = ["a", "b", "c", "d"].map(|name| owned_pod(name, "n", "ReplicaSet", "web")).concat();
    let text = |spec: &str, status: &str| {
        let budget = format!("spec: {{selector: {{matchLabels: {{app: web}}}}, {spec}}}, status: {{{status}}}");
        let budget = format!(
            "{{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{name: b, generation: 2}}, {budget}}}"
        );
        format!("{running}\n{}---\n{budget}", workload("Deployment", "web", "spec: {replicas: 5, TEMPLATE}"))
    };
    for (spec, status, allowed) in [
        ("minAvailable: 1", "", 3),
        ("minAvailable: 50%", "", 1),
        ("maxUnavailable: 1", "", 0),
        ("maxUnavailable: 50%", "disruptionsAllowed: 0, expectedPods: 0", 2),
        ("minAvailable: 1", "disruptionsAllowed: 1, observedGeneration: 2", 1),
    ] {
        let budgets = read(&text(spec, status)).cluster.budgets;
        assert_eq!(budgets[&ObjectKey::new("default", "b")].disruptions_allowed, allowed, "{spec}");
    }
    assert!(refusal(&text("minAvailable: half", "")).contains("PodDisruptionBudget default/b: spec.minAvailable"));
}

#[test]
fn a_file_replaces_the_live_object_of_its_name() {
    let mut inventory = Inventory::default();
    inventory.observe(Kind::Pod, r#"{"metadata": {"name": "a", "namespace": "shop"}, "spec": {"nodeName": "n"}}"#);
    let mut input = Input::default();
    input.read_text("file", "{apiVersion: v1, kind: Pod, metadata: {name: a}}").unwrap();
    inventory.apply(&input, "shop").unwrap();
    assert_eq!(pods(&inventory), ["shop/a"]);
}

#[test]
fn controllers_are_assumed_only_if_the_files_hold_none_of_their_kind() {
    let dump = [owned_pod("a", "n", "ReplicaSet", "web"), owned_pod("b", "n", "DaemonSet", "logs")].concat();
    let web = (Kind::ReplicaSet, ObjectKey::new("default", "web"));
    let Inventory { cluster, notes, .. } = read(&dump);
    assert!(notes.contains(&"These nodes are not in the files, so their pods play no part: n.".to_owned()));
    assert!(cluster.controllers.contains_key(&web));
    assert_eq!(cluster.daemon_sets[&ObjectKey::new("default", "logs")].only_on, None);

    let other = workload("ReplicaSet", "other", "spec: {replicas: 0}");
    assert!(!read(&format!("{dump}\n{other}")).cluster.controllers.contains_key(&web));
}

#[test]
fn a_limit_range_fills_in_requests_and_refuses_what_is_out_of_bounds() {
    let range = "{apiVersion: v1, kind: LimitRange, metadata: {name: r}, spec: {limits: [
        {type: Container, defaultRequest: {cpu: 250m}, min: {cpu: 100m}, max: {cpu: 2, memory: 1Gi}},
        {type: Pod, max: {cpu: 3}}]}}";
    for (containers, expected) in [
        ("{}", Ok((250, 1 << 30))),
        ("{resources: {limits: {cpu: 1}, requests: {memory: 1Mi}}}", Ok((1000, 1 << 20))),
        ("{resources: {requests: {cpu: 50m}}}", Err("a container's cpu is below the minimum")),
        ("{resources: {limits: {cpu: 4}}}", Err("a container's cpu is above the maximum")),
        ("{}, {}", Err("a pod's cpu is above the maximum")),
    ] {
        let spec = format!("spec: {{containers: [{containers}]}}");
        let pod = format!("---\n{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, {spec}}}");
        for object in [pod, workload("Deployment", "a", &format!("spec: {{template: {{{spec}}}}}"))] {
            let Inventory { cluster, notes, .. } = read(&format!("{range}\n{object}"));
            let requests = cluster.pods().next().map(|pod| (pod.class.requests.cpu(), pod.class.requests.memory()));
            assert_eq!(requests, expected.ok(), "{object}");
            assert!(expected.err().is_none_or(|cause| notes[0].contains(cause)), "{notes:?}");
        }
    }
    let elsewhere = workload("Job", "j, namespace: other", "spec: {TEMPLATE}");
    assert_eq!(read(&format!("{range}\n{elsewhere}")).cluster.pods().next().unwrap().class.requests.cpu(), 0);
}
