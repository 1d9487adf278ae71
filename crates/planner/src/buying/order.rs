//! The order in which pods are packed.

use std::cmp::Reverse;

use model::Time;
use simulator::{PodId, ProfileId, Simulator};

use crate::view::View;

/// The fields are compared from the top. Alike pods end up next to each other, oldest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    priority: Reverse<i32>,
    needs_company: Reverse<bool>,
    depends_on_others: Reverse<bool>,
    /// The bits of a positive number sort as the number does.
    size: Reverse<u64>,
    profile: ProfileId,
    created: Time,
    pod: PodId,
}

/// Higher priority first. Within that, pods that depend on others go before large ones, and those before small ones.
pub(crate) fn packing_order(sim: &mut Simulator, view: &View, pods: &[PodId]) -> Vec<PodId> {
    let mut largest_room = vec![1; sim.resources().len()];
    for group in view.groups.keys() {
        for (largest, room) in largest_room.iter_mut().zip(sim.room(group.shape())) {
            *largest = (*largest).max(*room);
        }
    }
    let mut ranks = Vec::with_capacity(pods.len());
    for &pod in pods {
        ranks.push(Rank {
            priority: Reverse(sim.pod(pod).class.priority),
            needs_company: Reverse(sim.needs_company(pod)),
            depends_on_others: Reverse(sim.depends_on_others(pod)),
            size: Reverse(share_of(sim.request(pod), &largest_room).to_bits()),
            profile: sim.profile(pod),
            created: sim.pod(pod).created,
            pod,
        });
    }
    ranks.sort_unstable();
    ranks.into_iter().map(|rank| rank.pod).collect()
}

/// How much of the room a request takes, by the resource of which it takes most.
pub(crate) fn share_of(request: &[(usize, i64)], room: &[i64]) -> f64 {
    request.iter().map(|&(resource, amount)| amount as f64 / room[resource] as f64).fold(0.0, f64::max)
}
