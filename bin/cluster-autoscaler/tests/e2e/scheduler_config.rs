//! `--scheduler-config-file`, with a real scheduler that has the same profile.

use provider_testkit::in_memory::group;
use serde_json::json;
use testbed::{Options, objects};

use crate::{
    externalgrpc::Scene,
    harness::{path_flag, run, with_defaults},
};

#[tokio::test]
async fn the_controller_and_a_snapshot_follow_the_added_affinity() {
    let terms = json!([{"matchExpressions": [{"key": "tier", "operator": "Exists"}]}]);
    let args =
        json!({"addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    let profiles = json!({"profiles": [{"pluginConfig": [{"name": "NodeAffinity", "args": args}]}]});
    let mut selected = group("b", 0, 9);
    selected.template.as_mut().unwrap().labels.insert("tier", "web");
    let options = Options { scheduler_config: Some(profiles), ..Options::full() };
    let scene = Scene::start_with(options, [group("a", 0, 9), selected]).await;
    let plane = &scene.plane;
    let config = path_flag("scheduler-config-file", &plane.folder().join("scheduler.json"));
    let _autoscaler = scene.autoscaler(&[&config]);
    plane.create(&objects::deployment("web", 1, "3", "1Gi")).await;
    scene.settles(1, 1).await;
    assert_eq!(scene.cloud.writes().len(), 1, "{:?}", scene.cloud.writes());

    // The snapshot takes the profile from the running controller.
    let snapshot =
        run(&[vec!["snapshot".to_owned()], with_defaults(&["--v=0"], &scene.flags)].concat(), &[]).await.json();
    let snapshot = path_flag("filename", &plane.write("snapshot.json", snapshot.to_string()));
    let more = path_flag("filename", &plane.write("more.json", objects::deployment("more", 1, "3", "1Gi").to_string()));
    let plan = run(&["simulate", "-o", "json", &snapshot, &more], &[]).await.json();
    assert_eq!(plan["scaleUp"][0]["group"], "b", "{plan:#}");

    let wrong = path_flag("scheduler-config-file", &plane.write("wrong.yaml", "kind: Pod"));
    let complaint = run(&["simulate", &snapshot, &wrong], &[]).await.stderr;
    assert!(complaint.contains("wrong.yaml: kind"), "{complaint}");
}
