//! Why one pod is pending, or one node stays.

mod investigation;
mod summaries;

use std::collections::BTreeMap;

pub use investigation::Investigation;
use model::{Kind, ObjectKey, PodState, Resources, Snapshot, format_amount, well_known::PODS};
use planner::{Host, IgnoreReason, Plan, Removal, Retirement, Retiring, Stay, Unneeded, Unschedulable};
use serde::Serialize;
pub use summaries::WorkloadKind;

use crate::{
    Style,
    style::{Page, Tone},
    words::{self, Why, counted, moment},
};

/// The most reasons or moves that an explanation lists.
const LISTED: usize = 30;
const STUCK: &str = "is pending, and no group can add a node for it";
const STAYS: &str = "stays";

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Explanation {
    /// Such as `pod/NAMESPACE/NAME` or `node/NAME`.
    pub subject: String,
    /// Follows the subject, as in "stays".
    pub verdict: String,
    pub reasons: Vec<Why>,
    /// About the object itself.
    pub facts: Vec<String>,
}

impl Explanation {
    pub(crate) fn new(subject: String, (verdict, reasons): Verdict) -> Self {
        Self { subject, verdict, reasons, facts: Vec::new() }
    }

    /// Whether it says that something is in the way, which an [`Investigation`] may know more about.
    pub fn names_obstacle(&self) -> bool {
        self.verdict == STUCK || self.verdict == STAYS
    }

    pub fn text(&self, style: Style) -> String {
        let mut page = Page::new(style);
        page.heading(&format!("{} {}", self.subject, self.verdict));
        page.reasons(2, &self.reasons);
        if !self.facts.is_empty() {
            page.gap();
        }
        self.facts.iter().for_each(|fact| page.line(0, Tone::Faint, fact));
        page.finish()
    }
}

/// What becomes of an object, and why.
pub(crate) type Verdict = (String, Vec<Why>);

pub(crate) fn pod_subject(pod: &ObjectKey) -> String {
    format!("pod/{pod}")
}

pub(crate) fn node_subject(node: &str) -> String {
    format!("node/{node}")
}

pub(crate) fn placed(host: &Host) -> Verdict {
    let verdict = match host {
        Host::Existing { node, .. } => format!("fits on node {node}, so it needs no new node"),
        Host::OnOrder { group, .. } => format!("waits for a node that is on order in group {group}"),
        Host::New { group, .. } => format!("gets a new node in group {group}"),
    };
    (verdict, Vec::new())
}

pub(crate) fn stuck(class: &Unschedulable, shown: usize) -> Verdict {
    (STUCK.to_owned(), words::unschedulable(class, shown))
}

pub(crate) fn ignored(why: &IgnoreReason) -> Verdict {
    ("is pending, and does not ask for a node".to_owned(), vec![words::ignored(why)])
}

pub(crate) fn reserved(reservation: &planner::ReservationStatus) -> Verdict {
    (words::reservation_verdict(reservation), words::obstacles(&reservation.obstacles).collect())
}

/// `subject` is as in `headroom/NAME`. `None` if the plan has no such reservation.
pub fn explain_reservation(plan: &Plan, subject: &str) -> Option<Explanation> {
    if let Some(reservation) = plan.reservations.iter().find(|it| &*it.subject == subject) {
        return Some(Explanation::new(subject.to_owned(), reserved(reservation)));
    }
    let (subject, cause) = words::turned_down(plan).into_iter().find(|(other, _)| other == subject)?;
    Some(Explanation::new(subject, ("gets no room".to_owned(), vec![Why::new(cause)])))
}

pub(crate) fn staying(why: &Stay) -> Verdict {
    match why {
        Stay::BeingDeleted => ("is being removed".to_owned(), Vec::new()),
        _ => (STAYS.to_owned(), vec![words::stay(why)]),
    }
}

pub(crate) fn unneeded(node: &Unneeded) -> Verdict {
    let used = Why::new(words::utilization(&node.utilization));
    match &node.wait {
        Some(wait) => (format!("has been unneeded since {}", moment(node.since)), vec![used, words::wait(wait)]),
        None => ("is being removed".to_owned(), vec![used]),
    }
}

pub(crate) fn removed(removal: &Removal) -> Verdict {
    ("can be removed".to_owned(), vec![Why::new(words::removal(removal))])
}

/// The nodes that are due to be replaced, by name.
pub(crate) fn retirements(plan: &Plan) -> BTreeMap<&str, &Retiring> {
    plan.retiring.iter().map(|due| (&*due.node, due)).collect()
}

pub(crate) fn retiring(plan: &Plan, node: &Retiring) -> Verdict {
    let mut reasons = vec![Why::new(words::due(&node.due))];
    reasons.extend(node.hold.iter().map(words::hold));
    let own = plan.retirement.iter().filter(|it| it.status.replacement.nodes.contains(&node.node));
    reasons.extend(own.map(retirement));
    (if node.hold.is_some() { "waits to be replaced" } else { "is being replaced" }.to_owned(), reasons)
}

pub(crate) fn retirement(retirement: &Retirement) -> Why {
    words::stage(&retirement.status.stage).about(format!("replacing {}", words::retirement(retirement)))
}

/// The consolidation that a node is part of.
pub(crate) fn replaced(plan: &Plan, node: &str) -> Option<Why> {
    let status = plan.replacement.as_ref().filter(|it| it.replacement.nodes.iter().any(|name| &**name == node))?;
    let replacement = words::replacement(&status.replacement);
    Some(words::stage(&status.stage).about(format!("consolidation replaces {replacement}")))
}

fn undecodable(snapshot: &Snapshot, kind: Kind, key: ObjectKey) -> Option<Verdict> {
    let flaw = snapshot.cluster.flaws.get(&(kind, key))?;
    Some(("cannot be decoded".to_owned(), vec![Why::new(&flaw.message).fix("correct that field")]))
}

/// `None` if there is no such pod, or it has ended.
pub fn explain_pod(plan: &Plan, snapshot: &Snapshot, key: &ObjectKey) -> Option<Explanation> {
    let pod = snapshot.cluster.pods().find(|pod| pod.name == key.name && pod.class.namespace == key.namespace);
    let pending = || {
        let placement = plan.placements.iter().find(|it| it.pod.key == *key).map(|it| placed(&it.host));
        let class = plan.unschedulable.iter().find(|class| class.pods.iter().any(|pod| pod.key == *key));
        let passed_over = plan.ignored.iter().find(|it| it.pod.key == *key).map(|it| ignored(&it.why));
        placement.or(class.map(|class| stuck(class, LISTED))).or(passed_over)
    };
    let verdict = match pod.map(|pod| &pod.state) {
        Some(PodState::Bound(node)) => running(plan, key, node),
        _ => pending().or_else(|| undecodable(snapshot, Kind::Pod, key.clone())).or_else(|| {
            let halted = plan.cluster.halt.iter().map(words::halt);
            pod.map(|_| ("is pending, and the plan leaves it out".to_owned(), halted.collect()))
        })?,
    };
    let facts = pod.map(|pod| format!("It requests {}.", amounts(&pod.class.requests)));
    Some(Explanation { facts: facts.into_iter().collect(), ..Explanation::new(pod_subject(key), verdict) })
}

fn running(plan: &Plan, key: &ObjectKey, node: &str) -> Verdict {
    let moves = plan.removals.iter().flat_map(|removal| &removal.moves).filter(|to| to.pod.key == *key);
    let moves =
        moves.map(|to| Why::new(format!("that node can be removed, and it fits on {}", words::host_name(&to.host))));
    let holds = plan.survey.iter().flat_map(|survey| &survey.staying).filter_map(|it| match &it.why {
        Stay::Blocked { pod, .. } | Stay::NoPlace { pod, .. } if pod == key => {
            Some(words::stay(&it.why).about("it keeps that node from being removed"))
        }
        _ => None,
    });
    (format!("is not pending: it is on node {node}"), moves.chain(holds).collect())
}

/// `None` if there is no such node.
pub fn explain_node(plan: &Plan, snapshot: &Snapshot, name: &str) -> Option<Explanation> {
    let Some(node) = snapshot.cluster.nodes.get(name) else {
        return Some(Explanation::new(
            node_subject(name),
            undecodable(snapshot, Kind::Node, ObjectKey::new("", name))?,
        ));
    };
    let removal = plan.removals.iter().find(|it| it.node == node.name);
    let surveyed = plan.survey.as_ref().and_then(|survey| {
        let stays = survey.staying.iter().find(|it| it.node == node.name).map(|it| staying(&it.why));
        stays.or_else(|| survey.unneeded.iter().find(|it| it.node == node.name).map(unneeded))
    });
    let due = plan.retiring.iter().find(|it| it.node == node.name).map(|it| retiring(plan, it));
    let verdict =
        due.or(removal.map(removed)).or(surveyed).unwrap_or(("has not been looked at yet".to_owned(), Vec::new()));
    let mut explanation = Explanation::new(node_subject(name), verdict);
    explanation.reasons.extend(replaced(plan, name));
    let moves = removal.iter().flat_map(|removal| &removal.moves).take(LISTED);
    explanation
        .reasons
        .extend(moves.map(|to| Why::new(format!("{} fits on {}", to.pod.key, words::host_name(&to.host)))));

    let group = plan.groups.iter().find(|group| group.nodes.contains(&node.name));
    explanation.facts.extend(group.map(|group| {
        format!("Its group {} has {} (min {}, max {}).", group.id, counted(group.target, "node"), group.min, group.max)
    }));
    let (pods, requested) = (snapshot.cluster.pods_on(name), requested_on(snapshot, name));
    let shares = node.allocatable.iter().filter(|(resource, _)| &***resource != PODS && requested.get(resource) > 0);
    let shares = shares.map(|(resource, offered)| {
        let [used, offered] = [requested.get(resource), offered].map(|amount| format_amount(resource, amount));
        format!("; {resource} {used} of {offered}")
    });
    explanation.facts.push(format!("It holds {}{}.", counted(pods.len(), "pod"), shares.collect::<String>()));
    Some(explanation)
}

pub(crate) fn requested_on(snapshot: &Snapshot, node: &str) -> Resources {
    let mut requested = Resources::default();
    snapshot.cluster.pods_on(node).iter().for_each(|pod| requested.add(&pod.class.requests));
    requested
}

fn amounts(resources: &Resources) -> String {
    let amounts = resources.iter().filter(|(resource, _)| &***resource != PODS);
    let amounts: Vec<_> = amounts.map(|(name, amount)| format!("{name} {}", format_amount(name, amount))).collect();
    if amounts.is_empty() { "nothing".to_owned() } else { amounts.join(", ") }
}
