use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use cluster::{Client, Scope, Selection, Store, Watches};
use model::{Kind, ObjectKey, well_known::PRIORITY_CONFIG_MAP};
use serde_json::{Value, json};
use testbed::{ControlPlane, Options, PATIENCE, objects, path_of, until, until_equal, until_some};

use crate::{
    narrow_client,
    script::{Reply, Script, list},
};

fn start(client: &Client, scope: &Scope) -> (Arc<Store>, Watches) {
    let store = Arc::new(Store::new(false));
    (store.clone(), Watches::start(client, store, scope))
}

fn start_with_extra(client: &Client, extra: Kind) -> (Arc<Store>, Watches) {
    let store = Arc::new(Store::new(false));
    (store.clone(), Watches::start(client, store, Selection { scope: Scope::default(), extras: vec![extra] }))
}

async fn listed(client: &Client, scope: &Scope) -> (Arc<Store>, Watches) {
    let (store, watches) = start(client, scope);
    assert!(tokio::time::timeout(PATIENCE, watches.listed()).await.is_ok(), "{:?}", store.trouble());
    (store, watches)
}

fn node_names(store: &Store) -> String {
    store.cluster().nodes.keys().cloned().collect::<Vec<_>>().join(" ")
}

fn node(name: &str, version: &str) -> Value {
    json!({"metadata": {"name": name, "resourceVersion": version}})
}

fn event(kind: &str, object: Value) -> Value {
    json!({"type": kind, "object": object})
}

fn parameter(query: &str, name: &str) -> Option<String> {
    query.split('&').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
}

#[tokio::test]
async fn follows_a_real_server_under_a_narrow_role_and_through_an_outage() {
    let mut plane = ControlPlane::start(Options::default()).await;
    let client = narrow_client(&plane).await;
    let priorities = json!({"data": {"priorities": "10: [a]"}});
    let config_map = plane.create(&objects::namespaced("v1", "ConfigMap", PRIORITY_CONFIG_MAP, priorities)).await;
    plane.create(&objects::node("a", "", "4", "8Gi")).await;
    let bound = objects::merged(objects::pod("web", "1", "1Gi"), json!({"spec": {"nodeName": "a"}}));
    plane.create(&bound).await;
    let scope = Scope { priority_namespace: Some("default".into()) };
    let forbidden =
        BTreeSet::from([Kind::Namespace, Kind::CSIDriver, Kind::CSIStorageCapacity, Kind::VolumeAttachment]);

    let mut seen = Vec::new();
    assert_eq!(client.read_cluster(&scope, |kind, _| seen.push(kind), drop).await.unwrap(), forbidden);
    assert_eq!(seen, [Kind::Node, Kind::Pod, Kind::ConfigMap]);

    let (store, _watches) = listed(&client, &scope).await;
    let cluster = store.cluster();
    assert_eq!((cluster.pods_on("a").len(), &cluster.forbidden, cluster.stale.len()), (1, &forbidden, 0));
    assert_eq!(&*cluster.priorities[&ObjectKey::new("default", PRIORITY_CONFIG_MAP)], "10: [a]");

    plane.delete(&path_of(&config_map)).await;
    plane.patch(&format!("{}/status", path_of(&bound)), &json!({"status": {"phase": "Succeeded"}})).await;
    until("the pod that ended gone", async || store.cluster().pods().count() == 0).await;
    let waiting = path_of(&plane.create(&objects::pod("waiting", "1", "1Gi")).await);
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    plane.patch(&format!("{waiting}/status"), &json!({"status": {"conditions": [condition]}})).await;
    until("a waiting pod", async || store.waiting().is_some()).await;

    plane.stop_apiserver();
    until("stale pods and nodes", async || store.cluster().stale.is_superset(&[Kind::Pod, Kind::Node].into())).await;
    assert!(store.trouble().unwrap().contains(&plane.url()));
    assert_eq!(node_names(&store), "a");
    plane.start_apiserver().await;
    plane.delete("/api/v1/nodes/a").await;
    plane.create(&objects::node("b", "", "4", "8Gi")).await;
    let state = async || {
        let cluster = store.cluster();
        (node_names(&store), cluster.stale, cluster.priorities.len(), store.trouble())
    };
    until_equal("recovery", ("b".to_owned(), BTreeSet::new(), 0, None), state).await;
}

#[tokio::test]
async fn an_old_server_has_beta_budgets_whose_empty_selector_matches_nothing() {
    let budget =
        |name, selector| json!({"metadata": {"namespace": "default", "name": name}, "spec": {"selector": selector}});
    let script = Script::start(move |call| match &*call.path {
        "/apis/policy/v1beta1/poddisruptionbudgets" if call.is_watch() => {
            Some(Reply::Events(vec![event("ADDED", budget("later", json!({"matchLabels": {}})))]))
        }
        "/apis/policy/v1beta1/poddisruptionbudgets" => {
            Some(list("1", &[budget("empty", json!({})), budget("web", json!({"matchLabels": {"app": "web"}}))]))
        }
        path if path.starts_with("/apis/policy/v1/") || path.ends_with("capacities") => Some(Reply::Refusal(404)),
        _ => None,
    })
    .await;
    let (store, _watches) = listed(&script.client, &Scope::default()).await;
    let matching = async || store.cluster().budgets.values().map(|b| b.selector.is_some()).collect::<Vec<_>>();
    until_equal("empty, later and web", vec![false, false, true], matching).await;
    assert_eq!((store.cluster().forbidden.len(), store.cluster().stale.len(), store.trouble()), (0, 0, None));
    assert!(script.calls("configmaps").is_empty());

    let mut selectors = Vec::new();
    let visit = |_, json: &str| selectors.push(serde_json::from_str::<Value>(json).unwrap()["spec"]["selector"].take());
    assert!(script.client.read_cluster(&Scope::default(), visit, drop).await.unwrap().is_empty());
    assert_eq!(selectors, [Value::Null, json!({"matchLabels": {"app": "web"}})]);
}

#[tokio::test]
async fn only_a_complete_listing_removes_objects() {
    let mended = Arc::new(AtomicBool::new(false));
    let is_mended = mended.clone();
    let script = Script::start(move |call| {
        let (version, page) = (parameter(&call.query, "resourceVersion"), parameter(&call.query, "continue"));
        let first_page = json!({"metadata": {"resourceVersion": "9", "continue": "x/y"}, "items": [node("c", "9")]});
        (call.path == "/api/v1/nodes").then(|| match (call.is_watch(), version.as_deref(), page.as_deref()) {
            (false, Some("0"), _) => list("5", &[node("a", "1"), node("b", "2")]),
            (true, Some("5"), _) => Reply::Events(vec![event("ERROR", json!({"code": 410}))]),
            (true, ..) => Reply::Events(Vec::new()),
            (false, Some(_), _) => Reply::Text(r#"{"metadata":{"resourceVersion":"9"},"items":["#.into()),
            (false, None, None) => Reply::Json(first_page),
            (false, None, Some("x%2Fy")) if is_mended.load(SeqCst) => list("9", &[node("b", "2")]),
            (false, None, Some(_)) => Reply::Refusal(404),
        })
    })
    .await;
    let (store, _watches) = listed(&script.client, &Scope::default()).await;
    until("several failed listings", async || script.calls("/nodes").len() >= 7).await;
    assert_eq!((node_names(&store), store.cluster().stale), ("a b c".into(), [Kind::Node].into()));
    assert!(store.trouble().unwrap().starts_with("cannot list and watch nodes"));

    mended.store(true, SeqCst);
    let state = async || (node_names(&store), store.cluster().stale.len(), store.trouble());
    until_equal("the new listing", ("b c".into(), 0, None), state).await;
}

#[tokio::test]
async fn a_silent_watch_is_given_up_and_resumed_from_its_bookmark() {
    let script = Script::start(|call| {
        if call.is_probe() {
            return Some(list("9", &[]));
        }
        let events = match parameter(&call.query, "resourceVersion").as_deref() {
            Some("1") => vec![event("ADDED", node("a", "2")), event("BOOKMARK", node("", "7"))],
            Some("7") => vec![event("ADDED", node("b", "8")), event("DELETED", node("a", "9"))],
            _ => Vec::new(),
        };
        (call.path == "/api/v1/nodes" && call.is_watch()).then_some(Reply::Events(events))
    })
    .await;
    let (store, _watches) = listed(&script.client.with_deadline(Duration::from_secs(1)), &Scope::default()).await;
    until("what was missed", async || node_names(&store) == "b" && !store.cluster().stale.contains(&Kind::Node)).await;
    assert_eq!(script.calls("/nodes").iter().filter(|call| !call.is_watch() && !call.is_probe()).count(), 1);
}

#[tokio::test]
async fn a_vital_kind_that_is_refused_is_a_trouble_and_not_empty() {
    for (plural, kind, code, expected) in [
        ("jobs", Kind::Job, 403, "the role needs the permission to list and watch jobs.batch: scripted"),
        ("pods", Kind::Pod, 404, "cannot list and watch pods: scripted"),
        ("namespaces", Kind::Namespace, 500, "cannot list and watch namespaces: scripted"),
    ] {
        let script = Script::start(move |call| call.path.ends_with(plural).then_some(Reply::Refusal(code))).await;
        let (store, watches) = start(&script.client, &Scope::default());
        assert_eq!(until_some("a trouble", async || store.trouble()).await, expected);
        until_equal("the others listed", [kind].into(), async || store.cluster().stale).await;
        assert!(futures::poll!(Box::pin(watches.listed())).is_pending());
        let error = script.client.read_cluster(&Scope::default(), |_, _| (), drop).await.unwrap_err();
        assert_eq!(error.message, expected.replace(" and watch", ""));
    }
}

#[tokio::test]
async fn a_kind_that_was_served_is_not_emptied_by_a_passing_refusal() {
    for (plural, kind, code) in
        [("poddisruptionbudgets", Kind::PodDisruptionBudget, 404), ("namespaces", Kind::Namespace, 403)]
    {
        let mut calls = 0;
        let script = Script::start(move |call| {
            call.path.ends_with(plural).then(|| {
                calls += 1;
                match calls {
                    1 => list("1", &[node("kept", "1")]),
                    2 => Reply::Events(vec![event("ERROR", json!({"code": 410}))]),
                    _ => Reply::Refusal(code),
                }
            })
        })
        .await;
        let (store, _watches) = listed(&script.client, &Scope::default()).await;
        until("a trouble", async || store.trouble().is_some()).await;
        let cluster = store.cluster();
        assert_eq!((cluster.budgets.len() + cluster.namespaces.len(), cluster.stale), (1, [kind].into()));
    }
}

#[tokio::test]
async fn buffers_count_as_last_seen_while_their_watch_is_broken() {
    for code in [404, 500] {
        let mut calls = 0;
        let script = Script::start(move |call| {
            call.path.ends_with("capacitybuffers").then(|| {
                calls += 1;
                match calls {
                    1 => list("1", &[node("kept", "1")]),
                    2 => Reply::Events(vec![event("ERROR", json!({"code": 410}))]),
                    _ => Reply::Refusal(code),
                }
            })
        })
        .await;
        let (store, watches) = start_with_extra(&script.client, Kind::CapacityBuffer);
        watches.listed().await;
        until("a trouble", async || store.trouble_with_extras().is_some()).await;
        let cluster = store.cluster();
        assert_eq!((cluster.buffers.len(), cluster.lagging), (1, [Kind::CapacityBuffer].into()));
        assert_eq!((cluster.stale.len(), store.trouble()), (0, None));
    }
}

#[tokio::test]
async fn the_start_waits_for_quotas_that_fail_to_list_at_first() {
    let mut calls = 0;
    let script = Script::start(move |call| {
        (call.path.ends_with("capacityquotas") && !call.is_watch()).then(|| {
            calls += 1;
            if calls <= 3 { Reply::Refusal(500) } else { list("1", &[node("quota", "1")]) }
        })
    })
    .await;
    let (store, watches) = start_with_extra(&script.client, Kind::CapacityQuota);
    watches.listed().await;
    assert_eq!((store.cluster().quotas.len(), store.trouble_with_extras()), (1, None));
}

#[tokio::test]
async fn one_bad_object_spoils_no_listing() {
    let pod = |name, priority| json!({"metadata": {"name": name}, "spec": {"nodeName": "a", "priority": priority}});
    let pods = [pod("bad", json!("high")), pod("good", json!(1))];
    let script =
        Script::start(move |call| (call.path == "/api/v1/pods" && !call.is_watch()).then(|| list("1", &pods))).await;
    let (store, _watches) = listed(&script.client, &Scope::default()).await;
    let cluster = store.cluster();
    assert_eq!(cluster.pods().map(|pod| &*pod.name).collect::<Vec<_>>(), ["good"]);
    assert_eq!(cluster.flaws[&(Kind::Pod, ObjectKey::new("default", "bad"))].node.as_deref(), Some("a"));
    let error = cluster::Api::pods_on(&script.client, "a").await.unwrap_err().to_string();
    assert!(error.starts_with("pod default/bad cannot be decoded: spec.priority"), "{error}");
}

#[tokio::test]
async fn a_real_server_whose_store_has_gone_back_is_listed_anew() {
    let mut plane = ControlPlane::start(Options::default()).await;
    let client = crate::connect(plane.kubeconfig()).await;
    plane.create(&objects::node("lost", "", "4", "8Gi")).await;
    for number in 0..300 {
        plane.patch("/api/v1/nodes/lost", &json!({"metadata": {"labels": {"n": number.to_string()}}})).await;
    }
    let (store, _watches) = listed(&client, &Scope::default()).await;
    assert_eq!(node_names(&store), "lost");

    plane.restore_empty_backup().await;
    plane.create(&objects::node("restored", "", "4", "8Gi")).await;
    let state = async || (node_names(&store), store.cluster().stale.len());
    until_equal("the restored cluster", ("restored".to_owned(), 0), state).await;
}

#[tokio::test]
async fn a_watch_is_never_resumed_from_the_servers_future() {
    let mut listings = 0;
    let script = Script::start(move |call| {
        if call.path != "/api/v1/nodes" {
            return None;
        }
        Some(match parameter(&call.query, "resourceVersion").as_deref() {
            // The connection breaks once, and the server answers again at once.
            Some("50") if call.is_watch() && listings == 1 => {
                listings += 1;
                Reply::Refusal(502)
            }
            _ if call.is_watch() => Reply::Events(Vec::new()),
            _ if listings == 0 => {
                listings += 1;
                list("50", &[node("lost", "50")])
            }
            _ => list("7", &[node("restored", "7")]),
        })
    })
    .await;
    let (store, _watches) = listed(&script.client, &Scope::default()).await;
    let state = async || (node_names(&store), store.cluster().stale.len());
    until_equal("the restored cluster", ("restored".to_owned(), 0), state).await;
}
