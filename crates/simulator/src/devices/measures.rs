//! Devices in the plain terms of bin packing: so much room on a new node, and so much of it for a pod.
//!
//! Measures guide a packer. They never make a pod look larger than an empty node that would take it, but several pods
//! may fit together by them and not in fact.

use std::collections::BTreeSet;

use model::Cluster;

use super::{
    Devices, NeedsId,
    filter::Suit,
    needs::{Ask, Source},
};
use crate::{NodeId, ShapeId, SimNode};

/// The room in a resource that only the allocator can judge.
pub(crate) const UNBOUNDED: i64 = 1 << 40;

/// Each measure is a dimension for the packer. Pending pods are measured first.
const MAX_MEASURES: usize = 24;
/// No node holds more pods than this.
const MAX_COPIES: i64 = 256;

pub(crate) struct Measure {
    /// By shape.
    pub room: Vec<i64>,
    /// By needs.
    takes: Vec<i64>,
}

impl Measure {
    pub(crate) fn taken_by(&self, needs: NeedsId) -> i64 {
        self.takes[needs.0]
    }
}

/// The free devices of new nodes that pass a filter, each as its shape and its look.
#[derive(Clone, Default, PartialEq)]
struct Offer {
    devices: BTreeSet<(usize, usize)>,
    has_shareable: bool,
    has_partitions: bool,
}

impl Offer {
    fn count_on(&self, shape: usize) -> i64 {
        self.devices.range((shape, 0)..(shape + 1, 0)).count() as i64
    }
}

impl<'a> Devices<'a> {
    /// Whether devices serve this resource on the nodes that do not list it.
    pub(crate) fn serves(&self, cluster: &'a Cluster, resource: &str) -> bool {
        self.is_on && self.catalog.class_serving(cluster, resource).is_some()
    }

    /// How much of a resource that they [serve](Self::serves) the devices of a new node amount to.
    pub(crate) fn room_in(&mut self, resource: &str, shape: ShapeId, node: &SimNode) -> i64 {
        let mut extended = self.catalog.needs.iter().flat_map(|needs| &needs.extended);
        let Some(&(_, order)) = extended.find(|(name, _)| &***name == resource) else { return 0 };
        let filter = self.catalog.orders[order].requests[0][0].filter;
        let mut offer = Offer::default();
        self.on_new_node(shape, node, |devices, id| devices.add_to_offer(&mut offer, filter, shape, id));
        offer.count_on(shape.0) * if offer.has_shareable { MAX_COPIES } else { 1 }
    }

    pub(crate) fn measures(&mut self, shapes: &[&SimNode]) -> Vec<Measure> {
        let mut offers = vec![Offer::default(); self.catalog.filters.len()];
        for (shape, node) in (0..).map(ShapeId).zip(shapes) {
            self.on_new_node(shape, node, |devices, id| {
                for (filter, offer) in offers.iter_mut().enumerate() {
                    devices.add_to_offer(offer, filter, shape, id);
                }
            });
        }
        let mut measures = self.counts_of_devices(&offers, shapes.len());
        measures.extend(self.counts_of_pods(&offers, shapes, MAX_MEASURES - measures.len()));
        measures
    }

    fn on_new_node<T>(&mut self, shape: ShapeId, node: &SimNode, ask: impl FnOnce(&mut Self, NodeId) -> T) -> T {
        let mark = self.mark();
        let id = self.add_node(shape, node);
        let answer = ask(self, id);
        self.rollback(mark);
        answer
    }

    /// Devices that several nodes reach count even if they are in use, since the pod that is measured may have them.
    fn add_to_offer(&self, offer: &mut Offer, filter: usize, shape: ShapeId, node: NodeId) {
        let site = &self.sites[node.0];
        let own = site.own.iter().cloned().flatten().filter(|unit| self.stock.units[*unit].whole_holders == 0);
        for unit in own.chain(site.shared.iter().cloned().flatten()).map(|unit| &self.stock.units[unit]) {
            if self.catalog.filters[filter].suit(unit.look) == Suit::Yes {
                offer.devices.insert((shape.0, unit.look));
                offer.has_shareable |= self.stock.looks[unit.look].device.is_shareable;
                offer.has_partitions |= !unit.draws.is_empty();
            }
        }
    }

    /// The requests that take devices wherever such a pod goes. Those of a claim that pods share do not.
    fn requests_of(&self, needs: usize) -> impl Iterator<Item = &[Ask<'a>]> {
        let claims = self.catalog.needs[needs].claims.iter().filter(|source| match **source {
            Source::Own(_) => true,
            Source::Named(id) => {
                let named = &self.catalog.named[id];
                named.named_by == 1 && (named.claim.allocation.is_none() || self.claims[id].consumers == 1)
            }
        });
        claims.flat_map(|source| &self.catalog.orders[self.order_of(*source)].requests).map(Vec::as_slice)
    }

    /// One measure for each set of devices that a request chooses from. Requests for a part of the set take from it too.
    fn counts_of_devices(&self, offers: &[Offer], shapes: usize) -> Vec<Measure> {
        let counted = |asks: &[Ask]| match asks {
            [Ask { filter, count: Some(count), admin_access: false, .. }] => {
                let offer = &offers[*filter];
                (!offer.devices.is_empty() && !offer.has_shareable).then_some((offer, i64::from(*count)))
            }
            _ => None,
        };
        let by_needs: Vec<Vec<(&Offer, i64)>> =
            (0..self.catalog.needs.len()).map(|needs| self.requests_of(needs).filter_map(counted).collect()).collect();
        let mut sets: Vec<&Offer> = Vec::new();
        for (offer, _) in by_needs.iter().flatten() {
            if sets.len() < MAX_MEASURES / 2 && !sets.contains(offer) {
                sets.push(offer);
            }
        }
        let measure = |set: &Offer| {
            let taken = |requests: &Vec<(&Offer, i64)>| {
                requests.iter().filter(|(offer, _)| offer.devices.is_subset(&set.devices)).map(|(_, count)| count).sum()
            };
            Measure {
                room: (0..shapes).map(|shape| set.count_on(shape)).collect(),
                takes: by_needs.iter().map(taken).collect(),
            }
        };
        sets.into_iter().map(measure).collect()
    }

    /// For needs that a count of devices says too little about, how many such pods the allocator gets onto a new node.
    fn counts_of_pods(&mut self, offers: &[Offer], shapes: &[&SimNode], most: usize) -> Vec<Measure> {
        let is_plain = |asks: &[Ask]| {
            matches!(asks, [Ask { filter, count: Some(_), constraints, .. }]
                if constraints.is_empty() && !offers[*filter].has_shareable && !offers[*filter].has_partitions)
        };
        let all = 0..self.catalog.needs.len();
        let is_own = |needs: &usize| self.named_claims(NeedsId(*needs)).is_empty();
        let intricate = all.clone().filter(is_own).filter(|needs| !self.requests_of(*needs).all(is_plain));
        let mut measures = Vec::new();
        for needs in intricate.take(most).collect::<Vec<_>>() {
            let shapes = (0..).map(ShapeId).zip(shapes);
            measures.push(Measure {
                room: shapes.map(|(shape, node)| self.copies_on_new(NeedsId(needs), shape, node)).collect(),
                takes: all.clone().map(|other| i64::from(other == needs)).collect(),
            });
        }
        measures
    }

    /// At least one, since devices that other nodes reach may come free.
    fn copies_on_new(&mut self, needs: NeedsId, shape: ShapeId, node: &SimNode) -> i64 {
        self.on_new_node(shape, node, |devices, id| {
            let mut copies = 0;
            while copies < MAX_COPIES && devices.hold_for_good(needs, id, node) {
                copies += 1;
            }
            // What still fits takes nothing, as with admin access.
            if devices.refusal(needs, id, node).is_none() { MAX_COPIES } else { copies.max(1) }
        })
    }
}
