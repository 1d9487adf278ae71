//! A client of upstream's `grpc` expander. It works with any provider, and shares this one's addresses and messages.

pub mod wire;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use cloud_http::BundleVerifier;
use model::{ExpanderQuestion, Name, duration};
use provider::{ConfigError, Error, ExternalExpander, async_trait, read_text};
use tonic::{
    Request,
    client::Grpc,
    transport::{ClientTlsConfig, Endpoint},
};
use tonic_prost::ProstCodec;

use crate::{address::Address, client::root_cause};

const DEADLINE: Duration = Duration::from_secs(5);
const MAX_REPLY_BYTES: usize = 128 << 20;

struct Client {
    address: Address,
    cert: PathBuf,
}

/// `cert` is the PEM file that the server's certificate is checked against. Nothing is dialled yet.
pub fn connect(url: &str, cert: &Path) -> Result<Arc<dyn ExternalExpander>, ConfigError> {
    let bad_url = |cause: &str| ConfigError(format!("--grpc-expander-url={url}: {cause}"));
    let Ok(address @ Address::Tcp { .. }) = url.parse() else {
        return Err(bad_url("write host:port, [ipv6]:port or dns:///host:port"));
    };
    let client = Client { address, cert: cert.to_owned() };
    client.endpoint()?;
    Ok(Arc::new(client))
}

impl Client {
    /// Questions are rare, so each has a connection of its own, with the certificate as it now is on disk.
    fn endpoint(&self) -> Result<Endpoint, ConfigError> {
        let bad_cert = |cause: String| ConfigError(format!("--grpc-expander-cert={}: {cause}", self.cert.display()));
        let pem = read_text(&self.cert).map_err(|error| ConfigError(format!("--grpc-expander-cert: {error}")))?;
        let verifier = BundleVerifier::new(pem.as_bytes()).map_err(|error| bad_cert(error.to_string()))?;
        let tls = ClientTlsConfig::new().domain_name(self.address.server_name()).assume_http2(true);
        Endpoint::from_shared(format!("https://{}", self.address.authority(true)))
            .and_then(|endpoint| endpoint.tls_config_with_verifier(tls, Arc::new(verifier)))
            .map_err(|error| ConfigError(format!("--grpc-expander-url: {}", root_cause(&error))))
    }

    async fn call(&self, request: wire::Request) -> Result<wire::Reply, String> {
        let channel = self.endpoint().map_err(|error| error.0)?.connect().await.map_err(|error| root_cause(&error))?;
        let mut grpc = Grpc::new(channel).max_decoding_message_size(MAX_REPLY_BYTES);
        grpc.ready().await.map_err(|error| root_cause(&error))?;
        let mut request = Request::new(request);
        request.set_timeout(DEADLINE);
        let reply = grpc.unary(request, http::uri::PathAndQuery::from_static(wire::CALL), ProstCodec::default()).await;
        reply
            .map(tonic::Response::into_inner)
            .map_err(|status| format!("{} (gRPC status {:?})", status.message(), status.code()))
    }
}

#[async_trait]
impl ExternalExpander for Client {
    async fn best_options(&self, question: &ExpanderQuestion) -> provider::Result<Vec<Name>> {
        let reply = tokio::time::timeout(DEADLINE, self.call(question.into())).await;
        match reply.unwrap_or_else(|_| Err(format!("no reply within {}", duration::format(DEADLINE)))) {
            Ok(reply) => Ok(reply.options.into_iter().map(|option| option.id.into()).collect()),
            Err(cause) => Err(Error::other(format!("{}: {cause}", self.address.authority(true)))),
        }
    }
}
