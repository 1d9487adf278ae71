use std::time::{Duration, Instant};

use cluster::{Api, ApiError, Connection, Permission, RateLimit, StatusConfigMap};
use futures::{future::join_all, poll};
use http::Method;
use model::{Effect, Interner, Kind, Node, Pod, Taint, decode};
use serde_json::json;
use testbed::{ControlPlane, HttpsStub, Options, objects, path_of, until_some};

use crate::{
    connect, narrow_client,
    script::{Reply, Script, list},
};

const GRACE: Duration = Duration::from_secs(7);

#[tokio::test]
async fn acts_on_a_real_server_under_a_narrow_role() {
    let plane = ControlPlane::start(Options::default()).await;
    let client = narrow_client(&plane).await;
    edits_keep_what_they_do_not_know(&plane, &client).await;
    evicts_only_that_very_pod(&plane, &client).await;
    a_webhooks_refusal_is_no_lack_of_permission(&plane, &client).await;
    deletes_only_that_very_node(&plane, &client).await;
    crate::opt_ins::need_a_wider_role_and_change_only_what_they_may(&plane, &client).await;

    let allows = async |verb, resource, name| {
        let permission = Permission { verb, resource, name, namespace: "kube-system", ..Permission::default() };
        client.allows(permission).await.unwrap()
    };
    assert!(allows("create", "pods/eviction", "").await && allows("update", "configmaps", "status").await);
    assert!(!allows("create", "pods", "").await && !allows("update", "configmaps", "other").await);
    for name in ["absent", "", "a/b", "a?watch=1"] {
        assert!(!matches!(client.object(Kind::Node, "", name).await, Ok(Some(_))), "{name}");
    }
}

async fn edits_keep_what_they_do_not_know(plane: &ControlPlane, client: &dyn Api) {
    let foreign = json!({"key": "theirs", "effect": "NoExecute", "timeAdded": "2025-01-01T00:00:00Z"});
    let spec = json!({"spec": {"podCIDR": "10.0.0.0/24", "taints": [foreign]}});
    let created = plane.create(&objects::merged(objects::node("a", "x://1", "4", "8Gi"), spec)).await;
    client.edit_node("a", &|_| ()).await.unwrap().unwrap();
    assert_eq!(plane.get("/api/v1/nodes/a").await, created);
    assert_eq!(client.edit_node("absent", &|_| ()).await, Ok(None));

    let racing = (0..4).map(async |number| {
        let edit = |node: &mut Node| {
            node.taints.insert(0, Taint::new(format!("ours-{number}"), "1", Effect::NoSchedule));
            node.annotations.insert(format!("note-{number}"), "yes");
            node.unschedulable = true;
        };
        assert!(client.edit_node("a", &edit).await.unwrap().unwrap().unschedulable);
    });
    join_all(racing).await;
    let stored = plane.get("/api/v1/nodes/a").await;
    assert_eq!((&stored["spec"]["taints"][4], &stored["spec"]["podCIDR"]), (&foreign, &json!("10.0.0.0/24")));
    assert_eq!(stored["metadata"]["annotations"].as_object().unwrap().len(), 4);

    let undo = |node: &mut Node| {
        node.taints.retain(|taint| &*taint.key == "theirs");
        node.unschedulable = false;
    };
    client.edit_node("a", &undo).await.unwrap();
    assert_eq!(plane.get("/api/v1/nodes/a").await["spec"], created["spec"]);
}

async fn evicts_only_that_very_pod(plane: &ControlPlane, client: &dyn Api) {
    let manifest = objects::merged(objects::pod("web", "1", "1Gi"), json!({"spec": {"nodeName": "a"}}));
    let path = path_of(&manifest);
    let run = async || {
        plane.create(&manifest).await;
        let status = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        plane.patch(&format!("{path}/status"), &status).await;
        client.pods_on("a").await.unwrap().remove(0)
    };
    let first = run().await;
    assert_eq!(client.pods_on("b").await, Ok(Vec::new()));

    let budget = path_of(&plane.create(&objects::budget("web", 1)).await);
    let status =
        json!({"status": {"observedGeneration": 1, "disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1}});
    plane.patch(&format!("{budget}/status"), &status).await;
    let refusal = client.evict(&first, GRACE).await;
    assert!(matches!(&refusal, Err(ApiError::Failed(text)) if text.contains("disruption budget web")), "{refusal:?}");

    plane.delete(&format!("{path}?gracePeriodSeconds=0")).await;
    assert_eq!(client.evict(&first, GRACE).await, Ok(()));
    let second = run().await;
    assert_eq!(client.evict(&first, GRACE).await, Ok(()));
    plane.delete(&budget).await;
    assert_eq!(client.evict(&first, GRACE).await, Ok(()));
    assert!(plane.get(&path).await["metadata"]["deletionTimestamp"].is_null());

    assert_eq!(client.evict(&second, GRACE).await, Ok(()));
    assert_eq!(plane.get(&path).await["metadata"]["deletionGracePeriodSeconds"], 7);
}

/// A drain gives up at once on [`ApiError::Forbidden`], and asks again on anything else.
async fn a_webhooks_refusal_is_no_lack_of_permission(plane: &ControlPlane, client: &dyn Api) {
    let webhook = HttpsStub::start(|_, body| {
        let review: serde_json::Value = serde_json::from_str(body).unwrap();
        let status = json!({"code": 403, "message": "the replica is still catching up"});
        let response = json!({"uid": review["request"]["uid"], "allowed": false, "status": status});
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    })
    .await;
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]});
    let hooks = json!({"webhooks": [{
        "name": "guard.example.invalid",
        "clientConfig": {"url": webhook.url, "caBundle": webhook.ca_bundle()},
        "rules": [rule],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }]});
    let kind = "ValidatingWebhookConfiguration";
    plane.create(&objects::cluster_wide("admissionregistration.k8s.io/v1", kind, "guard", hooks)).await;

    // The pod is ending already, so evictions change nothing until the webhook is in force.
    let pod = client.pods_on("a").await.unwrap().remove(0);
    let refusal = until_some("a refusal", async || client.evict(&pod, GRACE).await.err()).await;
    assert!(matches!(&refusal, ApiError::Failed(text) if text.contains("still catching up")), "{refusal:?}");
}

async fn deletes_only_that_very_node(plane: &ControlPlane, narrow: &dyn Api) {
    let admin = connect(plane.kubeconfig()).await;
    let first = narrow.nodes().await.unwrap().remove(0);
    assert!(matches!(narrow.delete_node(&first).await, Err(ApiError::Forbidden(_))));
    assert!(admin.delete_node(&Node::default()).await.is_err());
    for _ in 0..2 {
        assert_eq!(admin.delete_node(&first).await, Ok(()));
    }
    plane.create(&objects::node("a", "x://2", "4", "8Gi")).await;
    assert_eq!(admin.delete_node(&first).await, Ok(()));
    assert_eq!(plane.nodes().await.len(), 1);
}

fn pod() -> Pod {
    let json = r#"{"metadata": {"name": "web", "uid": "1"}}"#;
    let Some(decode::Body::Pod(pod)) = decode::decode(Kind::Pod, json, &mut Interner::default()).body else { panic!() };
    pod
}

#[tokio::test]
async fn an_old_server_is_asked_to_evict_in_beta() {
    let script = Script::start(|call| (call.body["apiVersion"] == "policy/v1").then_some(Reply::Refusal(400))).await;
    for _ in 0..2 {
        script.client.evict(&pod(), GRACE).await.unwrap();
    }
    let versions: Vec<_> = script.calls("/eviction").iter().map(|call| call.body["apiVersion"].clone()).collect();
    assert_eq!(versions, ["policy/v1", "policy/v1beta1", "policy/v1beta1"]);
}

#[tokio::test]
async fn a_refused_eviction_of_a_pod_that_is_still_there_fails_at_once() {
    for code in [404, 409, 429, 503] {
        let script = Script::start(move |call| {
            Some(if call.method == Method::GET {
                Reply::Json(json!({"metadata": {"uid": "1"}}))
            } else {
                Reply::Refusal(code)
            })
        })
        .await;
        let expected = ApiError::Failed("cannot evict pod default/web: scripted".into());
        assert_eq!(script.client.evict(&pod(), GRACE).await, Err(expected));
        assert_eq!(script.calls("/eviction").len(), 1);
    }
}

#[tokio::test]
async fn an_answer_that_stalls_or_is_no_object_is_an_error() {
    let script = Script::start(|call| {
        Some(if call.path.ends_with("page") { Reply::Text("<html>".into()) } else { Reply::Events(Vec::new()) })
    })
    .await;
    let error = script.client.edit_node("page", &|_| ()).await.unwrap_err().to_string();
    assert!(error.ends_with("is not a Kubernetes object"), "{error}");
    let hasty = script.client.with_deadline(Duration::from_millis(100));
    for error in [hasty.edit_node("a", &|_| ()).await.unwrap_err(), hasty.nodes().await.unwrap_err()] {
        assert!(error.to_string().ends_with("did not answer in time"), "{error}");
    }
}

#[tokio::test]
async fn the_rate_limit_holds_calls_back_but_not_the_status() {
    let script = Script::start(|_| None).await;
    let limited = async |per_second, burst| {
        let rate_limit = Some(RateLimit { per_second, burst });
        Connection { url: Some(script.url.clone()), rate_limit, ..Connection::default() }.connect().await.unwrap()
    };
    let (client, began) = (limited(10.0, 1).await, Instant::now());
    join_all((0..4).map(|_| client.nodes())).await;
    assert!(began.elapsed() >= Duration::from_millis(300));

    let client = limited(0.001, 2).await;
    join_all((0..2).map(|_| client.nodes())).await;
    let mut third = client.nodes();
    assert!(poll!(&mut third).is_pending());
    StatusConfigMap::new(&client, "default", "status").read().await.unwrap();
    assert!(poll!(&mut third).is_pending());
    assert_eq!(script.calls("/nodes").len(), 6);
}

#[tokio::test]
async fn a_large_cluster_is_asked_for_a_cache_as_new_as_the_present() {
    for (pods, cache_is_behind, expected) in [(10, false, "latest"), (9000, false, "cached"), (9000, true, "latest")] {
        let one = |name| list("77", &[json!({"metadata": {"name": name}, "spec": {"nodeName": "a"}})]);
        let script = Script::start(move |call| {
            Some(match call.query.rsplit('&').next()? {
                "limit=1" => Reply::Json(json!({"metadata": {"resourceVersion": "77", "remainingItemCount": pods}})),
                "resourceVersion=77" if cache_is_behind => Reply::Refusal(504),
                "resourceVersion=77" => one("cached"),
                _ => one("latest"),
            })
        })
        .await;
        let found = script.client.pods_on("a").await.unwrap();
        assert_eq!(found.iter().map(|pod| &*pod.name).collect::<Vec<_>>(), [expected]);
    }
}

#[tokio::test]
async fn a_server_that_asks_for_a_pause_gets_it() {
    for code in [429, 503] {
        let mut refusals = 0..1;
        let come_back = move |_| Reply::ComeBack { code, seconds: 1, causes: json!([]) };
        let script = Script::start(move |_| refusals.next().map(come_back)).await;
        let began = Instant::now();
        assert_eq!(script.client.nodes().await, Ok(Vec::new()));
        assert!(began.elapsed() >= Duration::from_secs(1));
        assert_eq!(script.calls("/nodes").len(), 2);
    }
}

#[tokio::test]
async fn a_write_is_repeated_only_if_it_was_throttled_and_not_without_end() {
    let budget = json!([{"reason": "DisruptionBudget"}]);
    for (code, seconds, causes, requests) in
        [(429, 0, json!([]), 11), (429, 3600, json!([]), 1), (429, 0, budget, 1), (500, 0, json!([]), 1)]
    {
        let script = Script::start(move |_| Some(Reply::ComeBack { code, seconds, causes: causes.clone() })).await;
        let client = script.client.with_deadline(Duration::from_secs(2));
        assert_eq!(client.create("/things", &json!({})).await.unwrap_err().code, Some(code));
        assert_eq!(script.calls("/things").len(), requests, "{code} after {seconds} s");
    }
}
