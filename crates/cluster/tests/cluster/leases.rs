use std::{
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use cluster::{Client, Events, Lease, LeaseOptions};
use http::Method;
use serde_json::json;
use testbed::{ControlPlane, Options, PATIENCE, Process, holds_for, kubernetes_bin, until, until_equal};
use tokio::time::timeout;

use crate::{
    event_options, narrow_client,
    script::{Reply, Script},
};

const PATH: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cluster-autoscaler";

fn options(renew_seconds: u64) -> LeaseOptions {
    LeaseOptions {
        namespace: "kube-system".into(),
        name: "cluster-autoscaler".into(),
        lease_duration: Duration::from_secs(renew_seconds + 1),
        renew_deadline: Duration::from_secs(renew_seconds),
        retry_period: Duration::from_millis(200),
    }
}

async fn acquire(client: &Client, renew_seconds: u64) -> Lease {
    let lease = Lease::acquire(client, options(renew_seconds), Events::start(client, event_options()));
    timeout(PATIENCE, lease).await.unwrap().unwrap()
}

/// The controller manager elects its leader with client-go, as upstream does.
fn start_client_go(plane: &ControlPlane, log: &str) -> Process {
    let flags = "--secure-port=0 --controllers=podgc --leader-elect-resource-name=cluster-autoscaler \
        --leader-elect-lease-duration=6s --leader-elect-renew-deadline=5s --leader-elect-retry-period=200ms";
    let mut command = Command::new(kubernetes_bin("kube-controller-manager"));
    command.args(flags.split_whitespace()).arg("--kubeconfig").arg(plane.kubeconfig());
    Process::spawn(&mut command, &plane.folder().join(log))
}

#[tokio::test]
async fn we_and_client_go_exclude_each_other() {
    let plane = ControlPlane::start(Options::default()).await;
    let client = narrow_client(&plane).await;
    let holder = async || plane.get(PATH).await["spec"]["holderIdentity"].as_str().unwrap().to_owned();

    let lease = acquire(&client, 600).await;
    let rival = start_client_go(&plane, "rival.log");
    until("the rival's campaign", async || rival.log().contains("attempting to acquire")).await;
    let still_ours = async || lease.is_held() && holder().await == lease.identity();
    holds_for(Duration::from_secs(1), "we lead", still_ours).await;
    lease.release().await;
    assert_eq!((lease.is_held(), &*lease.lost().await), (false, "the Lease was released"));
    until("the rival leads, long before expiry", async || !holder().await.is_empty()).await;
    assert_ne!(holder().await, lease.identity());

    let mut campaign = Box::pin(acquire(&client, 600));
    assert!(timeout(Duration::from_secs(7), &mut campaign).await.is_err(), "we took a Lease that is being renewed");
    drop(rival);
    let second = campaign.await;
    assert_eq!(plane.get(PATH).await["spec"]["leaseTransitions"], 2);
    assert_ne!(second.identity(), lease.identity());
    let ours = async || plane.events("LeaderElection").await.iter().filter(|m| m.starts_with(lease.identity())).count();
    until_equal("became leader, stopped leading", 2, ours).await;

    plane.patch(PATH, &json!({"spec": {"holderIdentity": "other"}})).await;
    assert_eq!(timeout(PATIENCE, second.lost()).await.unwrap(), r#"the Lease was taken by "other""#);
    second.release().await;
    assert_eq!((second.is_held(), holder().await), (false, "other".into()));
}

/// A server that takes every write while `up`, and holds a record by another.
async fn script(up: Arc<AtomicBool>, held_for: u64, renewed: &'static str) -> Script {
    Script::start(move |call| {
        let spec = json!({"holderIdentity": "other", "leaseDurationSeconds": held_for, "renewTime": renewed});
        Some(match call.method {
            _ if !up.load(SeqCst) => Reply::Events(Vec::new()),
            Method::GET => Reply::Json(json!({"spec": spec})),
            _ => Reply::Json(call.body.clone()),
        })
    })
    .await
}

#[tokio::test]
async fn expiry_is_timed_by_our_own_clock() {
    for renewed in ["1999-01-01T00:00:00.000000Z", "2999-01-01T00:00:00.000000Z"] {
        let (script, began) = (script(Arc::new(true.into()), 1, renewed).await, Instant::now());
        acquire(&script.client, 60).await;
        assert!(began.elapsed() >= Duration::from_secs(1));
    }
}

#[tokio::test]
async fn a_leader_that_cannot_renew_gives_up() {
    let up = Arc::new(AtomicBool::new(true));
    let script = script(up.clone(), 0, "").await;
    let lease = acquire(&script.client, 2).await;
    up.store(false, SeqCst);
    assert!(timeout(PATIENCE, lease.lost()).await.unwrap().starts_with("the Lease was not renewed in time"));
    assert!(!lease.is_held());
}

#[tokio::test]
async fn a_paused_leader_knows_at_once() {
    let script = script(Arc::new(true.into()), 0, "").await;
    let lease = acquire(&script.client, 2).await;
    // This runtime has one thread, so nothing runs meanwhile.
    std::thread::sleep(Duration::from_secs(2));
    assert!(!lease.is_held());
    timeout(PATIENCE, lease.lost()).await.unwrap();
}

#[test]
fn timings_that_allow_two_leaders_are_refused() {
    assert_eq!(options(10).validate(), Ok(()));
    let error = LeaseOptions { lease_duration: Duration::from_secs(10), ..options(10) }.validate().unwrap_err();
    assert!(error.starts_with("--leader-elect-lease-duration must be longer"));
    assert!(LeaseOptions { retry_period: Duration::from_secs(9), ..options(10) }.validate().is_err());
    assert!(LeaseOptions { retry_period: Duration::ZERO, ..options(10) }.validate().is_err());
}
