//! Gathers a cluster's objects from a live listing, a snapshot and files.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use model::{
    Cluster, Interner, Kind, Name, ObjectKey,
    decode::{self, Decoded},
};
use serde_json::Value;

use crate::{
    Error, Input, Load, Rollouts,
    admission::Defaults,
    capture::Kept,
    input::{FileKind, Object},
    json::{self, text},
    pods::Identity,
    replicas::PodAutoscalers,
    some_of,
    spelling::unknown_fields,
    workloads::Workload,
};

/// An object replaces an earlier one of its name.
#[derive(Default)]
pub struct Inventory {
    pub cluster: Cluster,
    /// What was assumed or left out, in sentences for the user.
    pub notes: Vec<String>,
    /// Set it before [`Inventory::apply`].
    pub load: Load,
    pub rollouts: Rollouts,
    /// It holds a whole cluster, so that an object which is not there does not exist.
    pub(crate) whole: bool,
    pub(crate) defaults: Defaults,
    /// Set if a snapshot is to be written.
    pub(crate) kept: Option<BTreeMap<(Kind, ObjectKey), Kept>>,
    pub(crate) node_of_pod: HashMap<ObjectKey, Name>,
    /// What each controller's present pods were made from, as JSON.
    pub(crate) templates: HashMap<Identity, Box<str>>,
    pub(crate) pod_autoscalers: PodAutoscalers,
    /// Notes that list what they apply to.
    remarks: BTreeMap<&'static str, BTreeSet<String>>,
    interner: Interner,
}

/// An object from a file, with its namespace filled in.
pub(crate) struct Manifest<'a> {
    pub source: &'a Object,
    pub value: Value,
}

impl Manifest<'_> {
    pub fn key(&self) -> ObjectKey {
        key_of(&self.value)
    }

    pub fn fault(&self, cause: impl std::fmt::Display) -> Error {
        self.source.fault(&self.key(), cause)
    }
}

impl Object {
    pub fn fault(&self, key: &ObjectKey, cause: impl std::fmt::Display) -> Error {
        Error::at(&self.file, format_args!("{} {key}: {cause}", self.kind.name()))
    }

    pub fn manifest(&self, namespace: &str) -> Result<Manifest<'_>, Error> {
        let mut value: Value = json::parse(&self.json).map_err(|cause| Error::at(&self.file, cause))?;
        let namespaced = match self.kind {
            FileKind::Read(kind) => kind.is_namespaced(),
            kind => kind != FileKind::PriorityClass,
        };
        if namespaced && [Value::Null, "".into()].contains(&value["metadata"]["namespace"]) {
            json::set(&mut value, &["metadata", "namespace"], namespace);
        }
        Ok(Manifest { source: self, value })
    }
}

pub(crate) fn key_of(object: &Value) -> ObjectKey {
    ObjectKey::new(text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
}

impl Inventory {
    /// One that can also be written as a snapshot.
    pub fn keeping_objects() -> Self {
        Self { kept: Some(BTreeMap::new()), ..Self::default() }
    }

    pub fn keeps_objects(&self) -> bool {
        self.kept.is_some()
    }

    /// Takes an object of a live cluster as it is.
    pub fn observe(&mut self, kind: Kind, json: &str) {
        self.whole = true;
        let object = self.decode(kind, json);
        if matches!(kind, Kind::ReplicaSet | Kind::StatefulSet | Kind::DaemonSet) {
            self.note_template(Identity { kind: kind.name().into(), key: object.key.clone() }, json);
        }
        self.store(object, json);
    }

    /// Adds the objects of files, as if they had been applied in `namespace` and every controller had acted on them.
    pub fn apply(&mut self, input: &Input, namespace: &str) -> Result<(), Error> {
        let of_kind = |kind| input.objects.iter().filter(move |object| object.kind == kind);
        for object in of_kind(FileKind::PriorityClass) {
            let class = self.open(object, namespace)?;
            self.add_priority_class(&class.value).map_err(|cause| class.fault(cause))?;
        }
        for object in of_kind(FileKind::LimitRange) {
            let range = self.open(object, namespace)?;
            self.add_limit_range(&range.value).map_err(|cause| range.fault(cause))?;
        }
        for object in of_kind(FileKind::PodAutoscaler) {
            let autoscaler = self.open(object, namespace)?;
            self.add_pod_autoscaler(&autoscaler)?;
        }
        // Classes go before claims, claims before pods, and pods before what counts them.
        let last = [Kind::PersistentVolumeClaim, Kind::Pod, Kind::PodDisruptionBudget];
        let kinds = Kind::ALL.iter().chain(Kind::EXTRA);
        for &kind in kinds.filter(|kind| !last.contains(kind) && !kind.replaces_pods()).chain(&last[..2]) {
            of_kind(FileKind::Read(kind)).try_for_each(|object| self.add_object(kind, object, namespace))?;
        }
        self.add_workloads(&Workload::KINDS.into_iter().flat_map(of_kind).collect::<Vec<_>>(), namespace)?;
        self.note_idle_autoscalers();
        if !self.whole {
            self.assume_owners(input);
            let Cluster { nodes, bound_pods, .. } = self.cluster.clone();
            for node in bound_pods.keys().filter(|node| !nodes.contains_key(*node)) {
                self.remark("These nodes are not in the files, so their pods play no part", node);
            }
        }
        let budgets = of_kind(FileKind::Read(Kind::PodDisruptionBudget)).map(|object| self.open(object, namespace));
        let budgets: Vec<_> = budgets.collect();
        self.add_budgets(budgets.into_iter())?;

        self.notes.extend(input.notes());
        let remarks = std::mem::take(&mut self.remarks).into_iter();
        self.notes.extend(remarks.map(|(remark, subjects)| format!("{remark}: {}.", some_of(subjects))));
        Ok(())
    }

    /// Parses an object, and notes the fields that it should not have.
    pub(crate) fn open<'o>(&mut self, object: &'o Object, namespace: &str) -> Result<Manifest<'o>, Error> {
        let manifest = object.manifest(namespace)?;
        for field in unknown_fields(object.kind, &manifest.value) {
            let subject = format!("{field} of {} {}", object.kind.name(), manifest.key());
            self.remark("These fields are not known, and have no effect", subject);
        }
        Ok(manifest)
    }

    fn add_object(&mut self, kind: Kind, object: &Object, namespace: &str) -> Result<(), Error> {
        // Most of a dump is such pods, and building a tree for each would take most of the time.
        if object.is_settled && namespace == "default" {
            return self.add_json(kind, &object.json).map_err(|(key, cause)| object.fault(&key, cause));
        }
        let mut value = self.open(object, namespace)?.value;
        let key = key_of(&value);
        let is_new_pod = kind == Kind::Pod && !object.is_settled && value["metadata"]["resourceVersion"].is_null();
        if is_new_pod && let Err(cause) = self.apply_limit_ranges(&mut value, &key.namespace) {
            self.note_refusal(format_args!("Pod {key}"), &cause);
            return Ok(());
        }
        self.admit(kind, value).map_err(|cause| object.fault(&key, cause))
    }

    pub(crate) fn add(&mut self, kind: Kind, object: &Value) -> Result<(), String> {
        self.add_json(kind, &object.to_string()).map_err(|(_, cause)| cause)
    }

    /// A malformed manifest is an error, as it would be for the API server. An object that a server has stored only
    /// gets a flaw, as it would in the controller.
    fn add_json(&mut self, kind: Kind, json: &str) -> Result<(), (ObjectKey, String)> {
        match self.decode(kind, json) {
            Decoded { flaw: Some(flaw), key, resource_version, .. } if resource_version.is_empty() => Err((key, flaw)),
            object => {
                self.store(object, json);
                Ok(())
            }
        }
    }

    pub(crate) fn decode(&mut self, kind: Kind, json: &str) -> Decoded {
        decode::decode(kind, json, &mut self.interner)
    }

    pub(crate) fn store(&mut self, object: Decoded, json: &str) {
        match object.kind {
            Kind::Pod => self.move_pod(&object),
            Kind::StorageClass => self.defaults.note_storage_class(&object.key.name, json),
            _ => {}
        }
        if let Some(kept) = &mut self.kept {
            let place = (object.kind, object.key.clone());
            match Kept::of(&object, json) {
                Some(reduced) => kept.insert(place, reduced),
                None => kept.remove(&place),
            };
        }
        self.cluster.apply(object);
    }

    /// The cluster files bound pods by node, because a real pod never changes its node.
    fn move_pod(&mut self, pod: &Decoded) {
        if let Some(earlier) = self.node_of_pod.remove(&pod.key) {
            self.cluster.delete(Decoded { node: Some(earlier), ..pod.clone() });
        }
        if let (Some(node), Some(_)) = (&pod.node, &pod.body) {
            self.node_of_pod.insert(pod.key.clone(), node.clone());
        }
    }

    pub(crate) fn has_pod(&self, key: &ObjectKey) -> bool {
        self.node_of_pod.contains_key(key) || self.cluster.unbound_pods.contains_key(key)
    }

    pub(crate) fn remark(&mut self, remark: &'static str, subject: impl ToString) {
        self.remarks.entry(remark).or_default().insert(subject.to_string());
    }

    /// One sentence for each of the first objects that could not be decoded.
    pub fn flaws(&self) -> Vec<String> {
        const SHOWN: usize = 10;
        let flaws = self.cluster.flaws.iter().take(SHOWN);
        let shown = flaws.map(|((kind, key), flaw)| format!("{kind} {key} cannot be decoded: {}.", flaw.message));
        let more = self.cluster.flaws.len().saturating_sub(SHOWN);
        shown.chain((more > 0).then(|| format!("{more} more objects cannot be decoded."))).collect()
    }
}
