//! The scheduler's allocator of devices: it tries every way, in order, and tests each against all the rules.
//!
//! It shares the evaluation of CEL with the simulator, but not the remembering of verdicts.

use std::{cell::RefCell, collections::HashMap, sync::Arc};

use device_selector::DeviceSelector;
use model::*;

use super::matching::term_holds;

#[derive(Clone, Copy)]
struct Offered<'c> {
    slice: &'c ResourceSlice,
    device: &'c Device,
    reach: &'c Reach,
}

#[derive(Clone, Copy)]
struct Choice<'c> {
    claim: usize,
    request: &'c DeviceRequest,
    alternative: &'c Alternative,
    offered: Offered<'c>,
}

pub(super) fn terms_match(terms: &[NodeTerm], node: &Node) -> bool {
    terms.iter().any(|term| term_holds(term, node))
}

/// An allocation for each spec. `None` if there is none, or if a selector fails.
pub(super) fn allocate(cluster: &Cluster, specs: &[Arc<ClaimSpec>], node: &Node) -> Option<Vec<Allocation>> {
    let reaches = |offered: &Offered| match offered.reach {
        Reach::Node(name) => *name == node.name,
        Reach::Selected(terms) => terms_match(terms, node),
        Reach::All => true,
    };
    let mut offered: Vec<Offered> =
        cluster.resource_slices.values().flat_map(|it| offered_by(it)).filter(reaches).collect();
    offered.retain(|one| pool_of(cluster, one.slice).iter().any(|slice| std::ptr::eq(*slice, one.slice)));
    let has_broken_pool = offered.iter().any(|one| !is_sound(&pool_of(cluster, one.slice)));
    offered.retain(|one| is_sound(&pool_of(cluster, one.slice)));
    offered.sort_by_key(|one| (!matches!(one.reach, Reach::Node(_)), &one.slice.driver, &one.slice.pool));

    let mut requests = Vec::new();
    for (claim, spec) in specs.iter().enumerate() {
        for request in &spec.requests {
            let mut ways = Vec::new();
            for alternative in &request.alternatives {
                let mut selected = Vec::new();
                for &offered in &offered {
                    // The scheduler runs no selector on a device that it could not take anyway.
                    let is_passed_over = alternative.count.is_some()
                        && !alternative.admin_access
                        && holders(cluster, offered).any(|held| held.consumed.is_none());
                    if !is_passed_over && is_selected(cluster, alternative, offered)? {
                        selected.push(Choice { claim, request, alternative, offered });
                    }
                }
                selected.retain(|choice| has_capacity(cluster, choice, &[]));
                match alternative.count {
                    Some(count) => ways.extend(combinations(&selected, count as usize)),
                    None if has_broken_pool => return None,
                    None => ways.extend((!selected.is_empty()).then_some(selected)),
                }
            }
            requests.push(ways);
        }
    }
    let choices = first_solution(cluster, specs, &requests, Vec::new())?;
    Some((0..specs.len()).map(|claim| allocation_of(choices.iter().filter(|it| it.claim == claim), node)).collect())
}

fn offered_by(slice: &ResourceSlice) -> impl Iterator<Item = Offered<'_>> {
    slice.devices.iter().map(move |(device, reach)| Offered { slice, device, reach })
}

/// The latest slices of the pool that this one belongs to.
fn pool_of<'c>(cluster: &'c Cluster, slice: &ResourceSlice) -> Vec<&'c ResourceSlice> {
    let all = cluster.resource_slices.values().map(|other| &**other);
    let pool = all.filter(|other| other.driver == slice.driver && other.pool == slice.pool);
    let latest = pool.clone().map(|other| other.generation).max();
    pool.filter(|other| Some(other.generation) == latest).collect()
}

fn is_sound(pool: &[&ResourceSlice]) -> bool {
    let devices = || pool.iter().flat_map(|slice| offered_by(slice)).map(|offered| offered.device);
    pool.len() as i64 == pool[0].slice_count
        && devices().all(|device| devices().filter(|other| other.name == device.name).count() == 1)
        && devices()
            .flat_map(|device| &device.consumes)
            .all(|(set, amounts)| amounts.keys().all(|name| counter(pool, set, name).is_some()))
}

fn counter(pool: &[&ResourceSlice], set: &Name, name: &Name) -> Option<i128> {
    pool.iter().find_map(|slice| Some(slice.counter_sets.get(set)?.get(name)?.nanos()))
}

fn is_selected(cluster: &Cluster, alternative: &Alternative, offered: Offered) -> Option<bool> {
    thread_local! {
        static COMPILED: RefCell<HashMap<Name, DeviceSelector<'static>>> = RefCell::default();
    }
    for expression in cluster.device_classes.get(&alternative.class)?.selectors.iter().chain(&alternative.selectors) {
        let verdict = COMPILED.with_borrow_mut(|compiled| {
            let selector = compiled.entry(expression.clone()).or_insert_with(|| DeviceSelector::new(expression));
            selector.evaluate(&offered.slice.driver, offered.device)
        });
        if !verdict.ok()? {
            return Some(false);
        }
    }
    Some(true)
}

fn combinations<T: Copy>(items: &[T], count: usize) -> Vec<Vec<T>> {
    if count == 0 {
        return vec![Vec::new()];
    }
    let with_first = |at: usize| {
        combinations(&items[at + 1..], count - 1).into_iter().map(move |rest| [&[items[at]], &rest[..]].concat())
    };
    (0..items.len()).flat_map(with_first).collect()
}

fn first_solution<'c>(
    cluster: &Cluster,
    specs: &[Arc<ClaimSpec>],
    requests: &[Vec<Vec<Choice<'c>>>],
    chosen: Vec<Choice<'c>>,
) -> Option<Vec<Choice<'c>>> {
    let Some((ways, later)) = requests.split_first() else { return Some(chosen) };
    ways.iter().find_map(|way| {
        let all = [&chosen[..], way].concat();
        let is_allowed = |at: usize| {
            let (choice, earlier) = (&all[at], &all[..at]);
            earlier.iter().filter(|other| other.claim == choice.claim).count() < 32
                && is_free(cluster, choice, earlier)
                && is_tolerated(cluster, choice)
                && has_capacity(cluster, choice, earlier)
                && has_counters(cluster, choice, earlier)
                && specs[choice.claim].constraints.iter().all(|constraint| keeps(constraint, choice, earlier))
        };
        (chosen.len()..all.len()).all(is_allowed).then(|| first_solution(cluster, specs, later, all))?
    })
}

fn holders<'c>(cluster: &'c Cluster, offered: Offered<'c>) -> impl Iterator<Item = &'c AllocatedDevice> {
    let allocations = cluster.resource_claims.values().filter_map(|claim| claim.allocation.as_ref());
    allocations.flat_map(|allocation| &allocation.devices).filter(move |held| {
        (&held.driver, &held.pool, &held.device) == (&offered.slice.driver, &offered.slice.pool, &offered.device.name)
    })
}

fn is_same(one: &Choice, other: &Choice) -> bool {
    std::ptr::eq(one.offered.reach, other.offered.reach)
}

fn is_free(cluster: &Cluster, choice: &Choice, earlier: &[Choice]) -> bool {
    let mut rivals = earlier.iter().filter(|other| is_same(other, choice) && !choice.offered.device.is_shareable);
    if choice.alternative.admin_access {
        return rivals.all(|other| other.claim != choice.claim);
    }
    rivals.next().is_none() && holders(cluster, choice.offered).all(|held| held.consumed.is_some())
}

fn is_tolerated(cluster: &Cluster, Choice { alternative, offered, .. }: &Choice) -> bool {
    let rules = cluster.device_taint_rules.values().filter(|rule| {
        let parts = [
            (&rule.driver, &offered.slice.driver),
            (&rule.pool, &offered.slice.pool),
            (&rule.device, &offered.device.name),
        ];
        parts.iter().all(|(wanted, own)| wanted.as_ref().is_none_or(|wanted| wanted == *own))
    });
    let mut taints = offered.device.taints.iter().chain(rules.map(|rule| &rule.taint));
    taints.all(|taint| alternative.tolerations.iter().any(|it| it.tolerates(&taint.key, &taint.value, taint.effect)))
}

/// `None` if the policy allows no amount that is enough.
fn consumed(choice: &Choice, name: &Name) -> Option<i128> {
    let capacity = &choice.offered.device.capacity[name];
    let policy = capacity.request_policy.as_deref().cloned().unwrap_or_default();
    let Some(asked) = choice.alternative.capacity.get(name).map(|asked| asked.nanos()) else {
        return Some(policy.default.unwrap_or(capacity.value).nanos());
    };
    match policy.valid_range {
        Some(ValidRange { min, max, step }) => {
            let amount = match step {
                Some(step) => (0..).map(|steps| min.nanos() + steps * step.nanos()).find(|amount| *amount >= asked)?,
                None => asked.max(min.nanos()),
            };
            max.is_none_or(|max| amount <= max.nanos()).then_some(amount)
        }
        None if policy.valid_values.is_empty() => Some(asked),
        None => policy.valid_values.iter().map(|valid| valid.nanos()).filter(|valid| *valid >= asked).min(),
    }
}

fn has_capacity(cluster: &Cluster, choice: &Choice, earlier: &[Choice]) -> bool {
    let device = choice.offered.device;
    let is_enough = |(name, capacity): (&Name, &DeviceCapacity)| {
        let held = holders(cluster, choice.offered).filter_map(|held| Some(held.consumed.as_ref()?.get(name)?.nanos()));
        let sharers = earlier.iter().filter(|other| device.is_shareable && is_same(other, choice));
        let used: i128 = held.chain(sharers.filter_map(|other| consumed(other, name))).sum();
        consumed(choice, name).is_some_and(|amount| used + amount <= capacity.value.nanos())
    };
    choice.alternative.capacity.keys().all(|name| device.capacity.contains_key(name))
        && device.capacity.iter().all(is_enough)
}

fn has_counters(cluster: &Cluster, choice: &Choice, earlier: &[Choice]) -> bool {
    let pool = pool_of(cluster, choice.offered.slice);
    // How often a device draws on the counters, once this choice is made. Admin access draws anew.
    let times = |offered: Offered| {
        let chosen = earlier.iter().chain([choice]).filter(|it| std::ptr::eq(it.offered.reach, offered.reach)).count();
        let times = chosen as i128 + i128::from(holders(cluster, offered).next().is_some());
        if offered.device.is_shareable { times.min(1) } else { times }
    };
    choice.offered.device.consumes.iter().all(|(set, amounts)| {
        amounts.keys().all(|name| {
            let draw = |offered: Offered| Some(offered.device.consumes.get(set)?.get(name)?.nanos() * times(offered));
            Some(pool.iter().flat_map(|slice| offered_by(slice)).filter_map(draw).sum()) <= counter(&pool, set, name)
        })
    })
}

fn keeps(constraint: &DeviceConstraint, choice: &Choice, earlier: &[Choice]) -> bool {
    let is_bound = |other: &&Choice| {
        let is_named = |name: &Name| *name == other.request.name || *name == other.alternative.name;
        other.claim == choice.claim && (constraint.requests.is_empty() || constraint.requests.iter().any(is_named))
    };
    let value = |Choice { offered, .. }: &Choice| {
        offered.device.attribute(&offered.slice.driver, &constraint.attribute).cloned()
    };
    let mut others = earlier.iter().filter(is_bound);
    !is_bound(&choice)
        || (value(choice).is_some() && others.all(|other| (value(other) != value(choice)) == constraint.is_distinct))
}

fn allocation_of<'c>(choices: impl Iterator<Item = &'c Choice<'c>>, node: &Node) -> Allocation {
    let mut allocation = Allocation::default();
    let mut term = NodeTerm::default();
    for choice @ Choice { offered: Offered { slice, device, reach }, .. } in choices {
        match reach {
            Reach::All if !device.binds_to_node => {}
            // The API allows a slice one term.
            Reach::Selected(terms) if !device.binds_to_node => {
                term.labels.0.extend_from_slice(&terms[0].labels.0);
                term.name.extend_from_slice(&terms[0].name);
            }
            _ => term.name.push(Requirement::equals("metadata.name".into(), node.name.clone())),
        }
        let amount = |name: &Name| Some((name.clone(), format!("{}n", consumed(choice, name)?).parse().ok()?));
        let consumed = device.is_shareable.then(|| device.capacity.keys().filter_map(amount).collect());
        if !choice.alternative.admin_access {
            let (driver, pool, device) = (slice.driver.clone(), slice.pool.clone(), device.name.clone());
            allocation.devices.push(AllocatedDevice { driver, pool, device, consumed });
        }
    }
    Allocation { node_terms: (term != NodeTerm::default()).then(|| vec![term]), ..allocation }
}
