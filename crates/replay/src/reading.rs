//! Opens a recording, and checks all that playing it relies on.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufReader, Read},
    time::Duration,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use model::{Interner, Name, duration};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::{
    Frame, Header, Recording,
    format::{KIND, OBJECT_KINDS, VERSION, WorkloadId},
    player::tolerance_of,
};

/// The longest that a recording may be.
pub const MAX_DURATION: Duration = Duration::from_secs(31 * 86_400);
/// No more of a file is read.
pub const MAX_BYTES: u64 = 1 << 30;
/// At one time. Kubernetes supports 150,000 pods and 5,000 nodes.
const MAX_PODS: u64 = 500_000;
const MAX_NODES: usize = 20_000;

impl Recording {
    /// A last frame that was cut short is left out, with a note.
    pub fn read(source: impl Read) -> Result<Self, String> {
        let mut source = source.take(MAX_BYTES);
        let mut recording = read_values(&mut source)?;
        if source.limit() == 0 {
            recording.notes.push(format!("Only the file's first {} GiB is played.", MAX_BYTES >> 30));
        }
        Ok(recording)
    }
}

fn read_values(source: &mut dyn Read) -> Result<Recording, String> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
    let mut text = BufReader::new(text);
    let mut values = serde_json::Deserializer::from_reader(&mut text).into_iter::<Box<RawValue>>();
    let header = match values.next() {
        Some(Ok(first)) => read_header(first.get())?,
        Some(Err(error)) if error.is_io() => return Err(error.to_string()),
        Some(Err(_)) => return Err(not_a_recording()),
        None => return Err("it is empty".to_owned()),
    };
    let mut recording = Recording { header, frames: Vec::new(), notes: Vec::new() };
    let mut checker = Checker::default();
    let mut damage = None;
    for (index, value) in values.map_while(|value| value.map_err(|error| damage = Some(error)).ok()).enumerate() {
        let frame = parse(value.get()).and_then(|frame| checker.check(frame));
        recording.frames.push(frame.map_err(|cause| format!("entry {}: {cause}", index + 2))?);
    }
    if let Some(error) = damage {
        // A power cut can leave zeros at the end of a file.
        if error.is_io() || !text.bytes().all(|byte| matches!(byte, Ok(0))) {
            return Err(format!("not valid JSON: {error}"));
        }
        recording.notes.push("The recording was cut short, so its last line is left out.".to_owned());
    }
    if recording.frames.is_empty() {
        return Err("it ends before the cluster's first state is complete".to_owned());
    }
    recording.notes.extend(recording.frames.iter().flat_map(|frame| &frame.left_out).map(|it| it.note().to_owned()));
    let blind: u64 = recording.frames.iter().map(|frame| u64::from(frame.blind)).sum();
    if blind > 0 {
        let time = duration::format(Duration::from_secs(blind));
        recording.notes.push(format!("For {time} the recorder could not follow the cluster, so changes show late."));
    }
    Ok(recording)
}

fn not_a_recording() -> String {
    "it is not a recording: `cluster-autoscaler record` writes one".to_owned()
}

fn read_header(json: &str) -> Result<Header, String> {
    #[derive(Deserialize)]
    struct Identity {
        kind: String,
        version: u32,
    }
    match parse::<Identity>(json).ok().filter(|identity| identity.kind == KIND).ok_or_else(not_a_recording)?.version {
        1..=VERSION => parse(json).and_then(check_header).map_err(|cause| format!("the header: {cause}")),
        version => Err(format!("the recording has version {version}; this release reads up to {VERSION}")),
    }
}

fn check_header(header: Header) -> Result<Header, String> {
    for (index, headroom) in header.headroom.iter().enumerate() {
        headroom.validate().map_err(|cause| format!("headroom[{index}]: {cause}"))?;
    }
    Ok(header)
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
        let cause = error.to_string();
        cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause).to_owned()
    })
}

#[derive(Default)]
struct Checker {
    last: Option<u32>,
    groups: BTreeSet<Name>,
    nodes: BTreeSet<Name>,
    ids: BTreeSet<WorkloadId>,
    /// Of the workloads that have not ended.
    replicas: BTreeMap<WorkloadId, u32>,
    pods: u64,
    interner: Interner,
}

impl Checker {
    fn check(&mut self, frame: Frame) -> Result<Frame, String> {
        match self.last {
            None if frame.at != 0 => return Err("at: the first state must be at 0".to_owned()),
            Some(last) if frame.at < last => return Err(format!("at: {} is before the last entry's {last}", frame.at)),
            Some(_) if !frame.nodes.is_empty() => return Err("nodes: only the first state has these".to_owned()),
            _ if u64::from(frame.at) > MAX_DURATION.as_secs() => {
                return Err(format!("at: it is over the limit of {} days", MAX_DURATION.as_secs() / 86_400));
            }
            _ => self.last = Some(frame.at),
        }
        self.check_machines(&frame)?;
        self.check_objects(&frame)?;
        self.check_workloads(&frame)?;
        Ok(frame)
    }

    fn check_machines(&mut self, frame: &Frame) -> Result<(), String> {
        for group in &frame.groups {
            if group.id.is_empty() || group.max < group.min || !(0.0..1e12).contains(&group.price.unwrap_or(0.0)) {
                return Err(format!("groups: {:?} lacks an id, or has impossible bounds or price", group.id));
            }
            self.groups.insert(group.id.clone());
        }
        if frame.nodes.len() > MAX_NODES {
            return Err(format!("nodes: there are more than the limit of {MAX_NODES}"));
        }
        for node in &frame.nodes {
            if node.name.is_empty() || !self.nodes.insert(node.name.clone()) {
                return Err(format!("nodes: the name {:?} is empty, or is there twice", node.name));
            }
            if let Some(group) = node.group.as_ref().filter(|group| !self.groups.contains(*group)) {
                return Err(format!("nodes: there is no group {group:?}"));
            }
        }
        Ok(())
    }

    fn check_objects(&mut self, frame: &Frame) -> Result<(), String> {
        for (index, object) in frame.objects.iter().enumerate() {
            let fault = |cause| format!("objects[{index}]: {cause}");
            if !OBJECT_KINDS.contains(&object.kind) {
                return Err(fault(format!("a recording holds no {}", object.kind)));
            }
            if let Some(flaw) = object.decode(&mut self.interner).flaw {
                return Err(fault(flaw));
            }
            tolerance_of(&object.object).map_err(fault)?;
        }
        match frame.removed.iter().find(|removed| !OBJECT_KINDS.contains(&removed.kind)) {
            Some(removed) => Err(format!("removed: a recording holds no {}", removed.kind)),
            None => Ok(()),
        }
    }

    fn check_workloads(&mut self, frame: &Frame) -> Result<(), String> {
        for (index, workload) in frame.workloads.iter().enumerate() {
            let fault = |cause: &str| format!("workloads[{index}]: {cause}");
            workload.decode(&mut self.interner).map_err(|cause| fault(&cause))?;
            if !self.ids.insert(workload.id) {
                return Err(fault("its id has been used before"));
            }
            let placed: u64 = workload.nodes.values().map(|count| u64::from(*count)).sum();
            if placed > u64::from(frame.replicas.get(&workload.id).copied().unwrap_or(0)) {
                return Err(fault("it has more pods on nodes than replicas"));
            }
            if let Some(node) = workload.nodes.keys().find(|node| frame.at > 0 || !self.nodes.contains(*node)) {
                return Err(fault(&format!("there is no node {node:?} at that time")));
            }
            self.replicas.insert(workload.id, 0);
        }
        for (id, &count) in &frame.replicas {
            let before = self.replicas.remove(id).ok_or_else(|| format!("replicas: there is no workload {id}"))?;
            self.pods = self.pods - u64::from(before) + u64::from(count);
            if count > 0 {
                self.replicas.insert(*id, count);
            }
        }
        if self.pods > MAX_PODS {
            return Err(format!("replicas: the workloads ask for more than the limit of {MAX_PODS} pods"));
        }
        Ok(())
    }
}
