//! Times how long deleted pods go on holding their room, which sets the pace of a drain.

use model::{Cluster, Name, Pod, PodState};

use crate::{Frame, format::WorkloadId};

struct Ending {
    workload: WorkloadId,
    uid: Name,
    node: Name,
    since: u32,
}

#[derive(Default)]
pub(super) struct Shutdowns(Vec<Ending>);

impl Shutdowns {
    /// `pod` was running at the last sample, and is not now. Returns whether it is timed: a Job's pod ends by itself,
    /// and on a node that is not ready nothing reports the end.
    pub fn follow(&mut self, cluster: &Cluster, pod: &Pod, workload: WorkloadId, now: u32) -> bool {
        let PodState::Bound(node) = &pod.state else { return false };
        let is_telling = pod.replica_of().is_some() && cluster.nodes.get(node).is_some_and(|node| node.ready);
        if is_telling {
            self.0.push(Ending { workload, uid: pod.uid.clone(), node: node.clone(), since: now });
        }
        is_telling
    }

    pub fn write_finished(&mut self, cluster: &Cluster, frame: &mut Frame) {
        let has_left = |ending: &mut Ending| cluster.pods_on(&ending.node).iter().all(|pod| pod.uid != ending.uid);
        for ending in self.0.extract_if(.., has_left) {
            frame.shutdowns.insert(ending.workload, frame.at - ending.since);
        }
    }
}
