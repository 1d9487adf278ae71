//! What a provider is started with.

use std::{
    collections::BTreeMap,
    fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use model::{GroupOptions, NodesFlag, document};
use serde::de::DeserializeOwned;

/// The flags and environment that providers read. Each provider crate has one entry point,
/// `async fn connect(&Settings) -> Result<Arc<dyn Provider>, ConfigError>`. It fails only on bad configuration:
/// an unreachable cloud shows in `refresh`, which is retried.
#[derive(Clone, Default)]
pub struct Settings {
    pub cloud_config: Option<PathBuf>,
    pub cluster_name: String,
    pub nodes: Vec<NodesFlag>,
    pub auto_discovery: Vec<String>,
    pub user_agent: String,
    pub kubeconfig: Option<PathBuf>,
    /// `--clusterapi-cloud-config-authoritative`.
    pub cloud_config_authoritative: bool,
    /// The values of the flags that a group's options may override.
    pub defaults: GroupOptions,
    /// The process's environment, passed in so that tests need not change their own.
    pub env: BTreeMap<String, String>,
}

impl Settings {
    /// The first of these variables that is set. White space around it, as `echo` leaves in a Secret, is dropped.
    pub fn variable(&self, names: &[&str]) -> Option<&str> {
        names.iter().filter_map(|name| self.env.get(*name)).map(|value| value.trim()).find(|value| !value.is_empty())
    }

    pub fn in_pod(&self) -> bool {
        self.variable(&["KUBERNETES_SERVICE_HOST"]).is_some()
    }
}

/// Bad configuration. The message names the file or flag, the field and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

impl ConfigError {
    pub fn in_file(path: &Path, cause: impl fmt::Display) -> Self {
        Self(format!("{}: {cause}", path.display()))
    }
}

/// Reads a configuration file as text.
pub fn read_text(path: &Path) -> Result<String, ConfigError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(document::MAX_CONFIG_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| ConfigError::in_file(path, error))?;
    if bytes.len() as u64 > document::MAX_CONFIG_BYTES {
        let limit = document::MAX_CONFIG_BYTES >> 20;
        return Err(ConfigError::in_file(path, format_args!("it is over the limit of {limit} MiB")));
    }
    Ok(document::text(&bytes).map_err(|cause| ConfigError::in_file(path, cause))?.into_owned())
}

/// Reads a YAML or JSON configuration file.
pub fn read_config<T: DeserializeOwned>(path: &Path) -> Result<T, ConfigError> {
    document::parse(&read_text(path)?).map_err(|cause| ConfigError::in_file(path, cause))
}
