//! What is usual among a group's nodes.
//!
//! Where the evidence is even, the answer that lets more pods fit wins. A wrong guess of that sort costs one machine,
//! from which we learn. One of the other sort is never found out, since nothing is bought.

use std::collections::{BTreeMap, BTreeSet};

use model::{
    Labels, Name, Node, Pod, Resources, Role, Taint, Template,
    well_known::{HOSTNAME, OWN_NAME},
};

use super::{comes_late, labels};
use crate::{
    memory::{Learned, Lesson},
    reconcile::{Inventory, taints::is_lasting},
};

/// Machines of one type differ a little, above all in memory. Amounts within this share of each other count as one.
const JITTER: f64 = 0.02;

/// All that speaks for what a group's next node will be.
pub(super) struct Evidence<'e> {
    /// The group's newest started nodes, newest first. There is at least one.
    pub nodes: &'e [&'e Node],
    /// The provider's template.
    pub described: Option<&'e Template>,
    /// What the group's nodes showed until now.
    pub before: Option<&'e Learned>,
    pub lesson: Option<&'e Lesson>,
}

/// The taints that most nodes have.
#[derive(Default)]
pub(super) struct UsualTaints {
    /// Something besides the nodes says that these are meant.
    pub vouched: Vec<Taint>,
    /// Nothing else speaks for these. They may as well be a warning that the machines are about to go.
    pub doubtful: Vec<Taint>,
}

impl Evidence<'_> {
    pub(super) fn capacity(&self) -> Resources {
        self.resources(|node| &node.capacity, &Resources::default())
    }

    /// A device can die, or be slow to appear. So for those, the most that anything else suggests gets one vote
    /// beside the nodes: it outweighs a single node, but not two.
    pub(super) fn allocatable(&self, capacity: &Resources) -> Resources {
        let suggestions = [
            Some(capacity),
            self.described.map(|template| &template.allocatable),
            self.before.map(|learned| &learned.node.allocatable),
        ];
        let mut hoped = Resources::default();
        for (name, amount) in suggestions.into_iter().flatten().flat_map(Resources::iter) {
            if comes_late(name) {
                hoped.set(name.clone(), amount.max(hoped.get(name)));
            }
        }
        self.resources(|node| &node.allocatable, &hoped)
    }

    fn resources(&self, of: impl Fn(&Node) -> &Resources, hoped: &Resources) -> Resources {
        let shown = self.nodes.iter().flat_map(|node| of(node).iter());
        let names: BTreeSet<&Name> = shown.chain(hoped.iter()).map(|(name, _)| name).collect();
        let mut usual = Resources::default();
        for name in names {
            let mut votes: Vec<i64> = self.nodes.iter().map(|node| of(node).get(name)).collect();
            if hoped.get(name) > 0 {
                votes.push(hoped.get(name));
            }
            let of_newest = self.newest_two().map_or(0, |[a, b]| of(a).get(name).min(of(b).get(name)));
            let amount = usual_amount(votes);
            let has_grown = of_newest as f64 * (1.0 - JITTER) > amount as f64;
            usual.set(name.clone(), if has_grown { of_newest } else { amount });
        }
        usual
    }

    /// What these two both have, or are both rid of, outweighs any number of older nodes: the group's machines may have
    /// been changed for the better, and no purchase would ever show that if the pods that need it bought nothing.
    fn newest_two(&self) -> Option<[&Node; 2]> {
        self.nodes.first_chunk().copied()
    }

    pub(super) fn labels(&self) -> Labels {
        let mut holders: BTreeMap<&Name, Vec<Holder>> = BTreeMap::new();
        for &node in self.nodes {
            for (key, value) in node.labels.iter() {
                holders.entry(key).or_default().push(Holder { node, value });
            }
        }
        let mut usual = Labels::default();
        if let Some(described) = self.described
            && self.nodes.len() == 1
        {
            // One node that lacks a label is no proof that the next will.
            usual = described.labels.clone();
        }
        for (key, holders) in holders {
            if &**key != HOSTNAME && self.is_key_usual(key, holders.len()) {
                usual.insert(key.clone(), self.usual_value(key, &holders));
            }
        }
        usual
    }

    fn is_key_usual(&self, key: &str, holders: usize) -> bool {
        let others = self.nodes.len() - holders;
        if self.newest_two().is_some_and(|newest| newest.iter().all(|node| node.labels.get(key).is_some())) {
            true
        } else if self.described_label(key).is_some() {
            holders + 1 >= others
        } else if labels::is_well_known(key) {
            holders >= others
        } else {
            // Somebody may have labelled one node of two.
            holders > others
        }
    }

    /// The commonest value, and of several the newest. [`OWN_NAME`] if each node has a value of its own.
    fn usual_value(&self, key: &str, holders: &[Holder]) -> Name {
        let count = |value: &Name| holders.iter().filter(|holder| holder.value == value).count();
        let mut commonest = &holders[0];
        let mut most = count(commonest.value);
        if most * 2 <= holders.len() {
            for holder in holders {
                if count(holder.value) > most {
                    commonest = holder;
                    most = count(holder.value);
                }
            }
        }
        // A group may span zones or machine types, and some one of them is still the best guess.
        let repeats_place = holders.iter().all(|holder| labels::is_place_of(holder.value, holder.node));
        if most > 1 || repeats_place || labels::is_well_known(key) || self.described_label(key) == Some(commonest.value)
        {
            return commonest.value.clone();
        }
        let was_own = self.before.is_some_and(|learned| learned.node.labels.get(key) == Some(OWN_NAME));
        // Two values are a change, such as of the image's version. Three are a pattern.
        if holders.len() >= 3 || was_own || labels::names_node(commonest.value, commonest.node) {
            OWN_NAME.into()
        } else {
            commonest.value.clone()
        }
    }

    fn described_label(&self, key: &str) -> Option<&str> {
        self.described?.labels.get(key)
    }

    pub(super) fn taints(&self, inventory: &Inventory) -> UsualTaints {
        let all: BTreeSet<&Taint> = self.nodes.iter().flat_map(|node| &node.taints).collect();
        let mut usual = UsualTaints::default();
        for taint in all.into_iter().filter(|taint| is_lasting(taint, &inventory.config.nodes)) {
            if self.newest_two().is_some_and(|newest| newest.iter().all(|node| !node.taints.contains(taint))) {
                continue;
            }
            let holders = self.nodes.iter().filter(|node| node.taints.contains(taint));
            if self.described.is_some_and(|template| template.taints.contains(taint)) {
                if holders.count() * 2 >= self.nodes.len() {
                    usual.vouched.push(taint.clone());
                }
                continue;
            }
            let came_with_it = holders.filter(|node| may_have_come_with(inventory, node, taint)).count();
            if came_with_it * 2 <= self.nodes.len() {
                continue;
            }
            // The lesson may have come from the only node, and is then no second voice.
            let is_in_lesson = self.lesson.is_some_and(|lesson| lesson.taints.contains(taint));
            let is_taught = self.nodes.len() > 1 && is_in_lesson;
            if is_taught || self.before.is_some_and(|learned| learned.node.taints.contains(taint)) {
                usual.vouched.push(taint.clone());
            } else if self.was_added_later(taint) {
                continue;
            } else if self.is_tolerated_by_name(inventory, taint) {
                usual.vouched.push(taint.clone());
            } else if self.nodes.len() > 1 || (self.described.is_none() && !is_in_lesson) {
                usual.doubtful.push(taint.clone());
            }
        }
        usual
    }

    /// A taint that turns up on nodes that were known without it is somebody's doing, not the group's. One that was
    /// passed over for want of evidence cannot be told from that, and is learned from the next node.
    fn was_added_later(&self, taint: &Taint) -> bool {
        self.before.is_some_and(|learned| {
            learned.newest.0 >= self.nodes[0].created && !learned.doubtful_taints.contains(taint)
        })
    }

    /// Whether a pod on these nodes, or one that waits for a node, was written with this taint in mind.
    fn is_tolerated_by_name(&self, inventory: &Inventory, taint: &Taint) -> bool {
        let on_nodes = self.nodes.iter().flat_map(|node| inventory.cluster.pods_on(&node.name));
        let mut ordinary = on_nodes.chain(inventory.cluster.unbound_pods.values()).filter(|pod| is_ordinary(pod));
        ordinary.any(|pod| {
            let rules = &pod.class.node_rules;
            rules.tolerations.iter().any(|toleration| toleration.key.as_ref() == Some(&taint.key))
                || rules.numeric_tolerations.iter().any(|toleration| toleration.key == taint.key)
        })
    }
}

/// A node that has some label, and its value there.
struct Holder<'n> {
    node: &'n Node,
    value: &'n Name,
}

/// The median, or the larger of two. Of amounts that are about that, it is the smallest, so that a tight packing holds.
fn usual_amount(mut votes: Vec<i64>) -> i64 {
    votes.sort_unstable();
    let median = votes[votes.len() / 2];
    votes.into_iter().find(|vote| *vote as f64 >= median as f64 * (1.0 - JITTER)).unwrap_or(median)
}

/// A pod that does not tolerate a taint was bound while the node lacked it.
fn may_have_come_with(inventory: &Inventory, node: &Node, taint: &Taint) -> bool {
    let mut ordinary = inventory.cluster.pods_on(&node.name).iter().filter(|pod| is_ordinary(pod));
    ordinary.all(|pod| pod.class.node_rules.untolerated(std::slice::from_ref(taint)).is_none())
}

fn is_ordinary(pod: &Pod) -> bool {
    pod.policy.role == Role::Ordinary
}
