//! The `groups` key of the status ConfigMap: the cloud as the controller last read it.
//!
//! With it, commands know the real groups, bounds, prices and members without the cloud's credentials.

use std::sync::Arc;

use model::{Cloud, Group, Instance, Name, Time};
use planner::Plan;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Recorded {
    /// Without its groups.
    cloud: Cloud,
    groups: Vec<RecordedGroup>,
}

#[derive(Serialize, Deserialize)]
struct RecordedGroup {
    /// Without the instances that are in `running`.
    group: Group,
    /// The ids of the instances about which there is nothing else to say, which is nearly all.
    running: Vec<Name>,
}

fn plain_instance(id: Name) -> Instance {
    Instance { id, ..Instance::default() }
}

/// The bounds are those of the plan, which has the flags applied.
pub fn write_groups(cloud: &Cloud, plan: &Plan) -> String {
    let mut groups = Vec::new();
    for status in &plan.groups {
        let Some(read) = cloud.group(&status.id) else { continue };
        let mut group = Group { min: status.min, max: status.max, read_at: Time::default(), ..Group::clone(read) };
        let plain = group.instances.extract_if(.., |instance| *instance == plain_instance(instance.id.clone()));
        let running = plain.map(|instance| instance.id).collect();
        groups.push(RecordedGroup { group, running });
    }
    let recorded = Recorded { cloud: Cloud { groups: Vec::new(), ..cloud.clone() }, groups };
    serde_json::to_string(&recorded).unwrap_or_default()
}

/// `None` if there was no room for them, or another release wrote them in a way that this one cannot read.
pub fn read_groups(text: &str) -> Option<Cloud> {
    let Recorded { mut cloud, groups } = serde_json::from_str(text).ok()?;
    for RecordedGroup { mut group, running } in groups {
        group.instances.extend(running.into_iter().map(plain_instance));
        cloud.groups.push(Arc::new(group));
    }
    Some(cloud)
}
