//! Single calls on raw JSON, each with a deadline.

use std::{
    fmt,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use http::{Method, Request, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::{
    Error, RateLimit,
    error::cause,
    pace::{Pacer, jittered},
    transport::Transport,
};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(15);
const CONFLICT_RETRIES: u32 = 8;
/// How often a request is sent again because the server asked for that. It is the same in client-go.
const REQUESTED_RETRIES: u32 = 10;
/// Several times the largest object that etcd stores.
pub(crate) const MAX_OBJECT_BYTES: usize = 32 << 20;

/// A connection to one API server. Clones share its sockets and its rate limit.
#[derive(Clone)]
pub struct Client {
    transport: Transport,
    server: Arc<str>,
    default_namespace: Arc<str>,
    pub(crate) deadline: Duration,
    pub(crate) pacer: Option<Pacer>,
    accept: &'static str,
    /// The server took an eviction only as `policy/v1beta1`.
    pub(crate) evicts_in_beta: Arc<AtomicBool>,
}

/// How the server met one request.
enum Reply {
    /// The body is still unread.
    Accepted(Body),
    Refused {
        error: Error,
        /// After this the server wants the same request again, and it is safe to send.
        retry_after: Option<Duration>,
    },
}

/// Text as one segment of a path, or as one value of a query.
pub fn escape(text: &str) -> impl fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}

impl Client {
    pub(crate) fn new(transport: Transport, server: String, default_namespace: String) -> Self {
        Self {
            transport,
            server: server.into(),
            default_namespace: default_namespace.into(),
            deadline: DEFAULT_DEADLINE,
            pacer: None,
            accept: "application/json",
            evicts_in_beta: Arc::default(),
        }
    }

    /// The server's URL, for messages.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        &self.default_namespace
    }

    /// A clone that waits this long for an answer. A listing or watch may be silent for a few times as long.
    pub fn with_deadline(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    /// A clone with a limit of its own, or none.
    pub(crate) fn with_rate_limit(&self, limit: Option<RateLimit>) -> Self {
        Self { pacer: limit.and_then(Pacer::new), ..self.clone() }
    }

    /// A clone whose reads of single objects return only their `metadata`.
    pub(crate) fn for_metadata(&self) -> Self {
        Self { accept: "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json", ..self.clone() }
    }

    /// `None` if there is no such object.
    pub async fn get(&self, path: &str) -> Result<Option<Value>, Error> {
        match self.call(Method::GET, path, None).await {
            Err(error) if error.is_not_found() => Ok(None),
            result => result.map(Some),
        }
    }

    pub async fn create(&self, collection: &str, object: &Value) -> Result<Value, Error> {
        self.call(Method::POST, collection, Some(object)).await
    }

    /// Conflicts unless the object's `resourceVersion` is the stored one.
    pub async fn update(&self, path: &str, object: &Value) -> Result<Value, Error> {
        self.call(Method::PUT, path, Some(object)).await
    }

    /// Sends a merge patch, or a JSON patch if it is a list.
    pub async fn patch(&self, path: &str, patch: &Value) -> Result<Value, Error> {
        self.call(Method::PATCH, path, Some(patch)).await
    }

    /// Reads an object and, if `edit` says that it changed it, updates it. Starts again after a conflict.
    /// Returns the object's new state, or `None` if it does not exist.
    pub async fn modify(
        &self,
        path: &str,
        edit: impl FnMut(&mut Value) -> Result<bool, Error>,
    ) -> Result<Option<Value>, Error> {
        self.modify_through(path, path, edit).await
    }

    /// Like [`Client::modify`], but the update goes to `target`, which may be a subresource.
    pub(crate) async fn modify_through(
        &self,
        path: &str,
        target: &str,
        mut edit: impl FnMut(&mut Value) -> Result<bool, Error>,
    ) -> Result<Option<Value>, Error> {
        let mut conflicts = 0;
        loop {
            let Some(mut object) = self.get(path).await? else { return Ok(None) };
            if !edit(&mut object)? {
                return Ok(Some(object));
            }
            match self.update(target, &object).await {
                Err(error) if error.is_conflict() && conflicts < CONFLICT_RETRIES => conflicts += 1,
                // A subresource may be missing from an object that exists.
                Err(error) if error.is_not_found() && target == path => return Ok(None),
                result => return result.map(Some),
            }
            tokio::time::sleep(jittered(Duration::from_millis(5 << conflicts))).await;
        }
    }

    /// The answer is always a JSON object, and so are its `metadata`, `spec` and `data` if it has them.
    pub(crate) async fn call(&self, method: Method, path: &str, object: Option<&Value>) -> Result<Value, Error> {
        self.turn().await;
        let body = self.send(method, path, object, self.deadline).await?;
        let answer = self.within(self.deadline, self.read_json(body)).await?;
        let is_part = |key| answer[key].is_null() || answer[key].is_object();
        if answer.is_object() && ["metadata", "spec", "data"].into_iter().all(is_part) {
            Ok(answer)
        } else {
            Err(Error::new(format!("the answer of {} is not a Kubernetes object", self.server)))
        }
    }

    /// Waits for the rate limit, if there is one.
    pub(crate) async fn turn(&self) {
        if let Some(pacer) = &self.pacer {
            pacer.turn().await;
        }
    }

    /// Returns the body of a successful answer, unread. Each try has `limit` for the answer to begin. A server that
    /// asks for a pause with `Retry-After` gets it, for up to two deadlines in all.
    pub(crate) async fn send(
        &self,
        method: Method,
        path: &str,
        object: Option<&Value>,
        limit: Duration,
    ) -> Result<Body, Error> {
        let mut patience = self.deadline * 2;
        let mut retries = 0;
        loop {
            match self.within(limit, self.send_once(&method, path, object)).await? {
                Reply::Accepted(body) => return Ok(body),
                Reply::Refused { error, retry_after: Some(pause) } if retries < REQUESTED_RETRIES => {
                    // Even a pause that is too long is kept in part, because the caller may try again at once.
                    tokio::time::sleep(pause.min(patience)).await;
                    patience = patience.checked_sub(pause).ok_or(error)?;
                    retries += 1;
                }
                Reply::Refused { error, .. } => return Err(error),
            }
        }
    }

    async fn send_once(&self, method: &Method, path: &str, object: Option<&Value>) -> Result<Reply, Error> {
        let content_type = match (method, object) {
            (&Method::PATCH, Some(Value::Array(_))) => "application/json-patch+json",
            (&Method::PATCH, _) => "application/merge-patch+json",
            _ => "application/json",
        };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::ACCEPT, self.accept)
            .header(header::CONTENT_TYPE, content_type)
            .body(object.map(Value::to_string).unwrap_or_default().into_bytes())
            .map_err(|error| Error::new(format!("cannot ask for {path}: {error}")))?;
        let (head, body) = self.transport.send(request).await.map_err(|error| self.lost(&error))?.into_parts();
        if head.status.is_success() {
            return Ok(Reply::Accepted(body));
        }
        let status = self.read_json(body).await.unwrap_or_default();
        let mut retry_after = None;
        if is_worth_repeating(method, head.status, &status) {
            let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            retry_after = seconds.map(Duration::from_secs);
        }
        Ok(Reply::Refused { error: Error::refusal(head.status.as_u16(), &status), retry_after })
    }

    /// Appends the next piece of a body. Returns false at its end.
    pub(crate) async fn read_more(&self, body: &mut Body, buffer: &mut Vec<u8>) -> Result<bool, Error> {
        let Some(frame) = body.frame().await else { return Ok(false) };
        if let Some(data) = frame.map_err(|error| self.lost(&error))?.data_ref() {
            buffer.extend_from_slice(data);
        }
        if buffer.len() > MAX_OBJECT_BYTES {
            return Err(Error::new(format!("{} sent an object of over {} MiB", self.server, MAX_OBJECT_BYTES >> 20)));
        }
        Ok(true)
    }

    /// Null if the body is not JSON.
    async fn read_json(&self, mut body: Body) -> Result<Value, Error> {
        let mut buffer = Vec::new();
        while self.read_more(&mut body, &mut buffer).await? {}
        Ok(serde_json::from_slice(&buffer).unwrap_or_default())
    }

    pub(crate) async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(self.silent()))
    }

    pub(crate) fn silent(&self) -> Error {
        Error::new(format!("{} did not answer in time", self.server))
    }

    fn lost(&self, error: &kube::Error) -> Error {
        Error::new(format!("cannot reach {}: {}", self.server, cause(error)))
    }
}

/// Whether a refusal that names a time to come back is waited out.
fn is_worth_repeating(method: &Method, code: StatusCode, status: &Value) -> bool {
    match code {
        // A drain waits for budgets itself, and checks the node again in between.
        StatusCode::TOO_MANY_REQUESTS => {
            let mut causes = status["details"]["causes"].as_array().into_iter().flatten();
            !causes.any(|cause| cause["reason"] == "DisruptionBudget")
        }
        // The server's cache is behind the version that was asked for, and the caller has another way to read.
        StatusCode::GATEWAY_TIMEOUT => false,
        // A write may have taken effect in spite of such an error.
        _ => code.is_server_error() && method == Method::GET,
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.server).finish()
    }
}
