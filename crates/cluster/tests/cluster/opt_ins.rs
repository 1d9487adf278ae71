//! The writes of `--steer-pods` and `--surge-before-evict`, on a real server that runs no controller.

use cluster::{Api, ApiError, Rollout};
use model::{
    Interner, ObjectKey, Pod,
    decode::{Body, decode_value},
};
use serde_json::{Value, json};
use testbed::{ControlPlane, objects, path_of};

pub async fn need_a_wider_role_and_change_only_what_they_may(plane: &ControlPlane, narrow: &dyn Api) {
    let wide = crate::connect(plane.kubeconfig()).await;
    nominates_only_an_unclaimed_pod(plane, narrow, &wide).await;
    restarts_and_reverts_a_deployment(plane, narrow, &wide).await;
}

fn slim(object: &Value) -> Pod {
    let Some(Body::Pod(pod)) = decode_value(object, &mut Interner::default()).unwrap().body else { panic!("no pod") };
    pod
}

async fn nominates_only_an_unclaimed_pod(plane: &ControlPlane, narrow: &dyn Api, wide: &dyn Api) {
    let nominated = async |pod: &Value| plane.get(&path_of(pod)).await["status"]["nominatedNodeName"].clone();
    let pending = plane.create(&objects::pod("pending", "1", "1Gi")).await;
    assert!(matches!(narrow.nominate(&slim(&pending), "a").await, Err(ApiError::Forbidden(_))));

    let predecessor = Pod { uid: "earlier".into(), ..slim(&pending) };
    assert_eq!(wide.nominate(&predecessor, "a").await, Ok(()));
    assert_eq!(nominated(&pending).await, Value::Null);
    for node in ["a", "b"] {
        assert_eq!(wide.nominate(&slim(&pending), node).await, Ok(()));
        assert_eq!(nominated(&pending).await, "a");
    }

    let bound =
        plane.create(&objects::merged(objects::pod("bound", "1", "1Gi"), json!({"spec": {"nodeName": "z"}}))).await;
    assert_eq!(wide.nominate(&slim(&bound), "a").await, Ok(()));
    assert_eq!(nominated(&bound).await, Value::Null);
}

async fn restarts_and_reverts_a_deployment(plane: &ControlPlane, narrow: &dyn Api, wide: &dyn Api) {
    let limits = |limits| json!({"strategy": {"rollingUpdate": limits}});
    let cases = [
        (json!({}), true),
        (limits(json!({"maxSurge": 1, "maxUnavailable": 0})), true),
        (limits(json!({"maxUnavailable": 1})), false),
        (limits(json!({"maxUnavailable": "100%"})), false),
        (limits(json!({"maxSurge": 0})), false),
        (json!({"strategy": {"type": "Recreate"}}), false),
        (json!({"paused": true}), false),
        (json!({"replicas": 2}), false),
    ];
    let mut paths = Vec::new();
    for (number, (spec, can_surge)) in cases.into_iter().enumerate() {
        let name = format!("single-{number}");
        let manifest = objects::merged(objects::deployment(&name, 1, "1", "1Gi"), json!({"spec": spec}));
        let path = path_of(&plane.create(&manifest).await);
        let at_rest = json!({"status": {"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1}});
        plane.patch(&format!("{path}/status"), &at_rest).await;
        let rollout = wide.edit_rollout(&ObjectKey::new("default", name), &|_| {}).await;
        assert_eq!(rollout, Ok(Some(Rollout { can_surge, restarted_at: None })), "{spec}");
        paths.push(path);
    }

    let owner = json!({"apiVersion": "example.com/v1", "kind": "Shop", "name": "a", "uid": "a", "controller": true});
    plane.patch(&paths[1], &json!({"metadata": {"ownerReferences": [owner]}})).await;
    let owned = wide.edit_rollout(&ObjectKey::new("default", "single-1"), &|_| {}).await;
    assert_eq!(owned, Ok(Some(Rollout { can_surge: false, restarted_at: None })));

    let key = ObjectKey::new("default", "single-0");
    assert!(matches!(narrow.edit_rollout(&key, &|_| {}).await, Err(ApiError::Forbidden(_))));
    let before = plane.get(&paths[0]).await;
    let restarted = wide.edit_rollout(&key, &|rollout| rollout.restarted_at = Some("now".to_owned())).await;
    assert_eq!(restarted, Ok(Some(Rollout { can_surge: false, restarted_at: Some("now".to_owned()) })));
    wide.edit_rollout(&key, &|rollout| rollout.restarted_at = None).await.unwrap();
    assert_eq!(plane.get(&paths[0]).await["spec"], before["spec"]);
}
