use std::{cmp::Ordering, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl FromStr for Effect {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "NoSchedule" => Ok(Self::NoSchedule),
            "PreferNoSchedule" => Ok(Self::PreferNoSchedule),
            "NoExecute" => Ok(Self::NoExecute),
            _ => Err(format!("{text:?} is not a taint effect: use NoSchedule, PreferNoSchedule or NoExecute")),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    pub key: Name,
    #[serde(default)]
    pub value: Name,
    pub effect: Effect,
}

impl Taint {
    pub fn new(key: impl Into<Name>, value: impl Into<Name>, effect: Effect) -> Self {
        Self { key: key.into(), value: value.into(), effect }
    }

    /// Whether it keeps pods off a node, rather than only discouraging them.
    pub fn is_hard(&self) -> bool {
        self.effect != Effect::PreferNoSchedule
    }
}

/// kubectl's form: `key=value:Effect` or `key:Effect`.
impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}

impl FromStr for Taint {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("{text:?} is not a taint: write key=value:Effect");
        let (pair, effect) = text.rsplit_once(':').ok_or_else(malformed)?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        if key.is_empty() { Err(malformed()) } else { Ok(Self::new(key, value, effect.parse()?)) }
    }
}

/// A part that is `None` matches anything.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Toleration {
    pub key: Option<Name>,
    pub value: Option<Name>,
    pub effect: Option<Effect>,
}

impl Toleration {
    pub fn tolerates(&self, key: &str, value: &str, effect: Effect) -> bool {
        self.effect.is_none_or(|own| own == effect)
            && self.key.as_deref().is_none_or(|own| own == key)
            && self.value.as_deref().is_none_or(|own| own == value)
    }
}

/// A toleration with the operator `Gt` or `Lt`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NumericToleration {
    pub key: Name,
    /// Where a taint's value has to be, as seen from `bound`.
    pub side: Ordering,
    pub bound: i64,
    pub effect: Option<Effect>,
}

impl NumericToleration {
    pub fn tolerates(&self, key: &str, value: &str, effect: Effect) -> bool {
        self.effect.is_none_or(|own| own == effect)
            && *self.key == *key
            && plain_integer(value).is_some_and(|value| value.cmp(&self.bound) == self.side)
    }
}

/// Kubernetes takes no plus sign or leading zero for a number here.
pub(crate) fn plain_integer(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}
