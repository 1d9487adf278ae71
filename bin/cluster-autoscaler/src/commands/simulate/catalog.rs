//! Offers a catalog's machine types as new, empty groups.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use manifests::{Catalog, some_of};
use model::{
    Group, GroupSpec, Labels, Name,
    well_known::{ARCH, INSTANCE_TYPE, ZONE},
};
use planner::GroupStatus;

use super::{World, survey};

/// As many nodes as Kubernetes supports.
const ASSUMED_MAX: u32 = 5_000;
const USUAL_ARCH: &str = "amd64";

pub struct Offer {
    catalog: Catalog,
    /// A provider's table has every architecture, and only guesses at prices.
    is_built_in: bool,
}

impl Offer {
    pub fn read(path: &Path) -> Result<Self, manifests::Error> {
        if path.as_os_str() != "aws" {
            return Ok(Self { catalog: Catalog::read(path)?, is_built_in: false });
        }
        let notes = vec!["The catalog has one EC2 type of each shape, at an estimated on-demand price.".to_owned()];
        Ok(Self { catalog: Catalog { types: provider_aws::machine_types(), notes }, is_built_in: true })
    }

    pub fn add_to(self, world: &mut World) {
        let Catalog { mut types, notes } = self.catalog;
        world.notes.extend(notes);
        let present = survey(world).groups;
        price_present_groups(world, &present, &types, self.is_built_in);

        let values = |key| {
            let templates = present.iter().filter_map(|group| group.template.as_ref());
            templates.filter_map(|template| template.node.labels.get(key)).collect::<BTreeSet<_>>()
        };
        if self.is_built_in {
            // Nothing says whether the images would run on another architecture.
            let mut architectures = values(ARCH);
            if architectures.is_empty() {
                architectures.insert(USUAL_ARCH);
            }
            types.retain(|offered| label(offered, ARCH).is_some_and(|arch| architectures.contains(arch)));
        }
        let zones = values(ZONE);
        if !zones.is_empty() && types.iter().any(|offered| label(offered, ZONE).is_none()) {
            world
                .notes
                .push(format!("Machine types without a zone are offered in each of these: {}.", some_of(&zones)));
        }

        let mut ids: BTreeSet<Name> = present.iter().map(|group| group.id.clone()).collect();
        for mut spec in types.into_iter().flat_map(|offered| in_zones(offered, &zones)) {
            while !ids.insert(spec.id.clone()) {
                spec.id = format!("{}-catalog", spec.id).into();
            }
            let group = Group {
                id: spec.id.clone(),
                max: spec.max.unwrap_or(ASSUMED_MAX),
                price: spec.price.take(),
                price_estimated: self.is_built_in,
                read_at: world.scenario.now,
                ..Group::default()
            };
            world.scenario.snapshot.cloud.groups.push(Arc::new(group));
            world.scenario.config.groups.push(spec);
        }
    }
}

fn label<'s>(offered: &'s GroupSpec, key: &str) -> Option<&'s str> {
    offered.template.as_ref()?.labels.get(key)
}

/// A group that has no price gets that of its machine type, so that like is compared with like.
fn price_present_groups(world: &mut World, present: &[GroupStatus], types: &[GroupSpec], is_estimated: bool) {
    for group in &mut world.scenario.snapshot.cloud.groups {
        let status = present.iter().find(|status| status.id == group.id && status.price_estimated);
        let Some(name) = status.and_then(|status| status.template.as_ref()?.node.labels.get(INSTANCE_TYPE)) else {
            continue;
        };
        if let Some(offered) = types.iter().find(|offered| label(offered, INSTANCE_TYPE) == Some(name)) {
            let group = Arc::make_mut(group);
            group.price = offered.price;
            group.price_estimated = is_estimated;
        }
    }
}

fn in_zones(offered: GroupSpec, zones: &BTreeSet<&str>) -> Vec<GroupSpec> {
    if zones.is_empty() || label(&offered, ZONE).is_some() {
        return vec![offered];
    }
    let in_zone = |zone: &&str| {
        let mut spec = offered.clone();
        if zones.len() > 1 {
            spec.id = format!("{}-{zone}", spec.id).into();
        }
        spec.template.get_or_insert_default().labels.overlay(&Labels::from_iter([(ZONE, *zone)]));
        spec
    };
    zones.iter().map(in_zone).collect()
}
