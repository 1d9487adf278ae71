//! Keeps the marks and labels on Nodes right, and deletes the Nodes that a cloud leaves behind.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use cluster::{ApiError, NodeEdit};
use futures::FutureExt;
use model::{Name, Node, Snapshot};
use planner::{Plan, Repair};
use report::Happening;
use tokio::time::Instant;

use crate::{Observer, Settings, decisions::Work, kubernetes::ClusterAccess, marks, restarts, state::State};

pub(crate) struct NodeRepairer<'a> {
    settings: &'a Settings,
    state: &'a State<'a>,
    cluster: ClusterAccess<'a>,
    observer: &'a dyn Observer,
    /// The nodes that a repair is writing to.
    in_repair: RefCell<BTreeSet<Name>>,
}

struct NodeRepair {
    repair: Repair,
    /// The Node as the plan saw it.
    seen: Arc<Node>,
}

impl<'a> NodeRepairer<'a> {
    pub(crate) fn new(
        settings: &'a Settings,
        state: &'a State<'a>,
        cluster: ClusterAccess<'a>,
        observer: &'a dyn Observer,
    ) -> Self {
        Self { settings, state, cluster, observer, in_repair: RefCell::default() }
    }

    /// Starts nothing while an earlier plan's repairs go on, so that a slow API server is not sent more.
    pub(crate) fn start<'w>(&'w self, plan: &Plan, snapshot: &Snapshot, work: &mut Work<'w>) {
        let mut repairs = Vec::new();
        for repair in &plan.repairs {
            if let Some(name) = node_of(repair)
                && let Some(seen) = snapshot.cluster.nodes.get(name)
            {
                repairs.push(NodeRepair { repair: repair.clone(), seen: seen.clone() });
            }
        }
        if !repairs.is_empty() && self.in_repair.borrow().is_empty() {
            work.push(self.repair_in_turn(repairs).boxed_local());
        }
    }

    pub(crate) fn is_repairing(&self, node: &Name) -> bool {
        self.in_repair.borrow().contains(node)
    }

    /// Takes the marks of a removal off a node, provided that `applies_to` accepts its live state.
    pub(crate) async fn restore(&self, node: &Name, uid: &Name, applies_to: impl Fn(&Node) -> bool + Send + Sync) {
        let cordon = self.settings.drain.cordon;
        let was_tainted = AtomicBool::new(false);
        let restore = |live: &mut Node| {
            if applies_to(live) {
                was_tainted.store(live.has_deletion_taint(), Ordering::Relaxed);
                marks::restore(live, cordon);
            }
        };
        // The marks stay until the restarts that they tell of have been called off.
        let restore_unless_restarts = |live: &mut Node| {
            if restarts::marked_on(live).is_empty() {
                restore(live);
            }
        };
        let outcome = async {
            let live = self.cluster.edit_node(node, &restore_unless_restarts).await?;
            let marked = live.filter(&applies_to).map(|live| restarts::marked_on(&live)).unwrap_or_default();
            if !marked.is_empty() {
                restarts::call_off(self.cluster, node, &marked).await?;
                self.cluster.edit_node(node, &restore).await?;
            }
            Ok::<(), ApiError>(())
        };
        let error = outcome.await.err().map(|error| error.to_string());
        if error.is_some() || was_tainted.into_inner() {
            self.observer.happened(Happening::NodeRestored { node: node.clone(), uid: uid.clone(), error });
        }
    }

    async fn repair_in_turn(&self, repairs: Vec<NodeRepair>) {
        let mut first_soft_taint = None;
        for NodeRepair { repair, seen } in repairs {
            if matches!(repair, Repair::SoftTaint { .. }) {
                let since = first_soft_taint.get_or_insert_with(Instant::now);
                if since.elapsed() > self.settings.soft_taint_time {
                    continue;
                }
            }
            // A removal may have begun since the plan was made, and then the node's marks are its business.
            let serves_removal = matches!(repair, Repair::DeleteNode { .. } | Repair::TaintNode { .. });
            if !serves_removal && self.state.with_memory(|memory| memory.is_removing(&seen.name)) {
                continue;
            }
            if self.is_repairing(&seen.name) {
                continue;
            }
            self.in_repair.borrow_mut().insert(seen.name.clone());
            self.repair_node(&repair, &seen).await;
            self.in_repair.borrow_mut().remove(&seen.name);
        }
    }

    async fn repair_node(&self, repair: &Repair, seen: &Node) {
        match repair {
            Repair::SoftTaint { present, .. } => {
                let now = self.state.now();
                self.edit(&seen.name, &|node| marks::set_soft_taint(node, *present, now)).await;
            }
            Repair::TaintNode { .. } => {
                let now = self.state.now();
                let taint = |node: &mut Node| {
                    marks::taint_for_deletion(node, self.settings.drain.cordon, now);
                    marks::request_deletion(node, now);
                };
                self.edit(&seen.name, &taint).await;
            }
            Repair::LabelNode { labels, .. } => self.edit(&seen.name, &|node| node.labels.overlay(labels)).await,
            Repair::RestoreNode { .. } => {
                // A mark that the plan did not see may stand for a deletion that it did not know of.
                let is_as_seen = |live: &Node| live.deletion_requested() == seen.deletion_requested();
                self.restore(&seen.name, &seen.uid, is_as_seen).await;
            }
            Repair::DeleteNode { .. } => {
                let error = self.cluster.delete_node(seen).await.err().map(|error| error.to_string());
                self.observer.happened(Happening::NodeDeleted { node: seen.name.clone(), error });
            }
            Repair::RemoveInstances { .. } | Repair::CancelOrder { .. } => {}
        }
    }

    async fn edit(&self, node: &Name, edit: NodeEdit<'_>) {
        if let Err(error) = self.cluster.edit_node(node, edit).await {
            self.observer.happened(Happening::NodeUpdateFailed { node: node.clone(), error: error.to_string() });
        }
    }
}

/// `None` for the repair of a group.
fn node_of(repair: &Repair) -> Option<&Name> {
    match repair {
        Repair::RestoreNode { node }
        | Repair::TaintNode { node }
        | Repair::SoftTaint { node, .. }
        | Repair::DeleteNode { node }
        | Repair::LabelNode { node, .. } => Some(node),
        Repair::RemoveInstances { .. } | Repair::CancelOrder { .. } => None,
    }
}
