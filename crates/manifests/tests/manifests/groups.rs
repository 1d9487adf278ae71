//! Node groups without a provider.

use manifests::groups::{described, inferred, parse};
use model::{Cluster, Group};

use crate::read;

fn cluster(nodes: &[(&str, &str)]) -> Cluster {
    let size = "{capacity: {cpu: 4, memory: 16374584Ki}}";
    let node = |(name, labels): &(&str, &str)| {
        format!("{{metadata: {{name: {name}, labels: {{{labels}}}}}, status: {size}}},")
    };
    read(&format!("{{apiVersion: v1, kind: NodeList, items: [{}]}}", nodes.iter().map(node).collect::<String>()))
        .cluster
}

fn sizes(groups: &[Group]) -> Vec<(&str, u32)> {
    groups.iter().map(|group| (&*group.id, group.target)).collect()
}

#[test]
fn groups_are_inferred_by_pool_and_split_by_zone() {
    let cluster = cluster(&[
        ("a", "cloud.google.com/gke-nodepool: web, pool: x, topology.kubernetes.io/zone: b"),
        ("b", "cloud.google.com/gke-nodepool: web, topology.kubernetes.io/zone: c"),
        ("c", "pool: db"),
        ("d", "pool: db"),
        ("e", "node.kubernetes.io/instance-type: m5.large"),
        ("f", ""),
        ("g", "pool: db, node-role.kubernetes.io/control-plane: ''"),
    ]);
    let mut notes = Vec::new();
    let groups = inferred(&cluster, &mut notes);
    assert_eq!(sizes(&groups), [("4cpu-16gi", 1), ("db", 2), ("m5.large", 1), ("web-b", 1), ("web-c", 1)]);
    assert!(notes[0].contains("the label cloud.google.com/gke-nodepool, the label pool, their machine types"));
}

#[test]
fn a_selector_picks_nodes_and_labels_the_template() {
    let cluster = cluster(&[("a", "pool: x, tier: '1'"), ("b", "pool: x"), ("c", "")]);
    let mut specs = parse("nodeGroups: [{id: x, nodeSelector: {pool: x}, template: {}}, {id: new, max: '3'}]").unwrap();
    let mut notes = Vec::new();
    assert_eq!(sizes(&described(&mut specs, &cluster, &mut notes).unwrap()), [("x", 2), ("new", 0)]);
    assert_eq!(specs[0].template.as_ref().unwrap().labels.get("pool"), Some("x"));
    assert_eq!(notes, ["These groups give no max, so 1000 is assumed: x."]);

    let mut both = parse("nodeGroups: [{id: x, nodeSelector: {pool: x}}, {id: t, nodeSelector: {tier: 1}}]").unwrap();
    assert_eq!(
        described(&mut both, &cluster, &mut notes).unwrap_err(),
        "the nodeSelectors of x and t both pick node a"
    );
}

#[test]
fn entries_that_make_no_sense_are_refused() {
    for (entries, message) in [
        ("{id: a}, {id: a}", "nodeGroups[1]: the id a is there twice"),
        ("{id: a, min: 3, max: 2}", "nodeGroups[0]: max 2 is below min 3"),
        (
            "{id: a, maxNodeAge: 30s}",
            "nodeGroups[0]: maxNodeAge: nodes would be replaced without end; write at least 1m, or 0s for no limit",
        ),
        ("{id: a, price: -1}", "nodeGroups[0]: -1 is not a price"),
        ("{id: ''}", "nodeGroups[0]: its id is empty"),
    ] {
        assert_eq!(parse(&format!("nodeGroups: [{entries}]")).unwrap_err(), message);
    }
}

#[test]
fn headroom_that_cannot_be_meant_is_refused_by_its_field() {
    let one = "name: a, replicas: 1, requests: {cpu: 1}";
    for (entries, cause) in [
        ("{name: a, requests: {cpu: 1}}".to_owned(), "headroom[0]: it needs replicas or percent"),
        ("{name: a, replicas: 1}".to_owned(), "headroom[0]: requests: "),
        ("{name: a, replicas: 1000000, requests: {cpu: 1}}".to_owned(), "replicas: 1000000 pods are more than"),
        ("{name: a, percent: -1}".to_owned(), "percent: -1 is not between"),
        (format!("{{{one}, percent: 5}}"), "both replicas and percent"),
        (format!("{{{one}}}, {{{one}}}"), "headroom[1]: the name a is there twice"),
        (format!("{{{one}, during: [{{days: Mo-Fr}}]}}"), "headroom[0].during[0].days: "),
        (format!("{{{one}, during: [{{hours: '9-17'}}]}}"), "headroom[0].during[0].hours: "),
        (format!("{{{one}, during: [{{timeZone: Berlin}}]}}"), "is not a time zone"),
        (format!("{{{one}, tolerations: [{{kye: gpu}}]}}"), "headroom[0].tolerations[0]"),
    ] {
        let error = manifests::groups::parse_file(&format!("headroom: [{entries}]")).unwrap_err();
        assert!(error.contains(cause), "{entries}: {error}");
    }
}
