//! Dynamic resource allocation: whether a node has devices for a pod's claims, and who holds which.
//!
//! Claims hold devices, not pods. A pod's own claims end when it leaves its node, and a named claim is deallocated when
//! its only consumer does. In a cluster without devices all of this stays empty.

mod allocator;
mod build;
mod filter;
mod measures;
mod needs;
mod stock;

use std::ops::Range;

use allocator::{Allocator, Pick};
use filter::Suit;
use foldhash::HashMap;
use model::{DevicePool, NodeTerm};
use needs::{Catalog, Order, Source};
use smallvec::SmallVec;
use stock::{LookReach, Share, Stock};
pub(crate) use {build::Resident, measures::UNBOUNDED};

use crate::{NodeId, PodId, Refusal, ShapeId, SimNode};

/// The API's limit.
const MAX_CONSUMERS: u32 = 256;
const UNUSABLE_POOL: &str = "a pool of devices is incomplete or invalid";

/// Pods with the same needs can get devices on the same nodes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct NeedsId(usize);

#[derive(Default)]
pub(crate) struct Devices<'a> {
    /// See [`model::Cluster::sees_devices`].
    pub is_on: bool,
    stock: Stock<'a>,
    catalog: Catalog<'a>,
    /// By unit, for those of the existing nodes.
    held_at_start: Vec<bool>,
    /// By node.
    sites: Vec<Site>,
    /// By shape.
    blueprints: Vec<Blueprint<'a>>,
    /// Whether what is allocated for one node can be missed on another.
    pub spans_nodes: bool,
    /// What each pod's own claims hold.
    own: HashMap<PodId, Vec<Share>>,
    /// By the catalog's named claims.
    claims: Vec<ClaimState<'a>>,
    undo: Vec<Undo<'a>>,
}

/// The devices that one node can use: its own, and then those that several nodes reach.
#[derive(Clone, Default)]
struct Site {
    own: SmallVec<[Range<usize>; 1]>,
    shared: Vec<Range<usize>>,
    has_unusable_pool: bool,
}

impl Site {
    fn units(&self) -> impl Iterator<Item = usize> {
        self.own.iter().chain(&self.shared).cloned().flatten()
    }
}

/// The devices of a new node.
struct Blueprint<'a> {
    /// Without devices of its own.
    site: Site,
    /// Each with its looks.
    pools: Vec<(&'a DevicePool, Range<usize>)>,
    /// Of the pods that come with the node.
    needs: Vec<NeedsId>,
}

#[derive(Clone, Default)]
struct ClaimState<'a> {
    consumers: u32,
    /// Several running pods have it. They are evicted in turn, and no successor could start before the last had gone,
    /// so it keeps its devices even without them.
    is_shared: bool,
    allocation: Option<Allocated<'a>>,
}

#[derive(Clone, Default)]
struct Allocated<'a> {
    shares: Vec<Share>,
    /// The only node that can use it.
    node: Option<NodeId>,
    /// A node that uses it must match one term of each.
    terms: Vec<&'a [NodeTerm]>,
}

/// Each holds what there was before.
enum Undo<'a> {
    Own(PodId, Vec<Share>),
    Claim(usize, ClaimState<'a>),
    /// These were free.
    Taken(Vec<Share>),
    /// The sizes of the stock.
    NodeAdded {
        units: usize,
        left: usize,
    },
}

/// The devices that a pod's claims would get.
#[derive(Default)]
struct Grant<'a> {
    own: Vec<Share>,
    named: Vec<(usize, Allocated<'a>)>,
}

fn matches(terms: &[NodeTerm], node: &SimNode) -> bool {
    terms.iter().any(|term| term.matches(node.name(), |key| node.label(key)))
}

impl<'a> Devices<'a> {
    /// Why no node at all will do as things stand.
    pub(crate) fn problem(&self, needs: NeedsId) -> Option<Refusal> {
        let needs = &self.catalog.needs[needs.0];
        let problem_of = |source: &Source| match *source {
            Source::Own(order) => self.catalog.orders[order].problem.clone(),
            Source::Named(id) => {
                let (named, state) = (&self.catalog.named[id], &self.claims[id]);
                if named.claim.deleting {
                    Some(Refusal::ResourceClaimBeingDeleted { claim: named.name.clone() })
                } else if state.allocation.is_none() {
                    self.catalog.orders[named.order].problem.clone()
                } else {
                    (state.consumers >= MAX_CONSUMERS)
                        .then(|| Refusal::ResourceClaimInUse { claim: named.name.clone() })
                }
            }
        };
        needs.problem.clone().or_else(|| needs.claims.iter().find_map(problem_of))
    }

    /// An error on one node makes the scheduler give up on all of them. `nodes` are those that the pod's other rules
    /// admit. Only what the scheduler would meet there counts: devices that are published, and free at the start.
    pub(crate) fn failing_selector(&self, needs: NeedsId, nodes: impl Iterator<Item = NodeId>) -> Option<Refusal> {
        let needs = &self.catalog.needs[needs.0];
        let waiting = needs
            .claims
            .iter()
            .filter(|it| !matches!(it, Source::Named(id) if self.catalog.named[*id].claim.allocation.is_some()));
        let orders = waiting.map(|source| self.order_of(*source)).chain(needs.extended.iter().map(|(_, order)| *order));
        let asks = orders.flat_map(|order| self.catalog.orders[order].requests.iter().flatten());
        let may_fail: Vec<_> =
            asks.filter(|ask| ask.count.is_none() || self.catalog.filters[ask.filter].failure.is_some()).collect();
        if may_fail.is_empty() {
            return None;
        }
        for site in nodes.map(|node| &self.sites[node.0]) {
            for ask in &may_fail {
                if ask.count.is_none() && site.has_unusable_pool {
                    return Some(Refusal::DevicesInDoubt { cause: UNUSABLE_POOL.into() });
                }
                let filter = &self.catalog.filters[ask.filter];
                let fails_on = |unit: usize| {
                    filter.suit(self.stock.units[unit].look) == Suit::Unknown
                        && self.stock.look_of(unit).pool.is_some()
                        && (ask.meets_devices_in_use() || !self.held_at_start[unit])
                };
                if site.units().any(fails_on) {
                    return Some(Refusal::DevicesInDoubt { cause: filter.failure.clone()? });
                }
            }
        }
        None
    }

    /// Whether more devices in use can only mean fewer nodes that fit. A claim that has been allocated needs none,
    /// though, and a request for all devices passes over those whose capacity is used up.
    pub(crate) fn only_tightens(&self, needs: NeedsId) -> bool {
        self.catalog.needs[needs.0].claims.iter().all(|source| match source {
            Source::Own(order) => self.catalog.orders[*order].requests.iter().flatten().all(|ask| ask.count.is_some()),
            Source::Named(_) => false,
        })
    }

    pub(crate) fn refusal(&self, needs: NeedsId, id: NodeId, node: &SimNode) -> Option<Refusal> {
        self.problem(needs).or_else(|| self.grant(needs, id, node).err()).or_else(|| self.confinement(needs, id, node))
    }

    pub(crate) fn refusal_on_new(&mut self, needs: NeedsId, shape: ShapeId, node: &SimNode) -> Option<Refusal> {
        let mark = self.mark();
        let id = self.add_node(shape, node);
        let refusal = self.refusal(needs, id, node);
        self.rollback(mark);
        refusal
    }

    fn order_of(&self, source: Source) -> usize {
        match source {
            Source::Own(order) => order,
            Source::Named(id) => self.catalog.named[id].order,
        }
    }

    fn named_claims(&self, needs: NeedsId) -> SmallVec<[usize; 2]> {
        let claims = self.catalog.needs[needs.0].claims.iter();
        claims.filter_map(|source| if let Source::Named(id) = source { Some(*id) } else { None }).collect()
    }

    fn confinement(&self, needs: NeedsId, id: NodeId, node: &SimNode) -> Option<Refusal> {
        let is_elsewhere = |allocated: &Allocated| {
            allocated.node.is_some_and(|only| only != id) || !allocated.terms.iter().all(|terms| matches(terms, node))
        };
        let mut claims = self.named_claims(needs).into_iter();
        let claim = claims.find(|claim| self.claims[*claim].allocation.as_ref().is_some_and(is_elsewhere))?;
        Some(Refusal::ResourceClaimElsewhere { claim: self.catalog.named[claim].name.clone() })
    }

    /// Devices for those of the claims that have none.
    fn grant(&self, needs: NeedsId, id: NodeId, node: &SimNode) -> Result<Grant<'a>, Refusal> {
        let needs = &self.catalog.needs[needs.0];
        let mut sources = needs.claims.clone();
        sources.retain(|source| !matches!(source, Source::Named(id) if self.claims[*id].allocation.is_some()));
        let unlisted = needs.extended.iter().filter(|(resource, _)| node.node.allocatable.get(resource) == 0);
        sources.extend(unlisted.map(|(_, order)| Source::Own(*order)));
        let orders: SmallVec<[&Order; 2]> = sources.iter().map(|it| &self.catalog.orders[self.order_of(*it)]).collect();
        let picks = Allocator::new(&self.stock, &self.catalog.filters).allocate(&orders, &self.sites[id.0])?;

        let mut grant = Grant::default();
        for (claim, source) in sources.into_iter().enumerate() {
            let allocated = self.allocated(picks.iter().filter(|pick| pick.claim == claim), id);
            match source {
                Source::Own(_) => grant.own.extend(allocated.shares),
                Source::Named(id) => grant.named.push((id, allocated)),
            }
        }
        Ok(grant)
    }

    fn allocated<'p>(&self, picks: impl Iterator<Item = &'p Pick<'p>>, node: NodeId) -> Allocated<'a> {
        let mut allocated = Allocated::default();
        for pick in picks {
            let look = self.stock.look_of(pick.share.unit);
            match look.reach {
                LookReach::Selected(terms) if !look.device.binds_to_node => allocated.terms.push(terms),
                LookReach::All if !look.device.binds_to_node => {}
                _ => allocated.node = Some(node),
            }
            if !pick.ask.admin_access {
                allocated.shares.push(pick.share.clone());
            }
        }
        allocated
    }

    /// Gives a pod that comes to a node its devices, if they can be had.
    pub(crate) fn place(&mut self, pod: PodId, needs: NeedsId, id: NodeId, node: &SimNode) {
        let shares = self.allocate(needs, id, node);
        let before = self.replace_own(pod, shares);
        self.undo.push(Undo::Own(pod, before));
        for claim in self.named_claims(needs) {
            self.change_claim(claim, |state| state.consumers += 1);
        }
    }

    /// Allocates the named claims, and returns what the pod's own would get.
    fn allocate(&mut self, needs: NeedsId, id: NodeId, node: &SimNode) -> Vec<Share> {
        let Grant { own, named } = self.grant(needs, id, node).unwrap_or_default();
        for (claim, allocated) in named {
            self.change_claim(claim, |state| state.allocation = Some(allocated));
        }
        own
    }

    pub(crate) fn unplace(&mut self, pod: PodId, needs: NeedsId) {
        let before = self.replace_own(pod, Vec::new());
        self.undo.push(Undo::Own(pod, before));
        for claim in self.named_claims(needs) {
            self.change_claim(claim, |state| {
                state.consumers = state.consumers.saturating_sub(1);
                if state.consumers == 0 && !state.is_shared {
                    state.allocation = None;
                }
            });
        }
    }

    /// Adds the devices of a new node, and gives its DaemonSet pods theirs.
    pub(crate) fn add_node(&mut self, shape: ShapeId, node: &SimNode) -> NodeId {
        let id = NodeId(self.sites.len());
        self.undo.push(Undo::NodeAdded { units: self.stock.units.len(), left: self.stock.left.len() });
        let blueprint = &self.blueprints[shape.0];
        let mut site = blueprint.site.clone();
        for (pool, looks) in &blueprint.pools {
            site.own.push(self.stock.add_pool(looks.clone(), pool.counter_sets.iter()));
        }
        self.sites.push(site);
        for needs in blueprint.needs.clone() {
            self.hold_for_good(needs, id, node);
        }
        id
    }

    /// Takes devices for a pod that never leaves its node. Returns whether it took any.
    fn hold_for_good(&mut self, needs: NeedsId, id: NodeId, node: &SimNode) -> bool {
        let shares = self.allocate(needs, id, node);
        self.stock.take(&shares);
        let took_any = !shares.is_empty();
        self.undo.push(Undo::Taken(shares));
        took_any
    }

    fn replace_own(&mut self, pod: PodId, shares: Vec<Share>) -> Vec<Share> {
        let before = self.own.remove(&pod).unwrap_or_default();
        self.stock.give_back(&before);
        self.stock.take(&shares);
        if !shares.is_empty() {
            self.own.insert(pod, shares);
        }
        before
    }

    fn change_claim(&mut self, claim: usize, change: impl FnOnce(&mut ClaimState<'a>)) {
        let mut state = self.claims[claim].clone();
        change(&mut state);
        let before = self.replace_claim(claim, state);
        self.undo.push(Undo::Claim(claim, before));
    }

    fn replace_claim(&mut self, claim: usize, state: ClaimState<'a>) -> ClaimState<'a> {
        let before = std::mem::replace(&mut self.claims[claim], state);
        before.allocation.iter().for_each(|allocated| self.stock.give_back(&allocated.shares));
        self.claims[claim].allocation.iter().for_each(|allocated| self.stock.take(&allocated.shares));
        before
    }

    pub(crate) fn mark(&self) -> usize {
        self.undo.len()
    }

    pub(crate) fn rollback(&mut self, mark: usize) {
        while self.undo.len() > mark {
            match self.undo.pop() {
                Some(Undo::Own(pod, shares)) => drop(self.replace_own(pod, shares)),
                Some(Undo::Claim(claim, state)) => drop(self.replace_claim(claim, state)),
                Some(Undo::Taken(shares)) => self.stock.give_back(&shares),
                Some(Undo::NodeAdded { units, left }) => {
                    self.sites.pop();
                    self.stock.units.truncate(units);
                    self.stock.left.truncate(left);
                }
                None => {}
            }
        }
    }
}
