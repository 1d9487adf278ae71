//! Lines for the log: one for each step taken, and one for each cause when it first appears.

use std::collections::BTreeSet;

use planner::{IgnoreReason, NoScaleUp, Plan, Repair, ReplacementStage, Skip, Stay};

use crate::{
    Happening, events,
    words::{self, counted, one_line, some_of},
};

/// The most kinds of pod, and the most nodes of each sort, that the log follows at a time.
const FOLLOWED: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Debug,
    Info,
    Warn,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub level: Level,
    pub text: String,
}

impl Line {
    pub fn new(level: Level, text: impl AsRef<str>) -> Self {
        Self { level, text: one_line(text.as_ref()) }
    }
}

impl From<&model::Event> for Line {
    fn from(event: &model::Event) -> Self {
        Self::new(if event.warning { Level::Warn } else { Level::Info }, &event.message)
    }
}

/// Remembers which causes the last plan had.
#[derive(Debug, Default)]
pub struct Causes(BTreeSet<String>);

/// A line, and what tells its cause from others while the figures in it change.
type Cause = (String, Line);

/// A message without the words that hold a digit. Times and request ids would make a new cause of each repeat.
pub fn gist(message: &str) -> String {
    message.split(' ').filter(|word| !word.contains(|it: char| it.is_ascii_digit())).collect()
}

fn cause(level: Level, text: String) -> Cause {
    let line = Line::new(level, &text);
    (text, line)
}

impl Causes {
    /// The lines for what is new in this plan. With `dry_run` that includes what it would do.
    pub fn news(&mut self, plan: &Plan, dry_run: bool) -> Vec<Line> {
        let mut causes: Vec<_> = cluster(plan).chain(pods(plan)).chain(refused_pods(plan)).chain(nodes(plan)).collect();
        causes.extend(reservations(plan));
        if dry_run {
            causes.extend(intentions(plan));
        }
        let known = std::mem::take(&mut self.0);
        let is_new = |(key, line): Cause| (!known.contains(&key) & self.0.insert(key)).then_some(line);
        causes.into_iter().filter_map(is_new).collect()
    }
}

fn cluster(plan: &Plan) -> impl Iterator<Item = Cause> {
    let warnings = words::warnings(&plan.cluster).into_iter().chain(plan.groups.is_empty().then(words::no_groups));
    let outside = Some(plan.cluster.nodes_in_no_group).filter(|count| *count > 0).map(|count| {
        cause(
            Level::Info,
            format!("{} in no group will be left alone; this does not block scale-up", counted(count, "node")),
        )
    });
    let ids =
        some_of(plan.groups.iter().map(|group| format!("{} ({} to {})", group.id, group.min, group.max)), FOLLOWED);
    let known = (!ids.is_empty()).then(|| cause(Level::Info, format!("node groups: {ids}")));
    let stopped = plan.groups.iter().filter_map(|group| {
        let (skip, id) = (group.skip.as_ref()?, &group.id);
        let level = match skip {
            Skip::Paused { .. }
            | Skip::Halted { .. }
            | Skip::AwaitingCloud
            | Skip::AwaitingExpander
            | Skip::RequestFull { .. } => return None,
            Skip::MaxSize { .. } | Skip::Limits { .. } | Skip::Locked { .. } => Level::Info,
            _ => Level::Warn,
        };
        let text = format!("group {id} cannot grow: {}", words::skip(skip));
        Some((format!("{id} {}", gist(&text)), Line::new(level, text)))
    });
    warnings.map(|why| cause(Level::Warn, why.to_string())).chain(known).chain(outside).chain(stopped)
}

/// That comes before every purchase, and lasts a moment.
fn awaits_expander(reasons: &[planner::GroupReason]) -> bool {
    reasons.iter().any(|reason| reason.why == NoScaleUp::Skipped(Skip::AwaitingExpander))
}

fn pods(plan: &Plan) -> impl Iterator<Item = Cause> {
    let stuck = plan.unschedulable.iter().filter(|class| !awaits_expander(&class.reasons));
    stuck.take(FOLLOWED).map(|class| {
        let reasons = words::unschedulable(class, 4).iter().map(|why| format!(" | {why}")).collect::<String>();
        let key = class.reasons.iter().take(FOLLOWED).map(|reason| match &reason.why {
            NoScaleUp::Skipped(skip) => format!("{:?}", std::mem::discriminant(skip)),
            NoScaleUp::Refused(refusal) => format!("{refusal:?}"),
        });
        let pods = some_of(class.pods.iter().map(|pod| &pod.key), 1);
        (key.collect(), Line::new(Level::Info, format!("no group can add a node for pod {pods}{reasons}")))
    })
}

/// A reservation is news when its phase changes, when it has all its room, and when something stands in its way.
fn reservations(plan: &Plan) -> Vec<Cause> {
    let mut causes = Vec::new();
    for it in plan.reservations.iter().filter(|it| !awaits_expander(&it.obstacles)).take(FOLLOWED) {
        let text = words::reservation(it).iter().map(ToString::to_string).collect::<Vec<_>>().join(" | ");
        let key = format!("{} {:?} {} {}", it.subject, it.phase, it.ready == it.wanted, it.obstacles.len());
        causes.push((key, Line::new(Level::Info, text)));
    }
    let is_short = |why: &IgnoreReason| matches!(why, IgnoreReason::GangDoesNotFit { shortage, .. } if !awaits_expander(&shortage.obstacles));
    for it in plan.ignored.iter().filter(|it| is_short(&it.why)).take(FOLLOWED) {
        causes.push(cause(Level::Info, format!("no node is bought for a pod: {}", words::ignored(&it.why))));
    }
    causes
}

fn refused_pods(plan: &Plan) -> impl Iterator<Item = Cause> {
    let refused = plan.ignored.iter().filter_map(|it| {
        let IgnoreReason::RefusedByScheduler { scheduler, message, .. } = &it.why else { return None };
        let line = Line::new(Level::Warn, format!("pod {} stays pending: {}", it.pod.key, words::ignored(&it.why)));
        Some((format!("refused {scheduler} {}", gist(message)), line))
    });
    refused.take(FOLLOWED)
}

fn nodes(plan: &Plan) -> impl Iterator<Item = Cause> {
    let unneeded = plan.survey.iter().flat_map(|survey| &survey.unneeded).take(FOLLOWED).filter_map(|it| {
        let (used, wait) = (words::utilization(&it.utilization), words::wait(it.wait.as_ref()?).cause);
        let line = Line::new(Level::Info, format!("node {} is unneeded: {used}; {wait}", it.node));
        Some((format!("unneeded {}", it.node), line))
    });
    let held = plan.survey.iter().flat_map(|survey| &survey.staying).filter(|it| !words::is_routine(&it.why));
    let held = held.take(FOLLOWED).map(|it| {
        let level = if matches!(it.why, Stay::Undecodable { .. }) { Level::Warn } else { Level::Info };
        let line = Line::new(level, format!("node {} stays: {}", it.node, words::stay(&it.why)));
        (format!("held {} {:?}", it.node, std::mem::discriminant(&it.why)), line)
    });
    let proposed = plan.replacement.iter().filter(|it| matches!(it.stage, ReplacementStage::Proposed { .. }));
    let proposed = proposed.map(|it| {
        cause(Level::Info, format!("consolidation proposes to replace {}", words::replacement(&it.replacement)))
    });
    let retiring = plan.retiring.iter().filter(|it| words::is_stuck(it)).take(FOLLOWED).filter_map(|it| {
        let text = words::held(it)?.to_string();
        Some((format!("retiring {} {}", it.node, gist(&text)), Line::new(Level::Warn, text)))
    });
    unneeded.chain(held).chain(proposed).chain(retiring)
}

fn intentions(plan: &Plan) -> impl Iterator<Item = Cause> {
    let would = |action: String| cause(Level::Info, format!("dry run: would {action}"));
    let growth = plan.scale_ups.iter().map(|step| format!("grow {}", words::scale_up(step)));
    let replacement = plan.replacement.iter().filter(|it| it.stage == ReplacementStage::Begun);
    let replacement = replacement.map(|it| format!("replace {}", words::replacement(&it.replacement)));
    let retirement = plan.retirement.iter().filter(|it| it.status.stage == ReplacementStage::Begun);
    let replacement = replacement.chain(retirement.map(|it| format!("replace {}", words::retirement(it))));
    let due = plan.survey.iter().flat_map(|survey| &survey.unneeded).filter(|it| it.wait.is_none());
    // From the survey, which stands until the next search, so that a decision in between does not make them news again.
    let removals = due.map(move |it| {
        let action = format!("remove node {} of group {}", it.node, it.group);
        (action.clone(), would(format!("{action}: {}", words::utilization(&it.utilization))).1)
    });
    let repairs = plan.repairs.iter().filter_map(|repair| match repair {
        Repair::RemoveInstances { group, instances, .. } => {
            Some(format!("delete {} of group {group}, which did not join", some_of(instances, 5)))
        }
        Repair::CancelOrder { group, count } => Some(format!("cancel {} of group {group}", counted(count, "machine"))),
        Repair::RestoreNode { node } => Some(format!("take the deletion taint off node {node}")),
        Repair::TaintNode { node } => Some(format!("taint node {node}, whose machine may yet be deleted")),
        Repair::DeleteNode { node } => Some(format!("delete Node {node}, whose machine is gone")),
        Repair::LabelNode { node, .. } => Some(format!("label node {node}")),
        Repair::SoftTaint { .. } => None,
    });
    growth.chain(replacement).chain(repairs.take(FOLLOWED)).map(would).chain(removals)
}

pub fn of_happening(happening: &Happening) -> Line {
    let outcome = |error: &Option<String>, done: &str, to_do: &str, what: String| match error {
        None => (Level::Info, format!("{done} {what}")),
        Some(error) => (Level::Warn, format!("cannot {to_do} {what}: {error}")),
    };
    let (level, text) = match happening {
        Happening::Increasing(step) => (Level::Info, format!("growing {}", words::scale_up(step))),
        Happening::Increased { scale_up, .. } => {
            (Level::Info, format!("the cloud has accepted size {} for group {}", scale_up.to, scale_up.group))
        }
        Happening::RoomOrdered { scale_up, objects } => {
            let askers = some_of(objects.iter().map(|it| format!("{} {}", it.kind, it.key)), 5);
            (Level::Debug, format!("group {} grows for {askers}", scale_up.group))
        }
        Happening::IncreaseFailed { .. } | Happening::NodeRestored { .. } => {
            return events::of_happening(happening).first().map_or(Line::new(Level::Debug, ""), Line::from);
        }
        Happening::RemovalBegun(it) => {
            (Level::Info, format!("removing node {} of group {}: {}", it.node, it.group, words::removal(it)))
        }
        Happening::Tainted(it) => (Level::Debug, format!("tainted node {}", it.node)),
        Happening::Evicting { pod } => (Level::Debug, format!("evicting pod {}", pod.key)),
        Happening::Evicted { pod } => (Level::Info, format!("evicted pod {}", pod.key)),
        Happening::EvictionFailed { pod, error } => (Level::Warn, format!("cannot evict pod {}: {error}", pod.key)),
        Happening::Removed(it) => (Level::Info, format!("removed node {} (machine {})", it.node, it.instance)),
        Happening::RemovalFailed { removal, cause } => {
            let level = if events::has_made_way(removal, cause) { Level::Info } else { Level::Warn };
            (level, format!("node {}: {}", removal.node, events::removal_failed(removal, cause)))
        }
        Happening::InstancesRemoved { group, instances, failed, error } => {
            let cause = if *failed { "failed" } else { "never joined" };
            outcome(error, "deleted", "delete", format!("{} of group {group}, which {cause}", some_of(instances, 5)))
        }
        Happening::OrderCancelled { group, count, error } => {
            outcome(error, "cancelled", "cancel", format!("{} on order in group {group}", counted(count, "machine")))
        }
        Happening::NodeDeleted { node, error } => {
            outcome(error, "deleted", "delete", format!("Node {node}, whose machine is gone"))
        }
        Happening::NodeUpdateFailed { node, error } => (Level::Warn, format!("cannot update node {node}: {error}")),
    };
    Line::new(level, text)
}
