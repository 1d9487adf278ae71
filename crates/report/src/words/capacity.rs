//! Room that is kept for pods that have yet to come, and what the objects that ask for it are told.

use planner::{Finding, GroupReason, Phase, Plan, ReservationStatus, Shortage};

use super::{Why, counted, moment, no_scale_up, price};

/// `has room for 4 of 6 pods`, as it follows the reservation's subject.
pub fn reservation_verdict(reservation: &ReservationStatus) -> String {
    let ReservationStatus { wanted, ready, coming, .. } = *reservation;
    let hours = match reservation.phase {
        Phase::Yielding => return "gives its room up while pods wait at a limit of the cluster".to_owned(),
        Phase::Idle { begins } => return format!("is outside its hours until {}", moment(begins)),
        Phase::Preparing { begins } => format!(", for its hours from {}", moment(begins)),
        Phase::Active { until: Some(until) } => format!(", until {}", moment(until)),
        Phase::Active { until: None } => String::new(),
    };
    let on_order =
        if coming > 0 { format!(", and for {coming} more on machines that are on their way") } else { String::new() };
    let cost = price(reservation.price);
    format!("has room for {ready} of {}{on_order}{hours}, at {cost} per hour", counted(wanted, "pod"))
}

/// A reservation in one line, followed by what keeps it from more room.
pub fn reservation(reservation: &ReservationStatus) -> Vec<Why> {
    let mut lines = vec![Why::new(format!("{} {}", reservation.subject, reservation_verdict(reservation)))];
    lines.extend(obstacles(&reservation.obstacles).map(|why| why.about(&reservation.subject)));
    lines
}

/// The requests, buffers and quotas that the plan turns down, each as its subject and the cause.
pub(crate) fn turned_down(plan: &Plan) -> Vec<(String, String)> {
    let mut refusals = Vec::new();
    for update in &plan.status_updates {
        let mut findings = update.statements.iter().map(|statement| &statement.finding);
        refusals.extend(findings.find(|it| it.is_refusal()).map(|it| (update.object.subject(), finding(it))));
    }
    refusals
}

/// All that a plan says of room ahead of pods, in lines.
pub(crate) fn reserved_room(plan: &Plan) -> Vec<String> {
    let kept = plan.reservations.iter().flat_map(reservation).map(|why| why.to_string());
    kept.chain(turned_down(plan).into_iter().map(|(subject, cause)| format!("{subject}: {cause}"))).collect()
}

pub(crate) fn obstacles(reasons: &[GroupReason]) -> impl Iterator<Item = Why> {
    reasons.iter().map(|reason| no_scale_up(&reason.why).about(&reason.group))
}

/// `there is room for only 3 of the 5 pods that it needs (a: it has reached its maximum of 1 node)`.
pub(crate) fn shortage(shortage: &Shortage) -> String {
    let Shortage { needed, possible, .. } = shortage;
    let causes: Vec<String> = obstacles(&shortage.obstacles).map(|why| why.cause).collect();
    let causes = if causes.is_empty() { String::new() } else { format!(" ({})", causes.join("; ")) };
    format!("there is room for only {possible} of the {} that it needs{causes}", counted(needed, "pod"))
}

/// The message of a condition.
pub fn finding(finding: &Finding) -> String {
    match finding {
        Finding::Accepted => "The autoscaler has taken the request up".to_owned(),
        Finding::RoomFound => "The cluster has room for all its pods".to_owned(),
        Finding::MachinesOrdered => "Machines for all its pods are on their way".to_owned(),
        Finding::MachinesReady => "The machines for all its pods are ready".to_owned(),
        Finding::NoRoom { shortage: it, is_final: true } => format!("The request has failed: {}", shortage(it)),
        Finding::NoRoom { shortage: it, .. } => format!("The request will be tried again: {}", shortage(it)),
        Finding::GivenBack { shortage: it, is_final } => {
            let fate = if *is_final { "has failed" } else { "will be tried again" };
            let cause = "The cloud filled the order only in part, so its machines are given back";
            format!("{cause} and the request {fate}: {}", shortage(it))
        }
        Finding::TemplatesForbidden => "The autoscaler's role may not list and watch podtemplates".to_owned(),
        Finding::RequestMalformed { cause }
        | Finding::BookingLost { cause }
        | Finding::BufferLacksTemplate { cause }
        | Finding::BufferTooLarge { cause }
        | Finding::QuotaMalformed { cause } => cause.clone(),
        Finding::RequestExpired => "It was not provisioned within 7 days".to_owned(),
        Finding::BookingTimedOut => "Its room was held for 10 minutes, and is no longer".to_owned(),
        Finding::BookingConsumed => "All its pods have been scheduled".to_owned(),
        Finding::BufferHeld => "Room is kept for its pods, and bought where it is missing".to_owned(),
        Finding::BufferNotReady => "Its status does not give a pod template and a number of replicas".to_owned(),
        Finding::BufferEmpty => "It has no replicas".to_owned(),
        Finding::QuotaValid => "It is enforced".to_owned(),
        Finding::QuotaCounted => "Its nodes are counted".to_owned(),
        Finding::QuotaNotCounted => "It is not valid, so it is neither counted nor enforced".to_owned(),
    }
}
