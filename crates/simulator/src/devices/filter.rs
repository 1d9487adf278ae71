//! Which devices would do for a request, leaving aside who has them.

use device_selector::{DeviceSelector, Verdict};
use foldhash::HashMap;
use model::{Cluster, Device, DeviceCapacity, Name, Quantities, Quantity, Taint, Toleration};

use super::stock::Look;

/// What all selectors together may cost, where a verdict that is remembered costs one.
const MAX_WORK: usize = 10_000_000;
const WORK_TO_EVALUATE: usize = 100;
const WORK_TO_COMPILE: usize = 5000;

/// Each expression that has been met so far, and what they have cost.
#[derive(Default)]
pub(super) struct Selectors<'a> {
    /// By the text's address. Equal texts mostly share one, and a text may be long.
    compiled: HashMap<*const u8, DeviceSelector<'a>>,
    work: usize,
}

impl<'a> Selectors<'a> {
    fn is_spent(&self) -> bool {
        self.work > MAX_WORK
    }

    fn selects(&mut self, expression: &'a Name, look: &Look<'a>) -> Option<Verdict> {
        if self.is_spent() {
            return None;
        }
        let selector = self.compiled.entry(expression.as_ptr()).or_insert_with(|| {
            self.work += WORK_TO_COMPILE;
            DeviceSelector::new(expression)
        });
        let before = selector.evaluations();
        let verdict = selector.selects(look.driver, look.device);
        self.work += 1 + (selector.evaluations() - before) * WORK_TO_EVALUATE;
        Some(verdict)
    }
}

/// What a request asks of each single device.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Wish<'a> {
    pub class: &'a Name,
    pub selectors: &'a [Name],
    pub tolerations: &'a [Toleration],
    pub capacity: &'a Quantities,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Suit {
    No,
    Yes,
    /// It is selected, but has a taint that is not tolerated. A request for all devices then fails.
    Tainted,
    /// A selector fails on it.
    Unknown,
}

/// A wish, judged for every look.
pub(super) struct Filter<'a> {
    pub wish: Wish<'a>,
    suits: Vec<Suit>,
    /// Why the first look that is [`Suit::Unknown`] is so.
    pub failure: Option<Name>,
}

impl<'a> Filter<'a> {
    pub(super) fn new(wish: Wish<'a>) -> Self {
        Self { wish, suits: Vec::new(), failure: None }
    }

    pub(super) fn suit(&self, look: usize) -> Suit {
        self.suits.get(look).copied().unwrap_or(Suit::Unknown)
    }

    /// Once the selectors' work is used up, every look stays unknown.
    pub(super) fn judge(&mut self, cluster: &'a Cluster, looks: &[Look<'a>], selectors: &mut Selectors<'a>) {
        let wish = self.wish;
        let mut suits = vec![Suit::Yes; if selectors.is_spent() { 0 } else { looks.len() }];
        let of_class = cluster.device_classes.get(wish.class).map_or(&[][..], |class| &class.selectors);
        for expression in of_class.iter().chain(wish.selectors) {
            for (look, suit) in looks.iter().zip(&mut suits).filter(|(_, suit)| **suit == Suit::Yes) {
                match selectors.selects(expression, look) {
                    Some(Ok(true)) => {}
                    Some(Ok(false)) => *suit = Suit::No,
                    Some(Err(cause)) => {
                        *suit = Suit::Unknown;
                        self.failure.get_or_insert_with(|| describe_failure(expression, look, &cause));
                    }
                    None => break,
                }
            }
        }
        if selectors.is_spent() {
            self.failure =
                Some("the cluster's claims have too many different selectors to run on all its devices".into());
            return;
        }
        selectors.work += looks.len();
        self.suits = suits;
        for (look, suit) in looks.iter().zip(&mut self.suits).filter(|(_, suit)| **suit == Suit::Yes) {
            if wish.consumption(look.device).is_none() {
                *suit = Suit::No;
            } else if !taints_of(cluster, look).all(|taint| wish.tolerates(taint)) {
                *suit = Suit::Tainted;
            }
        }
    }
}

fn describe_failure(expression: &str, look: &Look, cause: &str) -> Name {
    const SHOWN_BYTES: usize = 120;
    let shown = &expression[..expression.floor_char_boundary(SHOWN_BYTES)];
    format!("the selector {shown:?} fails on a device of {}: {cause}", look.driver).into()
}

fn taints_of<'t>(cluster: &'t Cluster, look: &'t Look) -> impl Iterator<Item = &'t Taint> {
    let rules = cluster.device_taint_rules.values().filter(|rule| {
        rule.driver.as_ref().is_none_or(|driver| driver == look.driver)
            && rule.pool.as_ref().is_none_or(|pool| Some(pool) == look.pool)
            && rule.device.as_ref().is_none_or(|device| *device == look.device.name)
    });
    look.device.taints.iter().chain(rules.map(|rule| &rule.taint))
}

impl Wish<'_> {
    fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(&taint.key, &taint.value, taint.effect))
    }

    /// How much it would get of each of the device's capacities. `None` if even a free device could not give that.
    pub(super) fn consumption(&self, device: &Device) -> Option<Vec<i128>> {
        if !self.capacity.keys().all(|name| device.capacity.contains_key(name)) {
            return None;
        }
        let each = device.capacity.iter().map(|(name, capacity)| {
            granted(capacity, self.capacity.get(name).copied()).filter(|amount| *amount <= capacity.value.nanos())
        });
        each.collect()
    }
}

/// The least amount that the device's policy allows, and that is enough.
fn granted(capacity: &DeviceCapacity, asked: Option<Quantity>) -> Option<i128> {
    let Some(policy) = &capacity.request_policy else { return Some(asked.unwrap_or(capacity.value).nanos()) };
    let Some(asked) = asked else { return Some(policy.default.unwrap_or(capacity.value).nanos()) };
    if let Some(range) = &policy.valid_range {
        let above_min = (asked.nanos() - range.min.nanos()).max(0);
        let step = range.step.map_or(1, |step| step.nanos().max(1));
        let amount = (range.min.nanos() + above_min).saturating_add((step - above_min % step) % step);
        return range.max.is_none_or(|max| amount <= max.nanos()).then_some(amount);
    }
    if policy.valid_values.is_empty() {
        return Some(asked.nanos());
    }
    policy.valid_values.iter().find(|valid| **valid >= asked).map(|valid| valid.nanos())
}
