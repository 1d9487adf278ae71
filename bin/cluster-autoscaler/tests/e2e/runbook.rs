//! Runs every command of `docs/runbook.md` as it stands there, on a cluster that has the symptom.

use std::{collections::BTreeSet, path::Path, process::Command, time::Duration};

use model::{Effect, Group, Taint};
use provider_testkit::in_memory::{Fault, group};
use serde_json::{Value, json};
use testbed::{holds_for, kubernetes_bin, objects, until};

use crate::{
    externalgrpc::Scene,
    harness::{BINARY, Finished},
};

pub const PAGE: &str = include_str!("../../../../docs/runbook.md");
const STATUS: &str = "cluster-autoscaler status";
const RESUME: &str = "cluster-autoscaler resume";
const FAILURES: &str = "cluster-autoscaler history --since 1h | grep failure";

/// A shell with an administrator's kubeconfig, which keeps track of the page's commands.
struct Operator<'a> {
    scene: &'a Scene,
    not_run: BTreeSet<&'static str>,
}

fn commands_of_the_page() -> BTreeSet<&'static str> {
    let blocks = PAGE.split("```").skip(1).step_by(2);
    blocks.flat_map(|block| block.lines().skip(1)).collect()
}

impl Operator<'_> {
    /// Any command line, whatever its outcome.
    async fn shell(&self, line: &str) -> Finished {
        let plane = &self.scene.plane;
        let kubectl = kubernetes_bin("kubectl");
        let [own, kubernetes] =
            [Path::new(BINARY), &kubectl].map(|program| program.parent().expect("a folder").display());
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", line]).current_dir(plane.folder()).env_clear();
        shell.env("PATH", format!("{own}:{kubernetes}:/usr/bin:/bin")).env("HOME", plane.folder());
        shell.env("KUBECONFIG", plane.kubeconfig()).env("FLAGS", self.scene.flags.join(" "));
        Finished::of(shell).await
    }

    /// Runs a command of the page, which must succeed and print each of these texts, however it wraps them.
    async fn run(&mut self, line: &str, texts: &[&str]) {
        self.tick_off(line);
        let finished = self.shell(line).await;
        assert!(finished.prints(texts), "{line} should print {texts:?}: {finished:#?}");
    }

    /// The same, for an answer that takes the controller a moment.
    async fn repeat(&mut self, line: &str, texts: &[&str]) {
        self.tick_off(line);
        let missing = async || Some(self.shell(line).await).filter(|it| !it.prints(texts)).map(|it| it.stdout);
        testbed::until_equal(&format!("{texts:?} from {line}"), None, missing).await;
    }

    fn tick_off(&mut self, line: &str) {
        assert!(commands_of_the_page().contains(line), "the runbook does not have: {line}");
        self.not_run.remove(line);
    }
}

impl Finished {
    fn prints(&self, texts: &[&str]) -> bool {
        let unwrapped = self.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        self.code == Some(0) && texts.iter().all(|text| unwrapped.contains(text))
    }
}

fn with_pod_spec(deployment: Value, spec: Value) -> Value {
    objects::merged(deployment, json!({"spec": {"template": {"spec": spec}}}))
}

#[tokio::test]
async fn every_command_does_what_the_page_says() {
    let mut spot = group("spot", 0, 3);
    let taint = Taint { key: "spot".into(), value: "true".into(), effect: Effect::NoSchedule };
    spot.template.as_mut().unwrap().taints.push(taint);
    let scene = Scene::start([Group { target: 2, ..group("workers", 0, 5) }, spot]).await;
    scene.plane.create(&objects::deployment("web", 2, "3", "1Gi")).await;
    scene.plane.create(&objects::budget("web", 1)).await;
    scene.settles(2, 2).await;
    let start = || scene.autoscaler(&["--leader-elect=true"]);
    let mut first = start();
    let operator = &mut Operator { scene: &scene, not_run: commands_of_the_page() };

    it_does_nothing_at_all(operator).await;
    it_has_to_stop_now(operator).await;
    assert!(first.terminate().await.success());
    // As in an upgrade, the next process starts while its role is being replaced.
    let role = "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system/roles/cluster-autoscaler";
    let rules = scene.plane.get(role).await["rules"].take();
    let without_config_maps: Vec<&Value> =
        rules.as_array().unwrap().iter().filter(|rule| rule["resources"] != json!(["configmaps"])).collect();
    scene.plane.patch(role, &json!({"rules": without_config_maps})).await;
    let second = start();
    second.until_logged("Nothing is done until the status ConfigMap can be read").await;
    scene.plane.patch(role, &json!({"rules": rules})).await;
    the_next_leader_keeps_the_pause_and_the_history(operator).await;
    a_node_is_kept_and_costs_money(operator).await;
    nodes_have_to_be_replaced(operator).await;
    pods_stay_pending_and_purchases_fail(operator).await;

    assert_eq!(operator.not_run, BTreeSet::new(), "commands of the runbook that were not run");
    assert!(first.log().contains("workloads: default/batch"), "a purchase does not name its workload");
    assert!(second.log().contains("from node workers-2, which goes because it is retired"));
    assert!(!first.log().contains("forbidden"), "the role lacks something");
}

async fn it_does_nothing_at_all(operator: &mut Operator<'_>) {
    operator.repeat(STATUS, &["Healthy", "workers"]).await;
    operator.run("kubectl -n kube-system get lease cluster-autoscaler", &["HOLDER"]).await;
    operator.run("cluster-autoscaler doctor $FLAGS", &["ok"]).await;
}

/// It ends paused, with the empty node `workers-3`.
async fn it_has_to_stop_now(operator: &mut Operator<'_>) {
    let scene = operator.scene;
    let paused = ["the autoscaler is paused by admin until 2", "(incident 1234)"];
    operator.run("cluster-autoscaler pause --for 2h --reason 'incident 1234'", &paused).await;
    scene.plane.create(&objects::deployment("batch", 1, "3", "1Gi")).await;
    operator.repeat(STATUS, &[paused[0], "default/batch has 1 stuck pod"]).await;
    assert!(operator.shell("cluster-autoscaler explain deployment/batch").await.prints(&paused));
    assert_eq!(scene.cloud.writes(), []);
    until("the event", async || scene.plane.events("Paused").await.concat().contains(paused[0])).await;

    let weaker = operator.shell("cluster-autoscaler pause --for 1h").await;
    assert!(weaker.code == Some(1) && weaker.stderr.contains("incident 1234"), "{weaker:#?}");
    operator.run(RESUME, &["Resumed"]).await;
    operator.run("cluster-autoscaler pause --only=removal", &["removal is paused by admin until it is resumed"]).await;
    scene.settles(3, 3).await;
    let annotate = "kubectl -n kube-system annotate --overwrite configmap cluster-autoscaler-status \
                    cluster-autoscaler.kubernetes.io/paused=true";
    operator.run(annotate, &["annotated"]).await;
    scene.plane.scale("batch", 0).await;
}

async fn the_next_leader_keeps_the_pause_and_the_history(operator: &mut Operator<'_>) {
    let scene = operator.scene;
    operator.repeat(STATUS, &["Healthy", "the autoscaler is paused until it is resumed"]).await;
    // Longer than the node would have to be unneeded.
    holds_for(Duration::from_secs(3), "the empty node stays", async || scene.removed().is_empty()).await;
    operator.run(RESUME, &["Resumed"]).await;
    scene.settles(2, 2).await;

    let entries = [
        "pause the autoscaler is paused by admin",
        "purchase grew workers from 2 to 3 nodes for pending pods; workloads: default/batch; +0.2",
        "resume",
        "removal removed node workers-3 of group workers: it is empty; -0.2",
    ];
    operator.repeat("cluster-autoscaler history --since 12h", &entries).await;
    operator.run("cluster-autoscaler explain node/workers-3", &["was removed at", "it is empty"]).await;
}

async fn a_node_is_kept_and_costs_money(operator: &mut Operator<'_>) {
    let annotate = "kubectl annotate node workers-1 cluster-autoscaler.kubernetes.io/scale-down-disabled";
    operator.run(&format!("{annotate}=true"), &["annotated"]).await;
    operator.repeat("cluster-autoscaler explain node/workers-1", &["stays an annotation disables"]).await;
    operator.run(&format!("{annotate}-"), &["annotated"]).await;
    operator.run("kubectl get poddisruptionbudgets --all-namespaces", &["default web 1"]).await;

    // Only the running autoscaler knows of the empty group.
    operator.run("cluster-autoscaler cost", &["workers 2 0.4080", "spot 0 0.0000", "default 0.4080"]).await;
    operator.run("cluster-autoscaler simulate --consolidation", &["Taken from the running autoscaler"]).await;
    operator.run("cluster-autoscaler snapshot > snapshot.json", &[]).await;
    operator.run("cluster-autoscaler simulate -f snapshot.json", &["workers-1, workers-2"]).await;
}

async fn nodes_have_to_be_replaced(operator: &mut Operator<'_>) {
    let scene = operator.scene;
    scene.cloud.edit("workers", |group| group.max = 2);
    operator.repeat("cluster-autoscaler explain group/spot", &["has 0 nodes"]).await;
    let shows_maximum = async || operator.shell("cluster-autoscaler explain group/workers").await.prints(&["max 2"]);
    until("the lower maximum", shows_maximum).await;
    operator.run("cluster-autoscaler retire group/workers", &["workers-1 is retired", "workers-2 is retired"]).await;
    operator.repeat(STATUS, &["node workers-1 waits to be replaced", "at its maximum of 2 nodes"]).await;
    operator.run("cluster-autoscaler retire group/workers --undo", &["workers-1 is no longer retired"]).await;

    operator.run("cluster-autoscaler retire node/workers-2", &["workers-2 is retired"]).await;
    scene.cloud.edit("workers", |group| group.max = 5);
    until("its removal", async || scene.removed().contains("workers-2")).await;
    scene.settles(2, 2).await;
    assert_eq!(scene.plane.nodes().await.into_keys().collect::<Vec<_>>(), ["workers-1", "workers-4"]);
}

async fn pods_stay_pending_and_purchases_fail(operator: &mut Operator<'_>) {
    let scene = operator.scene;
    scene.cloud.set_fault("spot", Some(Fault::SoldOut));
    let on_spot = json!({"nodeSelector": {"pool": "spot"}, "tolerations": [{"key": "spot", "operator": "Exists"}]});
    scene.plane.create(&with_pod_spec(objects::deployment("crawler", 1, "1", "1Gi"), on_spot)).await;
    scene.plane.create(&objects::deployment("reports", 5, "64", "1Gi")).await;
    operator.repeat(FAILURES, &["spot"]).await;
    operator.repeat("cluster-autoscaler explain group/spot", &["has 0 nodes", "in backoff until"]).await;
    operator.repeat(STATUS, &["default/reports has 5 stuck pods"]).await;
    operator.run("cluster-autoscaler explain deployment/reports", &["5 pending", "Insufficient cpu: wants 64"]).await;

    // The preview is what then happens: it knows of the backoff.
    let purchases = async |flags: &str| {
        let plan = operator.shell(&format!("cluster-autoscaler simulate -o json {flags}")).await.json();
        plan["scaleUp"].as_array().expect("a list").len()
    };
    assert_eq!((purchases("").await, purchases("--from-scratch $FLAGS").await), (0, 1));
}
