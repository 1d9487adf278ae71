//! One request for more machines. It is repeated only when the cloud says that it was not taken.

use std::time::Duration;

use planner::{Answer, Host, Plan, ScaleUp};
use report::Happening;
use tokio::time::sleep;

use crate::context::{Context, answer_of, failure_of};

const THROTTLED_PAUSES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];

pub(crate) fn start<'c>(context: &'c Context, scale_up: &ScaleUp, plan: &Plan) -> impl Future<Output = ()> + use<'c> {
    let ticket = context.memory.borrow_mut().increasing(scale_up);
    let is_served = |host: &Host| matches!(host, Host::New { group, .. } if *group == scale_up.group);
    let pods = plan
        .placements
        .iter()
        .filter(|placement| is_served(&placement.host))
        .map(|placement| placement.pod.clone())
        .collect();
    let scale_up = scale_up.clone();
    async move {
        let (lane, count) = (context.lane(&scale_up.group), scale_up.count());
        let _turn = lane.turn.lock().await;
        context.tell(Happening::Increasing(scale_up.clone()));
        let mut pauses = THROTTLED_PAUSES.into_iter();
        let (result, answer) = loop {
            let result =
                context.write(&scale_up.group, |cloud, group| async move { cloud.increase(&group, count).await }).await;
            match (answer_of(&result), pauses.next()) {
                (Answer::Postponed, Some(pause)) => sleep(pause).await,
                (answer, _) => break (result, answer),
            }
        };
        context.record(|memory, now| memory.increased(&scale_up.group, ticket, &answer, &context.parts.config, now));
        match result {
            Ok(()) => context.tell(Happening::Increased { scale_up, pods }),
            Err(error) => {
                let (failure, unknown) = (failure_of(&error), answer == Answer::Unknown);
                context.tell(Happening::IncreaseFailed { scale_up, failure, unknown });
                context.reconsider.notify_one();
            }
        }
    }
}
