//! What the expanders know about each group from one round to the next, so that a round need not try them all again.

use model::Resources;
use simulator::PodId;

use super::queue::Queue;
use crate::index::{ByGroup, GroupIdx};

/// How much may be spent on trials before the expanders go by estimates. A unit is a batch looked at or a pod seated.
/// Work is counted, not timed, so the same input gives the same plan.
const BASE_WORK: usize = 200_000;
const WORK_PER_POD: usize = 20;

/// What growing one group alone would do.
pub(super) struct Trial {
    pub machines: u32,
    pub pods: f64,
    pub requests: Resources,
    /// The pods on those machines. A guess has none.
    pub seated: Vec<PodId>,
}

pub(super) struct Contest {
    pub entrants: ByGroup<Entrant>,
    work_left: usize,
}

#[derive(Default)]
pub(super) struct Entrant {
    /// It stands until a pod that suits the group gets a seat, or any pod does if some of those depend on others.
    pub trial: Option<Trial>,
    /// It is made on paper and only once, to choose which groups to try.
    pub estimate: Option<Trial>,
    pub standing: Standing,
    /// How many batches that suit the group still wait, and how many of those depend on other pods.
    waiting: usize,
    dependent: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Standing {
    #[default]
    Open,
    /// It has taken all the pods that it can.
    Spent,
    /// It was spent, but other pods have been seated since, which may let it take more.
    Revived,
}

impl Contest {
    pub(super) fn new(queue: &Queue, group_count: usize) -> Self {
        let entrants = (0..group_count).map(|_| Entrant::default()).collect();
        let mut contest = Self { entrants, work_left: BASE_WORK };
        for &index in queue.open.iter().filter(|batch| queue.left_of(**batch) > 0) {
            let batch = &queue.batches[index];
            contest.work_left += WORK_PER_POD * queue.left_of(index) as usize;
            for (entrant, &suits) in contest.entrants.iter_mut().zip(&batch.suits) {
                entrant.waiting += usize::from(suits);
                entrant.dependent += usize::from(suits && batch.depends_on_others);
            }
        }
        contest
    }

    pub(super) fn spend(&mut self, work: usize) {
        self.work_left = self.work_left.saturating_sub(work);
    }

    pub(super) fn has_work_left(&self) -> bool {
        self.work_left > 0
    }

    /// Those of `groups` that might take a pod. Once work is short, revived ones wait until no other is left.
    pub(super) fn options(&self, groups: impl Iterator<Item = GroupIdx>) -> Vec<GroupIdx> {
        let standing = |group: &GroupIdx| self.entrants[*group].standing;
        let mut options: Vec<GroupIdx> =
            groups.filter(|group| self.entrants[*group].waiting > 0 && standing(group) != Standing::Spent).collect();
        if !self.has_work_left() && options.iter().any(|group| standing(group) == Standing::Open) {
            options.retain(|group| standing(group) == Standing::Open);
        }
        options
    }

    /// Takes note of a round that has seated pods. `seated_before` is what [`Queue::seated`] was.
    pub(super) fn note_seats(&mut self, queue: &Queue, seated_before: &[usize]) {
        for (index, batch) in queue.batches.iter().enumerate() {
            if queue.seated[index] == seated_before[index] {
                continue;
            }
            let is_finished = queue.left_of(index) == 0;
            for (entrant, _) in self.entrants.iter_mut().zip(&batch.suits).filter(|(_, suits)| **suits) {
                entrant.trial = None;
                entrant.waiting -= usize::from(is_finished);
                entrant.dependent -= usize::from(is_finished && batch.depends_on_others);
            }
        }
        for entrant in self.entrants.iter_mut().filter(|entrant| entrant.dependent > 0) {
            entrant.trial = None;
            if entrant.standing == Standing::Spent {
                entrant.standing = Standing::Revived;
            }
        }
    }
}
