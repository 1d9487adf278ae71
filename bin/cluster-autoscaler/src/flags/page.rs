//! The reference page, docs/flags.md.

use super::{Effect, Row, rows};

const INTRODUCTION: &str = "\
# Flags

Every flag of the Kubernetes Cluster Autoscaler from 1.20 to 1.36 is accepted. The [commands](commands.md) take the
same flags as the controller. `cluster-autoscaler flags > docs/flags.md` writes this page.

## Syntax

| Topic | Rule |
|---|---|
| Forms | `--name=value` or `--name value`. `_` in a name is the same as `-`. Verbosity is also `-v=4`, `-v 4` or `-v4`. |
| bool | Alone it means true. A value needs `=`: `true`, `false`, `t`, `f`, `1` or `0`. |
| int | A leading `0x`, `0b`, `0o` or `0` sets the base. A negative count is read as 0. |
| duration | Numbers with the units `ns`, `us`, `ms`, `s`, `m` and `h`, as in `1h30m`. It may not be negative. |
| list | Items separated by commas. |
| Repeats | The last value counts. The values of a repeatable flag add up. |
| Other words | The controller ignores a word that belongs to no flag, with a warning. So `--scale-down-enabled false` leaves scale-down on. |
";

pub fn page() -> String {
    let rows: Vec<&Row> = rows().collect();
    let sections = rows.chunk_by(|a, b| a.effect == b.effect).map(section);
    [INTRODUCTION.to_owned()].into_iter().chain(sections).collect::<Vec<_>>().join("\n")
}

fn section(rows: &[&Row]) -> String {
    let (title, preface, column) = match rows[0].effect {
        Effect::Works(section) => (section.title, "", "Meaning"),
        Effect::Always => ("Always on", "What these turn on is always on, whatever their value.\n\n", "What happens"),
        Effect::Missing => ("Not supported", "Any value but the default gets one warning.\n\n", "What happens"),
        Effect::Inert => {
            let names: String = rows.iter().map(|row| format!("- `--{}`\n", row.name())).collect();
            let preface = "These tune other providers, or parts that do not exist here. They are accepted in silence.";
            return format!("## No effect\n\n{preface}\n\n{names}");
        }
    };
    let lines: String = rows.iter().map(|row| line(row)).collect();
    format!("## {title}\n\n{preface}| Flag | Type | Default | {column} |\n|---|---|---|---|\n{lines}")
}

fn line(row: &Row) -> String {
    let value_type = row.value_type.replace('|', " or ");
    let repeats = if row.repeats { ", repeatable" } else { "" };
    let default = if row.default.is_empty() { String::new() } else { format!("`{}`", row.default) };
    format!("| `--{}` | {value_type}{repeats} | {default} |{} |\n", row.name(), row.help)
}
