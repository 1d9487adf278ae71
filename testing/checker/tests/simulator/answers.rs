//! The scheduler's answers about a cluster, and how ours differ.

use std::collections::BTreeMap;

use checker::reference;
use model::{Cluster, Node, Pod};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use simulator::{NodeId, NodeSetup, PodId, Refusal, Simulator};

/// In a failure message, this comes before the name of each node that passed all filters.
pub const FITS: &str = "fits ";
/// What the scheduler says of the nodes that it passes over, when a pod's affinity names others.
const NOT_NAMED: &str = "node(s) didn't satisfy plugin(s) [NodeAffinity]";

#[derive(Serialize, Deserialize)]
pub struct Scenario {
    /// The failure message of each probe.
    pub answers: BTreeMap<String, String>,
    pub objects: Vec<Value>,
    /// The scheduler is older than 1.34, whose words the simulator uses. Only its verdicts are compared.
    #[serde(default)]
    pub has_older_words: bool,
}

pub struct Verdict<'a> {
    pub pod: &'a Pod,
    pub node: &'a Node,
    pub refusal: Option<Refusal>,
}

impl Verdict<'_> {
    /// Whether the filter had a say: the pod fits, or this filter is the one that refuses it.
    pub fn is_decided_by(&self, filter: &str) -> bool {
        self.refusal.as_ref().is_none_or(|refusal| refusal.filter() == filter)
    }
}

pub struct Disagreement {
    pub probe: String,
    pub account: String,
}

impl Scenario {
    /// Of `0/2 nodes are available: 1 Too many pods, 1 fits n1. preemption: …`, the list of reasons.
    pub fn filters_part(message: &str) -> &str {
        let reasons = message.split_once("nodes are available: ").map_or(message, |(_, reasons)| reasons);
        reasons.split_once(". ").map_or(reasons, |(reasons, _)| reasons).trim_end_matches('.')
    }

    /// The simulator's verdicts on `cluster`, if they and the reference's are the scheduler's.
    pub fn compare<'a>(&self, cluster: &'a Cluster) -> Result<Vec<Verdict<'a>>, Disagreement> {
        let setups = cluster.nodes.values().map(|node| NodeSetup::of(cluster, node));
        let mut simulator = Simulator::new(cluster, setups, [], cluster.unbound_pods.values());
        let mut all = Vec::new();
        for (id, pod) in (0..).map(PodId).zip(cluster.unbound_pods.values()) {
            let Some(answer) = self.answers.get(&*pod.name) else { continue };
            let differ = |ours| Disagreement {
                probe: pod.name.to_string(),
                account: format!("{}: the scheduler says \"{answer}\", but {ours}", pod.name),
            };
            let mut verdicts = Vec::new();
            for (node_id, node) in (0..).map(NodeId).zip(cluster.nodes.values()) {
                let (refusal, by_reference) = (simulator.refusal(id, node_id), reference::refusal(cluster, pod, node));
                let fits = answer.split(", ").any(|part| part == format!("1 {FITS}{}", node.name));
                if [simulator.fits(id, node_id), refusal.is_none(), by_reference.is_none()] != [fits; 3] {
                    let name = &node.name;
                    return Err(differ(format!(
                        "on {name} the simulator says {refusal:?}, the reference {by_reference:?}"
                    )));
                }
                verdicts.push(Verdict { pod, node, refusal });
            }
            if !self.has_older_words {
                compare_reasons(answer, &verdicts).map_err(differ)?;
            }
            all.extend(verdicts);
        }
        Ok(all)
    }
}

/// The message counts the nodes that give each reason. A reason that needs no node comes alone, without a count.
fn compare_reasons(answer: &str, verdicts: &[Verdict]) -> Result<(), String> {
    let mut ours: BTreeMap<String, usize> = BTreeMap::new();
    for reason in verdicts.iter().flat_map(|verdict| &verdict.refusal).flat_map(Refusal::scheduler_reasons) {
        *ours.entry(reason).or_default() += 1;
    }
    let counted = answer.split(", ").filter_map(|part| {
        let (count, reason) = part.split_once(' ')?;
        Some((reason, count.parse::<usize>().ok()?))
    });
    let mut theirs: BTreeMap<&str, usize> = counted.collect();
    let agrees = if theirs.is_empty() {
        // Here the scheduler also names the pod, which a reason that alike pods share cannot.
        let is_about_the_owner = |text: &str| text.contains("was not created for");
        ours.keys().all(|reason| reason == answer || is_about_the_owner(reason) && is_about_the_owner(answer))
    } else {
        let passed_over = theirs.remove(NOT_NAMED).is_some();
        // VolumeBinding may give a node several reasons, of which the simulator keeps one.
        let may_be_extra = |reason: &str| reason.contains("volumes to bind") || reason.contains("free storage");
        let is_ours = |reason: &str, count| reason.starts_with(FITS) || ours.get(reason) >= Some(count);
        theirs.iter().all(|(reason, count)| is_ours(reason, count) || may_be_extra(reason))
            && (passed_over || ours.iter().all(|(reason, count)| theirs.get(&**reason) >= Some(count)))
    };
    if agrees { Ok(()) } else { Err(format!("the simulator's reasons are {ours:?}")) }
}
