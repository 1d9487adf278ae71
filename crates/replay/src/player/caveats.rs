//! Settings and groups that a replay cannot do justice to.

use std::collections::{BTreeMap, BTreeSet};

use model::{Group, Name};
use planner::{Config, Expander};

use crate::Recording;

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
