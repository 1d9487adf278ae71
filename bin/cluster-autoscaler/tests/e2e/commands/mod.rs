//! The command line, and the commands.

mod answers;
mod flags;
mod live;
mod offline;
mod replay;
mod what_if;

use serde_json::Value;

use crate::harness::{Finished, run};

/// Runs a command line whose words hold no spaces. `ROOT` stands for the repository.
async fn run_line(line: &str, env: &[(&str, &str)]) -> Finished {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    run(&line.split_whitespace().map(|word| word.replace("ROOT", root)).collect::<Vec<_>>(), env).await
}

/// The output of a command that must succeed.
async fn output(line: &str) -> String {
    let finished = run_line(line, &[]).await;
    assert_eq!(finished.code, Some(0), "{line}: {finished:#?}");
    finished.stdout
}

async fn json(line: &str) -> Value {
    run_line(&format!("{line} -o json"), &[]).await.json()
}

/// Asserts that a command ends with this code, and with a message that holds this text.
async fn fails(line: &str, code: i32, message: &str) {
    let finished = run_line(line, &[]).await;
    assert!(finished.code == Some(code) && finished.stderr.contains(message), "{line}: {finished:#?}");
    assert_eq!(finished.stdout, "", "{line}");
}

/// Some fields of each entry of a list, joined by spaces.
fn fields(list: &Value, names: &[&str]) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let entries = list.as_array().unwrap_or_else(|| panic!("{list} is not a list")).iter();
    entries.map(|entry| names.iter().map(|name| text(&entry[name])).collect::<Vec<_>>().join(" ")).collect()
}

fn purchases(plan: &Value) -> Vec<String> {
    fields(&plan["scaleUp"], &["group", "from", "to"])
}
