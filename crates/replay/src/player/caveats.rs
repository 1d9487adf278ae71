//! Settings and groups that a replay cannot do justice to.

use std::collections::{BTreeMap, BTreeSet};

use model::{
    Group, GroupSpec, Name,
    well_known::{CPU, MEMORY},
};
use planner::{Config, Expander};

use crate::Recording;

/// A size that differs by less than this share is taken for another description of the same machine.
const SAME_SIZE: f64 = 0.2;

/// What a reader should know of a replay under these settings, in sentences.
pub fn caveats(recording: &Recording, config: &Config) -> Vec<String> {
    let groups: BTreeMap<&Name, &Group> =
        recording.frames.iter().flat_map(|frame| &frame.groups).map(|group| (&group.id, group)).collect();
    let spec_of = |id: &str| config.groups.iter().find(|spec| *spec.id == *id);
    let has_given_template = |id: &str| spec_of(id).is_some_and(|spec| spec.template.is_some());

    let mut caveats = Vec::new();
    let named = config.groups.iter().map(|spec| &*spec.id).chain(config.bounds.iter().map(|flag| &*flag.rest));
    for id in named.collect::<BTreeSet<&str>>() {
        if !groups.keys().any(|known| ***known == *id) && !has_given_template(id) {
            caveats.push(format!("The recording has no group {id:?}, and no template is given for it."));
        }
    }
    for (id, group) in &groups {
        if group.template.is_none() && !has_given_template(id) {
            caveats.push(format!("The nodes of the group {id:?} are unknown: give a template in --node-groups."));
        }
    }
    if groups.values().any(|group| group.price_estimated && spec_of(&group.id).is_none_or(|it| it.price.is_none())) {
        caveats.push("Some prices are estimated from the machines' sizes: give yours in --node-groups.".to_owned());
    }
    if config.scale_up.expanders.contains(&Expander::Grpc) {
        caveats.push("The grpc expander is not asked, and is passed over.".to_owned());
    }
    caveats
}

/// Refuses another machine type for a group with nodes at the start. Those would keep their size and get its price.
pub fn check_groups(recording: &Recording, specs: &[GroupSpec]) -> Result<(), String> {
    for spec in specs {
        let Some(given) = &spec.template else { continue };
        let amounts = if given.allocatable.is_empty() { &given.capacity } else { &given.allocatable };
        let mut nodes = recording.frames.iter().flat_map(|frame| &frame.nodes);
        let Some(first) = nodes.find(|first| first.group.as_ref() == Some(&spec.id)) else { continue };
        let differs = |resource: &str| {
            let [new, whole, usable] =
                [amounts, &first.node.capacity, &first.node.allocatable].map(|it| it.get(resource) as f64);
            new > 0.0 && !(usable * (1.0 - SAME_SIZE)..=whole.max(usable) * (1.0 + SAME_SIZE)).contains(&new)
        };
        if differs(CPU) || differs(MEMORY) {
            return Err(format!(
                "the group {:?} has recorded nodes of another size: give the new machine type a group of its own",
                spec.id
            ));
        }
    }
    Ok(())
}
