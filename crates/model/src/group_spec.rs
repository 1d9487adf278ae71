//! What operators say about groups: `--nodes` and the `--node-groups` file.

use std::{str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{DeviceSpec, Labels, Name, Resources, Taint};

/// One `--nodes=min:max:rest`. Only the provider knows what `rest` means; usually it is the group's id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodesFlag {
    pub min: u32,
    pub max: u32,
    pub rest: String,
}

impl FromStr for NodesFlag {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let [min, max, rest] = text.splitn(3, ':').collect::<Vec<_>>()[..] else {
            return Err("write min:max:id, as in 1:10:workers".to_owned());
        };
        let size = |text: &str| text.parse::<u32>().map_err(|_| format!("{text:?} is not a size of 0 or more"));
        let (min, max) = (size(min)?, size(max)?);
        if max < min {
            return Err(format!("the maximum {max} is below the minimum {min}"));
        }
        if rest.is_empty() {
            return Err("the group's id is missing".to_owned());
        }
        Ok(Self { min, max, rest: rest.to_owned() })
    }
}

/// Refuses a limit on the age of nodes that a node would reach before it has started. Zero means no limit.
pub fn check_max_node_age(age: Duration) -> Result<(), &'static str> {
    if age.is_zero() || age >= Duration::from_secs(60) {
        return Ok(());
    }
    Err("nodes would be replaced without end; write at least 1m, or 0s for no limit")
}

/// An entry of `--node-groups`. Each field that is given overrides what the provider says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GroupSpec {
    pub id: Name,
    pub min: Option<u32>,
    pub max: Option<u32>,
    /// Per node and hour.
    pub price: Option<f64>,
    /// The group's present nodes, where no provider says so.
    pub node_selector: Option<Labels>,
    pub template: Option<TemplateSpec>,
    /// With `false`, consolidation neither replaces its nodes nor buys any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consolidate: Option<bool>,
    /// In place of `--max-node-age`. Zero means no limit.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "crate::duration::optional")]
    pub max_node_age: Option<Duration>,
    /// In place of `--replace-outdated-nodes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replace_outdated: Option<bool>,
}

/// Resources and labels override one by one. Taints and devices, if given, replace all others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TemplateSpec {
    pub allocatable: Resources,
    pub capacity: Resources,
    pub labels: Labels,
    pub taints: Option<Vec<Taint>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub devices: Option<Vec<DeviceSpec>>,
}
