//! What a buffer's pods are like, and how many it asks for.

use model::{
    BufferShape, CapacityBuffer, Interner, Kind, Name, ObjectRef, Resources,
    decode::{Body, decode},
};
use serde_json::{Value, json};

use super::{BufferController, template::for_scheduling};
use crate::{Error, collection, escape, list::Freshness, source::NOT_ENDED};

pub(super) struct Shape {
    /// The PodTemplate for the status to name.
    pub template: Name,
    pub template_generation: i64,
    /// The spec and the requests of that template's pods.
    pub spec: Value,
    pub requests: Resources,
    /// Before any ResourceQuota.
    pub replicas: u32,
}

pub(super) enum Fault {
    /// The buffer is told, and keeps no room. It names the field.
    Lasting(String),
    Passing(Error),
}

impl Fault {
    /// For a call that was made on behalf of this field of the spec.
    pub(super) fn of(field: &'static str) -> impl Fn(Error) -> Self {
        move |error| {
            if error.is_transient() || error.is_conflict() || error.code == Some(401) {
                Self::Passing(error)
            } else {
                Self::Lasting(format!("{field}: {error}"))
            }
        }
    }
}

const TEMPLATE_REF: &str = "spec.podTemplateRef";
const SCALABLE_REF: &str = "spec.scalableRef";

struct Workload {
    /// As in a PodTemplate's `template`.
    template: Value,
    /// It is copied from a pod, which has been through admission.
    is_admitted: bool,
    replicas: u32,
}

impl BufferController {
    pub(super) async fn shape(&self, object: &ObjectRef, buffer: &CapacityBuffer) -> Result<Shape, Fault> {
        let spec = buffer.spec.as_ref().map_err(|cause| Fault::Lasting(cause.clone()))?;
        let namespace = &*object.key.namespace;
        let mut workload_replicas = None;
        let stored = match &spec.shape {
            BufferShape::Template(name) => {
                let found = self.client.object(Kind::PodTemplate, namespace, name).await;
                let missing = || Fault::Lasting(format!("{TEMPLATE_REF}: PodTemplate {name} does not exist"));
                let found = found.map_err(Fault::of(TEMPLATE_REF))?.ok_or_else(missing)?;
                match self.admit(namespace, &found["template"]).await.map_err(Fault::of(TEMPLATE_REF))? {
                    Some(admitted) => self.keep(object, admitted, TEMPLATE_REF).await?,
                    None => found,
                }
            }
            BufferShape::Workload { group, kind, name } => {
                let Workload { mut template, is_admitted, replicas } =
                    self.workload(namespace, group, kind, name).await?;
                workload_replicas = Some(replicas);
                if !is_admitted {
                    let admitted = self.admit(namespace, &template).await.map_err(Fault::of(SCALABLE_REF))?;
                    template = admitted.unwrap_or(template);
                }
                self.keep(object, template, SCALABLE_REF).await?
            }
        };

        let decoded = decode(Kind::PodTemplate, &stored.to_string(), &mut Interner::default());
        let Some(Body::PodTemplate(template)) = decoded.body else {
            let cause = decoded.flaw.unwrap_or_default();
            return Err(Fault::Lasting(format!("spec: its pod template cannot be decoded: {cause}")));
        };
        let requests = Resources::clone(&template.pod.class.requests);
        Ok(Shape {
            template: decoded.key.name,
            template_generation: template.generation,
            spec: stored["template"]["spec"].clone(),
            replicas: spec.count(&requests, workload_replicas).map_err(Fault::Lasting)?,
            requests,
        })
    }

    /// Its newest pod is the best sample. Without one, or without a `/scale` that finds it, its template serves.
    async fn workload(&self, namespace: &str, group: &str, kind: &str, name: &str) -> Result<Workload, Fault> {
        let lasting = |cause: String| Fault::Lasting(format!("{SCALABLE_REF}: {cause}"));
        let collection = self.find_collection(namespace, group, kind).await.map_err(Fault::of(SCALABLE_REF))?;
        let collection = collection.ok_or_else(|| lasting(format!("the API group {group:?} has no kind {kind}")))?;
        let path = format!("{collection}/{}", escape(name));

        let scale = match self.client.get(&format!("{path}/scale")).await {
            Err(error) if error.is_forbidden() => None,
            found => found.map_err(Fault::of(SCALABLE_REF))?,
        };
        if let Some(scale) = &scale
            && let Some(selector) = scale["status"]["selector"].as_str().filter(|selector| !selector.is_empty())
            && let Some(pod) = self.newest_pod(namespace, selector).await.map_err(Fault::of(SCALABLE_REF))?
        {
            return Ok(Workload { template: pod, is_admitted: true, replicas: count(&scale["spec"]["replicas"]) });
        }

        let found = self.client.get(&path).await.map_err(Fault::of(SCALABLE_REF))?;
        let spec = found.ok_or_else(|| lasting(format!("{kind} {name} does not exist")))?["spec"].take();
        if !spec["template"]["spec"].is_object() {
            return Err(lasting(format!("{kind} {name} has neither a pod nor a spec.template")));
        }
        let replicas = count(spec.get("replicas").unwrap_or(&spec["parallelism"]));
        Ok(Workload { template: spec["template"].clone(), is_admitted: false, replicas })
    }

    /// The path of a kind's objects, in its group's preferred version.
    async fn find_collection(&self, namespace: &str, group: &str, kind: &str) -> Result<Option<String>, Error> {
        let (root, version) = if group.is_empty() {
            ("api", "v1".to_owned())
        } else {
            let index = self.client.get(&format!("/apis/{}", escape(group))).await?.unwrap_or_default();
            let Some(version) = index["preferredVersion"]["groupVersion"].as_str() else { return Ok(None) };
            ("apis", version.to_owned())
        };
        let index = self.client.get(&format!("/{root}/{version}")).await?.unwrap_or_default();
        let of_kind = index["resources"].as_array().into_iter().flatten().filter(|resource| resource["kind"] == kind);
        let plural = of_kind.filter_map(|resource| resource["name"].as_str()).find(|name| !name.contains('/'));
        Ok(plural.map(|plural| collection(&version, Some(namespace), plural)))
    }

    async fn newest_pod(&self, namespace: &str, selector: &str) -> Result<Option<Value>, Error> {
        let pods = collection("v1", Some(namespace), "pods");
        let path = format!("{pods}?labelSelector={}&fieldSelector={}", escape(selector), escape(NOT_ENDED));
        let age = |pod: &Value| {
            ["creationTimestamp", "name"].map(|field| pod["metadata"][field].as_str().unwrap_or_default().to_owned())
        };
        let mut newest: Option<Value> = None;
        let mut visit = |json: &str| {
            let pod: Value = serde_json::from_str(json).unwrap_or_default();
            if pod["spec"].is_object() && newest.as_ref().is_none_or(|newest| age(&pod) > age(newest)) {
                newest = Some(pod);
            }
        };
        self.client.list_at(&path, Freshness::NotOlderThan("0"), &mut visit).await?;
        Ok(newest)
    }

    /// Stores the template as the buffer's own, and returns the PodTemplate.
    async fn keep(&self, buffer: &ObjectRef, template: Value, field: &'static str) -> Result<Value, Fault> {
        let name = format!("capacitybuffer-{}-pod-template", buffer.key.name);
        let owner = json!({
            "apiVersion": buffer.kind.api_version(), "kind": buffer.kind.name(),
            "name": buffer.key.name, "uid": buffer.uid, "controller": true,
        });
        let template = for_scheduling(&template);
        let found =
            self.client.object(Kind::PodTemplate, &buffer.key.namespace, &name).await.map_err(Fault::of(field))?;
        let templates = collection("v1", Some(&buffer.key.namespace), Kind::PodTemplate.plural());
        self.check_leading().map_err(Fault::Passing)?;
        let Some(mut stored) = found else {
            let metadata = json!({"name": name, "ownerReferences": [owner]});
            let object = json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": template});
            return self.client.create(&templates, &object).await.map_err(Fault::of(field));
        };

        let mut owners = stored["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let Some(earlier) = owners.find(|it| it["kind"] == owner["kind"] && it["name"] == owner["name"]) else {
            return Err(Fault::Lasting(format!("metadata.name: PodTemplate {name} exists, and is not this buffer's")));
        };
        if earlier["uid"] == owner["uid"] && for_scheduling(&stored["template"]) == template {
            return Ok(stored);
        }
        stored["metadata"]["ownerReferences"] = json!([owner]);
        stored["template"] = template;
        self.client.update(&format!("{templates}/{}", escape(&name)), &stored).await.map_err(Fault::of(field))
    }
}

fn count(number: &Value) -> u32 {
    u32::try_from(number.as_u64().unwrap_or(0)).unwrap_or(u32::MAX)
}
