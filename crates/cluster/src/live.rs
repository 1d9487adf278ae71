//! [`KubernetesApi`] against a real server, and the single reads that subcommands make.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use async_trait::async_trait;
use http::Method;
use model::{
    Interner, Kind, Labels, Node, ObjectKey, ObjectRef, Pod, StatusChange, Taint,
    decode::{Body, decode},
};
use serde_json::{Value, json};

use crate::{
    ApiError, Client, Error, KubernetesApi, NodeEdit, Rollout, RolloutEdit, escape,
    list::Freshness,
    source::{NOT_ENDED, object_path, served_paths},
};

const MANY_PODS: u64 = 5000;

/// Something that a role may or may not allow.
#[derive(Clone, Copy, Debug, Default)]
pub struct Permission<'a> {
    pub verb: &'a str,
    /// Empty for the core group.
    pub group: &'a str,
    /// Such as `nodes` or `pods/eviction`.
    pub resource: &'a str,
    /// Empty for all namespaces.
    pub namespace: &'a str,
    /// Empty for all objects.
    pub name: &'a str,
}

impl Client {
    /// One object's JSON, or `None` if it does not exist. The namespace is ignored for a cluster-wide kind.
    pub async fn object(&self, kind: Kind, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        // The path would name the whole collection, or its parent.
        if matches!(name, "" | "." | "..") {
            return Ok(None);
        }
        let found = self.get(&object_path(kind, namespace, name)).await;
        found.map_err(|error| error.context(format_args!("cannot read {kind} {name}")))
    }

    /// The nodes that a label selector picks. An empty one picks all.
    pub async fn names_of_nodes(&self, selector: &str) -> Result<Vec<String>, Error> {
        let mut interner = Interner::default();
        let mut names = Vec::new();
        let path = format!("/api/v1/nodes?labelSelector={}", escape(selector));
        let listed = self.list(&path, |json| names.push(decode(Kind::Node, json, &mut interner).key.name.to_string()));
        listed.await.map_err(|error| error.context("cannot list nodes"))?;
        Ok(names)
    }

    /// Asks the server whether our credentials have a permission. Every role may ask, and nothing is stored.
    /// The rate limit does not apply, so that these questions hold up no other call.
    pub async fn allows(&self, permission: Permission<'_>) -> Result<bool, Error> {
        let Permission { verb, group, resource, namespace, name } = permission;
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {
                "verb": verb, "group": group, "resource": resource, "subresource": subresource,
                "namespace": namespace, "name": name,
            }},
        });
        let unlimited = self.with_rate_limit(None);
        let answer = unlimited.create("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &review).await;
        Ok(answer.map_err(|error| error.context("cannot check a permission"))?["status"]["allowed"] == true)
    }

    /// The latest state of the pods that a selector picks. Before Kubernetes 1.31, or on an old etcd, the server
    /// answers that by decoding every pod, which takes seconds in a large cluster. Its cache has an index, and is
    /// just as good once it has reached the present version. If it does not within 3 s, the server refuses.
    async fn list_few_pods(&self, path: &str, mut visit: impl FnMut(&str)) -> Result<(), Error> {
        let present = self.call(Method::GET, "/api/v1/pods?limit=1", None).await?["metadata"].take();
        if present["remainingItemCount"].as_u64() >= Some(MANY_PODS)
            && let Some(version) = present["resourceVersion"].as_str()
        {
            match self.list_at(path, Freshness::NotOlderThan(version), &mut visit).await {
                Err(Error { code: Some(504), .. }) => {}
                outcome => return outcome.map(drop),
            }
        }
        self.list(path, visit).await
    }

    async fn post_eviction(&self, pod: &Pod, grace: Duration) -> Result<Value, Error> {
        let path = format!("{}/eviction", object_path(Kind::Pod, &pod.class.namespace, &pod.name));
        let eviction = |beta| {
            json!({
                "apiVersion": if beta { "policy/v1beta1" } else { "policy/v1" },
                "kind": "Eviction",
                "metadata": {"namespace": pod.class.namespace, "name": pod.name},
                "deleteOptions": {"gracePeriodSeconds": grace.as_secs(), "preconditions": {"uid": pod.uid}},
            })
        };
        // A server refuses a version that it does not know as a bad request.
        let unknown_version = |outcome: &Result<Value, Error>| matches!(outcome, Err(Error { code: Some(400), .. }));
        let beta = self.evicts_in_beta.load(Relaxed);
        let first = self.create(&path, &eviction(beta)).await;
        if !unknown_version(&first) {
            return first;
        }
        let second = self.create(&path, &eviction(!beta)).await;
        if unknown_version(&second) {
            return first;
        }
        self.evicts_in_beta.store(!beta, Relaxed);
        second
    }

    /// Success, if a call was refused and the object that it meant is gone or replaced. The refusal's code cannot
    /// tell: a budget, too, may conflict, and a replacement may be the one that a budget protects.
    async fn unless_gone(&self, error: Error, path: &str, uid: &str) -> Result<(), Error> {
        if error.code.is_none() || error.is_forbidden() {
            return Err(error);
        }
        match self.get(path).await {
            Ok(None) => Ok(()),
            Ok(Some(object)) if object["metadata"]["uid"].as_str().is_some_and(|other| other != uid) => Ok(()),
            Err(_) if error.is_not_found() => Ok(()),
            _ => Err(error),
        }
    }
}

#[async_trait]
impl KubernetesApi for Client {
    async fn nodes(&self) -> Result<Vec<Arc<Node>>, ApiError> {
        let mut interner = Interner::default();
        let mut nodes = Vec::new();
        let listed = self.list("/api/v1/nodes", |json| {
            if let Some(Body::Node(node)) = decode(Kind::Node, json, &mut interner).body {
                nodes.push(node);
            }
        });
        listed.await.map_err(|error| error.context("cannot list nodes"))?;
        Ok(nodes)
    }

    async fn pods_on(&self, node: &str) -> Result<Vec<Pod>, ApiError> {
        let mut interner = Interner::default();
        let mut pods = Vec::new();
        let mut flaw = None;
        let path = format!("/api/v1/pods?fieldSelector={}", escape(&format!("spec.nodeName={node},{NOT_ENDED}")));
        let listed = self.list_few_pods(&path, |json| {
            let pod = decode(Kind::Pod, json, &mut interner);
            match (pod.flaw, pod.body) {
                (Some(cause), _) => flaw = Some(format!("pod {} cannot be decoded: {cause}", pod.key)),
                (None, Some(Body::Pod(pod))) => pods.push(pod),
                (None, _) => {}
            }
        });
        listed.await.map_err(|error| error.context(format_args!("cannot list the pods on {node}")))?;
        flaw.map_or(Ok(pods), |flaw| Err(ApiError::Failed(flaw)))
    }

    async fn edit_node(&self, name: &str, edit: NodeEdit<'_>) -> Result<Option<Node>, ApiError> {
        let path = object_path(Kind::Node, "", name);
        let outcome = self.modify(&path, |object| {
            let before = decode_node(object)?;
            let mut after = before.clone();
            edit(&mut after);
            Ok(write_back(&before, &after, object))
        });
        let node = outcome.await.and_then(|object| object.as_ref().map(decode_node).transpose());
        Ok(node.map_err(|error| error.context(format_args!("cannot update node {name}")))?)
    }

    async fn delete_node(&self, node: &Node) -> Result<(), ApiError> {
        // Without a name the path would mean all nodes, and without a uid this one cannot be told from its successor.
        if node.name.is_empty() || node.uid.is_empty() {
            return Err(ApiError::Failed(format!("cannot delete node {:?}: it lacks a name or a uid", node.name)));
        }
        let path = object_path(Kind::Node, "", &node.name);
        let options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": node.uid}});
        if let Err(error) = self.call(Method::DELETE, &path, Some(&options)).await {
            let error = error.context(format_args!("cannot delete node {}", node.name));
            self.unless_gone(error, &path, &node.uid).await?;
        }
        Ok(())
    }

    async fn evict(&self, pod: &Pod, grace: Duration) -> Result<(), ApiError> {
        if let Err(error) = self.post_eviction(pod, grace).await {
            let error = error.context(format_args!("cannot evict pod {}", pod.key()));
            self.unless_gone(error, &object_path(Kind::Pod, &pod.class.namespace, &pod.name), &pod.uid).await?;
        }
        Ok(())
    }

    async fn nominate(&self, pod: &Pod, node: &str) -> Result<(), ApiError> {
        let path = format!("{}/status", object_path(Kind::Pod, &pod.class.namespace, &pod.name));
        // The server takes an absent field as null, and refuses the whole patch as invalid if a test fails.
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": pod.uid},
            {"op": "test", "path": "/spec/nodeName", "value": null},
            {"op": "test", "path": "/status/nominatedNodeName", "value": null},
            {"op": "add", "path": "/status/nominatedNodeName", "value": node},
        ]);
        match self.patch(&path, &patch).await {
            Ok(_) | Err(Error { code: Some(404 | 422), .. }) => Ok(()),
            Err(error) => Err(error.context(format_args!("cannot nominate pod {}", pod.key())).into()),
        }
    }

    async fn edit_rollout(&self, deployment: &ObjectKey, edit: RolloutEdit<'_>) -> Result<Option<Rollout>, ApiError> {
        let outcome = crate::rollout::edit(self, deployment, edit).await;
        Ok(outcome.map_err(|error| error.context(format_args!("cannot update Deployment {deployment}")))?)
    }

    async fn change_status(&self, change: &StatusChange) -> Result<(), ApiError> {
        Ok(self.write_status(change).await?)
    }

    async fn delete_object(&self, object: &ObjectRef) -> Result<(), ApiError> {
        let ObjectRef { kind, key, uid } = object;
        let options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": uid}});
        for path in served_paths(object) {
            match self.call(Method::DELETE, &path, Some(&options)).await {
                Ok(_) => break,
                Err(error) if error.is_not_found() => {}
                Err(error) => {
                    let error = error.context(format_args!("cannot delete {kind} {key}"));
                    return Ok(self.unless_gone(error, &path, uid).await?);
                }
            }
        }
        Ok(())
    }
}

fn decode_node(object: &Value) -> Result<Node, Error> {
    let decoded = decode(Kind::Node, &object.to_string(), &mut Interner::default());
    match (decoded.flaw, decoded.body) {
        (None, Some(Body::Node(node))) => Ok(Arc::unwrap_or_clone(node)),
        (flaw, _) => Err(Error::new(format!("it cannot be decoded: {}", flaw.unwrap_or_default()))),
    }
}

/// Carries an edit over to the stored JSON. Returns whether anything changed.
fn write_back(before: &Node, after: &Node, object: &mut Value) -> bool {
    let mut changed = false;
    let mut replace = |field, old: &Labels, new: &Labels| {
        if old != new {
            object["metadata"][field] = json!(new);
            changed = true;
        }
    };
    replace("labels", &before.labels, &after.labels);
    replace("annotations", &before.annotations, &after.annotations);
    if before.unschedulable != after.unschedulable {
        object["spec"]["unschedulable"] = after.unschedulable.into();
        changed = true;
    }
    if before.taints != after.taints {
        // A taint that stays keeps its `timeAdded`, from which tolerations count.
        let stored = object["spec"]["taints"].take();
        let written = |taint: &Taint| match before.taints.iter().position(|old| old == taint) {
            Some(at) => stored[at].clone(),
            None => json!(taint),
        };
        object["spec"]["taints"] = after.taints.iter().map(written).collect();
        changed = true;
    }
    changed
}
