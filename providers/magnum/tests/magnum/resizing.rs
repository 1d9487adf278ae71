//! What Magnum and Heat can make of a resize.

use std::time::Duration;

use fake_magnum::{Fault, Nova};
use model::{
    Group,
    InstanceState::{self, *},
};
use provider::{ErrorKind, Victim};
use serde_json::{Value, json};

use crate::scene::{Scene, assert_says, unjoined, victim};

fn states(group: &Group) -> Vec<InstanceState> {
    group.instances.iter().map(|instance| instance.state).collect()
}

fn last_resize(scene: &Scene) -> Value {
    let resize = scene.world().resizes().pop().expect("no resize was sent");
    json!([resize["node_count"], resize["nodes_to_remove"]])
}

async fn assert_locked(scene: &Scene, reason: &str) {
    let sent = scene.world().resizes().len();
    assert_says(scene.read().await.locked.as_ref().expect("it is not locked"), reason);
    let error = scene.provider.increase(&scene.id, 1).await.expect_err("it is not locked");
    assert_eq!((error.kind, scene.world().resizes().len()), (ErrorKind::Throttled, sent), "{error}");
}

#[tokio::test]
async fn a_batch_is_one_resize_and_the_next_waits_for_it() {
    let scene = Scene::running(4).await;
    let (nodes, extra) = (scene.nodes(), scene.world().group("extra").id());
    scene.remove(&[victim(&nodes[0]), victim(&nodes[2]), victim(&nodes[0])]).await.unwrap();
    assert_eq!(last_resize(&scene), json!([2, ["0", "2"]]));
    assert_locked(&scene, "queued in Magnum").await;
    assert_eq!(scene.provider.increase(&extra, 1).await.unwrap_err().kind, ErrorKind::Throttled);

    for _ in 0..2 {
        scene.steps(1);
        assert_locked(&scene, "Heat is updating stack demo-workers").await;
        let group = scene.read().await;
        assert_eq!((group.target, states(&group)), (2, vec![Deleting, Running, Deleting, Running]));
    }
    scene.provider.increase(&extra, 1).await.unwrap();
    assert_eq!(scene.settle().await.locked, None);
    assert_eq!((scene.indices(), scene.outcomes("done")), (vec![1, 3, 0], 3));
}

#[tokio::test]
async fn a_resize_from_outside_is_waited_for_and_built_on() {
    let scene = Scene::running(1).await;
    scene.world().group("workers").node_count = 3;
    scene.world().group("workers").status = "UPDATE_IN_PROGRESS".into();
    assert_locked(&scene, "passing a resize on").await;
    scene.world().group("workers").stack.update(3, Vec::new());
    assert_locked(&scene, "Heat is updating").await;
    scene.steps(8);
    scene.provider.increase(&scene.id, 1).await.unwrap();
    assert_eq!(last_resize(&scene), json!([4, null]));
}

#[tokio::test]
async fn the_auto_healers_replacement_is_not_blamed_on_our_resize() {
    let scene = Scene::running(1).await;
    scene.provider.increase(&scene.id, 1).await.unwrap();
    scene.steps(1);
    scene.read().await;
    scene.world().group("workers").stack.update(2, vec!["0".into()]);
    scene.settle().await;
    assert_eq!((scene.indices(), scene.outcomes("unfinished"), scene.outcomes("astray")), (vec![1, 2], 1, 0));
}

#[tokio::test]
async fn nothing_is_sent_that_the_conductor_would_drop() {
    let scene = Scene::new().await;
    for status in ["CREATE_IN_PROGRESS", "CREATE_FAILED", "DELETE_COMPLETE", "ROLLBACK_FAILED"] {
        scene.world().cluster["status"] = status.into();
        assert_locked(&scene, status).await;
    }
    scene.world().cluster["status"] = "UPDATE_FAILED".into();
    assert_eq!(scene.grow(1).await.target, 1);
}

#[tokio::test]
async fn one_stranger_stops_the_whole_batch() {
    let scene = Scene::running(2).await;
    let stranger = Victim { instance: "openstack:///".into(), node: None, failed: false };
    assert_says(scene.remove(&[victim(&scene.nodes()[0]), stranger]).await.unwrap_err(), "not a member");
    assert_eq!(scene.world().resizes().len(), 1);
}

#[tokio::test]
async fn a_slow_build_stays_in_progress_and_a_failure_beside_it_shows_at_once() {
    let scene = Scene::new().await;
    scene.world().nova.slow = true;
    scene.world().nova.failing = 1;
    let group = scene.grow(2).await;
    let [failed, slow] = &group.instances[..] else { panic!("{group:?}") };
    let failure = failed.failure.as_ref().unwrap();
    assert!(failure.sold_out && failure.message.ends_with(Nova::FAULT) && !failed.in_progress);
    assert_eq!((slow.state, slow.in_progress, &slow.failure), (Creating, true, &None));
    // The stack has failed, but a resize now would cancel the build.
    assert_eq!(scene.remove(&unjoined(&group, 0)).await.unwrap_err().kind, ErrorKind::Throttled);

    scene.world().nova.slow = false;
    scene.steps(8);
    assert!(!scene.read().await.instances[1].in_progress);
    scene.remove(&unjoined(&group, 0)).await.unwrap();
    assert_eq!((states(&*scene.settle().await), scene.world().nova.created), (vec![Running], 2));
}

#[tokio::test]
async fn a_build_that_heat_has_given_up_does_not_lock_the_group_for_ever() {
    let scene = Scene::with(|fake, _| fake.world().nova.slow = true).await;
    scene.grow(1).await;
    {
        let mut world = scene.world();
        let stack = &mut world.group("workers").stack;
        (stack.status, stack.reason) = ("UPDATE_FAILED", "Timed out".into());
        stack.updated = stack.updated - Duration::from_mins(61);
    }
    let group = scene.read().await;
    assert_eq!((&group.locked, &*group.instances[0].failure.as_ref().unwrap().message), (&None, "Timed out"));
}

#[tokio::test]
async fn growth_waits_until_a_failed_member_is_removed() {
    let scene = Scene::with(|fake, _| fake.world().nova.failing = 1).await;
    let failed = unjoined(&*scene.grow(1).await, 0);
    assert_eq!(scene.provider.increase(&scene.id, 1).await.unwrap_err().kind, ErrorKind::Throttled);
    scene.remove(&failed).await.unwrap();
    scene.settle().await;
    assert_eq!((scene.grow(1).await.target, scene.world().nova.created), (1, 2));
}

#[tokio::test]
async fn a_member_that_was_rebuilt_is_not_removed_under_its_old_id() {
    let scene = Scene::with(|fake, _| fake.world().group("workers").min = 1).await;
    scene.world().nova.failing = 1;
    let failed = unjoined(&*scene.grow(1).await, 0);
    assert_eq!(states(&*scene.grow(1).await), [Running, Running]);
    assert_says(scene.remove(&failed).await.unwrap_err(), "not a member");
}

#[tokio::test]
async fn a_server_deleted_by_hand_costs_no_other() {
    let scene = Scene::running(3).await;
    let server = scene.world().nova.servers[0].id.clone();
    scene.world().nova.delete(&server);
    scene.world().fault = Some(Fault { suffix: server.leak(), answer: (404, json!({})), takes_effect: false });
    assert_eq!(scene.read().await.instances[0].failure, None, "a proxy's 404 proves nothing");
    scene.world().fault = None;

    let group = scene.read().await;
    assert_says(&group.instances[0].failure.as_ref().unwrap().message, "deleted outside Heat");
    scene.remove(&unjoined(&group, 0)).await.unwrap();
    assert_eq!((scene.settle().await.target, scene.indices()), (2, vec![1, 2]));
}

#[tokio::test]
async fn at_magnums_minimum_only_a_dead_machine_goes_and_is_replaced() {
    let scene = Scene::with(|fake, _| fake.world().group("workers").min = 1).await;
    scene.world().nova.failing = 1;
    let group = scene.grow(1).await;
    scene.remove(&unjoined(&group, 0)).await.unwrap();
    assert_eq!((scene.settle().await.target, scene.indices()), (1, vec![1]));
    assert_says(scene.remove(&[victim(&scene.nodes()[0])]).await.unwrap_err(), "keeps at least 1");
}

#[tokio::test]
async fn a_stack_that_fails_before_it_has_members_shows_why_and_can_be_cancelled() {
    let scene = Scene::running(2).await;
    scene.remove(&[victim(&scene.nodes()[0])]).await.unwrap();
    scene.settle().await;
    scene.world().group("workers").stack.fail_early = Some("Quota exceeded for resources: ['port']".into());
    let group = scene.grow(2).await;
    let failure = &group.launch_failure.as_ref().unwrap().failure;
    assert_eq!((group.target, group.instances.len(), failure.sold_out), (3, 1, true));
    assert_eq!(scene.read().await.launch_failure, group.launch_failure);

    assert_says(scene.provider.cancel(&scene.id, 3).await.unwrap_err(), "a member of its choice");
    scene.provider.cancel(&scene.id, 2).await.unwrap();
    let group = scene.settle().await;
    assert_eq!((group.target, &group.launch_failure, scene.indices()), (1, &None, vec![1]));
}

#[tokio::test]
async fn a_node_whose_server_heat_takes_for_failed_is_not_rebuilt_under_its_pods() {
    let scene = Scene::running(2).await;
    {
        let mut world = scene.world();
        let stack = &mut world.group("workers").stack;
        stack.status = "UPDATE_FAILED";
        let member = stack.members.get_mut(&0).unwrap();
        (member.status, member.server_status) = ("CREATE_FAILED", "CREATE_FAILED");
    }
    let instance = scene.read().await.instances[0].clone();
    assert_eq!((instance.state, instance.failure), (Running, None));
    assert_says(scene.provider.increase(&scene.id, 1).await.unwrap_err(), "may rebuild member 0");
    scene.remove(&[victim(&scene.nodes()[0])]).await.unwrap();
    assert_eq!((scene.settle().await.target, scene.indices()), (1, vec![1]));
}

#[tokio::test]
async fn a_failed_deletion_is_tried_again() {
    let scene = Scene::with_variable("MAGNUM_RETRY_DELAY", "1ns").await;
    scene.grow(3).await;
    scene.world().group("workers").stack.failing_deletes = 1;
    scene.remove(&[victim(&scene.nodes()[0])]).await.unwrap();
    let group = scene.settle().await;
    assert_eq!((group.target, states(&group)), (2, vec![Deleting, Running, Running]));
    assert_eq!(scene.provider.tending(), provider::Tending::Deletes);
    for _ in 0..2 {
        scene.provider.tend(&[]).await.unwrap();
        scene.settle().await;
    }
    assert_eq!((scene.indices(), scene.world().resizes().len()), (vec![1, 2], 3));
}

#[tokio::test]
async fn a_stale_name_is_replaced_before_it_can_match() {
    let scene = Scene::running(1).await;
    scene.world().group("workers").stack.names = vec!["1".into()];
    scene.grow(1).await;
    scene.grow(1).await;
    assert_eq!((scene.indices(), scene.world().nova.created), (vec![0, 1, 2], 3));
}

#[tokio::test]
async fn once_heat_removes_the_wrong_member_the_group_is_not_shrunk_again() {
    let scene = Scene::running(3).await;
    scene.world().group("workers").stack.loses_names = true;
    let first = [victim(&scene.nodes()[0])];
    scene.remove(&first).await.unwrap();
    let group = scene.settle().await;
    assert_eq!((states(&group), scene.outcomes("astray")), (vec![Running, Running], 1));
    assert!(group.instances.iter().all(|instance| instance.protected));
    assert_says(scene.remove(&first).await.unwrap_err(), "asked to remove members [0], Heat kept [0] and deleted");

    scene.world().group("workers").stack.loses_names = false;
    scene.grow(1).await;
    assert_eq!(scene.indices(), [0, 1, 2]);
}

#[tokio::test]
async fn a_resize_that_heat_refuses_fails_at_once() {
    let scene = Scene::new().await;
    scene.world().group("workers").refusal = Some("ERROR: The Image (fcos) could not be found.".into());
    let group = scene.grow(1).await;
    assert_eq!((group.target, &group.locked), (0, &None));
    assert_says(&group.launch_failure.as_ref().unwrap().failure.message, "Image (fcos)");
    assert_eq!(scene.grow(1).await.launch_failure, None);
}

#[tokio::test]
async fn a_dropped_resize_fails_after_the_queue_timeout() {
    let scene = Scene::with_variable("MAGNUM_QUEUE_TIMEOUT", "1ns").await;
    assert_eq!(scene.provider.refresh(&[]).await.unwrap().request_lag, Duration::from_nanos(1));
    scene.provider.increase(&scene.id, 1).await.unwrap();
    scene.world().queue.clear();
    let group = scene.settle().await;
    assert_says(&group.launch_failure.as_ref().unwrap().failure.message, "never reached Heat");
    assert_eq!((&group.locked, scene.outcomes("lost")), (&None, 1));
}

#[tokio::test]
async fn a_resize_of_unknown_outcome_is_not_repeated_and_a_refused_one_blocks_nothing() {
    let scene = Scene::running(1).await;
    for (status, kind) in [(403, ErrorKind::Denied), (429, ErrorKind::Throttled), (504, ErrorKind::Unknown)] {
        let takes_effect = kind == ErrorKind::Unknown;
        scene.world().fault = Some(Fault { suffix: "/resize", answer: (status, Value::Null), takes_effect });
        assert_eq!(scene.provider.increase(&scene.id, 1).await.unwrap_err().kind, kind);
    }
    assert_locked(&scene, "queued in Magnum").await;
    assert_eq!((scene.settle().await.target, scene.world().resizes().len()), (2, 4));
}

#[tokio::test]
async fn whatever_fails_no_updates_overlap_and_only_victims_go() {
    let mut removed = 0;
    for seed in 0..4 {
        let (scene, mut random) =
            (Scene::with_variable("MAGNUM_RETRY_DELAY", "1ns").await, fastrand::Rng::with_seed(seed));
        let mut victims = Vec::new();
        for _ in 0..50 {
            let (before, group) = (scene.nodes(), scene.read().await);
            match random.u8(..9) {
                0 => scene.world().nova.failing = 1,
                1 => scene.world().group("workers").stack.failing_deletes = 1,
                2 => scene.world().group("workers").stack.fail_early = Some("broken".into()),
                3 => drop(scene.provider.cancel(&scene.id, 1).await),
                4 => scene.provider.tend(&before).await.unwrap(),
                5 | 6 => drop(scene.provider.increase(&scene.id, random.u32(1..3)).await),
                _ => {
                    let mut chosen: Vec<_> = before.iter().filter(|_| random.bool()).map(victim).collect();
                    chosen.extend(
                        group
                            .instances
                            .iter()
                            .position(|it| it.failure.is_some())
                            .into_iter()
                            .flat_map(|at| unjoined(&group, at)),
                    );
                    if scene.remove(&chosen).await.is_ok() {
                        victims.extend(chosen.into_iter().map(|victim| victim.instance));
                    }
                }
            }
            scene.steps(random.u32(..5));
            let after = scene.nodes();
            for gone in before.iter().filter(|node| !after.contains(node)) {
                assert!(victims.contains(&gone.provider_id), "seed {seed}: {} was deleted", gone.name);
                removed += 1;
            }
        }
        assert_eq!((scene.world().group("workers").stack.overlaps, scene.outcomes("astray")), (0, 0), "seed {seed}");
    }
    assert!(removed > 3, "only {removed} removals were tried");
}
