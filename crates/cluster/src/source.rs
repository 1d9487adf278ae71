//! Where each kind is read from, on old servers and new.

use std::borrow::Cow;

use http::Method;
use model::{Kind, ObjectRef, well_known::PRIORITY_CONFIG_MAP};
use serde_json::Value;

use crate::{
    Client, Error, escape,
    list::{Freshness, with_query},
};

pub(crate) const NOT_ENDED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// What to read, beside the kinds that every decision needs.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The namespace of the priority expander's ConfigMap. With `None`, no ConfigMap is read.
    pub priority_namespace: Option<String>,
}

/// A [`Scope`], and those of [`Kind::EXTRA`] to read as well.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub scope: Scope,
    pub extras: Vec<Kind>,
}

impl From<&Scope> for Selection {
    fn from(scope: &Scope) -> Self {
        Self { scope: scope.clone(), extras: Vec::new() }
    }
}

impl Selection {
    pub(crate) fn sources(&self) -> impl Iterator<Item = Source> {
        Kind::ALL.iter().chain(&self.extras).filter_map(|&kind| {
            let namespace = if kind == Kind::ConfigMap { Some(self.scope.priority_namespace.clone()?) } else { None };
            Some(Source { kind, namespace, version: kind.api_version() })
        })
    }
}

/// The path of a kind's objects, in one namespace or in all.
pub fn collection(api_version: &str, namespace: Option<&str>, plural: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    match namespace {
        Some(namespace) => format!("/{root}/{api_version}/namespaces/{}/{plural}", escape(namespace)),
        None => format!("/{root}/{api_version}/{plural}"),
    }
}

/// The path of one object. The namespace is ignored for a cluster-wide kind.
pub(crate) fn object_path(kind: Kind, namespace: &str, name: &str) -> String {
    let collection = collection(kind.api_version(), kind.is_namespaced().then_some(namespace), kind.plural());
    format!("{collection}/{}", escape(name))
}

/// The versions in which a kind may be served, newest first.
pub(crate) fn versions(kind: Kind) -> impl Iterator<Item = &'static str> {
    let older: &[&str] = match kind.api_version() {
        _ if kind == Kind::DeviceTaintRule => &["resource.k8s.io/v1beta2", "resource.k8s.io/v1alpha3"],
        "policy/v1" => &["policy/v1beta1"],
        "storage.k8s.io/v1" => &["storage.k8s.io/v1beta1"],
        "autoscaling.x-k8s.io/v1" => &["autoscaling.x-k8s.io/v1beta1"],
        "autoscaling.x-k8s.io/v1beta1" => &["autoscaling.x-k8s.io/v1alpha1"],
        "scheduling.k8s.io/v1beta1" => &["scheduling.k8s.io/v1alpha2"],
        _ => &[],
    };
    std::iter::once(kind.api_version()).chain(older.iter().copied())
}

/// The object's path in each version in which its kind may be served.
pub(crate) fn served_paths(object: &ObjectRef) -> impl Iterator<Item = String> {
    let ObjectRef { kind, key, .. } = object;
    let namespace = kind.is_namespaced().then_some(&*key.namespace);
    versions(*kind)
        .map(move |version| format!("{}/{}", collection(version, namespace, kind.plural()), escape(&key.name)))
}

#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub(crate) kind: Kind,
    namespace: Option<String>,
    /// The one in which the last listing found the kind.
    version: &'static str,
}

impl Source {
    fn collection(&self) -> String {
        collection(self.version, self.namespace.as_deref(), self.kind.plural())
    }

    pub(crate) fn path(&self) -> String {
        let path = self.collection();
        match self.kind {
            Kind::Pod => format!("{path}?fieldSelector={}", escape(NOT_ENDED)),
            Kind::ConfigMap => format!("{path}?fieldSelector=metadata.name%3D{PRIORITY_CONFIG_MAP}"),
            _ => path,
        }
    }

    /// Lists the newest version that is served. Returns the resource version to watch from.
    pub(crate) async fn list(
        &mut self,
        client: &Client,
        freshness: Freshness<'_>,
        visit: &mut impl FnMut(&str),
    ) -> Result<String, Error> {
        let mut older = versions(self.kind).skip(1);
        self.version = self.kind.api_version();
        loop {
            match client.list_at(&self.path(), freshness, &mut |json| visit(&self.as_v1(json))).await {
                Err(error) if error.is_not_found() => self.version = older.next().ok_or(error)?,
                result => return result,
            }
        }
    }

    /// The resource version that the server's store has reached, by a listing of one object.
    pub(crate) async fn present_version(&self, client: &Client) -> Result<String, Error> {
        // A selector makes the server search, but a role may allow the ConfigMap only by name.
        let path = if self.kind == Kind::ConfigMap { self.path() } else { self.collection() };
        let page = client.call(Method::GET, &with_query(&path, "limit=1"), None).await?;
        Ok(page["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned())
    }

    /// The priority ConfigMap, for roles that may get it but not list it.
    pub(crate) async fn get_priorities(&self, client: &Client) -> Result<Option<String>, Error> {
        let path = object_path(self.kind, self.namespace.as_deref().unwrap_or_default(), PRIORITY_CONFIG_MAP);
        Ok(client.get(&path).await?.map(|object| object.to_string()))
    }

    /// Every server has the core group, so there a 404 means that this is not an API server.
    pub(crate) fn is_unserved(&self, error: &Error) -> bool {
        error.is_not_found() && self.kind.api_version() != "v1"
    }

    /// An empty budget selector matches every pod in `v1`, and none in `v1beta1`.
    pub(crate) fn as_v1<'a>(&self, json: &'a str) -> Cow<'a, str> {
        if self.version == "policy/v1beta1"
            && let Ok(mut budget) = serde_json::from_str::<Value>(json)
            && let Some(selector) = budget.pointer_mut("/spec/selector")
            && selector["matchLabels"].as_object().is_none_or(|labels| labels.is_empty())
            && selector["matchExpressions"].as_array().is_none_or(|expressions| expressions.is_empty())
        {
            *selector = Value::Null;
            return budget.to_string().into();
        }
        json.into()
    }

    /// Names the kind and, if the role is at fault, what it lacks.
    pub(crate) fn explain(&self, verbs: &str, error: Error) -> Error {
        let plural = self.kind.plural();
        let resource = match self.kind.api_version().split_once('/') {
            Some((group, _)) => format!("{plural}.{group}"),
            None => plural.to_owned(),
        };
        if error.is_forbidden() {
            error.context(format_args!("the role needs the permission to {verbs} {resource}"))
        } else {
            error.context(format_args!("cannot {verbs} {resource}"))
        }
    }
}
