//! For each step: what the cluster or the cloud does, and which step follows.

use std::time::Duration;

use cluster::ApiError;
use model::{
    ObjectKey,
    well_known::{DELAY_DELETION_PREFIX, SCALE_DOWN_DISABLED},
};
use planner::{Config, Memory, Stay};
use provider::{ErrorKind, Provider};
use provider_testkit::in_memory::Fault;
use report::RemovalFailure;
use serde_json::json;
use tokio::time::Instant;

use super::scene::{Scene, Unobserved};
use crate::{
    Settings,
    clock::Clock,
    cloud::CloudAccess,
    kubernetes::ClusterAccess,
    removal::{Drainer, Remover, Step, Underway},
    repairs::NodeRepairer,
    state::State,
};

struct Case {
    name: &'static str,
    /// The removal runs undisturbed up to this step.
    step: Step,
    /// What happens just before it.
    event: fn(&Scene),
    next: Step,
    /// How long the step takes, rounded down.
    seconds: u64,
    /// What holds when the removal has then run to its end.
    end: End,
}

#[derive(Debug, PartialEq)]
enum End {
    /// The cloud was asked once, the node keeps its marks, and these pods were evicted.
    Requested(String),
    /// The machine stands, and the node has no marks.
    RolledBack,
    /// The cloud was never asked, and the node is as someone else left it.
    LeftAlone,
}

fn requested(evicted: &str) -> End {
    End::Requested(evicted.to_owned())
}

/// The two bands of the settings cap the grace periods. DaemonSet pods go by their priority too.
const ALL_PODS: &str = "logs:10 web:10 db:20";

fn drain_failed(cause: &str) -> Step {
    Step::RollBack(RemovalFailure::Drain(cause.to_owned()))
}

fn refuse_evictions(scene: &Scene, error: ApiError, times: usize) {
    *scene.refusals.lock() = vec![error; times];
}

/// Puts `web` back as a pod that was evicted and does not end.
fn keep_web(scene: &Scene) {
    scene.add_pod("web", json!({"metadata": {"deletionTimestamp": scene.now().to_string()}}));
}

fn cases() -> Vec<Case> {
    vec![
        Case {
            name: "the scheduler is given time to see the taint",
            step: Step::Taint,
            event: |_| {},
            next: Step::Confirm,
            seconds: 5,
            end: requested(ALL_PODS),
        },
        Case {
            name: "another Node has taken the name",
            step: Step::Taint,
            event: |scene| scene.change_old_node(|node| node.uid = "successor".into()),
            next: Step::Forget,
            seconds: 0,
            end: End::LeftAlone,
        },
        Case {
            name: "a pod arrived after the plan was made",
            step: Step::Confirm,
            event: |scene| scene.add_pod("late", json!({})),
            next: Step::Evict { wave: 0 },
            seconds: 0,
            end: requested("late:10 logs:10 web:10 db:20"),
        },
        Case {
            name: "the node has been protected",
            step: Step::Confirm,
            event: |scene| scene.change_old_node(|node| node.annotations.insert(SCALE_DOWN_DISABLED, "true")),
            next: Step::RollBack(RemovalFailure::Needed(Stay::DisabledByAnnotation)),
            seconds: 0,
            end: End::RolledBack,
        },
        Case {
            name: "someone took the taint off",
            step: Step::Evict { wave: 1 },
            event: |scene| scene.change_old_node(|node| node.taints.clear()),
            next: drain_failed("someone took the deletion taint off the node"),
            seconds: 0,
            end: End::RolledBack,
        },
        Case {
            name: "a refused eviction is asked for again",
            step: Step::Evict { wave: 1 },
            event: |scene| refuse_evictions(scene, ApiError::Failed("not now".to_owned()), 2),
            next: Step::AwaitPods { wave: 1 },
            seconds: 20,
            end: requested(ALL_PODS),
        },
        Case {
            name: "an eviction is refused for too long",
            step: Step::Evict { wave: 1 },
            event: |scene| refuse_evictions(scene, ApiError::Failed("not now".to_owned()), 99),
            next: drain_failed("pod default/db could not be evicted: not now"),
            seconds: 120,
            end: End::RolledBack,
        },
        Case {
            name: "the role may not evict",
            step: Step::Evict { wave: 0 },
            event: |scene| refuse_evictions(scene, ApiError::Forbidden("no rule".to_owned()), 99),
            next: drain_failed("pod default/web could not be evicted: no rule"),
            seconds: 0,
            end: End::RolledBack,
        },
        Case {
            name: "a refusal for a DaemonSet pod stops nothing",
            step: Step::Evict { wave: 0 },
            event: |scene| refuse_evictions(scene, ApiError::Failed("not now".to_owned()), 1),
            next: Step::AwaitPods { wave: 0 },
            seconds: 0,
            end: requested("web:10 db:20"),
        },
        Case {
            name: "a pod outlasts its grace period",
            step: Step::AwaitPods { wave: 0 },
            event: keep_web,
            next: drain_failed("pod default/web has not ended in time"),
            seconds: 40,
            end: End::RolledBack,
        },
        Case {
            name: "a dead kubelet will never report a pod gone",
            step: Step::AwaitPods { wave: 0 },
            event: |scene| {
                keep_web(scene);
                scene.change_old_node(|node| node.ready = false);
            },
            next: Step::Evict { wave: 1 },
            seconds: 40,
            end: requested(ALL_PODS),
        },
        Case {
            name: "another controller holds the node, but only for so long",
            step: Step::AwaitRelease,
            event: |scene| {
                scene.change_old_node(|node| node.annotations.insert(format!("{DELAY_DELETION_PREFIX}a"), ""))
            },
            next: Step::EvictDaemons,
            seconds: 120,
            end: requested(ALL_PODS),
        },
        Case {
            name: "a pod lands on the drained node",
            step: Step::Delete,
            event: |scene| scene.add_pod("late", json!({})),
            next: Step::RollBack(RemovalFailure::Needed(Stay::Receives { pod: ObjectKey::new("default", "late") })),
            seconds: 0,
            end: End::RolledBack,
        },
        Case {
            name: "the cloud's reply is lost",
            step: Step::Delete,
            event: |scene| scene.cloud.set_fault("pool", Some(Fault::LosesReplies)),
            next: Step::Done,
            seconds: 0,
            end: requested(ALL_PODS),
        },
        Case {
            name: "the cloud refuses",
            step: Step::Delete,
            event: |scene| scene.cloud.set_fault("pool", Some(Fault::Refuses(ErrorKind::Denied))),
            next: Step::RollBack(RemovalFailure::Cloud("the cloud refused the request".to_owned())),
            seconds: 0,
            end: End::RolledBack,
        },
    ]
}

#[tokio::test(start_paused = true)]
async fn each_step_leads_to_the_right_one() {
    for case in cases() {
        check(case).await;
    }
}

async fn check(case: Case) {
    let scene = Scene::new().await;
    let mut settings = Settings::default();
    settings.drain.priority_bands = vec![(0, Duration::from_secs(10)), (1000, Duration::from_secs(20))];
    let config = &Config { skip_waiting: true, evictions: settings.drain.eviction_rules(), ..Config::default() };
    let observer = &Unobserved;
    let wall = || scene.now();
    let state = &State::new(Memory::default(), Clock::new(&wall), observer);
    let cluster = ClusterAccess::new(&scene.store, &scene, &|| true);
    let pause = crate::pause::PauseWatch { store: &scene.store, state };
    let cloud = CloudAccess::new(scene.cloud.clone(), state, &|| true, pause);
    let repairer = NodeRepairer::new(&settings, state, cluster, observer);
    let drainer = Drainer { config, settings: &settings.drain, state, cluster, pause, observer };
    let remover = Remover::new(drainer, &cloud, &repairer);

    let reading = scene.cloud.refresh(&[]).await;
    let now = state.now();
    state.with_cloud_cache(|cache| {
        cache.read_begins(now);
        cache.read_ends(reading);
    });
    let snapshot = state.snapshot(scene.store.cluster());
    let plan = state.with_memory(|memory| planner::plan(&snapshot, memory, config, state.now()));
    state.with_memory(|memory| memory.begin(&plan));
    let mut underway = Underway::new(&plan.removals[0], &plan, &snapshot, config);

    let mut step = Step::Taint;
    while step != case.step {
        assert_ne!(step, Step::Done, "{}: the step was never reached", case.name);
        step = remover.step(step, &mut underway).await;
    }
    (case.event)(&scene);
    let began = Instant::now();
    step = remover.step(step, &mut underway).await;
    assert_eq!(step, case.next, "{}", case.name);
    assert_eq!(began.elapsed().as_secs(), case.seconds, "{}", case.name);

    while step != Step::Done {
        step = remover.step(step, &mut underway).await;
    }
    assert_eq!(end_of(&scene), case.end, "{}", case.name);
    assert_eq!(state.with_memory(|memory| memory.draining("pool").count()), 0, "{}", case.name);
    assert_eq!(remover.turns.available_permits(), 1, "{}", case.name);
}

fn end_of(scene: &Scene) -> End {
    let node = scene.old_node();
    if node.deletion_requested().is_some() {
        assert!(node.has_deletion_taint() && node.unschedulable);
        assert_eq!(scene.deletions(), 1);
        return End::Requested(scene.evicted.lock().join(" "));
    }
    assert!(!node.has_deletion_taint() && !node.unschedulable);
    assert_eq!(scene.cloud.groups()[0].target, 2);
    if &*node.uid == "successor" { End::LeftAlone } else { End::RolledBack }
}
