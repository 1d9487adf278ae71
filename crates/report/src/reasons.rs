//! The `reasons` key of the status ConfigMap: one line for each group, pending pod and node.
//!
//! A line is the subject, a space and the verdict, followed by each reason after ` | `. A pod that is like an earlier
//! one only names that.

use model::ObjectKey;
use planner::{GroupStatus, Plan, Skip, Stay, Staying};

use crate::{
    explain::{self, Explanation, Verdict, node_subject, pod_subject},
    words::{self, FIX, Why, one_line},
};

const SEPARATOR: &str = " | ";
const LIKE: &str = "is like ";
const DRAINING: &str = "draining: ";
const CANNOT_GROW: &str = "cannot grow: ";
const ON_ORDER: &str = " on order";
const CLUSTER: &str = "cluster";
const REASONS_PER_POD: usize = 8;
const RESERVATIONS_SHOWN: usize = 12;
const RETIREMENTS_NAMED: usize = 5;
/// Room for the lines that say how many were left out.
const RESERVE: usize = 200;

/// At most `limit` bytes. What people are likeliest to ask about comes first, and only that much is rendered.
pub fn reasons(plan: &Plan, limit: usize) -> String {
    let (mut text, limit) = (String::new(), limit.saturating_sub(RESERVE));
    let cluster = (CLUSTER.to_owned(), (String::from("as a whole"), cluster_reasons(plan)));
    let groups = plan.groups.iter().map(|group| (group_subject(&group.id), group_verdict(plan, group)));
    fill(&mut text, limit / 3, "groups", plan.groups.len() + 1, [cluster].into_iter().chain(groups));

    let reserved = plan.reservations.iter().map(|it| (it.subject.to_string(), explain::reserved(it)));
    fill(&mut text, limit / 2, "reservations", plan.reservations.len(), reserved);

    // One pod of each kind comes before the rest of any kind.
    let firsts = plan
        .unschedulable
        .iter()
        .filter_map(|class| Some((pod_subject(&class.pods.first()?.key), explain::stuck(class, REASONS_PER_POD))));
    let alike = plan.unschedulable.iter().filter_map(|class| class.pods.split_first()).flat_map(|(first, rest)| {
        rest.iter().map(|pod| (pod_subject(&pod.key), (format!("{LIKE}{}", pod_subject(&first.key)), Vec::new())))
    });
    let ignored = plan.ignored.iter().map(|it| (pod_subject(&it.pod.key), explain::ignored(&it.why)));
    let placed = plan.placements.iter().map(|it| (pod_subject(&it.pod.key), explain::placed(&it.host)));
    let stuck: usize = plan.unschedulable.iter().map(|class| class.pods.len()).sum();
    let pods = stuck + plan.ignored.len() + plan.placements.len();
    fill(&mut text, limit / 3 * 2, "pods", pods, firsts.chain(alike).chain(ignored).chain(placed));

    if let Some(survey) = &plan.survey {
        let staying =
            |routine| survey.staying.iter().filter(move |it| words::is_routine(&it.why) == routine).map(stays);
        let unneeded = survey.unneeded.iter().map(|it| (&*it.node, explain::unneeded(it)));
        let retiring = explain::retirements(plan);
        let nodes = staying(false).chain(unneeded).chain(staying(true)).map(|(node, surveyed)| {
            let (verdict, mut reasons) = retiring.get(node).map_or(surveyed, |due| explain::retiring(plan, due));
            reasons.extend(explain::replaced(plan, node));
            (node_subject(node), (verdict, reasons))
        });
        fill(&mut text, limit, "nodes", survey.staying.len() + survey.unneeded.len(), nodes);
    }
    text
}

fn stays(node: &Staying) -> (&str, Verdict) {
    let (verdict, mut reasons) = explain::staying(&node.why);
    // Most nodes are busy, and the same advice on each would crowd the others out.
    if matches!(node.why, Stay::Utilized { .. }) {
        reasons.iter_mut().for_each(|why| why.remedy = None);
    }
    (&node.node, (verdict, reasons))
}

fn cluster_reasons(plan: &Plan) -> Vec<Why> {
    let mut reasons = words::warnings(&plan.cluster);
    reasons.extend(plan.groups.is_empty().then(words::no_groups));
    reasons.extend(plan.survey.iter().flat_map(|survey| &survey.cooldown).map(words::cooldown));
    reasons.extend(plan.replacement.iter().filter_map(|it| explain::replaced(plan, it.replacement.nodes.first()?)));
    reasons.extend(plan.retirement.iter().map(explain::retirement));
    if !plan.retiring.is_empty() {
        reasons.push(Why::new(format!("due to be replaced: {}", words::counted(plan.retiring.len(), "node"))));
    }
    let mut waiting: Vec<_> = plan.retiring.iter().collect();
    waiting.sort_by_key(|node| !words::is_stuck(node));
    reasons.extend(waiting.into_iter().filter_map(words::held).take(RETIREMENTS_NAMED));
    let reserved = plan.reservations.iter().take(RESERVATIONS_SHOWN);
    reasons.extend(reserved.flat_map(|it| words::reservation(it).into_iter().take(2)));
    reasons.push(Why::new(crate::text::price(plan)));
    reasons
}

fn group_subject(id: &str) -> String {
    format!("group/{id}")
}

fn group_verdict(plan: &Plan, group: &GroupStatus) -> Verdict {
    let begun = plan.removals.iter().filter(|removal| removal.group == group.id).map(|removal| &removal.node);
    let draining: Vec<&str> = group.draining.iter().chain(begun).map(|node| &**node).collect();
    let draining = (!draining.is_empty()).then(|| Why::new(format!("{DRAINING}{}", draining.join(" "))));
    let skip =
        group.skip.iter().filter(|skip| !matches!(skip, Skip::Halted { .. } | Skip::Paused { .. })).map(words::skip);
    let skip = skip.map(|why| Why { cause: format!("{CANNOT_GROW}{}", why.cause), ..why });
    let futile = group.futility.iter().map(|it| words::futile(it.until, &it.cause).about("for some pods"));
    let on_order = group.on_order.saturating_add(crate::status::bought(plan, group));
    (format!("has {on_order}{ON_ORDER}"), draining.into_iter().chain(skip).chain(futile).collect())
}

/// Adds lines while the text stays within `limit`.
fn fill(text: &mut String, limit: usize, kind: &str, count: usize, lines: impl Iterator<Item = (String, Verdict)>) {
    for (written, (subject, (verdict, reasons))) in lines.enumerate() {
        let reasons = reasons.iter().flat_map(|why| [SEPARATOR.to_owned(), why.to_string().replace(SEPARATOR, " / ")]);
        let line = one_line(&format!("{subject} {verdict}{}", reasons.collect::<String>()));
        if text.len() + line.len() >= limit {
            return text.push_str(&format!("# There is no room for {} more {kind}.\n", count - written));
        }
        text.extend([&line, "\n"]);
    }
}

fn look_up(text: &str, subject: &str) -> Option<Verdict> {
    let line = text.lines().find_map(|line| line.strip_prefix(subject)?.strip_prefix(' '))?;
    let mut parts = line.split(SEPARATOR);
    let verdict = parts.next()?.to_owned();
    let reasons = parts.map(|part| match part.rsplit_once(FIX) {
        Some((cause, remedy)) => Why::new(cause).fix(remedy),
        None => Why::new(part),
    });
    Some((verdict, reasons.collect()))
}

/// What the controller last wrote about a pod. `None` if it was not pending, or there was no room for it.
pub fn recorded_pod(text: &str, pod: &ObjectKey) -> Option<Explanation> {
    let subject = pod_subject(pod);
    let verdict = look_up(text, &subject)?;
    let verdict = match verdict.0.strip_prefix(LIKE) {
        Some(first) => look_up(text, first)?,
        None => verdict,
    };
    Some(Explanation::new(subject, verdict))
}

pub fn recorded_node(text: &str, node: &str) -> Option<Explanation> {
    let subject = node_subject(node);
    look_up(text, &subject).map(|verdict| Explanation::new(subject, verdict))
}

/// `subject` is as in `headroom/NAME`.
pub fn recorded_reservation(text: &str, subject: &str) -> Option<Explanation> {
    look_up(text, subject).map(|verdict| Explanation::new(subject.to_owned(), verdict))
}

pub(crate) fn recorded_cluster(text: &str) -> Vec<Why> {
    look_up(text, CLUSTER).unwrap_or_default().1
}

/// What upstream's status does not say about a group.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    pub on_order: u32,
    pub draining: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cannot_grow: Option<Why>,
}

pub(crate) fn recorded_group(text: &str, id: &str) -> Option<Activity> {
    // With the verb, so that an id with a space is not taken for a shorter one.
    let (verdict, reasons) = look_up(text, &format!("{} has", group_subject(id)))?;
    let draining = reasons.iter().find_map(|why| why.cause.strip_prefix(DRAINING)).unwrap_or_default();
    Some(Activity {
        on_order: verdict.strip_suffix(ON_ORDER)?.parse().ok()?,
        draining: draining.split_whitespace().map(str::to_owned).collect(),
        cannot_grow: reasons
            .iter()
            .find_map(|why| Some(Why { cause: why.cause.strip_prefix(CANNOT_GROW)?.to_owned(), ..why.clone() })),
    })
}
