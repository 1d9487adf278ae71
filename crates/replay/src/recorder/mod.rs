//! Makes frames from samples of a cluster.

mod census;
mod machines;
mod objects;
mod shutdowns;

use model::{Cloud, Cluster, decode::Decoded};
use planner::GroupStatus;

use self::{census::Census, machines::Machines, objects::Objects};
use crate::{Frame, format::LeftOut};

/// A frame is written at least this often, so that a recording that is cut short shows how long it ran.
const HEARTBEAT_SECONDS: u32 = 60;

#[derive(Default)]
pub struct Recorder {
    census: Census,
    machines: Machines,
    objects: Objects,
    left_out: Vec<LeftOut>,
    last_sample: Option<u32>,
    last_frame: u32,
}

impl Recorder {
    /// Must be shown each object as it is decoded, before it reaches a cluster that is sampled.
    pub fn note(&mut self, object: &Decoded, json: &str) {
        self.census.note(object, json);
        self.objects.note(object, json);
    }

    /// Takes what a plan says of the groups, for the next sample.
    pub fn note_groups(&mut self, cloud: &Cloud, statuses: &[GroupStatus]) {
        self.machines.note(cloud, statuses);
    }

    /// Takes the groups that the cloud no longer lists for deleted.
    pub fn close_missing_groups(&mut self, cloud: &Cloud) {
        self.machines.close_missing(cloud);
    }

    /// What has changed by `at`, in seconds since the first sample. `None` if that is not worth a line.
    pub fn sample(&mut self, at: u32, cluster: &Cluster) -> Option<Frame> {
        let mut frame = Frame { at, ..Frame::default() };
        let previous = self.last_sample.replace(at);
        let is_first = previous.is_none();
        if !cluster.stale.is_empty() {
            frame.blind = at - previous.unwrap_or(at);
        }
        self.machines.sample(cluster, is_first, &mut frame);
        self.objects.sample(cluster, &mut frame);
        self.census.sample(cluster, is_first, &mut frame);
        frame.left_out = left_out_of(cluster).filter(|it| !self.left_out.contains(it)).collect();
        self.left_out.extend(&frame.left_out);
        if !is_first && frame.is_empty() && at < self.last_frame + HEARTBEAT_SECONDS {
            return None;
        }
        self.last_frame = at;
        Some(frame)
    }

    /// The frame that ends a recording.
    pub fn finish(&self) -> Frame {
        Frame { at: self.last_sample.unwrap_or(0), ..Frame::default() }
    }
}

fn left_out_of(cluster: &Cluster) -> impl Iterator<Item = LeftOut> {
    let has_objects = !cluster.requests.is_empty() || !cluster.buffers.is_empty() || !cluster.quotas.is_empty();
    let uses = [
        (LeftOut::ResourceClaims, cluster.pods().any(|pod| pod.class.has_resource_claims)),
        (LeftOut::Gangs, cluster.pods().any(|pod| pod.policy.gang.is_some())),
        (LeftOut::CapacityObjects, has_objects),
    ];
    uses.into_iter().filter_map(|(what, is_used)| is_used.then_some(what))
}

/// Something that was noted ahead of the cluster. It is kept for one more sample than the cluster shows a use for it.
struct Noted<T> {
    value: T,
    is_fresh: bool,
}

/// Removes fields, each given by its path, that describe one object's life and not what it asks for.
fn remove_fields(object: &mut serde_json::Value, paths: &[&str]) {
    let own_life = ["/metadata/uid", "/metadata/generation", "/metadata/creationTimestamp"];
    for path in paths.iter().chain(&own_life).chain(&["/metadata/deletionTimestamp", "/status"]) {
        if let Some((parent, field)) = path.rsplit_once('/')
            && let Some(fields) = object.pointer_mut(parent).and_then(serde_json::Value::as_object_mut)
        {
            fields.remove(field);
        }
    }
}
