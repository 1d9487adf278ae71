//! Machine types with prices, from a spreadsheet or from YAML.

mod numbers;
mod table;

use std::{collections::BTreeSet, fs::File, io::Read, path::Path};

use model::{
    GroupSpec, Labels, Resources, TemplateSpec,
    document::{self, MAX_CONFIG_BYTES},
    well_known::{ARCH, CPU, INSTANCE_TYPE, MEMORY, NVIDIA_GPU, OS, PODS, ZONE},
};
use numbers::Numbers;
use table::{Cell, Column, Row};

use crate::{Error, some_of};

/// The most rows of a catalog.
pub const MAX_MACHINE_TYPES: usize = 5_000;
const KUBELET_MAX_PODS: i64 = 110;
const GIB: f64 = (1u64 << 30) as f64;
const HOURS_A_MONTH: f64 = 730.0;
/// No machine has this much, so a bare number that says so was not meant in GiB.
const MAX_GIB_PER_CPU: f64 = 200.0;

/// Each type as the group that it would make.
#[derive(Debug, Default, PartialEq)]
pub struct Catalog {
    pub types: Vec<GroupSpec>,
    pub notes: Vec<String>,
}

impl Catalog {
    /// A file is a table, unless its name ends in `.yaml`, `.yml` or `.json`.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_CONFIG_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|error| Error::at(path.display(), error))? as u64 > MAX_CONFIG_BYTES {
            return Err(Error::at(
                path.display(),
                format_args!("it is over the limit of {} MiB", MAX_CONFIG_BYTES >> 20),
            ));
        }
        let read_rows = if crate::input::has_manifest_extension(path) { table::from_yaml } else { table::from_csv };
        let rows = document::text(&bytes).and_then(|text| read_rows(&text));
        rows.and_then(|rows| Self::of(&rows)).map_err(|cause| Error::at(path.display(), cause))
    }

    fn of(rows: &[Row]) -> Result<Self, String> {
        if rows.len() > MAX_MACHINE_TYPES {
            return Err(format!("it has more than the limit of {MAX_MACHINE_TYPES} machine types"));
        }
        let amounts = rows.iter().flat_map(|row| [Column::Cpu, Column::Memory, Column::Price].map(|it| row.get(it)));
        let numbers = Numbers::like(
            amounts.flatten().map(|cell| cell.text.as_str()),
            rows.iter().any(Row::may_group_with_points),
        );
        let mut catalog = Self::default();
        let mut ids = BTreeSet::new();
        let mut currencies = BTreeSet::new();
        let mut unpriced = Vec::new();
        for row in rows {
            let at_row = |cause| format!("{}: {cause}", row.place);
            let Some(price) = row.get(Column::Price) else {
                unpriced.push(&row.place);
                continue;
            };
            let (price, currency) = hourly_price(price, numbers).map_err(at_row)?;
            currencies.extend(currency);
            if currencies.len() > 1 {
                return Err(at_row(format!("the prices are in several currencies: {}", some_of(currencies))));
            }
            let group = group_of(row, price, numbers).map_err(at_row)?;
            if !ids.insert(group.id.clone()) {
                return Err(at_row(format!("{} is there twice: keep one row, or give each its own name", group.id)));
            }
            catalog.types.push(group);
        }
        if catalog.types.is_empty() {
            return Err("it has no machine type with a price".to_owned());
        }
        if !unpriced.is_empty() {
            catalog.notes.push(format!("The catalog has no price here, so these are left out: {}.", some_of(unpriced)));
        }
        Ok(catalog)
    }
}

fn group_of(row: &Row, price: f64, numbers: Numbers) -> Result<GroupSpec, String> {
    let required = |column: Column| row.get(column).ok_or_else(|| format!("its {} is missing", column.name()));
    let count = |column| row.get(column).map(|cell| whole_number(cell, numbers)).transpose();
    let name = &required(Column::Name)?.text;
    let cpus = cpus(required(Column::Cpu)?, numbers)?;
    let bytes = bytes(required(Column::Memory)?, cpus, numbers)?;
    let mut allocatable = Resources::from_iter([(CPU, (cpus * 1000.0).round() as i64), (MEMORY, bytes as i64)]);
    allocatable.set(PODS, count(Column::Pods)?.map_or(KUBELET_MAX_PODS, i64::from));
    if let Some(gpus @ 1..) = count(Column::Gpus)? {
        allocatable.set(NVIDIA_GPU, gpus.into());
    }

    let mut labels = Labels::from_iter([(OS, "linux"), (INSTANCE_TYPE, name.as_str())]);
    let mut id = name.clone();
    if let Some(zone) = row.get(Column::Zone) {
        labels.insert(ZONE, zone.text.as_str());
        id = format!("{name}-{}", zone.text);
    }
    if let Some(arch) = row.get(Column::Arch) {
        labels.insert(ARCH, architecture(&arch.text));
    }
    if let Some(cell) = row.get(Column::Labels) {
        for pair in cell.text.split([',', ';', ' ', '\n', '\r']).filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').ok_or_else(|| cell.fault("write labels as key=value"))?;
            labels.insert(key, value);
        }
    }
    let template = TemplateSpec { allocatable, labels, ..TemplateSpec::default() };
    let max = count(Column::Max)?;
    Ok(GroupSpec { id: id.into(), max, price: Some(price), template: Some(template), ..GroupSpec::default() })
}

fn architecture(text: &str) -> String {
    match text.to_lowercase().as_str() {
        "x86" | "x86_64" | "x86-64" | "x64" => "amd64".to_owned(),
        "arm" | "aarch64" => "arm64".to_owned(),
        other => other.to_owned(),
    }
}

fn whole_number(cell: &Cell, numbers: Numbers) -> Result<u32, String> {
    match numbers.read(&cell.text).map_err(|cause| cell.fault(cause))? {
        (count, unit) if unit.is_empty() && count.fract() == 0.0 && count <= f64::from(u32::MAX) => Ok(count as u32),
        _ => Err(cell.fault("write a whole number")),
    }
}

fn positive(cell: &Cell, numbers: Numbers) -> Result<(f64, String), String> {
    match numbers.read(&cell.text).map_err(|cause| cell.fault(cause))? {
        (amount, unit) if amount > 0.0 && amount < 1e9 => Ok((amount, unit)),
        _ => Err(cell.fault("it must be above 0 and below a billion")),
    }
}

fn cpus(cell: &Cell, numbers: Numbers) -> Result<f64, String> {
    let (amount, unit) = positive(cell, numbers)?;
    match unit.trim_end_matches('s') {
        "" | "cpu" | "vcpu" | "core" => Ok(amount),
        "m" => Ok(amount / 1000.0),
        _ => Err(cell.fault("write a number of CPUs")),
    }
}

/// Clouds write GB and mean GiB.
fn bytes(cell: &Cell, cpus: f64, numbers: Numbers) -> Result<f64, String> {
    let (amount, own_unit) = positive(cell, numbers)?;
    let in_heading = ["mib", "mb", "mi", "gib", "gb", "gi"].into_iter().find(|unit| cell.heading_has(unit));
    let gib = match if own_unit.is_empty() { in_heading.unwrap_or_default() } else { &own_unit } {
        "" if amount / cpus > MAX_GIB_PER_CPU => {
            return Err(cell.fault("give its unit, MiB or GiB, here or in the heading"));
        }
        "" | "g" | "gb" | "gi" | "gib" => amount,
        "m" | "mb" | "mi" | "mib" => amount / 1024.0,
        "t" | "tb" | "ti" | "tib" => amount * 1024.0,
        _ => return Err(cell.fault("write an amount in MiB or GiB")),
    };
    Ok((gib * GIB).min(model::MAX_AMOUNT as f64))
}

/// With the currency, if the cell names one.
fn hourly_price(cell: &Cell, numbers: Numbers) -> Result<(f64, Option<String>), String> {
    let (amount, unit) = positive(cell, numbers)?;
    let mut is_monthly = ["month", "monthly", "mo"].iter().any(|word| cell.heading_has(word));
    if ["day", "daily", "year", "yearly", "annual", "minute", "second"].iter().any(|word| cell.heading_has(word)) {
        return Err(cell.fault("give prices per hour or per month"));
    }
    let mut currency = None;
    for word in unit.split([' ', '/']) {
        match word {
            "" | "per" => {}
            "h" | "hr" | "hour" | "hourly" => is_monthly = false,
            "mo" | "month" | "monthly" => is_monthly = true,
            "$" | "us$" | "usd" => currency = Some("USD".to_owned()),
            "€" | "eur" => currency = Some("EUR".to_owned()),
            "£" | "gbp" => currency = Some("GBP".to_owned()),
            "¥" | "₹" | "chf" | "cny" | "rmb" | "jpy" | "inr" | "cad" | "aud" => {
                currency = Some(word.to_uppercase())
            }
            _ => return Err(cell.fault("write a price per hour or per month")),
        }
    }
    Ok((if is_monthly { amount / HOURS_A_MONTH } else { amount }, currency))
}
