//! Carries out a plan's upkeep of groups and Nodes. What fails here is planned again at a later scan.

use std::sync::Arc;

use futures::FutureExt;
use model::{Instance, Name, Node, Snapshot};
use planner::{Answer, Repair};
use provider::Victim;
use report::Happening;
use tokio::time::Instant;

use crate::{
    context::{Context, answer_of},
    decisions::Work,
    marks,
};

pub(crate) fn start<'c>(context: &'c Context, repairs: &[Repair], snapshot: &Snapshot, work: &mut Work<'c>) {
    let mut on_nodes = Vec::new();
    for repair in repairs {
        match repair {
            Repair::RemoveInstances { group, instances, failed } => {
                let listed = snapshot.cloud.group(group).into_iter().flat_map(|group| &group.instances);
                let listed: Vec<Instance> =
                    listed.filter(|instance| instances.contains(&instance.id)).cloned().collect();
                listed.iter().for_each(|instance| context.memory.borrow_mut().deleting(group, &instance.id, None));
                work.push(
                    remove_instances(context, group.clone(), listed, *failed, snapshot.cluster.nodes.clone())
                        .boxed_local(),
                );
            }
            Repair::CancelOrder { group, count } => {
                let now = context.now();
                context.memory.borrow_mut().cancelling(group, &context.parts.config, now);
                work.push(cancel(context, group.clone(), *count).boxed_local());
            }
            Repair::RestoreNode { node }
            | Repair::SoftTaint { node, .. }
            | Repair::DeleteNode { node }
            | Repair::LabelNode { node, .. } => {
                on_nodes.extend(snapshot.cluster.nodes.get(node).map(|node| (repair.clone(), node.clone())));
            }
        }
    }
    // One round at a time, so that a slow API server is not sent more.
    if !on_nodes.is_empty() && context.mending.borrow().is_empty() {
        work.push(mend_nodes(context, on_nodes).boxed_local());
    }
}

type Nodes = model::Table<Name, Arc<Node>>;

async fn remove_instances(context: &Context, group: Name, listed: Vec<Instance>, failed: bool, judged: Nodes) {
    let lane = context.lane(&group);
    let _turn = lane.turn.lock().await;
    let victims: Vec<Victim> =
        listed.iter().map(|instance| Victim { instance: instance.id.clone(), node: None, failed }).collect();
    let instances: Vec<Name> = listed.iter().map(|instance| instance.id.clone()).collect();
    let result = match none_has_joined(context, &listed, &judged).await {
        Ok(()) => context.write(&group, |cloud, group| async move { cloud.remove(&group, &victims).await }).await,
        // Nothing was sent, and a later plan may try again.
        Err(cause) => Err(provider::Error::new(provider::ErrorKind::Throttled, cause)),
    };
    let answer = deletion_answer(&result, instances.len());
    context.record(|memory, now| instances.iter().for_each(|instance| memory.deleted(&group, instance, &answer, now)));
    context.tell(Happening::InstancesRemoved {
        group,
        instances,
        failed,
        error: result.err().map(|error| error.message),
    });
}

/// A cloud that refuses one machine of several may already have deleted the others.
pub(crate) fn deletion_answer(result: &provider::Result<()>, machines: usize) -> Answer {
    match answer_of(result) {
        Answer::Refused(_) if machines > 1 => Answer::Unknown,
        answer => answer,
    }
}

/// The plan judged the Nodes that the watch had shown. This looks at those that it had not.
async fn none_has_joined(context: &Context, instances: &[Instance], judged: &Nodes) -> Result<(), String> {
    let live = context.parts.api.nodes().await.map_err(|error| error.to_string())?;
    let mut unjudged =
        live.iter().filter(|node| judged.get(&node.name).is_none_or(|old| old.provider_id != node.provider_id));
    match unjudged.find(|node| instances.iter().any(|instance| planner::could_be(node, instance, None))) {
        Some(node) => Err(format!("node {} has just joined, and could be one of them", node.name)),
        None => Ok(()),
    }
}

async fn cancel(context: &Context, group: Name, count: u32) {
    let lane = context.lane(&group);
    let _turn = lane.turn.lock().await;
    let result = context.write(&group, |cloud, group| async move { cloud.cancel(&group, count).await }).await;
    context.record(|memory, now| memory.cancelled(&group, now));
    context.tell(Happening::OrderCancelled { group, count, error: result.err().map(|error| error.message) });
}

async fn mend_nodes(context: &Context, repairs: Vec<(Repair, Arc<Node>)>) {
    let mut soft_taints_since = None;
    for (repair, node) in repairs {
        let is_late = matches!(repair, Repair::SoftTaint { .. })
            && soft_taints_since.get_or_insert_with(Instant::now).elapsed() > context.parts.settings.soft_taint_time;
        // A removal may have begun since the plan was made.
        if is_late
            || (!matches!(repair, Repair::DeleteNode { .. }) && context.memory.borrow().is_removing(&node.name))
            || !context.mending.borrow_mut().insert(node.name.clone())
        {
            continue;
        }
        mend(context, &repair, &node).await;
        context.mending.borrow_mut().remove(&node.name);
    }
}

async fn mend(context: &Context, repair: &Repair, seen: &Node) {
    let (node, now) = (seen.name.clone(), context.now());
    let edited = match repair {
        Repair::SoftTaint { present, .. } => {
            context.edit_node(&node, &|node| marks::set_soft_taint(node, *present, now)).await
        }
        Repair::LabelNode { labels, .. } => context.edit_node(&node, &|node| node.labels.overlay(labels)).await,
        Repair::RestoreNode { .. } => {
            // A mark that the plan did not see may stand for a deletion that it did not know of.
            return restore(context, &node, &seen.uid, |live| live.deletion_requested() == seen.deletion_requested())
                .await;
        }
        Repair::DeleteNode { .. } => {
            let deleted = async {
                context.check_leading()?;
                context.parts.api.delete_node(seen).await
            };
            return context
                .tell(Happening::NodeDeleted { node, error: deleted.await.err().map(|error| error.to_string()) });
        }
        Repair::RemoveInstances { .. } | Repair::CancelOrder { .. } => return,
    };
    if let Err(error) = edited {
        context.tell(Happening::NodeUpdateFailed { node, error: error.to_string() });
    }
}

/// Takes the marks of a removal off a node, if its live state passes `may`.
pub(crate) async fn restore(context: &Context, node: &Name, uid: &Name, may: impl Fn(&Node) -> bool + Send + Sync) {
    let (cordon, changed) = (context.parts.settings.drain.cordon, std::sync::atomic::AtomicBool::new(false));
    let edit = |live: &mut Node| {
        if may(live) {
            changed.store(live.has_deletion_taint(), std::sync::atomic::Ordering::Relaxed);
            marks::restore(live, cordon);
        }
    };
    let error = context.edit_node(node, &edit).await.err().map(|error| error.to_string());
    if error.is_some() || changed.into_inner() {
        context.tell(Happening::NodeRestored { node: node.clone(), uid: uid.clone(), error });
    }
}
