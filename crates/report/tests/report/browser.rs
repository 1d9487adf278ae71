//! The HTML page. The tests that need Chromium run with `cargo test -p report -- --ignored`; they take `chromium` from
//! PATH or `$CHROMIUM`, and leave screenshots in `target/tmp`.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    os::unix::fs::MetadataExt,
    path::Path,
    process::Command,
};

use planner::{NoScaleUp, Skip};
use serde_json::{Value, json};

use crate::sample::*;

const HOSTILE: &str = r#"</script><img src=x onerror="document.title='run'"><!--<script>"#;

fn hostile() -> Sample {
    let mut sample = small();
    sample.plan.groups[1].id = HOSTILE.into();
    sample.plan.unschedulable[0].reasons[0].why = NoScaleUp::Skipped(Skip::Unreadable { error: HOSTILE.into() });
    sample
}

/// Opens the page, runs `steps` as the body of a function, and returns what that returns.
fn browse(name: &str, sample: &Sample, steps: &str) -> Value {
    browse_at(1280, name, sample, steps)
}

fn browse_at(width: u32, name: &str, sample: &Sample, steps: &str) -> Value {
    let driver = format!(
        r#"<script>{{
            const all = (selector) => [...document.querySelectorAll(selector)].filter((it) => it.checkVisibility());
            const press = (start) => all("nav button").find((it) => it.textContent.startsWith(start)).click();
            const find = (value) => Object.assign(all("input")[0], {{ value }}).dispatchEvent(new Event("input"));
            const result = JSON.stringify((() => {{ {steps} }})());
            document.body.dataset.result = result.replaceAll('"', "'");
        }}</script></body>"#
    );
    let folder = tempfile::tempdir().expect("a temporary folder");
    let page = folder.path().join("page.html");
    fs::write(&page, sample.simulation().html().replace("</body>", &driver)).expect("the page is written");
    let is_root = fs::metadata(&page).expect("the page exists").uid() == 0;
    let screenshot = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.png"));
    let output = Command::new(env::var_os("CHROMIUM").unwrap_or("chromium".into()))
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"])
        .args(["--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"])
        .args(["--no-proxy-server", &format!("--window-size={width},900"), "--dump-dom"])
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
        .arg(format!("--screenshot={}", screenshot.display()))
        .arg(&page)
        .output()
        .expect("this test needs Chromium: put `chromium` on PATH, or name it in $CHROMIUM");
    let dom = String::from_utf8_lossy(&output.stdout);
    let result = dom.split_once("data-result=\"").and_then(|(_, rest)| rest.split_once('"'));
    let (result, _) = result.unwrap_or_else(|| panic!("the steps failed: {}", String::from_utf8_lossy(&output.stderr)));
    serde_json::from_str(&result.replace('\'', "\"")).expect("the result is JSON")
}

#[test]
fn users_text_adds_no_markup_and_the_page_loads_nothing() {
    let (plain, hostile) = (small().simulation().html(), hostile().simulation().html());
    assert_eq!(plain.matches('<').count(), hostile.matches('<').count());
    assert!(hostile.contains("onerror") && plain.contains("default-src 'none'") && !plain.contains("://"));
}

#[test]
#[ignore = "needs Chromium"]
fn a_node_shows_its_load_before_and_after() {
    let steps = r#"
        const open = (name) => all(".node").find((it) => it.title.startsWith(name)).click();
        const details = (name) => (open(name), all("aside p, aside li").map((it) => it.textContent));
        const moves = details("old-7").filter((line) => line.startsWith("shop/cache"));
        return [details("general-a").slice(2, 5), details("general-new-1")[0], details("old-7")[1], moves, all(".node").length];
    "#;
    let receiver = ["cpu: 2500m → 3 of 3900m", "memory: 7500Mi → 9000Mi of 15Gi", "shop/cache"];
    let expected = json!([receiver, "cpu: 0 → 3 of 3900m", "cpu: 500m → 0 of 3900m", ["shop/cache → general-a"], 8]);
    assert_eq!(browse("small", &small(), steps), expected);
}

#[test]
#[ignore = "needs Chromium"]
fn every_pod_is_found_first_by_its_name_with_only_its_nodes() {
    for sample in [small(), large(40, 3)] {
        let simulation = sample.simulation();
        let plan: Value = serde_json::from_str(&simulation.json()).unwrap();
        let mut nodes_of = BTreeMap::<String, BTreeSet<&str>>::new();
        for (node, pods) in simulation.snapshot.cluster.bound_pods.iter() {
            nodes_of.extend(pods.iter().map(|pod| (pod.key().to_string(), BTreeSet::from([&**node]))));
        }
        let moves = plan["scaleDown"].as_array().unwrap().iter().map(|removal| &removal["moves"]);
        for list in moves.chain([&plan["placements"], &plan["unschedulable"], &plan["ignored"]]) {
            for entry in list.as_array().unwrap() {
                nodes_of.entry(entry["pod"].as_str().unwrap().to_owned()).or_default().extend(entry["node"].as_str());
            }
        }
        let steps = format!(
            r#"const word = (text) => text.split(" ")[0];
            const look = (pod) => [word(all(".pod")[0].textContent), word(all("aside h2")[0].textContent), all(".node").map((it) => word(it.title)).sort()];
            return {}.map((pod) => (find(pod), look(pod)));"#,
            json!(nodes_of.keys().collect::<Vec<_>>())
        );
        let expected: Vec<_> = nodes_of.iter().map(|(pod, nodes)| json!([pod, pod, nodes])).collect();
        assert_eq!(browse("search", &sample, &steps), json!(expected));
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_details_cover_nothing_in_a_narrow_window_and_empty_groups_are_folded() {
    let steps = r#"
        const covered = () => all(".node, .pod").filter((it) => {
            const [a, b] = [it, all("aside")[0]].map((box) => box.getBoundingClientRect());
            return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
        });
        const counts = all(".node").map((tile) => (tile.click(), covered().length));
        const folded = [all("summary")[0].textContent, all("details section").length];
        find("cache");
        return [Math.max(...counts, covered().length), folded];
    "#;
    assert_eq!(browse_at(500, "narrow", &small(), steps), json!([0, ["1 empty group", 0]]));
}

#[test]
#[ignore = "needs Chromium"]
fn a_thousand_nodes_can_be_filtered_and_searched() {
    let steps = r#"
        const counts = [all(".node").length];
        press("cannot go"); counts.push(all(".node").length);
        find("JOB-49 is"); counts.push(all(".node").length);
        press("cannot go"); find("no such"); counts.push(all(".node").length);
        find("");
        return [counts, document.documentElement.scrollHeight < 3000, document.documentElement.scrollWidth <= innerWidth];
    "#;
    assert_eq!(browse("large", &large(1000, 30), steps), json!([[1000, 21, 1, 0], true, true]));
}

#[test]
#[ignore = "needs Chromium"]
fn users_text_stays_text() {
    let steps = r#"all("summary")[0].click();
        return [document.title, document.images.length, document.body.innerText.split("img src=x").length - 1];"#;
    assert_eq!(browse("hostile", &hostile(), steps), json!(["What the autoscaler would do", 0, 2]));
}
