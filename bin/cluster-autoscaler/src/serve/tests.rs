//! The death of any background task ends the process. A task is killed by a log that panics at one of its lines.

use std::sync::Mutex;

use serde_json::json;
use testbed::{ControlPlane, Options, PATIENCE};
use tracing::{Event, Subscriber, field::Field};
use tracing_subscriber::{Layer, layer::Context, layer::SubscriberExt};

use super::{Duties, work};
use crate::{
    command_line::{self, Invocation},
    flags::Flags,
};

static FATAL_LINE: Mutex<Option<&str>> = Mutex::new(None);

struct DeadlyLog;

impl<S: Subscriber> Layer<S> for DeadlyLog {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let Some(fatal) = *FATAL_LINE.lock().unwrap() else { return };
        event.record(&mut |_: &Field, text: &dyn std::fmt::Debug| {
            assert!(!format!("{text:?}").contains(fatal), "the test kills this task");
        });
    }
}

#[tokio::test]
async fn a_background_task_that_dies_ends_the_work() {
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(DeadlyLog)).unwrap();
    // Each task has something to complain of: the cloud is absent, and the role lacks namespaces and all updates.
    let plane = ControlPlane::start(Options::default()).await;
    let readable: Vec<&str> =
        model::Kind::ALL.iter().map(|kind| kind.plural()).filter(|it| *it != "namespaces").collect();
    let rules = json!([
        {"apiGroups": ["*"], "resources": readable, "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["*"], "resources": ["leases"], "verbs": ["get", "create"]},
    ]);
    plane.grant(rules).await;
    let cloud = plane.write("cloud-config", format!("address: unix:{}/absent.sock", plane.folder().display()));

    for (line, task, elects) in [
        ("with /metrics and /health-check", "the HTTP server", false),
        ("going on without namespaces", "the watch of namespaces", false),
        ("cannot read the cloud", "the publisher of reports", false),
        ("cannot write ConfigMap", "the writer of the status", false),
        ("create and patch events", "the writer of events", true),
        ("cannot renew the Lease", "the task that renews the Lease", true),
    ] {
        let arguments = [
            "cluster-autoscaler".to_owned(),
            "--address=127.0.0.1:0".to_owned(),
            "--cloud-provider=externalgrpc".to_owned(),
            format!("--cloud-config={}", cloud.display()),
            format!("--kubeconfig={}", plane.limited_kubeconfig().display()),
            format!("--leader-elect={elects}"),
            format!("--leader-elect-resource-name=lease-{}", line.len()),
        ];
        let Ok(Invocation::Controller { given, .. }) = command_line::parse(arguments.map(Into::into)) else {
            panic!("the flags are not those of the controller")
        };
        let flags = Flags::new(&given).unwrap();
        *FATAL_LINE.lock().unwrap() = Some(line);
        let outcome = tokio::time::timeout(PATIENCE, work(&given, &flags, &mut Duties::default())).await;
        let Ok(Err(error)) = outcome else { panic!("the work went on without {task}") };
        assert!(error.to_string().contains(&format!("{task} has died")), "{task}: {error}");
    }
}
