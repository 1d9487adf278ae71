//! An operator's order to stop, as the annotation [`PAUSED`](crate::well_known::PAUSED) states it.

use serde::{Deserialize, Serialize};

use crate::{Time, document, parse_go_bool};

/// Who paused and why are cut to this length, since every reason that cites the pause repeats them.
const MAX_TEXT_BYTES: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pause {
    /// `None` stops everything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only: Option<PauseScope>,
    /// `None` lasts until it is lifted.
    #[serde(skip_serializing_if = "Option::is_none", with = "optional_rfc3339")]
    pub until: Option<Time>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub by: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PauseScope {
    /// Nodes are still bought, but none is drained, removed or replaced.
    Removal,
}

impl Pause {
    /// Reads `true`, `false`, `removal`, or the fields as JSON or YAML. Whoever wrote anything else meant to stop the
    /// autoscaler, so that pauses everything, with the mistake as its reason.
    pub fn from_annotation(value: &str) -> Option<Self> {
        let value = value.trim();
        if let Some(is_paused) = parse_go_bool(value) {
            return is_paused.then(Self::default);
        }
        if value == "removal" {
            return Some(Self { only: Some(PauseScope::Removal), ..Self::default() });
        }
        let mut pause = document::parse(value).unwrap_or_else(|cause| Self {
            reason: format!("the annotation is not understood: {cause}"),
            ..Self::default()
        });
        for text in [&mut pause.by, &mut pause.reason] {
            text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        }
        Some(pause)
    }

    pub fn to_annotation(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn holds_at(&self, now: Time) -> bool {
        self.until.is_none_or(|until| now < until)
    }

    /// Every pause stops removal. This says whether it stops purchases too.
    pub fn stops_everything(&self) -> bool {
        self.only.is_none()
    }
}

mod optional_rfc3339 {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    use crate::Time;

    pub fn serialize<S: Serializer>(time: &Option<Time>, serializer: S) -> Result<S::Ok, S::Error> {
        time.map(|time| time.to_string()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Time>, D::Error> {
        Option::<String>::deserialize(deserializer)?.map(|text| text.parse().map_err(Error::custom)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::{Pause, PauseScope};

    #[test]
    fn reads_what_people_type() {
        assert_eq!(Pause::from_annotation("false"), None);
        assert_eq!(Pause::from_annotation("True\n"), Some(Pause::default()));
        let removal = Pause { only: Some(PauseScope::Removal), ..Pause::default() };
        assert_eq!(Pause::from_annotation("removal"), Some(removal.clone()));

        let whole = Pause { until: "2030-01-02T03:00:00Z".parse().ok(), by: "ops".into(), ..removal };
        let typed = "{only: removal, until: 2030-01-02T04:00:00+01:00, by: ops}";
        assert_eq!(Pause::from_annotation(typed), Some(whole.clone()));
        assert_eq!(Pause::from_annotation(&whole.to_annotation()), Some(whole));
    }

    #[test]
    fn a_mistake_pauses_everything_for_good() {
        for value in ["", "yes", "removals", "{only: removal, until: tomorrow}", "{untill: 2020-01-01T00:00:00Z}"] {
            let pause = Pause::from_annotation(value).unwrap();
            assert!(pause.stops_everything() && pause.until.is_none(), "{value}");
        }
    }
}
