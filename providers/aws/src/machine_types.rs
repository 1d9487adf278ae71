//! The built-in table as a catalog, for `simulate`.

use std::collections::BTreeMap;

use model::{GroupSpec, Template, TemplateSpec};

use crate::{
    catalog::{InstanceType, TABLE},
    prices::estimate,
    template,
};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Shape<'t> {
    is_arm: bool,
    vcpus: u32,
    memory_mib: u32,
    accelerators: u32,
    accelerator_maker: &'t str,
}

/// The cheapest current type of each shape, by estimated prices. Burstable types are left out, because their CPUs are
/// not whole ones.
pub fn machine_types() -> Vec<GroupSpec> {
    let mut cheapest = BTreeMap::<Shape, &InstanceType>::new();
    for machine in TABLE.values().filter(|it| it.is_current && !it.is_burstable && !it.name.starts_with("mac")) {
        let shape = Shape {
            is_arm: machine.is_arm,
            vcpus: machine.vcpus,
            memory_mib: machine.memory_mib,
            accelerators: machine.accelerator.as_ref().map_or(0, |it| it.count),
            accelerator_maker: machine.accelerator.as_ref().map_or("", |it| &it.maker),
        };
        let best = cheapest.entry(shape).or_insert(machine);
        if estimate::on_demand(machine) < estimate::on_demand(best) {
            *best = machine;
        }
    }
    cheapest.into_values().map(group_of).collect()
}

fn group_of(machine: &InstanceType) -> GroupSpec {
    let Template { labels, capacity, allocatable, .. } = template::of_type(machine);
    GroupSpec {
        id: machine.name.as_str().into(),
        price: Some(estimate::on_demand(machine)),
        template: Some(TemplateSpec { labels, capacity, allocatable, ..TemplateSpec::default() }),
        ..GroupSpec::default()
    }
}
