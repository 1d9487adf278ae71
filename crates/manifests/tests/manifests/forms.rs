//! The forms that input comes in, and its limits.

use std::{fs, path::Path};

use manifests::{Input, Inventory, MAX_INPUT_BYTES};

use crate::{pods, read, refusal};

const POD: &str = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{"resources": {"requests": {"cpu": "500m"}}}]}}"#;
const BLOCK: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\nspec:\n  containers:\n  - resources:\n      requests:\n        cpu: 0.5\n";

fn read_path(path: &Path) -> Result<Inventory, String> {
    let (mut input, mut inventory) = (Input::default(), Inventory::default());
    input.read_path(path).and_then(|()| inventory.apply(&input, "default")).map_err(|error| error.to_string())?;
    Ok(inventory)
}

#[test]
fn every_form_gives_the_same_pod() {
    let bare = POD.replace(r#""apiVersion": "v1", "kind": "Pod", "#, "");
    let logs = "==== START logs for container c of pod default/a ====\n{\"kind\": \"Pod\"\n---\nno end of line==== END logs for container c of pod default/a ====\n";
    let forms = [
        BLOCK.to_owned(),
        BLOCK.replace('\n', "\r\n"),
        format!("# A comment\n---\n{BLOCK}---\n{BLOCK}").replace('\n', "\r"),
        format!("%YAML 1.2\n---\n# Source: chart/templates/empty.yaml\n---\n\n--- # a comment\n{BLOCK}...\n---\nnull\n---"),
        format!("apiVersion: v1\nitems:\n- {POD}\nkind: List\n"),
        format!("---\n{POD}\n---\n{POD}\n"),
        format!("{POD}{POD}\n"),
        format!("[{POD}]"),
        format!("# A comment\n{POD}"),
        POD.replace("}]", "},]"),
        format!(r#"{{"kind": "EventList", "apiVersion": "v1", "items": null}} {{"kind": "PodList", "apiVersion": "v1", "items": [{bare}]}}{}{logs}"#, '\n'),
        "kind: Pod\napiVersion: v1\nmetadata: {name: a, annotations: &base {cpu: 500m}}\nspec: {containers: [{resources: {limits: {<<: *base}}}]}".to_owned(),
    ];
    let clean = read(POD).cluster.unbound_pods;
    assert_eq!(clean.values().next().unwrap().class.requests.cpu(), 500);
    for form in forms {
        let inventory = read(&form);
        assert_eq!((inventory.cluster.unbound_pods, inventory.notes), (clean.clone(), vec![]), "{form}");
    }
}

#[test]
fn a_folder_is_read_whole_as_windows_saves_it() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
    };
    assert!(read_path(folder.path()).err().unwrap().ends_with("the folder has no .json, .yaml or .yml file"));
    write("a.json", format!("\u{feff}{POD}").as_bytes());
    let utf16 = format!("\u{feff}{}", BLOCK.replace("name: a", "name: b"));
    write("deep/er/b.YML", &utf16.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    write("deep/logs.txt", b"\xff");
    write(".git/c.yaml", b"{");
    write("values.yaml", b"replicas: 3");
    write("others.yaml", b"{apiVersion: v1, kind: Service}\n---\n{apiVersion: v1, kind: Deployment}");

    let inventory = read_path(folder.path()).unwrap();
    assert_eq!(pods(&inventory), ["default/a", "default/b"]);
    assert!(inventory.notes[0].ends_with("no part: Deployment (v1).") && inventory.notes[1].contains("values.yaml"));
    assert!(read_path(&folder.path().join("values.yaml")).err().unwrap().contains("it has no `kind`"));
}

#[test]
fn an_error_names_the_file_the_place_and_the_cause() {
    let cases = [
        (BLOCK.replace("0.5", "2GB"), "file: Pod default/a: spec.containers[0].resources.requests.cpu: \"2GB\" is not"),
        (format!("{BLOCK}---\na: 1\n b: 2\n"), "line 12"),
        (format!("{BLOCK}---\n{}", &POD[..40]), "not valid JSON: EOF while parsing a string at line 11"),
        (format!("{POD}\n\n{{\"kind\": \"Pod\"}}"), "the document at line 3: the Pod has no `apiVersion`"),
        ("{kind: List, items: [{kind: 3}]}".to_owned(), "items[0]: kind: invalid type"),
        ("{apiVersion: v1, kind: Pod}".to_owned(), "metadata.name is missing"),
        (format!("{BLOCK}---\nnodeGroups:\n- id: a\n  prize: 3\n"), "did you mean `price`?"),
        ("# Nothing\n---\n".to_owned(), "it holds no document"),
        ("nodegroups: []".to_owned(), "is not a list of `nodeGroups`"),
        ("NAME   READY   STATUS\nweb    1/1     Running\n".to_owned(), "expected an object in YAML or JSON at line 1"),
    ];
    for (text, expected) in cases {
        let message = refusal(&text);
        assert!(message.starts_with("file: ") && message.contains(expected), "{message}");
    }
}

#[test]
fn a_stored_object_that_cannot_be_decoded_stops_nothing() {
    let stored = POD.replace(r#""name": "a""#, r#""name": "b", "resourceVersion": "7""#).replace("500m", "lots");
    let inventory = read(&format!("{stored}{POD}"));
    assert_eq!(pods(&inventory), ["default/a"]);
    assert!(inventory.flaws()[0].starts_with("Pod default/b cannot be decoded: spec.containers[0]"));
}

#[test]
fn input_past_a_limit_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_INPUT_BYTES + 1).unwrap();
    assert!(read_path(file.path()).err().unwrap().ends_with("the input is over the limit of 4 GiB"));

    let nested = |open: &str, close: &str| format!("{}{POD}{}", open.repeat(100_000), close.repeat(100_000));
    assert!(refusal(&nested(r#"{"kind": "List", "items": ["#, "]}")).contains("nested more than 8 deep"));
    assert!(refusal(&nested("{a: ", "}")).contains("line 1"));

    let doubling: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    assert!(refusal(&format!("{BLOCK}a0: &a0 x\n{doubling}")).contains("line"));

    let huge =
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {replicas: 2000000000, template: {}}}";
    assert!(refusal(huge).ends_with("more than the limit of 500000 pods"));
}

#[test]
fn yaml_is_read_as_kubectl_reads_it() {
    let pod = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: 8123e456\n  labels: {commit: 8123e456, a: x, a: y, 9000: no}\n\
               spec:\n  hostNetwork: yes\n  priority: 010\n  containers: [{ports: [{containerPort: 8e1}]}]\n";
    let others = "{apiVersion: v1, kind: ConfigMap, data: {9000: a, ~: 1e999, b: !!binary /w==}}\n---\n\
                  {apiVersion: x.io/v1, kind: Chart, spec: {name: {a: [b]}, labels: {a: {b: c}}}}";
    let list = format!("apiVersion: v1\nitems:\n- {}\nkind: List\n", pod.replace('\n', "\n  "));
    for text in [pod, &list] {
        let cluster = read(&format!("{text}---\n{others}")).cluster;
        let pod = cluster.pods().next().unwrap();
        assert_eq!(pod.class.labels.pairs().collect::<Vec<_>>(), [("9000", "no"), ("a", "y"), ("commit", "8123e456")]);
        assert_eq!((&*pod.name, pod.class.priority, pod.class.ports[0].port), ("8123e456", 8, 80));
    }
    assert!(read(&BLOCK.repeat(2)).notes[0].contains("as if a `---` were missing"));
}

#[test]
fn a_list_that_is_too_large_to_hold_reads_like_a_small_one() {
    let padding = format!("{}\n", " ".repeat(1 << 20)).repeat(17);
    let bare = POD.replace(r#""apiVersion": "v1", "kind": "Pod", "#, "");
    let json = format!(
        r#"{{"apiVersion": "v1", "items": [{bare},{padding}{}], "kind": "PodList"}}"#,
        POD.replace("\"a\"", "\"b\"")
    );
    assert_eq!(
        pods(&read(&format!("{json}\n---\n{}", BLOCK.replace("name: a", "name: c")))),
        ["default/a", "default/b", "default/c"]
    );
    assert!(refusal(&format!("\n---\n{}", &json[..json.len() - 1])).contains("EOF while parsing an object at line 20"));
}

#[test]
fn what_would_pass_in_silence_gets_a_note() {
    let ray =
        "{apiVersion: ray.io/v1, kind: RayCluster, metadata: {name: r}, spec: {workerGroupSpecs: [{replicas: 2}]}}";
    let notes = read(&format!("{}---\n{ray}", BLOCK.replace("requests", "request"))).notes;
    assert_eq!(notes[0], "These objects probably make pods, which are not simulated: RayCluster r.");
    assert!(
        notes[1].ends_with("spec.containers.resources.request (did you mean `requests`?) of Pod default/a."),
        "{notes:?}"
    );
    assert!(read(&BLOCK.replace("cpu", "Memory")).notes[0].contains("did you mean `memory`?"));
}
