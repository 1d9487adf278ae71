//! What goes wrong, and what operators do meanwhile.

use model::{Kind, Name};
use sandbox::{ClockSkew, Delay, Identity, Machine, WatchFault, World};

use super::{
    operator,
    setup::{PINNED, rescale_any},
};
use crate::run::Run;

#[derive(Clone, Copy, Debug)]
enum Trouble {
    Rescale,
    Kill,
    KillAtAWrite,
    LeadershipInDoubt,
    FlakyApi,
    FlakyCloud,
    FailingSaves,
    LaggingWatch,
    BrokenWatch,
    ClockJump,
    SoldOut,
    Unreadable,
    Locked,
    GrownOutside,
    DeletedOutside,
    DeadKubelet,
    Outage,
    Cordon,
    Protection,
    Pause,
    Resume,
    Retirement,
    OldAge,
    NewImage,
}

/// How often each comes, in this many seconds.
const PERIOD: u32 = 960;
const TROUBLES: [(Trouble, u32); 24] = [
    (Trouble::Rescale, 52),
    (Trouble::Kill, 4),
    (Trouble::KillAtAWrite, 12),
    (Trouble::LeadershipInDoubt, 4),
    (Trouble::FlakyApi, 4),
    (Trouble::FlakyCloud, 12),
    (Trouble::FailingSaves, 4),
    (Trouble::LaggingWatch, 4),
    (Trouble::BrokenWatch, 4),
    (Trouble::ClockJump, 2),
    (Trouble::SoldOut, 4),
    (Trouble::Unreadable, 4),
    (Trouble::Locked, 2),
    (Trouble::GrownOutside, 4),
    (Trouble::DeletedOutside, 4),
    (Trouble::DeadKubelet, 4),
    (Trouble::Outage, 1),
    (Trouble::Cordon, 4),
    (Trouble::Protection, 1),
    (Trouble::Pause, 4),
    (Trouble::Resume, 12),
    (Trouble::Retirement, 8),
    (Trouble::OldAge, 4),
    (Trouble::NewImage, 2),
];

fn draw_trouble(world: &mut World) -> Option<Trouble> {
    let mut roll = world.random.u32(..PERIOD);
    for (trouble, frequency) in TROUBLES {
        if roll < frequency {
            return Some(trouble);
        }
        roll -= frequency;
    }
    None
}

/// The machines that have joined and have not been deleted.
fn joined(world: &World) -> impl Iterator<Item = &Machine> {
    world.machines().values().filter(|machine| machine.registered.is_some() && machine.deleted.is_none())
}

/// One second of the storm.
pub fn storm(run: &Run) {
    let world = &mut *run.world();
    world.faults.bad_machines = true;
    world.faults.binds_past_taint.get_or_insert_with(|| PINNED.into());
    let Some(trouble) = draw_trouble(world) else { return };
    let groups: Vec<Name> = world.pools().keys().cloned().collect();
    let group = world.random.choice(groups).unwrap();
    let members: Vec<Name> = joined(world).filter(|machine| machine.group == group).map(|m| m.name.clone()).collect();
    let member = world.random.choice(&members);
    run.judge().note(world, format_args!("TROUBLE: {trouble:?}, if need be in {group} or on {member:?}"));

    match (trouble, member) {
        (Trouble::Rescale, _) => rescale_any(world),
        (Trouble::Kill, _) => world.kill_controller(),
        (Trouble::KillAtAWrite, _) => world.faults.kill_at_a_write = true,
        (Trouble::LeadershipInDoubt, _) => {
            run.judge().doubt_began = world.now();
            world.faults.leadership_in_doubt_until = world.after(Delay::seconds(2, 20));
        }
        (Trouble::FlakyApi, _) => world.faults.api_flaky_until = world.after(Delay::seconds(2, 30)),
        (Trouble::FlakyCloud, _) => world.faults.cloud_flaky_until = world.after(Delay::seconds(5, 60)),
        (Trouble::FailingSaves, _) => world.faults.saves_fail_until = world.after(Delay::seconds(5, 60)),
        (Trouble::LaggingWatch, _) => stall_a_watch(world, Delay::seconds(2, 20), false),
        (Trouble::BrokenWatch, _) => stall_a_watch(world, Delay::seconds(2, 90), true),
        (Trouble::ClockJump, _) => {
            let millis = world.random.i64(-7_200_000..7_200_000);
            world.faults.clock_skew = ClockSkew { millis, until: world.after(Delay::seconds(5, 60)) };
        }
        (Trouble::SoldOut, _) => world.pool_mut(&group).unwrap().sold_out_until = world.after(Delay::seconds(10, 120)),
        (Trouble::Unreadable, _) => {
            world.pool_mut(&group).unwrap().unreadable_until = world.after(Delay::seconds(5, 60));
        }
        (Trouble::Locked, _) => world.pool_mut(&group).unwrap().locked_until = world.after(Delay::seconds(5, 60)),
        (Trouble::GrownOutside, _) => {
            if (world.live_machines(&group).count() as u32) < world.pools()[&group].described.max {
                world.grow_from_outside(&group);
            }
        }
        (Trouble::DeletedOutside, Some(member)) => {
            if members.len() as u32 > world.pools()[&group].described.min {
                world.delete_from_outside(member);
            }
        }
        (Trouble::DeadKubelet, Some(member)) => world.stop_kubelet(member),
        (Trouble::Outage, _) => {
            for name in joined(world).map(|machine| machine.name.clone()).collect::<Vec<_>>() {
                if !world.one_in(4) {
                    world.stop_kubelet(&name);
                }
            }
        }
        (Trouble::Cordon, Some(member)) => {
            if world.cluster().nodes.get(member).is_some_and(|node| !node.has_deletion_taint()) {
                world.change_node(member, |node| node.unschedulable = true);
                run.judge().cordoned.insert(member.clone());
            }
        }
        (Trouble::Protection, Some(member)) => {
            // A provider that cannot tell which machine a Node is has no way to report this.
            if world.pools()[&group].habits.identity != Identity::Claimed {
                world.protect_machine(member);
            }
        }
        (Trouble::Pause, _) => operator::pause(world, &mut run.judge()),
        (Trouble::Resume, _) => run.judge().set_pause(world, None),
        (Trouble::Retirement, Some(member)) => operator::toggle_retirement(world, member),
        (Trouble::OldAge, Some(member)) => operator::age(world, member),
        (Trouble::NewImage, _) => operator::new_image(world, &group),
        // The other troubles need a node.
        (_, None) => {}
    }
}

fn stall_a_watch(world: &mut World, time: Delay, is_noticed: bool) {
    let kind = world.random.choice([Kind::Node, Kind::Pod, Kind::PodDisruptionBudget]).unwrap();
    let until = world.after(time);
    world.faults.watches.insert(kind, WatchFault { until, is_noticed });
}

/// One second after the storm. Faults run out by themselves, but an operator has to end a pause, and to revive dead
/// nodes after a halt. The same goes for a dead node that its provider only claims, which the controller then takes to be in no group.
pub fn calm(run: &Run) {
    let world = &mut *run.world();
    world.faults.bad_machines = false;
    world.faults.binds_past_taint = None;
    if world.pause.as_ref().is_some_and(|pause| pause.until.is_none()) {
        run.judge().set_pause(world, None);
    }
    if !world.one_in(30) {
        return;
    }
    let is_halted = run.judge().is_halted;
    let needs_operator = |machine: &&Machine| {
        !machine.has_kubelet && (is_halted || world.pools()[&machine.group].habits.identity == Identity::Claimed)
    };
    for name in joined(world).filter(needs_operator).map(|machine| machine.name.clone()).collect::<Vec<_>>() {
        run.judge().tally.count("unchecked: dead nodes that an operator revived");
        run.judge().note(world, format_args!("an operator restarts the kubelet of {name}"));
        world.restart_kubelet(&name);
    }
}
