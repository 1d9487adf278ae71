use cluster::{EventOptions, Events, StatusConfigMap};
use model::{Event, ObjectKey, Subject};
use serde_json::{Value, json};
use testbed::{ControlPlane, Options, path_of, until};

use crate::{
    event_options, narrow_client,
    script::{Reply, Script},
};

const STATUS: &str = "/api/v1/namespaces/kube-system/configmaps/status";

fn event(subject: Subject, reason: &'static str) -> Event {
    Event { subject, warning: false, reason, message: "text".into() }
}

#[tokio::test]
async fn writes_status_and_events_on_a_real_server_under_a_narrow_role() {
    let mut plane = ControlPlane::start(Options::default()).await;
    let client = narrow_client(&plane).await;
    let status = StatusConfigMap::new(&client, "kube-system", "status");
    assert_eq!(status.read().await, Ok(None));
    let writer = status.writer();
    writer.write([("status", "first".to_owned()), ("state", "kept".to_owned())]);
    until("the first status", async || writer.flush().await).await;
    plane.patch(STATUS, &json!({"metadata": {"labels": {"team": "a"}}, "data": {"foreign": "x"}})).await;

    plane.stop_apiserver();
    (0..100).for_each(|number| writer.write([("status", number.to_string())]));
    assert!(!writer.flush().await);
    plane.start_apiserver().await;
    until("the latest status", async || writer.flush().await).await;
    assert_eq!(json!(status.read().await.unwrap()), json!({"status": "99", "state": "kept", "foreign": "x"}));
    let metadata = plane.get(STATUS).await["metadata"].take();
    assert_eq!(metadata["labels"]["team"], "a");
    assert!(metadata["annotations"]["cluster-autoscaler.kubernetes.io/last-updated"].is_string());

    let events = Events::start(&client, event_options());
    let send = async |subject, reason| -> Value {
        events.send(event(subject, reason));
        until("the event written", async || events.flush().await).await;
        let mut found = plane.list(&format!("/api/v1/events?fieldSelector=reason%3D{reason}")).await;
        assert_eq!(found.len(), 1, "{reason}");
        found.remove(0)
    };
    let long_name = format!("{}-{}", "a".repeat(229), "b".repeat(23));
    let pod = send(Subject::Pod { key: ObjectKey::new("default", long_name), uid: "1".into() }, "OfPod").await;
    assert_eq!((&pod["source"]["component"], &pod["type"]), (&json!("cluster-autoscaler"), &json!("Normal")));
    let node = send(Subject::Node { name: "a".into(), uid: "2".into() }, "OfNode").await;
    assert_eq!(node["involvedObject"], json!({"apiVersion": "v1", "kind": "Node", "name": "a", "uid": "2"}));
    assert_eq!(send(Subject::PriorityConfigMap, "OfPriorities").await["metadata"]["namespace"], "kube-system");
    assert_eq!(send(Subject::StatusConfigMap, "OfStatus").await["involvedObject"]["uid"], metadata["uid"]);
    let repeated = send(Subject::StatusConfigMap, "OfStatus").await;
    assert_eq!(repeated["count"], 2);
    plane.delete(&path_of(&testbed::objects::merged(repeated, json!({"apiVersion": "v1", "kind": "Event"})))).await;
    assert_eq!(send(Subject::StatusConfigMap, "OfStatus").await["count"], 3);
    assert_eq!(events.dropped(), 0);
}

#[tokio::test]
async fn an_event_is_tried_again_under_one_name_and_counted_if_refused() {
    let mut codes = [503, 409, 403].into_iter();
    let script = Script::start(move |_| codes.next().map(Reply::Refusal)).await;
    let events = Events::start(&script.client, EventOptions { status_config_map: None, ..event_options() });
    events.send(event(Subject::StatusConfigMap, "Silenced"));
    for name in ["a", "b"] {
        events.send(event(Subject::Node { name: name.into(), uid: "1".into() }, "ScaleDown"));
    }
    until("an empty queue", async || events.flush().await).await;
    let calls = script.calls("");
    assert_eq!((calls.len(), events.dropped()), (3, 1));
    assert_eq!(calls[0].body, calls[1].body);
}
