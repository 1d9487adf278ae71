//! What each pod asks for. Pods whose claims differ only in their names have the same needs.

use foldhash::HashMap;
use model::{
    ClaimSpec, Cluster, DeviceConstraint, Kind, Name, ObjectKey, Pod, Quantities, ResourceClaim, ResourceClaimUse,
    well_known::DEVICE_CLASS_RESOURCE_PREFIX,
};
use smallvec::SmallVec;

use super::filter::{Filter, Wish};
use crate::Refusal;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Needs<'a> {
    pub claims: SmallVec<[Source; 2]>,
    /// Each extended resource that devices can serve, with the order that stands for it.
    pub extended: SmallVec<[(&'a Name, usize); 1]>,
    /// Why no node will do.
    pub problem: Option<Refusal>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Source {
    /// A claim of the pod's own, which is allocated wherever the pod goes. It is given by its place among the orders.
    Own(usize),
    /// A claim that is followed by name, given by its place among those.
    Named(usize),
}

/// A claim's spec, ready for the allocator.
#[derive(Default)]
pub(super) struct Order<'a> {
    /// The alternatives of each request.
    pub requests: Vec<Vec<Ask<'a>>>,
    /// Why it can never be allocated.
    pub problem: Option<Refusal>,
}

pub(super) struct Ask<'a> {
    pub filter: usize,
    /// `None` is all that match.
    pub count: Option<u32>,
    pub admin_access: bool,
    pub constraints: Vec<&'a DeviceConstraint>,
}

impl Ask<'_> {
    /// Whether its selectors are also run on devices that some claim has to itself.
    pub(super) fn meets_devices_in_use(&self) -> bool {
        self.count.is_none() || self.admin_access
    }
}

pub(super) struct NamedClaim<'a> {
    pub name: &'a Name,
    pub claim: &'a ResourceClaim,
    pub order: usize,
    /// How many of the simulator's pods name it.
    pub named_by: u32,
}

pub(super) type KeyedClaim<'a> = (&'a ObjectKey, &'a ResourceClaim);

/// All that pods ask for, each thing once.
#[derive(Default)]
pub(super) struct Catalog<'a> {
    pub needs: Vec<Needs<'a>>,
    pub orders: Vec<Order<'a>>,
    pub filters: Vec<Filter<'a>>,
    pub named: Vec<NamedClaim<'a>>,
    needs_ids: HashMap<Needs<'a>, usize>,
    order_ids: HashMap<&'a ClaimSpec, usize>,
    extended_order_ids: HashMap<(&'a Name, i64), usize>,
    filter_ids: HashMap<Wish<'a>, usize>,
    named_ids: HashMap<&'a ObjectKey, usize>,
    by_pod_uid: HashMap<&'a str, SmallVec<[KeyedClaim<'a>; 1]>>,
    class_by_resource: HashMap<&'a str, &'a Name>,
    /// By namespace and template, the spec of some claim that was made from it.
    made_from: Option<HashMap<(&'a Name, &'a Name), &'a ClaimSpec>>,
}

impl<'a> Catalog<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        let mut catalog = Self::default();
        for (key, claim) in cluster.resource_claims.iter() {
            if let Some(made_for) = &claim.made_for {
                catalog.by_pod_uid.entry(&made_for.pod_uid).or_default().push((key, claim));
            }
        }
        // Of two classes for one resource the newer wins, and then the first by name.
        let mut classes: Vec<_> = cluster.device_classes.iter().rev().collect();
        classes.sort_by_key(|(_, class)| class.created);
        for (name, class) in classes {
            catalog.class_by_resource.extend(class.extended_resource.as_deref().map(|resource| (resource, name)));
        }
        catalog
    }

    pub(super) fn claims_made_for(&self, pod: &Pod) -> &[KeyedClaim<'a>] {
        self.by_pod_uid.get(&*pod.uid).map_or(&[], |claims| claims)
    }

    /// The class whose devices serve a resource, on the nodes that do not list it.
    pub(super) fn class_serving(&self, cluster: &'a Cluster, resource: &str) -> Option<&'a Name> {
        match resource.strip_prefix(DEVICE_CLASS_RESOURCE_PREFIX) {
            Some(class) => cluster.device_classes.get_key_value(class).map(|(name, _)| name),
            None => self.class_by_resource.get(resource).copied(),
        }
    }

    /// `None` for a pod that needs no device. `is_placed` says that it has a node, so that only its successor can ask.
    pub(super) fn needs_of(&mut self, cluster: &'a Cluster, pod: &'a Pod, is_placed: bool) -> Option<usize> {
        let mut needs = Needs::default();
        for used in &pod.class.resource_claims {
            match self.source(cluster, pod, used, is_placed) {
                Ok(source) if needs.claims.contains(&source) && matches!(source, Source::Named(_)) => {}
                Ok(source) => needs.claims.push(source),
                Err(problem) => needs.problem = needs.problem.or(Some(problem)),
            }
        }
        for (resource, amount) in pod.class.requests.iter().filter(|(resource, _)| resource.contains('/')) {
            if let Some(class) = self.class_serving(cluster, resource) {
                needs.extended.push((resource, self.extended_order(class, amount)));
            }
        }
        if needs == Needs::default() {
            return None;
        }
        Some(*self.needs_ids.entry(needs).or_insert_with_key(|needs| {
            self.needs.push(needs.clone());
            self.needs.len() - 1
        }))
    }

    fn source(
        &mut self,
        cluster: &'a Cluster,
        pod: &'a Pod,
        used: &'a ResourceClaimUse,
        is_placed: bool,
    ) -> Result<Source, Refusal> {
        let key_of = |name: &Name| ObjectKey::new(pod.class.namespace.clone(), name.clone());
        let (entry, template) = match used {
            ResourceClaimUse::FromTemplate { entry, template } => (entry, template),
            ResourceClaimUse::Named(name) => {
                let found = cluster.resource_claims.get_key_value(&key_of(name));
                let (key, claim) = found.ok_or_else(|| Refusal::ResourceClaimNotFound { claim: name.clone() })?;
                return Ok(self.name(cluster, key, claim));
            }
        };
        let own = self.own_claim(pod, entry);
        if let Some((key, claim)) = own.filter(|_| !is_placed) {
            // The scheduler allocates a pod's claims just before it binds the pod.
            let is_plain = claim.allocation.is_none() && !claim.deleting;
            return Ok(if is_plain {
                Source::Own(self.order(cluster, &claim.spec))
            } else {
                self.name(cluster, key, claim)
            });
        }
        let spec = if cluster.forbidden.contains(&Kind::ResourceClaimTemplate) {
            let like = own.map(|(_, claim)| &*claim.spec).or_else(|| self.made_from(cluster, pod, template));
            like.ok_or(Refusal::Forbidden { kind: Kind::ResourceClaimTemplate })?
        } else {
            let found = cluster.claim_templates.get(&key_of(template));
            found.ok_or_else(|| Refusal::ClaimTemplateNotFound { template: template.clone() })?
        };
        Ok(Source::Own(self.order(cluster, spec)))
    }

    fn own_claim(&self, pod: &Pod, entry: &Name) -> Option<KeyedClaim<'a>> {
        let is_for_entry = |claim: &ResourceClaim| claim.made_for.iter().any(|it| it.entry.as_ref() == Some(entry));
        self.claims_made_for(pod).iter().copied().find(|(_, claim)| is_for_entry(claim))
    }

    /// Upstream's role cannot read templates. The claims of other pods show what one holds.
    fn made_from(&mut self, cluster: &'a Cluster, pod: &'a Pod, template: &'a Name) -> Option<&'a ClaimSpec> {
        if self.made_from.is_none() {
            let mut specs = HashMap::default();
            for other in cluster.pods() {
                for used in &other.class.resource_claims {
                    if let ResourceClaimUse::FromTemplate { entry, template } = used
                        && let Some((_, claim)) = self.own_claim(other, entry)
                    {
                        specs.entry((&other.class.namespace, template)).or_insert(&*claim.spec);
                    }
                }
            }
            self.made_from = Some(specs);
        }
        self.made_from.as_ref()?.get(&(&pod.class.namespace, template)).copied()
    }

    fn name(&mut self, cluster: &'a Cluster, key: &'a ObjectKey, claim: &'a ResourceClaim) -> Source {
        let id = *self.named_ids.entry(key).or_insert(self.named.len());
        if id == self.named.len() {
            let order = self.order(cluster, &claim.spec);
            self.named.push(NamedClaim { name: &key.name, claim, order, named_by: 0 });
        }
        self.named[id].named_by += 1;
        Source::Named(id)
    }

    fn order(&mut self, cluster: &'a Cluster, spec: &'a ClaimSpec) -> usize {
        if let Some(&id) = self.order_ids.get(spec) {
            return id;
        }
        let unknown = |field| Refusal::DevicesInDoubt { cause: format!("{field} of a claim is not understood").into() };
        let mut order = Order { requests: Vec::new(), problem: spec.unknown_field.as_ref().map(unknown) };
        for request in &spec.requests {
            let mut asks = Vec::new();
            for one in &request.alternatives {
                if !cluster.device_classes.contains_key(&one.class) {
                    let missing = Refusal::DeviceClassNotFound { request: one.name.clone(), class: one.class.clone() };
                    order.problem.get_or_insert(missing);
                }
                let applies = |constraint: &&DeviceConstraint| {
                    let names = &constraint.requests;
                    names.is_empty() || names.contains(&request.name) || names.contains(&one.name)
                };
                let model::Alternative { class, selectors, tolerations, capacity, .. } = one;
                asks.push(Ask {
                    filter: self.filter(Wish { class, selectors, tolerations, capacity }),
                    count: one.count,
                    admin_access: one.admin_access,
                    constraints: spec.constraints.iter().filter(applies).collect(),
                });
            }
            order.requests.push(asks);
        }
        self.orders.push(order);
        self.order_ids.insert(spec, self.orders.len() - 1);
        self.orders.len() - 1
    }

    fn extended_order(&mut self, class: &'a Name, amount: i64) -> usize {
        static NO_CAPACITY: Quantities = Quantities::new();
        let id = *self.extended_order_ids.entry((class, amount)).or_insert(self.orders.len());
        if id == self.orders.len() {
            let filter = self.filter(Wish { class, selectors: &[], tolerations: &[], capacity: &NO_CAPACITY });
            let count = Some(u32::try_from(amount).unwrap_or(u32::MAX));
            let ask = Ask { filter, count, admin_access: false, constraints: Vec::new() };
            self.orders.push(Order { requests: vec![vec![ask]], problem: None });
        }
        id
    }

    fn filter(&mut self, wish: Wish<'a>) -> usize {
        *self.filter_ids.entry(wish).or_insert_with(|| {
            self.filters.push(Filter::new(wish));
            self.filters.len() - 1
        })
    }
}
