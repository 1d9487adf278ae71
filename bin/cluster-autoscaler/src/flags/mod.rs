//! The flags of the controller. One table gives their parsing, the help, the reference page and the completions.

mod page;
mod table;
mod unused;
mod value;

use std::{collections::BTreeMap, fmt};

use clap::{Arg, ArgAction, ArgMatches, ValueHint};
pub use page::page;
pub use table::Flags;
pub use value::LogFormat;
use value::Value;

use crate::settings::Invalid;

/// One flag.
#[derive(Clone, Copy)]
pub struct Row {
    /// With underscores in place of dashes.
    field: &'static str,
    value_type: &'static str,
    repeats: bool,
    default: &'static str,
    check: fn(&str) -> Result<(), String>,
    effect: Effect,
    /// Lines of text, each beginning with a space.
    help: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Works(Section),
    /// What it turns on is always on.
    Always,
    Inert,
    /// It turns on something that is missing. Any value but the default gets a warning.
    Missing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Section {
    title: &'static str,
    /// Its flags bear on plans, so a snapshot keeps them.
    plans: bool,
}

impl Row {
    const fn new<T: Value>(field: &'static str, default: &'static str, effect: Effect, help: &'static str) -> Self {
        let check = |text: &str| T::parse(text).map(drop);
        Self { field, value_type: T::TYPE, repeats: T::REPEATS, default, check, effect, help }
    }

    pub fn name(&self) -> String {
        self.field.replace('_', "-")
    }

    pub fn is_switch(&self) -> bool {
        self.value_type == bool::TYPE
    }

    pub fn works(&self) -> bool {
        matches!(self.effect, Effect::Works(_))
    }

    pub fn arg(&self) -> Arg {
        let (check, help) = (self.check, self.help.trim());
        let summary = help.split(". ").next().unwrap_or(help).trim_end_matches('.');
        let default = match self.default {
            "" | "false" => String::new(),
            default => format!(" [default: {default}]"),
        };
        let arg = Arg::new(self.name())
            .long(self.name())
            .short((self.field == "v").then_some('v'))
            .action(ArgAction::Append)
            .value_name(self.value_type)
            .value_hint(if self.value_type == "file" { ValueHint::FilePath } else { ValueHint::Other })
            .value_parser(move |text: &str| check(text).map(|()| text.to_owned()))
            .help(format!("{summary}{default}"))
            .help_heading(if let Effect::Works(section) = self.effect { Some(section.title) } else { None });
        if self.is_switch() {
            arg.num_args(0..=1).require_equals(true).default_missing_value("true")
        } else {
            arg.allow_hyphen_values(true)
        }
    }
}

pub fn rows() -> impl Iterator<Item = &'static Row> {
    table::ROWS.iter().chain(unused::ROWS)
}

/// The flags that were given: each name with its values, in order.
#[derive(Clone, Debug, Default)]
pub struct Given(BTreeMap<String, Vec<String>>);

impl Given {
    pub fn from_matches(matches: &ArgMatches) -> Self {
        let values = |name: &str| Some(matches.try_get_many::<String>(name).ok()??.cloned().collect());
        Self(rows().map(Row::name).filter_map(|name| values(&name).map(|values| (name, values))).collect())
    }

    /// Those that bear on plans.
    pub fn planning(&self) -> BTreeMap<String, Vec<String>> {
        planning_only(&self.0).collect()
    }

    /// Whether any of those was given, other than the namespace, which only says where the autoscaler is.
    pub fn changes_plans(&self) -> bool {
        planning_only(&self.0).any(|(name, _)| name != "namespace")
    }

    /// With the planning flags of `earlier` that were not given again.
    pub fn over(&self, earlier: &BTreeMap<String, Vec<String>>) -> Self {
        Self(planning_only(earlier).chain(self.0.clone()).collect())
    }

    /// With those of `later` in place of any of the same name.
    pub fn under(&self, later: &Self) -> Self {
        Self(self.0.clone().into_iter().chain(later.0.clone()).collect())
    }

    /// A warning for each flag that asks for something that this autoscaler lacks.
    pub fn unsupported(&self) -> impl Iterator<Item = String> {
        rows().filter(|row| row.effect == Effect::Missing).filter_map(|row| {
            let text = self.0.get(&row.name())?.last()?;
            (!same_value(row, text)).then(|| format!("--{} is not supported.{}", row.name(), row.help))
        })
    }

    fn get<T: Value>(&self, field: &str, default: &str) -> Result<T, Invalid> {
        let name = field.replace('_', "-");
        let mut texts = self.0.get(&name).into_iter().flatten();
        T::parse(default)
            .and_then(|default| texts.try_fold(default, |value, text| Ok(value.then(T::parse(text)?))))
            .map_err(|cause| Invalid(format!("--{name}: {cause}")))
    }
}

/// As on a command line.
impl fmt::Display for Given {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words =
            self.0.iter().flat_map(|(name, values)| values.iter().map(move |value| format!("--{name}={value}")));
        f.write_str(&words.collect::<Vec<_>>().join(" "))
    }
}

fn planning_only(flags: &BTreeMap<String, Vec<String>>) -> impl Iterator<Item = (String, Vec<String>)> {
    let planning = rows().filter(|row| matches!(row.effect, Effect::Works(Section { plans: true, .. })));
    planning.filter_map(|row| Some((row.name(), flags.get(&row.name())?.clone())))
}

/// Whether `text` is the row's default, however it is spelt.
fn same_value(row: &Row, text: &str) -> bool {
    fn same<T: Value + PartialEq>(row: &Row, text: &str) -> bool {
        row.value_type == T::TYPE && T::parse(text) == T::parse(row.default)
    }
    text == row.default || same::<bool>(row, text) || same::<i64>(row, text) || same::<std::time::Duration>(row, text)
}
