//! Finds a catalog's columns and rows.

use std::collections::BTreeMap;

use model::document;
use serde::Deserialize;
use serde_json::Value;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// Titles and remarks may stand above the headings.
const MAX_ROWS_ABOVE: usize = 30;
const NOTHING: [&str; 9] = ["", "-", "\u{2013}", "\u{2014}", "na", "n/a", "#n/a", "null", "unavailable"];
/// Words of a heading that give a unit, and not the column's meaning.
const UNITS: &str = "per h hr hour hourly day daily mo month monthly year yearly annual minute second usd eur gbp \
                     gib gb gi mib mb mi count number of in";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Column {
    Name,
    Cpu,
    Memory,
    Price,
    Gpus,
    Pods,
    Zone,
    Arch,
    Max,
    Labels,
}

/// Without units, spaces and capitals. Of two headings for one column, the earlier here wins.
const HEADINGS: [(Column, &[&str]); 10] = [
    (
        Column::Name,
        &["apiname", "instancetype", "machinetype", "servertype", "name", "type", "flavor", "instance", "id"],
    ),
    (Column::Cpu, &["vcpu", "vcpus", "cpu", "cpus", "cores"]),
    (Column::Memory, &["memory", "instancememory", "ram", "mem"]),
    (Column::Price, &["price", "cost", "ondemand", "ondemandprice", "linuxondemandcost", "priceunit", ""]),
    (Column::Gpus, &["gpus", "gpu"]),
    (Column::Pods, &["pods", "maxpods"]),
    (Column::Zone, &["zone", "availabilityzone"]),
    (Column::Arch, &["arch", "architecture"]),
    (Column::Max, &["max"]),
    (Column::Labels, &["labels"]),
];
const REQUIRED: [Column; 4] = [Column::Name, Column::Cpu, Column::Memory, Column::Price];

impl Column {
    pub fn name(self) -> &'static str {
        ["name", "cpu", "memory", "price", "gpus", "pods", "zone", "arch", "max", "labels"][self as usize]
    }
}

pub(super) struct Row {
    pub place: String,
    /// Of a table's row.
    delimiter: Option<u8>,
    cells: BTreeMap<Column, Cell>,
}

pub(super) struct Cell {
    heading: String,
    pub text: String,
}

impl Row {
    fn new(place: String, headings: &[String], columns: &BTreeMap<Column, usize>, texts: &[String]) -> Self {
        let mut cells = BTreeMap::new();
        for (&column, &index) in columns {
            if let Some(text) = texts.get(index).filter(|text| !NOTHING.contains(&text.to_lowercase().as_str())) {
                cells.insert(column, Cell { heading: headings[index].clone(), text: text.clone() });
            }
        }
        Self { place, delimiter: None, cells }
    }

    /// Whether `1.120` could be over a thousand: semicolons go with decimal commas, and a month can cost that much.
    pub fn may_group_with_points(&self) -> bool {
        let says_month =
            |text: &str| words(text).iter().any(|word| ["mo", "month", "monthly"].contains(&word.as_str()));
        let is_monthly =
            self.get(Column::Price).is_some_and(|cell| says_month(&cell.heading) || says_month(&cell.text));
        self.delimiter.is_some_and(|delimiter| delimiter == b';' || is_monthly)
    }

    pub fn get(&self, column: Column) -> Option<&Cell> {
        self.cells.get(&column)
    }
}

impl Cell {
    pub fn heading_has(&self, word: &str) -> bool {
        words(&self.heading).iter().any(|own| own == word)
    }

    pub fn fault(&self, cause: &str) -> String {
        format!("{:?} under {:?}: {cause}", self.text, self.heading)
    }
}

/// In lower case. `pricePerHour` has three, and `GiB` is one.
fn words(heading: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut lower_case_run = 0;
    for sign in heading.chars() {
        if sign.is_uppercase() && lower_case_run >= 2 {
            spaced.push(' ');
        }
        lower_case_run = if sign.is_lowercase() { lower_case_run + 1 } else { 0 };
        spaced.extend(sign.to_lowercase());
    }
    spaced.split(|sign: char| !sign.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// `None` for a heading that says nothing, and an empty text for one that is only a rate, such as `USD/hour`.
fn meaning(heading: &str) -> Option<String> {
    let words = words(heading);
    let meaning: String = words.iter().filter(|word| !UNITS.split(' ').any(|unit| unit == *word)).cloned().collect();
    let is_rate = words.iter().any(|word| ["h", "hr", "hour", "hourly", "month", "monthly"].contains(&word.as_str()));
    (!meaning.is_empty() || is_rate).then_some(meaning)
}

/// The places of the headings that could be each column.
fn candidates(headings: &[String]) -> BTreeMap<Column, Vec<usize>> {
    let meanings: Vec<_> = headings.iter().map(|heading| meaning(heading)).collect();
    let mut found = BTreeMap::new();
    for (column, names) in HEADINGS {
        let places = |name: &&str| (0..headings.len()).filter(|at| meanings[*at].as_deref() == Some(*name)).collect();
        if let Some(places) = names.iter().map(places).find(|places: &Vec<usize>| !places.is_empty()) {
            found.insert(column, places);
        }
    }
    found
}

fn columns(headings: &[String]) -> Result<BTreeMap<Column, usize>, String> {
    let mut columns = BTreeMap::new();
    for (column, mut places) in candidates(headings) {
        let is_monthly = |at: &usize| words(&headings[*at]).iter().any(|word| word.starts_with("mo"));
        if column == Column::Price && !places.iter().all(is_monthly) {
            places.retain(|at| !is_monthly(at));
        }
        if let [one, other, ..] = places[..] {
            return Err(format!(
                "both {:?} and {:?} could be the {}: keep one",
                headings[one],
                headings[other],
                column.name()
            ));
        }
        columns.insert(column, places[0]);
    }
    Ok(columns)
}

struct Record {
    line: u64,
    texts: Vec<String>,
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = Record> {
    let reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    // Text in memory, whose rows may differ in length, cannot fail to be read.
    reader.into_records().flatten().map(|record| Record {
        line: record.position().map_or(0, csv::Position::line),
        texts: record.iter().map(|text| text.trim().trim_matches('"').to_owned()).collect(),
    })
}

pub(super) fn from_csv(text: &str) -> Result<Vec<Row>, String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let lacking = |headings: &[String]| {
        let found = candidates(headings);
        REQUIRED.into_iter().filter(|column| !found.contains_key(column)).map(Column::name).collect::<Vec<_>>()
    };
    let first_rows = DELIMITERS
        .into_iter()
        .flat_map(|delimiter| records(&text, delimiter).take(MAX_ROWS_ABOVE).map(move |record| (delimiter, record)));
    let (delimiter, head) = first_rows.min_by_key(|(_, record)| lacking(&record.texts).len()).ok_or("it is empty")?;
    let headings = &head.texts;
    if !lacking(headings).is_empty() {
        return Err(format!(
            "it needs columns headed name, cpu, memory and price, and lacks {}",
            lacking(headings).join(", ")
        ));
    }
    let columns = columns(headings).map_err(|cause| format!("line {}: {cause}", head.line))?;

    let mut with_units = headings.clone();
    let mut rows = Vec::new();
    for Record { line, texts } in records(&text, delimiter).filter(|record| record.line > head.line) {
        let has_number = texts.iter().any(|text| text.contains(|sign: char| sign.is_ascii_digit()));
        if line == head.line + 1 && !has_number {
            for (heading, unit) in with_units.iter_mut().zip(&texts) {
                *heading = format!("{heading} {unit}").trim_end().to_owned();
            }
            continue;
        }
        let row = Row { delimiter: Some(delimiter), ..Row::new(format!("line {line}"), &with_units, &columns, &texts) };
        let name = row.get(Column::Name).map(|cell| cell.text.to_lowercase()).unwrap_or_default();
        let is_sum = ["total", "totals", "sum", "subtotal", "grand total"].contains(&name.trim_end_matches(':'));
        let is_remark = texts[0].starts_with('#') || texts.iter().filter(|text| !text.is_empty()).count() <= 1;
        if is_sum || is_remark || texts == *headings {
            continue;
        }
        if texts.iter().skip(headings.len()).any(|text| !text.is_empty()) {
            return Err(format!(
                "line {line} has more cells than there are headings: put a number with a comma in quotes"
            ));
        }
        rows.push(row);
    }
    Ok(rows)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "a list under `machineTypes`")]
struct File {
    machine_types: Vec<BTreeMap<String, Value>>,
}

pub(super) fn from_yaml(text: &str) -> Result<Vec<Row>, String> {
    let mut rows = Vec::new();
    for (index, fields) in document::parse::<File>(text)?.machine_types.into_iter().enumerate() {
        let place = format!("machineTypes[{index}]");
        let headings: Vec<String> = fields.keys().cloned().collect();
        let columns = columns(&headings).map_err(|cause| format!("{place}: {cause}"))?;
        if let Some(unknown) = (0..headings.len()).find(|at| !columns.values().any(|used| used == at)) {
            let known = HEADINGS.map(|(column, _)| column.name()).join(", ");
            return Err(format!("{place}: unknown field `{}`, expected one of {known}", headings[unknown]));
        }
        rows.push(Row::new(place, &headings, &columns, &fields.values().map(as_text).collect::<Vec<_>>()));
    }
    Ok(rows)
}

fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Object(labels) => labels.iter().map(|(key, value)| format!("{key}={} ", as_text(value))).collect(),
        other => other.to_string(),
    }
}
