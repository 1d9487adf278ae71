//! A pod's resource claims: which they are, and what binding and ending the pod does to them.

use std::sync::Arc;

use model::{well_known::DEVICE_CLASS_RESOURCE_PREFIX, *};

use super::allocation::{allocate, terms_match};

/// The claims that the pod names or has been given, and those that would be made for it. `None` if one cannot be had.
fn claims_of(cluster: &Cluster, pod: &Pod) -> Option<Vec<(ObjectKey, ResourceClaim)>> {
    let key = |name: &str| ObjectKey::new(pod.class.namespace.clone(), name);
    let mut claims: Vec<(ObjectKey, ResourceClaim)> = Vec::new();
    for used in &pod.class.resource_claims {
        let found = match used {
            ResourceClaimUse::Named(name) => (key(name), (**cluster.resource_claims.get(&key(name))?).clone()),
            ResourceClaimUse::FromTemplate { entry, template } => {
                let made_for = Some(MadeFor { pod_uid: pod.uid.clone(), entry: Some(entry.clone()) });
                match cluster.resource_claims.iter().find(|(_, claim)| claim.made_for == made_for) {
                    Some((key, claim)) => (key.clone(), (**claim).clone()),
                    None => {
                        let spec = cluster.claim_templates.get(&key(template))?.clone();
                        (
                            key(&format!("({} {entry})", pod.name)),
                            ResourceClaim { spec, made_for, ..Default::default() },
                        )
                    }
                }
            }
        };
        if claims.iter().all(|(other, _)| *other != found.0) {
            claims.push(found);
        }
    }
    Some(claims)
}

/// The class whose devices the node would give a pod that requests this resource.
pub(super) fn class_serving<'c>(cluster: &'c Cluster, resource: &str, node: &Node) -> Option<&'c Name> {
    let serving = cluster.device_classes.iter().filter(|(name, class)| {
        class.extended_resource.as_deref() == Some(resource)
            || resource.strip_prefix(DEVICE_CLASS_RESOURCE_PREFIX) == Some(name)
    });
    let (newest, _) = serving.min_by_key(|(name, class)| (std::cmp::Reverse(class.created), *name))?;
    (cluster.sees_devices() && node.allocatable.get(resource) == 0).then_some(newest)
}

/// With those for its extended resources on this node.
fn claims_on(cluster: &Cluster, pod: &Pod, node: &Node) -> Option<Vec<(ObjectKey, ResourceClaim)>> {
    let mut claims = claims_of(cluster, pod)?;
    for (resource, amount) in pod.class.requests.iter() {
        let Some(class) = class_serving(cluster, resource, node) else { continue };
        let alternatives = vec![Alternative { class: class.clone(), count: Some(amount as u32), ..Default::default() }];
        let requests = vec![DeviceRequest { name: resource.clone(), alternatives }];
        let claim = ResourceClaim {
            spec: Arc::new(ClaimSpec { requests, ..Default::default() }),
            made_for: Some(MadeFor { pod_uid: pod.uid.clone(), entry: None }),
            ..Default::default()
        };
        claims.push((ObjectKey::new(pod.class.namespace.clone(), format!("({} {resource})", pod.name)), claim));
    }
    Some(claims)
}

pub(super) fn are_usable(cluster: &Cluster, pod: &Pod) -> bool {
    let is_usable = |(_, claim): &(ObjectKey, ResourceClaim)| {
        let mut classes = claim.spec.requests.iter().flat_map(|request| &request.alternatives).map(|it| &it.class);
        !claim.deleting
            && match claim.allocation {
                Some(_) => claim.reserved_for.len() < 256,
                None => claim.spec.unknown_field.is_none() && classes.all(|it| cluster.device_classes.contains_key(it)),
            }
    };
    !pod.class.has_resource_claims
        || (cluster.sees_devices() && claims_of(cluster, pod).is_some_and(|claims| claims.iter().all(is_usable)))
}

/// All the pod's claims, each with an allocation that the node can use.
fn served(cluster: &Cluster, pod: &Pod, node: &Node) -> Option<Vec<(ObjectKey, ResourceClaim)>> {
    let mut claims = claims_on(cluster, pod, node)?;
    let mut confinements = claims.iter().filter_map(|(_, claim)| claim.allocation.as_ref()?.node_terms.as_ref());
    if !confinements.all(|terms| terms_match(terms, node)) {
        return None;
    }
    let mut waiting: Vec<_> = claims.iter_mut().map(|(_, claim)| claim).filter(|it| it.allocation.is_none()).collect();
    let specs: Vec<Arc<ClaimSpec>> = waiting.iter().map(|claim| claim.spec.clone()).collect();
    if !specs.is_empty() {
        for (claim, allocation) in waiting.iter_mut().zip(allocate(cluster, &specs, node)?) {
            claim.allocation = Some(allocation);
        }
    }
    Some(claims)
}

pub(super) fn can_be_served(cluster: &Cluster, pod: &Pod, node: &Node) -> bool {
    served(cluster, pod, node).is_some()
}

/// Allocates and reserves the claims of a pod that is being bound, if that can be done.
pub fn allocate_devices(cluster: &mut Cluster, pod: &Pod, node: &Node) {
    for (key, mut claim) in served(cluster, pod, node).unwrap_or_default() {
        claim.reserved_for.push(pod.uid.clone());
        Arc::make_mut(&mut cluster.resource_claims).insert(key, Arc::new(claim));
    }
}

/// Frees what only this pod held. If templates cannot be read, its own claims stay for its successor.
pub fn release_devices(cluster: &mut Cluster, pod: &Pod) {
    let sees_templates = !cluster.forbidden.contains(&Kind::ResourceClaimTemplate);
    Arc::make_mut(&mut cluster.resource_claims).retain(|_, claim| {
        if claim.reserved_for.contains(&pod.uid) {
            let claim = Arc::make_mut(claim);
            claim.reserved_for.retain(|uid| *uid != pod.uid);
            claim.allocation.take_if(|_| claim.reserved_for.is_empty());
        }
        let own = claim.made_for.as_ref().filter(|made_for| made_for.pod_uid == pod.uid);
        own.is_none_or(|made_for| made_for.entry.is_some() && !sees_templates)
    });
}

/// Adds a slice for each of a node's pools.
pub fn publish_devices(cluster: &mut Cluster, node: &Name, pools: &[DevicePool]) {
    for (number, pool) in pools.iter().enumerate() {
        let named = |(at, device): (usize, &Arc<Device>)| {
            let name = if device.name.is_empty() { format!("device-{at}").into() } else { device.name.clone() };
            (Arc::new(Device { name, ..(**device).clone() }), Reach::Node(node.clone()))
        };
        let slice = ResourceSlice {
            driver: pool.driver.clone(),
            pool: format!("{node}-{number}").into(),
            generation: 1,
            slice_count: 1,
            node: Some(node.clone()),
            devices: pool.devices.iter().enumerate().map(named).collect(),
            counter_sets: pool.counter_sets.clone(),
        };
        Arc::make_mut(&mut cluster.resource_slices).insert(slice.pool.clone(), Arc::new(slice));
    }
}
