//! A snapshot gives back the cluster that it was taken of.

use manifests::{Input, Inventory};
use model::Kind;

use crate::{apply, pods, refusal};

fn restored(text: &str) -> Inventory {
    let (mut input, mut inventory) = (Input::default(), Inventory::default());
    input.read_text("snapshot", text).unwrap();
    inventory.restore(&input.capture.unwrap());
    inventory
}

#[test]
fn it_holds_every_object_and_no_secret() {
    let mut original = Inventory::keeping_objects();
    let container = r#"{"image": "hunter2", "args": ["hunter2"], "env": [{"name": "KEY", "value": "hunter2"}]}"#;
    let pod = |name: &str, rest: &str| {
        let metadata = format!(r#"{{"name": "{name}", "annotations": {{"last-applied": "hunter2"}}}}"#);
        format!(r#"{{"metadata": {metadata}, "spec": {{"nodeName": "a-1", "containers": [{container}]{rest}}}}}"#)
    };
    original.observe(Kind::Pod, &pod("sound", ""));
    original.observe(Kind::Pod, &pod("flawed", r#", "priority": true"#));
    original.observe(Kind::Node, r#"{"metadata": {"name": "flawed"}, "spec": {"providerID": "x://1", "taints": 3}}"#);
    original.cluster.forbidden.insert(Kind::Namespace);
    apply(&mut original, include_str!("../../../../examples/scenarios/zones.yaml")).unwrap();

    let text = serde_json::to_string(&original.capture()).unwrap();
    assert!(!text.contains("hunter2"), "{text}");
    let mut copy = restored(&text);
    assert_eq!(copy.cluster.flaws.len(), 2);
    assert_eq!(format!("{:#?}", copy.cluster), format!("{:#?}", original.cluster));

    // It knows the default storage class, for manifests that are laid over it.
    apply(&mut copy, "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}}").unwrap();
    assert_eq!(&*copy.cluster.claims.values().next().unwrap().storage.class, "zonal");
    assert_eq!(pods(&copy), pods(&original));
}

#[test]
fn a_newer_version_is_refused() {
    let message = refusal(r#"{"kind": "ClusterAutoscalerSnapshot", "version": 2, "objects": 5}"#);
    assert_eq!(message, "file: the snapshot has version 2; this release reads up to 1");
}
