//! The controller of CapacityBuffers: it turns each one's spec into a PodTemplate and a count in its status.
//!
//! Plans read only that status. A call that may succeed later changes nothing, so an outage gives no room up.

mod quotas;
mod shape;
mod template;

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::Arc,
    time::{Duration, SystemTime},
};

use model::{
    ACTIVE_CAPACITY, BufferShape, CapacityBuffer, Cluster, Condition, Kind, Name, ObjectKey, ObjectRef,
    READY_FOR_PROVISIONING, ResolvedBuffer, StatusChange, Time,
};
use quotas::Quotas;
use serde_json::{Map, Value, json};
use shape::{Fault, Shape};
use tokio::time::{Instant, sleep};

use crate::{Client, Error, Store, error::Complaint};

const LIMITED_BY_QUOTAS: &str = "LimitedByQuotas";

/// How often the store is looked at, which costs no request.
const TICK: Duration = Duration::from_millis(500);
/// How often a namespace's ResourceQuotas are read, and a buffer that failed is tried again.
const RECHECK: Duration = Duration::from_secs(30);
/// How often a shape is worked out anew, for changes that no watch shows.
const RESHAPE: Duration = Duration::from_secs(300);

pub struct BufferController {
    pub client: Client,
    pub store: Arc<Store>,
    /// Whether templates pass through admission, by a dry run of a pod's creation.
    pub admits_templates: bool,
    /// Asked before every write. `false` means that another process may be leading.
    pub may_act: Box<dyn Fn() -> bool + Send + Sync>,
}

/// What the watches show of all that a buffer's shape depends on.
#[derive(Clone, PartialEq)]
struct Inputs {
    uid: Name,
    generation: i64,
    /// Of the PodTemplate that its spec names.
    template_generation: Option<i64>,
    /// Of the controllers that are named after its workload, as a Deployment's ReplicaSets are.
    replicas: Vec<Option<u32>>,
}

/// What is known of one namespace. Its buffers are settled together, since they share its quotas.
#[derive(Default)]
struct Namespace {
    inputs: BTreeMap<ObjectKey, Inputs>,
    settled: Option<Instant>,
    shapes: BTreeMap<ObjectKey, KnownShape>,
    complaint: Complaint,
}

struct KnownShape {
    shape: Shape,
    inputs: Inputs,
    made: Instant,
}

impl BufferController {
    pub async fn run(self) -> Infallible {
        let mut namespaces: BTreeMap<Name, Namespace> = BTreeMap::new();
        loop {
            let mut current = inputs_by_namespace(&self.store.cluster());
            namespaces.retain(|name, _| current.contains_key(name));
            while let Some((name, inputs)) = current.pop_first() {
                let namespace = namespaces.entry(name.clone()).or_default();
                if namespace.inputs == inputs && namespace.settled.is_some_and(|at| at.elapsed() < RECHECK) {
                    continue;
                }
                namespace.inputs = inputs;
                match self.settle(&name, namespace).await {
                    Ok(()) => namespace.complaint.settle(format_args!("the CapacityBuffers in {name} are up to date")),
                    Err(error) => namespace.complaint.raise(error.message),
                }
                namespace.settled = Some(Instant::now());
            }
            sleep(TICK).await;
        }
    }

    /// Brings every buffer's status up to date. One that fails holds up no other, and the first failure is returned.
    async fn settle(&self, name: &str, namespace: &mut Namespace) -> Result<(), Error> {
        let mut quotas = Quotas::read(&self.client, name).await?;
        let mut earlier = std::mem::take(&mut namespace.shapes);
        let buffers = self.store.cluster().buffers;
        let mut outcome = Ok(());
        for (key, inputs) in &namespace.inputs {
            let Some(buffer) = buffers.get(key) else { continue };
            let object = ObjectRef { kind: Kind::CapacityBuffer, key: key.clone(), uid: buffer.uid.clone() };
            let known = earlier.remove(key).filter(|known| known.inputs == *inputs && known.made.elapsed() < RESHAPE);
            let known = match known {
                Some(known) => Ok(known),
                None => {
                    let shape = self.shape(&object, buffer).await;
                    shape.map(|shape| KnownShape { shape, inputs: inputs.clone(), made: Instant::now() })
                }
            };
            let written = match known {
                Ok(known) => {
                    let status = Status::ready(buffer, &known.shape, &mut quotas);
                    namespace.shapes.insert(key.clone(), known);
                    self.write(object, buffer, status).await
                }
                Err(Fault::Lasting(cause)) => self.write(object, buffer, Status::failed(buffer, &cause)).await,
                Err(Fault::Passing(error)) => Err(error.context(format_args!("CapacityBuffer {key}"))),
            };
            outcome = outcome.and(written);
        }
        outcome
    }

    async fn write(&self, object: ObjectRef, buffer: &CapacityBuffer, status: Status) -> Result<(), Error> {
        let is_stored = |condition: &Condition| buffer.conditions.get(&condition.name) == Some(condition);
        if buffer.resolved == status.resolved && status.conditions.iter().all(is_stored) {
            return Ok(());
        }
        self.check_leading()?;
        self.client.write_status(&StatusChange { object, fields: status.fields(), conditions: status.conditions }).await
    }

    fn check_leading(&self) -> Result<(), Error> {
        if (self.may_act)() { Ok(()) } else { Err(Error::new("this process is no longer sure that it leads")) }
    }
}

fn inputs_by_namespace(cluster: &Cluster) -> BTreeMap<Name, BTreeMap<ObjectKey, Inputs>> {
    let mut namespaces: BTreeMap<Name, BTreeMap<ObjectKey, Inputs>> = BTreeMap::new();
    for (key, buffer) in cluster.buffers.iter().filter(|(_, buffer)| buffer.is_active) {
        let beside = |name: &Name| ObjectKey::new(key.namespace.clone(), name.clone());
        let mut template_generation = None;
        let mut replicas = Vec::new();
        match buffer.spec.as_ref().map(|spec| &spec.shape) {
            Ok(BufferShape::Template(name)) => {
                template_generation = cluster.pod_templates.get(&beside(name)).map(|template| template.generation);
            }
            Ok(BufferShape::Workload { name, .. }) => {
                for &kind in Kind::ALL.iter().filter(|kind| kind.replaces_pods()) {
                    let namesakes =
                        cluster.controllers.range((kind, beside(name))..).take_while(|((its_kind, it), _)| {
                            *its_kind == kind && it.namespace == key.namespace && it.name.starts_with(&**name)
                        });
                    replicas.extend(namesakes.map(|(_, controller)| controller.replicas));
                }
            }
            Err(_) => {}
        }
        let inputs = Inputs { uid: buffer.uid.clone(), generation: buffer.generation, template_generation, replicas };
        namespaces.entry(key.namespace.clone()).or_default().insert(key.clone(), inputs);
    }
    namespaces
}

/// This controller's part of a buffer's status.
struct Status {
    resolved: Option<ResolvedBuffer>,
    conditions: Vec<Condition>,
}

impl Status {
    /// Takes the buffer's share of the quotas.
    fn ready(buffer: &CapacityBuffer, shape: &Shape, quotas: &mut Quotas) -> Self {
        let grant = quotas.take(&shape.spec, &shape.requests, shape.replicas);
        let mut conditions =
            vec![condition(buffer, READY_FOR_PROVISIONING, true, "AttributesSetSuccessfully", "ready")];
        let is_limited = grant.limited_by.is_some();
        if is_limited || buffer.conditions.get(LIMITED_BY_QUOTAS).is_some() {
            let message = match &grant.limited_by {
                Some(quota) => {
                    format!("ResourceQuota {quota} allows {} of {} replicas", grant.replicas, shape.replicas)
                }
                None => "No ResourceQuota limits it".to_owned(),
            };
            conditions.push(condition(buffer, LIMITED_BY_QUOTAS, is_limited, "ResourceQuotasAllocated", &message));
        }
        let resolved = ResolvedBuffer {
            template: shape.template.clone(),
            template_generation: Some(shape.template_generation),
            replicas: grant.replicas,
        };
        Self { resolved: Some(resolved), conditions }
    }

    fn failed(buffer: &CapacityBuffer, cause: &str) -> Self {
        Self { resolved: None, conditions: vec![condition(buffer, READY_FOR_PROVISIONING, false, "error", cause)] }
    }

    fn fields(&self) -> Map<String, Value> {
        let resolved = self.resolved.as_ref();
        let fields = [
            ("podTemplateRef", json!(resolved.map(|it| json!({"name": it.template})))),
            ("podTemplateGeneration", json!(resolved.and_then(|it| it.template_generation))),
            ("replicas", json!(resolved.map(|it| it.replicas))),
            ("provisioningStrategy", json!(ACTIVE_CAPACITY)),
        ];
        fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

/// It keeps the time of the buffer's last such condition, unless the value changes.
fn condition(buffer: &CapacityBuffer, name: &str, is_true: bool, reason: &str, message: &str) -> Condition {
    let stored = buffer.conditions.get(name).filter(|stored| stored.is_true == is_true);
    let since = stored.map_or_else(|| Time::from_seconds(Time::from(SystemTime::now()).seconds()), |it| it.since);
    Condition { name: name.into(), is_true, reason: reason.into(), message: message.into(), since }
}
