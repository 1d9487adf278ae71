//! Requests for more machines. One is repeated only when the cloud says that it was not taken.

use backon::Retryable;
use futures::FutureExt;
use model::ObjectRef;
use planner::{Answer, Config, Host, Plan, PodRef, ReservationStatus, ScaleUp};
use provider::ErrorKind;
use report::Happening;

use crate::{
    Observer,
    cloud::{CloudAccess, answer_of, failure_of},
    decisions::{Wakeups, Work},
    retry::A_FEW_TIMES,
    state::State,
};

pub(crate) struct Increaser<'a> {
    pub config: &'a Config,
    pub state: &'a State<'a>,
    pub cloud: &'a CloudAccess<'a>,
    pub wakeups: &'a Wakeups,
    pub observer: &'a dyn Observer,
}

impl Increaser<'_> {
    pub(crate) fn start<'w>(&'w self, plan: &Plan, work: &mut Work<'w>) {
        for scale_up in &plan.scale_ups {
            let ticket = self.state.with_memory(|memory| memory.increasing(scale_up));
            work.push(self.request(scale_up.clone(), ticket, Served::by(scale_up, plan)).boxed_local());
        }
    }

    async fn request(&self, scale_up: ScaleUp, ticket: u64, served: Served) {
        let lock = self.cloud.lock(&scale_up.group).await;
        self.observer.happened(Happening::Increasing(scale_up.clone()));
        let increase = || self.cloud.increase(&lock, scale_up.count());
        let result = increase.retry(A_FEW_TIMES).when(|error| error.kind == ErrorKind::Throttled).await;
        let answer = answer_of(&result);
        self.state.record(|memory, now| memory.increased(&scale_up.group, ticket, &answer, self.config, now));
        match result {
            Ok(()) => {
                let Served { pods, objects } = served;
                self.observer.happened(Happening::Increased { scale_up: scale_up.clone(), pods });
                if !objects.is_empty() {
                    self.observer.happened(Happening::RoomOrdered { scale_up, objects });
                }
            }
            Err(error) => {
                let unknown = answer == Answer::Unknown;
                self.observer.happened(Happening::IncreaseFailed { scale_up, failure: failure_of(&error), unknown });
                // Another group may serve the pods.
                self.wakeups.ask_for_decision();
            }
        }
    }
}

/// Whom a scale-up's machines are for.
struct Served {
    pods: Vec<PodRef>,
    /// CapacityBuffers and ProvisioningRequests.
    objects: Vec<ObjectRef>,
}

impl Served {
    fn by(scale_up: &ScaleUp, plan: &Plan) -> Self {
        let is_bought = |host: &Host| matches!(host, Host::New { group, .. } if *group == scale_up.group);
        let placements = plan.placements.iter().filter(|placement| is_bought(&placement.host));
        let reservations = plan.reservations.iter().filter(|it| it.new_machines.iter().any(is_bought));
        Self {
            pods: placements.map(|placement| placement.pod.clone()).collect(),
            objects: reservations.filter_map(ReservationStatus::asker).cloned().collect(),
        }
    }
}
