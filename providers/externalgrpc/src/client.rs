//! One call at a time: the connection, its certificates, deadlines, and what a failure means.

use std::{
    error::Error as _,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use cloud_http::BundleVerifier;
use hyper_util::rt::TokioIo;
use model::{Time, duration};
use parking_lot::Mutex;
use prost::Message;
use provider::{ConfigError, Error, ErrorKind, Result, read_text, support::Warnings};
use tokio::{net::UnixStream, time::Instant};
use tonic::{
    Code, ConnectError, Request, Status,
    client::Grpc,
    transport::{Channel, ClientTlsConfig, Endpoint, Identity},
};
use tonic_prost::ProstCodec;

use crate::{
    config::{Config, TlsFiles},
    wire::{SERVICE, call},
};

const MAX_REPLY_BYTES: usize = 64 << 20;

pub struct Client {
    config: Config,
    user_agent: String,
    connection: Mutex<Connection>,
    unreachable_since: Mutex<Option<Time>>,
    warnings: Warnings,
}

struct Connection {
    channel: Channel,
    pems: Option<Pems>,
}

#[derive(PartialEq)]
struct Pems {
    cert: String,
    key: String,
    cacert: String,
}

impl Pems {
    fn read(files: &TlsFiles) -> std::result::Result<Self, ConfigError> {
        let read = |key: &str, path: &Path, holds: &str| match read_text(path) {
            Ok(pem) if pem.contains(&format!("{holds}-----")) => Ok(pem),
            Ok(_) => Err(ConfigError(format!("{key}: {}: it holds no PEM block of a {holds}", path.display()))),
            Err(error) => Err(ConfigError(format!("{key}: {error}"))),
        };
        Ok(Self {
            cert: read("cert", &files.cert, "CERTIFICATE")?,
            key: read("key", &files.key, "PRIVATE KEY")?,
            cacert: read("cacert", &files.cacert, "CERTIFICATE")?,
        })
    }
}

impl Connection {
    /// Nothing is dialled before the first call.
    fn new(config: &Config, user_agent: &str, pems: Option<Pems>) -> std::result::Result<Self, ConfigError> {
        let bad = |what: &str, error: tonic::transport::Error| ConfigError(format!("{what}: {}", root_cause(&error)));
        let scheme = if pems.is_some() { "https" } else { "http" };
        let uri = format!("{scheme}://{}", config.address.authority(pems.is_some()));
        // Shorter than a call's deadline, so that a server that never answers the dial is told from a slow one.
        let dial_timeout = config.timeout.mul_f32(0.8);
        let mut endpoint = Endpoint::from_shared(uri).map_err(|e| bad("address", e))?.connect_timeout(dial_timeout);
        if !user_agent.is_empty() {
            endpoint = endpoint.user_agent(user_agent).map_err(|error| bad("--user-agent", error))?;
        }
        if let (Some(pems), Some(files)) = (&pems, &config.tls) {
            let tls = ClientTlsConfig::new()
                .domain_name(config.address.server_name())
                .identity(Identity::from_pem(&pems.cert, &pems.key))
                .assume_http2(true)
                .timeout(dial_timeout);
            let [cert, key, cacert] = [&files.cert, &files.key, &files.cacert].map(|path| path.display());
            let files = format!("cannot use cert {cert}, key {key} and cacert {cacert}");
            let verifier = BundleVerifier::new(pems.cacert.as_bytes())
                .map_err(|error| ConfigError(format!("{files}: {error}")))?;
            endpoint =
                endpoint.tls_config_with_verifier(tls, Arc::new(verifier)).map_err(|error| bad(&files, error))?;
        }
        let channel = match config.address.socket_path() {
            None => endpoint.connect_lazy(),
            Some(path) => endpoint.connect_with_connector_lazy(tower::service_fn(move |_| {
                let path = path.clone();
                async { UnixStream::connect(path).await.map(TokioIo::new) }
            })),
        };
        Ok(Self { channel, pems })
    }
}

impl Client {
    pub fn new(config: Config, user_agent: &str) -> std::result::Result<Self, ConfigError> {
        let connection = Connection::new(&config, user_agent, config.tls.as_ref().map(Pems::read).transpose()?)?;
        Ok(Self {
            config,
            user_agent: user_agent.to_owned(),
            connection: Mutex::new(connection),
            unreachable_since: Mutex::default(),
            warnings: Warnings::default(),
        })
    }

    pub fn timeout(&self) -> Duration {
        self.config.timeout
    }

    /// Sends `Refresh`, with the certificates as they now are on disk. After a failure the next call dials afresh,
    /// since a connection may be dead without having been closed.
    pub async fn refresh(&self) -> Result<()> {
        self.renew_connection(false);
        self.call(call::REFRESH, ()).await.inspect_err(|_| self.renew_connection(true))
    }

    /// Files that are unusable, as they may be in mid-rotation, leave the connection as it is.
    fn renew_connection(&self, even_if_unchanged: bool) {
        let renewed = self.config.tls.as_ref().map(Pems::read).transpose().and_then(|pems| {
            let mut connection = self.connection.lock();
            if even_if_unchanged || pems != connection.pems {
                *connection = Connection::new(&self.config, &self.user_agent, pems)?;
            }
            Ok(())
        });
        self.warnings.on_change("tls", renewed.err().map(|error| format!("keeping the certificates in use: {error}")));
    }

    /// Sends the request once.
    pub async fn call<Reply>(&self, name: &str, request: impl Message + 'static) -> Result<Reply>
    where
        Reply: Message + Default + 'static,
    {
        let began = Instant::now();
        self.exchange(name, request).await.map_err(|status| self.explain(name, &status, began))
    }

    /// `None` if the server does not offer the call.
    pub async fn call_optional<Reply>(&self, name: &str, request: impl Message + 'static) -> Result<Option<Reply>>
    where
        Reply: Message + Default + 'static,
    {
        let began = Instant::now();
        match self.exchange(name, request).await {
            Ok(reply) => Ok(Some(reply)),
            Err(status) if is_declined(&status) => Ok(None),
            Err(status) => Err(self.explain(name, &status, began)),
        }
    }

    async fn exchange<Reply>(&self, name: &str, request: impl Message + 'static) -> std::result::Result<Reply, Status>
    where
        Reply: Message + Default + 'static,
    {
        let channel = self.connection.lock().channel.clone();
        let mut grpc = Grpc::new(channel).max_decoding_message_size(MAX_REPLY_BYTES);
        let path = format!("/{SERVICE}/{name}").try_into().map_err(|_| Status::invalid_argument("bad call name"))?;
        let mut request = Request::new(request);
        request.set_timeout(self.timeout());
        let exchange = async {
            grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
            grpc.unary(request, path, ProstCodec::default()).await
        };
        let reply = tokio::time::timeout(self.timeout(), exchange).await;
        let reply = reply.unwrap_or_else(|_| Err(Status::deadline_exceeded("")));
        if !reply.as_ref().is_err_and(never_connected) {
            *self.unreachable_since.lock() = None;
        }
        Ok(reply?.into_inner())
    }

    fn explain(&self, name: &str, status: &Status, began: Instant) -> Error {
        let (address, code) = (&self.config.shown_address, status.code());
        let error = if never_connected(status) {
            let now = || Time::from_seconds(Time::from(SystemTime::now()).seconds());
            let since = *self.unreachable_since.lock().get_or_insert_with(now);
            Error::other(format!("cannot reach {address} since {since}: {}", dial_failure(status)))
        } else if is_unknown_service(status) || (code == Code::Unimplemented && name == call::REFRESH) {
            Error::other(format!(
                "{address} speaks gRPC but not the externalgrpc service ({}); \
                 for kubernetes-vmware-autoscaler, set `use-vanilla-grpc`",
                status.message()
            ))
        } else if matches!(code, Code::Cancelled | Code::DeadlineExceeded) && began.elapsed() >= self.timeout() {
            let timeout = duration::format(self.timeout());
            Error::new(ErrorKind::Unknown, format!("{name}: no reply from {address} within grpc_timeout, {timeout}"))
        } else if status.source().is_some() {
            // The code is the transport's invention, and says nothing of what the server did.
            Error::new(
                ErrorKind::Unknown,
                format!("{name}: the connection to {address} failed: {}", root_cause(status)),
            )
        } else {
            Error::new(kind_of(code), format!("{name}: {} (gRPC status {code:?})", status.message()))
        };
        error.with_code(format!("{code:?}"))
    }
}

/// Status `Unknown` is what any plain Go error becomes, before or after the server has acted.
fn kind_of(code: Code) -> ErrorKind {
    match code {
        Code::ResourceExhausted => ErrorKind::SoldOut,
        Code::PermissionDenied | Code::Unauthenticated => ErrorKind::Denied,
        Code::InvalidArgument
        | Code::NotFound
        | Code::AlreadyExists
        | Code::FailedPrecondition
        | Code::OutOfRange
        | Code::Unimplemented => ErrorKind::Other,
        Code::Ok
        | Code::Unknown
        | Code::Cancelled
        | Code::DeadlineExceeded
        | Code::Aborted
        | Code::Internal
        | Code::Unavailable
        | Code::DataLoss => ErrorKind::Unknown,
    }
}

fn is_unknown_service(status: &Status) -> bool {
    status.code() == Code::Unimplemented && status.message().starts_with("unknown service")
}

/// Servers from before 1.29 pass on Go's `ErrNotImplemented` as a plain error. Upstream's example server answers
/// "GetOptions not implemented" in the same way for a group that has no options of its own.
fn is_declined(status: &Status) -> bool {
    match status.code() {
        Code::Unimplemented => !is_unknown_service(status),
        code => code == Code::Unknown && status.message().to_ascii_lowercase().ends_with("not implemented"),
    }
}

type Cause = dyn std::error::Error + 'static;

fn causes(error: &Cause) -> impl Iterator<Item = &Cause> {
    std::iter::successors(Some(error), |error| (*error).source())
}

pub fn root_cause(error: &Cause) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

fn never_connected(status: &Status) -> bool {
    causes(status).any(|cause| cause.is::<ConnectError>())
}

fn dial_failure(status: &Status) -> String {
    use std::io::ErrorKind::{ConnectionRefused, NotFound};
    let mut io_errors = causes(status).filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    if io_errors.any(|error| matches!(error.kind(), ConnectionRefused | NotFound)) {
        "the provider process is not listening".to_owned()
    } else {
        root_cause(status)
    }
}
