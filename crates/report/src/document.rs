//! A plan for programs. Each reason has its words, and under `detail` the same as data.

use model::{Name, ObjectKey};
use planner::{
    ClusterStatus, Cost, GroupStatus, IgnoreReason, NoScaleUp, Placement, RemovalCause, Repair, ReplacementStatus,
    Retirement, Retiring, ScaleUp, Stay, Utilization, Wait,
};
use serde::Serialize;

use crate::{
    Simulation,
    words::{self, Why, rounded},
};

/// Indented, and ending with a line break.
pub fn to_json(value: &impl Serialize) -> String {
    // Writing to a string only fails for a map whose keys are not text, and no report has one.
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}

/// In block style.
pub fn to_yaml(value: &impl Serialize) -> String {
    let options = serde_saphyr::ser_options! { compact_list_indent: true, prefer_block_scalars: false };
    serde_saphyr::to_string_with_options(value, options).unwrap_or_default()
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Document<'a> {
    notes: &'a [String],
    warnings: Vec<Why>,
    cost: Cost,
    scale_up: &'a [ScaleUp],
    placements: Vec<Place<'a>>,
    unschedulable: Vec<Stuck<'a>>,
    ignored: Vec<AboutPod<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    reservations: &'a [planner::ReservationStatus],
    #[serde(skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    turned_down: std::collections::BTreeMap<String, String>,
    consolidation: Option<&'a ReplacementStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retirement: Option<&'a Retirement>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    retiring: &'a [Retiring],
    scale_down: Vec<Going<'a>>,
    waiting: Vec<AboutNode<'a, Wait>>,
    staying: Vec<AboutNode<'a, Stay>>,
    repairs: &'a [Repair],
    cluster: &'a ClusterStatus,
    groups: &'a [GroupStatus],
}

#[derive(Serialize)]
struct Place<'a> {
    pod: &'a ObjectKey,
    node: String,
    group: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Stuck<'a> {
    pod: &'a ObjectKey,
    reasons: std::rc::Rc<[AboutGroup<'a>]>,
    more_groups: u32,
}

#[derive(Serialize)]
struct AboutGroup<'a> {
    group: &'a Name,
    #[serde(flatten)]
    why: Why,
    detail: &'a NoScaleUp,
}

#[derive(Serialize)]
struct AboutPod<'a> {
    pod: &'a ObjectKey,
    #[serde(flatten)]
    why: Why,
    detail: &'a IgnoreReason,
}

#[derive(Serialize)]
struct AboutNode<'a, D> {
    node: &'a Name,
    group: Option<&'a Name>,
    #[serde(flatten)]
    why: Why,
    detail: &'a D,
}

#[derive(Serialize)]
struct Going<'a> {
    node: &'a Name,
    group: &'a Name,
    cause: RemovalCause,
    utilization: &'a Utilization,
    moves: Vec<Place<'a>>,
}

fn places(placements: &[Placement]) -> Vec<Place<'_>> {
    let places = placements.iter().map(|Placement { pod, host }| Place {
        pod: &pod.key,
        node: words::host_name(host),
        group: words::host_group(host),
    });
    places.collect()
}

impl Simulation<'_> {
    pub fn json(&self) -> String {
        to_json(&self.document())
    }

    pub fn yaml(&self) -> String {
        to_yaml(&self.document())
    }

    pub(crate) fn document(&self) -> Document<'_> {
        let plan = self.plan;
        let unschedulable = plan.unschedulable.iter().flat_map(|class| {
            let reasons = class.reasons.iter();
            let reasons: std::rc::Rc<[_]> = reasons
                .map(|of| AboutGroup { group: &of.group, why: words::no_scale_up(&of.why), detail: &of.why })
                .collect();
            let pods = class.pods.iter();
            pods.map(move |pod| Stuck { pod: &pod.key, reasons: reasons.clone(), more_groups: class.more_groups })
        });
        let ignored =
            plan.ignored.iter().map(|it| AboutPod { pod: &it.pod.key, why: words::ignored(&it.why), detail: &it.why });
        let scale_down = plan.removals.iter().map(|removal| Going {
            node: &removal.node,
            group: &removal.group,
            cause: removal.cause,
            utilization: &removal.utilization,
            moves: places(&removal.moves),
        });
        let waiting = plan.survey.iter().flat_map(|survey| &survey.unneeded).filter_map(|it| {
            let wait = it.wait.as_ref()?;
            Some(AboutNode { node: &it.node, group: Some(&it.group), why: words::wait(wait), detail: wait })
        });
        let staying = plan.survey.iter().flat_map(|survey| &survey.staying).map(|it| AboutNode {
            node: &it.node,
            group: it.group.as_ref(),
            why: words::stay(&it.why),
            detail: &it.why,
        });
        Document {
            notes: self.notes,
            warnings: words::warnings(&plan.cluster),
            cost: Cost { before: rounded(plan.cost.before), after: rounded(plan.cost.after), ..plan.cost },
            scale_up: &plan.scale_ups,
            placements: places(&plan.placements),
            unschedulable: unschedulable.collect(),
            ignored: ignored.collect(),
            reservations: &plan.reservations,
            turned_down: words::turned_down(plan).into_iter().collect(),
            consolidation: plan.replacement.as_ref(),
            retirement: plan.retirement.as_ref(),
            retiring: &plan.retiring,
            scale_down: scale_down.collect(),
            waiting: waiting.collect(),
            staying: staying.collect(),
            repairs: &plan.repairs,
            cluster: &plan.cluster,
            groups: &plan.groups,
        }
    }
}
