//! The HTML page. The tests that need Chromium run with `cargo test -p report -- --ignored`; they take `chromium` from
//! PATH or `$CHROMIUM`, and leave screenshots in `target/tmp`.

use std::{env, fs, os::unix::fs::MetadataExt, path::Path, process::Command};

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
        .args(["--no-proxy-server", "--window-size=1280,900", "--dump-dom"])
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
        const details = (name) => (open(name), all("aside p").map((it) => it.textContent));
        return [details("general-a").slice(2), details("general-new-1")[0], details("old-7")[1], all(".node").length];
    "#;
    let receiver = ["cpu: 2500m → 3 of 3900m", "memory: 7500Mi → 9000Mi of 15Gi", "Takes shop/cache"];
    assert_eq!(browse("small", &small(), steps), json!([receiver, "cpu: 0 → 3 of 3900m", "cpu: 500m → 0 of 3900m", 8]));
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
    let steps =
        r#"return [document.title, document.images.length, document.body.innerText.split("img src=x").length - 1];"#;
    assert_eq!(browse("hostile", &hostile(), steps), json!(["What the autoscaler would do", 0, 2]));
}
