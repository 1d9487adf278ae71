//! The binaries that are measured.

use std::{
    fmt::{self, Display},
    fs,
    path::PathBuf,
    process::{Command, Stdio},
};

use serde_json::Value;
use testbed::{ControlPlane, Process, free_port};

use crate::{cloud::Cloud, eventually};

/// Linux counts CPU time in these for programs, whatever its own tick.
const TICKS_A_SECOND: f64 = 100.0;

/// Any binary that takes Cluster Autoscaler's flags and speaks the external gRPC contract of 1.35.
#[derive(Clone)]
pub struct Contender {
    pub path: PathBuf,
    flags: Vec<String>,
}

impl Contender {
    pub fn parse(text: &str) -> Result<Self, String> {
        let words = shlex::split(text).ok_or("a quotation mark is not closed")?;
        let (path, flags) = words.split_first().ok_or("it is empty")?;
        match fs::metadata(path) {
            Ok(found) if found.is_file() => Ok(Self { path: PathBuf::from(".").join(path), flags: flags.to_vec() }),
            _ => Err(format!("there is no file {path}")),
        }
    }

    /// Its own flags come after `arguments`, so they win.
    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.path);
        command.args(arguments).args(&self.flags);
        command
    }

    pub fn start(&self, plane: &ControlPlane, cloud: &Cloud, flags: &[&str]) -> Autoscaler {
        let port = free_port();
        let address = format!("--address=127.0.0.1:{port}");
        let mut command = self.command(&[&["--leader-elect=false", &address], flags].concat());
        Autoscaler(Process::spawn(command.args(cloud.flags(plane)), &plane.folder().join(format!("{port}.log"))))
    }

    /// Runs a subcommand that prints JSON.
    pub fn ask(&self, arguments: &[&str]) -> Value {
        let output = self.command(arguments).args(["-o", "json"]).stderr(Stdio::inherit()).output();
        let output = output.unwrap_or_else(|error| panic!("cannot start {self}: {error}"));
        assert!(output.status.success(), "{self} failed at {}", arguments[0]);
        serde_json::from_slice(&output.stdout).expect("its output is not JSON")
    }
}

impl Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.strip_prefix(".").unwrap_or(&self.path).display())?;
        self.flags.iter().try_for_each(|flag| write!(f, " {flag}"))
    }
}

/// Killed when dropped.
pub struct Autoscaler(Process);

impl Autoscaler {
    /// Fails at once if the process ends.
    pub async fn until(&mut self, what: &str, mut check: impl AsyncFnMut() -> bool) {
        let alive_and_done = async || {
            assert_eq!(self.0.status(), None, "the autoscaler has ended");
            check().await
        };
        eventually(what, alive_and_done).await;
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.0.id())).expect("cannot read /proc")
    }

    pub fn cpu_seconds(&self) -> f64 {
        let stat = self.read("stat");
        let (_, after_name) = stat.rsplit_once(')').expect("no name in stat");
        let user_and_system = after_name.split_whitespace().skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<f64>().expect("no time in stat")).sum::<f64>() / TICKS_A_SECOND
    }

    pub fn peak_mib(&self) -> f64 {
        let status = self.read("status");
        let kib = status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next()?.parse::<f64>().ok());
        kib.expect("the autoscaler has ended") / 1024.0
    }
}
