//! A morning peak with five-minute boots, with and without headroom. `--nocapture` shows the table of docs/capacity.md.

use std::{sync::Arc, time::Duration};

use model::{Kind, Time, document::parse};
use parking_lot::Mutex;
use sandbox::{Delay, Event, Pool, World};

use crate::{
    apps::{app_of_kind, group},
    run::{Run, seconds},
};

const BASE: u32 = 20;
/// So many pods come, and later go, in each minute of the ramp.
const PER_MINUTE: u32 = 4;
const RAMP_MINUTES: u32 = 10;

fn at(clock: &str) -> Time {
    format!("2027-01-18T{clock}:00Z").parse().expect("it is a time of day")
}

struct Morning {
    /// Of each pod that came with the peak, shortest first.
    waits: Vec<Duration>,
    node_hours: f64,
    /// When the first machine was ordered after the one that showed how long a boot takes.
    first_order: Time,
}

/// From 08:00 to 11:00, with the default settings. The peak begins at 09:00 and ends at 10:00.
fn morning(headroom: &str) -> Morning {
    let mut world = World::new(1, at("08:00"));
    world.config.capacity.headroom = parse(headroom).expect("the headroom is well formed");
    let mut pool = Pool::new(group("a", "a", 4));
    pool.real.boot.registers = Delay::seconds(280, 300);
    world.add_pool(pool);
    for _ in 1..BASE / 4 {
        world.add_node("a");
    }
    world.deploy(app_of_kind(Kind::ReplicaSet, "web", BASE, 1000));

    let waits = Arc::new(Mutex::new(Vec::new()));
    let orders = Arc::new(Mutex::new(Vec::new()));
    let (seen_waits, seen_orders) = (waits.clone(), orders.clone());
    world.add_witness(move |world, event| match event {
        Event::PodBound { pod, .. } if (at("09:00")..at("10:00")).contains(&pod.created) => {
            seen_waits.lock().push(world.now().since(pod.created));
        }
        Event::MachineMade(machine) if machine.ordered > at("08:10") => seen_orders.lock().push(machine.ordered),
        _ => {}
    });

    let mut run = Run::new(world);
    let mut node_minutes = 0;
    for minute in 0..180u32 {
        let steps = if minute < 120 { minute.saturating_sub(59).min(RAMP_MINUTES) } else { 0 };
        run.world().scale("web", BASE + PER_MINUTE * steps);
        run.pass(seconds(60));
        node_minutes += run.world().live_machines("a").count();
    }
    let mut waits = waits.lock().clone();
    waits.sort();
    let first_order = orders.lock()[0];
    Morning { waits, node_hours: node_minutes as f64 / 60.0, first_order }
}

#[test]
fn headroom_spares_a_morning_peak_the_wait_for_machines() {
    let mornings = [
        ("None", "[]"),
        ("8 pods, 09:00-09:10", "[{name: m, replicas: 8, requests: {cpu: 1}, during: [{hours: '09:00-09:10'}]}]"),
        ("24 pods, 09:00-09:10", "[{name: m, replicas: 24, requests: {cpu: 1}, during: [{hours: '09:00-09:10'}]}]"),
        ("24 pods, always", "[{name: m, replicas: 24, requests: {cpu: 1}}]"),
    ];
    let mornings = mornings.map(|(title, headroom)| {
        let morning = morning(headroom);
        let waits = &morning.waits;
        assert_eq!(waits.len() as u32, PER_MINUTE * RAMP_MINUTES, "{title}");
        let mean = waits.iter().sum::<Duration>() / waits.len() as u32;
        println!(
            "| {title} | {} s | {} s | {:.1} |",
            mean.as_secs(),
            waits[waits.len() - 1].as_secs(),
            morning.node_hours
        );
        morning
    });
    let [none, _, timed, always] = &mornings;
    assert!(none.waits[0] > seconds(240));
    assert!(timed.waits.iter().chain(&always.waits).all(|wait| *wait < seconds(5)));
    assert!(none.node_hours < timed.node_hours && timed.node_hours < always.node_hours);
    // The one boot that it has seen tells it when to begin.
    assert!((at("08:52")..at("08:55")).contains(&timed.first_order), "{}", timed.first_order);
}
