//! Runs the binary: as a controller, or once for its output.

use std::{
    fs,
    ops::{Deref, DerefMut},
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;
use testbed::{ControlPlane, Process, free_port, until};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

pub const BINARY: &str = env!("CARGO_BIN_EXE_cluster-autoscaler");
/// Timings that suit a test.
const QUICK: [&str; 7] = [
    "--scan-interval=1s",
    "--scale-down-unneeded-time=2s",
    "--scale-down-delay-after-add=2s",
    "--scale-down-delay-after-delete=1s",
    "--scale-down-delay-after-failure=2s",
    "--unremovable-node-recheck-timeout=1s",
    "--node-delete-delay-after-taint=200ms",
];

/// The binary, with no environment but `env`.
fn command(arguments: &[impl AsRef<str>], env: &[(&str, &str)]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments.iter().map(AsRef::as_ref)).env_clear().envs(env.iter().copied());
    command
}

/// `flags`, and those of `defaults` that it does not name. Each is one word: `--name=value`.
pub fn with_defaults(flags: &[impl AsRef<str>], defaults: &[impl AsRef<str>]) -> Vec<String> {
    let name = |flag: &str| flag.trim_start_matches('-').split('=').next().map(str::to_owned);
    let flags = flags.iter().map(AsRef::as_ref);
    let defaults = defaults.iter().map(AsRef::as_ref);
    let unnamed = defaults.filter(|default| flags.clone().all(|flag| name(flag) != name(default)));
    flags.clone().chain(unnamed).map(str::to_owned).collect()
}

pub fn path_flag(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}

/// The status and body of a reply from loopback. The status is 0 while nothing listens.
pub async fn http_get(port: u16, path: &str) -> (u16, String) {
    let exchange = async {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).await.ok()?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.ok()?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.ok()?;
        let (head, body) = reply.split_once("\r\n\r\n")?;
        Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
    };
    exchange.await.unwrap_or_default()
}

/// A running controller. It dereferences to its [`Process`], and is killed when dropped.
pub struct Autoscaler {
    process: Process,
    port: u16,
}

impl Autoscaler {
    /// Unless `flags` say otherwise it has quick timings and an administrator's kubeconfig, and elects no leader.
    pub fn start(plane: &ControlPlane, flags: &[impl AsRef<str>], env: &[(&str, &str)]) -> Self {
        let flags = with_defaults(flags, &[path_flag("kubeconfig", &plane.kubeconfig())]);
        Self::spawn(plane, &flags, |arguments| command(arguments, env))
    }

    /// As [`Self::start`], but with no kubeconfig: the files in `account` appear where a kubelet mounts a
    /// ServiceAccount's. The mounts are private to the process, which takes user namespaces but no privilege.
    pub fn start_as_pod(plane: &ControlPlane, flags: &[impl AsRef<str>], account: &Path) -> Self {
        const MOUNT_AND_RUN: &str = r#"folder=/var/run/secrets/kubernetes.io/serviceaccount
            mount -t tmpfs tmpfs /var/run && mkdir -p $folder && mount --bind "$0" $folder && exec "$@""#;
        let url = plane.url();
        let port = url.rsplit(':').next().expect("the URL has a port");
        Self::spawn(plane, flags, |arguments| {
            let mut pod = Command::new("unshare");
            pod.args(["--map-root-user", "--mount", "sh", "-c", MOUNT_AND_RUN])
                .arg(account)
                .arg(BINARY)
                .args(arguments);
            pod.env_clear().env("PATH", "/usr/bin:/bin");
            pod.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env("KUBERNETES_SERVICE_PORT", port);
            pod
        })
    }

    fn spawn(plane: &ControlPlane, flags: &[impl AsRef<str>], command: impl FnOnce(&[String]) -> Command) -> Self {
        let port = free_port();
        let flags = with_defaults(&with_defaults(flags, &QUICK), &["--leader-elect=false"]);
        let mut command = command(&with_defaults(&[format!("--address=127.0.0.1:{port}")], &flags));
        Self { process: Process::spawn(&mut command, &plane.folder().join(format!("autoscaler-{port}.log"))), port }
    }

    /// The status and body of `/metrics` or `/health-check`. The status is 0 while nothing listens.
    pub async fn get(&self, path: &str) -> (u16, String) {
        http_get(self.port, path).await
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub async fn until_logged(&self, text: &str) {
        until(&format!("{text:?} in the log"), async || self.log().contains(text)).await;
    }
}

impl Deref for Autoscaler {
    type Target = Process;
    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Autoscaler {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

/// What a command left behind.
#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Runs a program to its end, while the test's fakes go on serving.
    pub async fn of(mut command: Command) -> Self {
        let output = tokio::task::spawn_blocking(move || command.output()).await.expect("the thread failed");
        let output = output.expect("cannot start the program");
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { code: output.status.code(), stdout, stderr }
    }

    /// The output of a command that must have succeeded.
    pub fn json(&self) -> Value {
        assert_eq!(self.code, Some(0), "{self:#?}");
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// Runs a command such as `simulate` to its end.
pub async fn run(arguments: &[impl AsRef<str>], env: &[(&str, &str)]) -> Finished {
    Finished::of(command(arguments, env)).await
}

/// The objects of `examples/manifests/PROVIDER.yaml`.
pub struct Manifest(pub Vec<Value>);

impl Manifest {
    pub fn read(provider: &str) -> Self {
        let path = format!("{}/../../examples/manifests/{provider}.yaml", env!("CARGO_MANIFEST_DIR"));
        let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
        Self(serde_saphyr::from_multiple(&text).unwrap_or_else(|error| panic!("{path}: {error}")))
    }

    fn deployment(&self) -> &Value {
        self.0.iter().find(|object| object["kind"] == "Deployment").expect("the manifest has no Deployment")
    }

    /// The autoscaler's container.
    pub fn container(&self) -> &Value {
        &self.deployment()["spec"]["template"]["spec"]["containers"][0]
    }

    pub fn flags(&self) -> Vec<String> {
        let words = ["command", "args"].into_iter().filter_map(|field| self.container()[field].as_array()).flatten();
        words.filter_map(Value::as_str).filter(|word| word.starts_with('-')).map(str::to_owned).collect()
    }

    /// Creates the objects, and returns a kubeconfig for their ServiceAccount. The Deployment is only validated.
    pub async fn install(&self, plane: &ControlPlane) -> PathBuf {
        let mut deployment = self.deployment().clone();
        for object in self.0.iter().filter(|object| **object != deployment) {
            plane.create(object).await;
        }
        deployment["spec"]["replicas"] = 0.into();
        let stored = plane.create(&deployment).await;
        let text = |pointer| stored.pointer(pointer).and_then(Value::as_str).unwrap_or("default");
        let account = text("/spec/template/spec/serviceAccountName");
        plane.service_account_kubeconfig(text("/metadata/namespace"), account).await
    }
}
