//! Seats all of a request's placeholders or none, and says what comes of an order that is short.

use std::{collections::BTreeSet, time::Duration};

use model::{Name, Time};
use simulator::NodeId;

use super::{Entry, Seater};
use crate::{Finding, Purpose, Shortage, demand::Reserved, view::View, world::LIVE};

/// How long an order keeps its machines while a stray pod or an unready node leaves it short.
const GRACE: Duration = Duration::from_secs(5 * 60);
/// A request fails once so many of its orders have come to nothing, since each costs money.
const MAX_VAIN_ORDERS: u32 = 2;
/// For so many provisioning times, what one group fails to deliver is bought from another. Groups that fail slowly
/// could otherwise take turns for days, while the rest of the order stands idle.
const PROVISIONING_TIMES: u32 = 3;

pub(super) fn seat(seater: &mut Seater, entry: &mut Entry) {
    let Reserved { reservation, pods } = &entry.reserved;
    let view = seater.view;
    let was_ordered = reservation.purpose == Purpose::Order;
    let mark = seater.sim.mark();
    let allowance = seater.allowance.clone();
    let mut obstacles = Vec::new();
    if reservation.buys {
        seater.buy(pods);
        obstacles = seater.obstacles(pods);
    } else {
        seater.fill(pods);
    }

    let key = reservation.object.as_ref().map(|object| &object.key);
    let memory = key.and_then(|key| view.memory.requests.by_key.get(key)).filter(|_| was_ordered);
    let orders = || memory.into_iter().flat_map(|memory| &memory.ordered);
    let has_cloud_failed = orders().any(|(group, ordered)| has_failed_since(view, group, *ordered));
    let is_overdue = has_cloud_failed && orders().any(|(group, ordered)| is_long_ago(view, group, *ordered));

    let mut seats: Vec<NodeId> = pods.iter().filter_map(|pod| seater.sim.node_of(*pod)).collect();
    let is_live = |node: &NodeId| seater.sim.shelf(*node) == LIVE;
    if is_overdue {
        seats.retain(is_live);
    }
    if seats.len() == pods.len() {
        entry.finding = match (was_ordered, seats.iter().all(is_live)) {
            (true, true) => Some(Finding::MachinesReady),
            (true, false) => None,
            (false, false) if reservation.buys => Some(Finding::MachinesOrdered),
            (false, _) => Some(Finding::RoomFound),
        };
        return;
    }
    seater.sim.rollback(mark);
    seater.allowance = allowance;

    let short_for = memory.and_then(|memory| memory.short_since).map_or(Duration::ZERO, |since| view.now.since(since));
    entry.is_short = was_ordered && !has_cloud_failed && short_for < GRACE;
    if entry.is_short || (!is_overdue && obstacles.iter().any(|obstacle| obstacle.why.passes_shortly())) {
        entry.status.obstacles = obstacles;
        if was_ordered {
            seater.fill(pods);
        }
        return;
    }

    // These are the seats that `claim_orders` took.
    for &pod in pods {
        seater.sim.unplace(pod);
    }
    let shortage = Shortage { needed: pods.len() as u32, possible: seats.len() as u32, obstacles };
    let is_last_order = memory.is_some_and(|it| it.vain_orders + 1 >= MAX_VAIN_ORDERS);
    entry.finding = Some(if has_cloud_failed {
        entry.given_back = orders().flat_map(|(group, ordered)| come_since(view, &seats, group, *ordered)).collect();
        Finding::GivenBack { shortage, is_final: is_last_order }
    } else {
        let no_retry = key.and_then(|key| view.cluster.requests.get(key)).is_some_and(|request| request.no_retry);
        Finding::NoRoom { shortage, is_final: is_last_order || (!reservation.buys && no_retry) }
    });
}

fn has_failed_since(view: &View, group: &str, ordered: Time) -> bool {
    view.group_index(group).is_some_and(|group| view.groups[group].last_failure() >= Some(ordered))
}

fn is_long_ago(view: &View, group: &str, ordered: Time) -> bool {
    let own_time = view.group_index(group).and_then(|group| view.groups[group].group.options.provision_time);
    view.now.since(ordered) > own_time.unwrap_or(view.config.nodes.provision_time).saturating_mul(PROVISIONING_TIMES)
}

/// The Nodes among `seats` that the group has gained since it was given an order.
fn come_since(view: &View, seats: &[NodeId], group: &Name, ordered: Time) -> BTreeSet<Name> {
    let nodes = seats.iter().filter_map(|seat| view.node_behind(*seat));
    let members = nodes.filter(|node| view.group_id_of(node).as_ref() == Some(group)).map(|node| node.node);
    members.filter(|node| node.created.seconds() >= ordered.seconds()).map(|node| node.name.clone()).collect()
}
