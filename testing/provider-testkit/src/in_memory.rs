//! A cloud in memory, for tests. It has no clock: machines boot and go when [`InMemory::settle`] says so.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use model::{
    Cloud, Failure, Group, Instance, InstanceState, Name, Node, Resources, Template,
    well_known::{CPU, HOSTNAME, MEMORY, OS, PODS},
};
use parking_lot::{Mutex, MutexGuard};
use provider::{Error, ErrorKind, Provider, Result, Tending, Victim, async_trait};

/// An instance's id is this, followed by its Node's name.
pub const ID_PREFIX: &str = "memory://";
/// The label that holds a node's group.
pub const GROUP_LABEL: &str = "pool";

/// An empty group of machines with 4 CPUs and 16 GiB.
pub fn group(id: &str, min: u32, max: u32) -> Group {
    let capacity: Resources = [(CPU, 4000), (MEMORY, 16 << 30), (PODS, 110)].into_iter().collect();
    let labels = [(GROUP_LABEL, id), (OS, "linux")].into_iter().collect();
    let template = Template { labels, allocatable: capacity.clone(), capacity, ..Template::default() };
    Group { id: id.into(), min, max, template: Some(template), ..Group::default() }
}

/// What goes wrong with a group, until it is switched off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Writes fail in this way and have no effect. With `Unknown`, that is a lost request.
    Refuses(ErrorKind),
    /// Writes take effect, but their replies are lost.
    LosesReplies,
    /// New machines are listed, and then fail for want of stock.
    SoldOut,
    /// New machines are listed, and never boot.
    NeverBoots,
    /// An increase raises the target, and no machine is listed for it.
    NeverLists,
    /// The group comes back with its `error` set.
    Unreadable,
    /// No call that involves the group ever ends.
    Hangs,
}

/// A write that reached the cloud, whatever became of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    Increase(Name, u32),
    Remove(Name, Vec<Name>),
    Cancel(Name, u32),
}

pub struct InMemory {
    state: Mutex<State>,
    deadline: Duration,
}

#[derive(Default)]
struct State {
    pools: BTreeMap<Name, Pool>,
    writes: Vec<Write>,
    tending: Option<Tending>,
    times_tended: u32,
}

struct Pool {
    group: Group,
    fault: Option<Fault>,
    made: u32,
}

impl Pool {
    fn unlisted(&self) -> u32 {
        let listed = self.group.instances.iter().filter(|instance| instance.state != InstanceState::Deleting).count();
        self.group.target.saturating_sub(listed as u32)
    }

    fn launch(&mut self) {
        for _ in 0..if self.fault == Some(Fault::NeverLists) { 0 } else { self.unlisted() } {
            self.made += 1;
            let id = format!("{ID_PREFIX}{}-{}", self.group.id, self.made).into();
            self.group.instances.push(Instance { id, state: InstanceState::Creating, ..Instance::default() });
        }
    }

    fn settle(&mut self) {
        self.group.instances.retain(|instance| instance.state != InstanceState::Deleting);
        self.launch();
        let booting =
            |instance: &&mut Instance| instance.state == InstanceState::Creating && instance.failure.is_none();
        for instance in self.group.instances.iter_mut().filter(booting) {
            match self.fault {
                Some(Fault::NeverBoots) => {}
                Some(Fault::SoldOut) => {
                    let (code, message) = ("SOLD_OUT".to_owned(), "no capacity in this zone".to_owned());
                    instance.failure = Some(Failure { sold_out: true, code, message });
                }
                _ => instance.state = InstanceState::Running,
            }
        }
    }

    fn node(&self, instance: &Instance) -> Arc<Node> {
        let name: Name = instance.id.trim_start_matches(ID_PREFIX).into();
        let Template { mut labels, taints, capacity, allocatable, unschedulable, .. } =
            self.group.template.clone().unwrap_or_default();
        labels.insert(HOSTNAME, name.clone());
        Arc::new(Node {
            uid: name.clone(),
            name,
            provider_id: instance.id.clone(),
            labels,
            taints,
            unschedulable,
            capacity: capacity.into(),
            allocatable: allocatable.into(),
            ready: true,
            ..Node::default()
        })
    }

    fn apply(&mut self, write: &Write) -> Result<()> {
        let (target, unlisted) = (self.group.target, self.unlisted());
        match write {
            Write::Increase(_, count) if target.saturating_add(*count) > self.group.max => {
                return Err(Error::other(format!("{target} and {count} more are over the maximum {}", self.group.max)));
            }
            Write::Increase(_, count) => self.group.target += count,
            Write::Cancel(_, count) if *count > unlisted => {
                return Err(Error::other(format!("only {unlisted} machines are on order and not listed")));
            }
            Write::Cancel(_, count) => self.group.target -= count,
            Write::Remove(_, ids) => {
                let instances = &mut self.group.instances;
                if let Some(id) = ids.iter().find(|id| !instances.iter().any(|instance| instance.id == **id)) {
                    return Err(Error::other(format!("{id} is not in the group")));
                }
                for instance in instances.iter_mut().filter(|i| ids.contains(&i.id)) {
                    if std::mem::replace(&mut instance.state, InstanceState::Deleting) != InstanceState::Deleting {
                        self.group.target = self.group.target.saturating_sub(1);
                    }
                }
            }
        }
        self.launch();
        Ok(())
    }
}

impl InMemory {
    /// Each group starts with as many running machines as its `target`.
    pub fn new(groups: impl IntoIterator<Item = Group>) -> Self {
        let pools = groups.into_iter().map(|group| (group.id.clone(), Pool { group, fault: None, made: 0 })).collect();
        let cloud = Self { state: Mutex::new(State { pools, ..State::default() }), deadline: Duration::from_secs(60) };
        cloud.settle();
        cloud
    }

    pub fn with_deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// Lets time pass: machines on order boot or fail, and deleted ones leave the list.
    pub fn settle(&self) {
        self.state().pools.values_mut().for_each(Pool::settle);
    }

    /// A ready Node, true to its group's template, for every running machine.
    pub fn nodes(&self) -> Vec<Arc<Node>> {
        let running = |pool: &Pool| -> Vec<_> {
            let instances = pool.group.instances.iter();
            instances.filter(|i| i.state == InstanceState::Running).map(|instance| pool.node(instance)).collect()
        };
        self.state().pools.values().flat_map(running).collect()
    }

    /// The groups as they are, whatever their faults.
    pub fn groups(&self) -> Vec<Group> {
        self.state().pools.values().map(|pool| pool.group.clone()).collect()
    }

    pub fn writes(&self) -> Vec<Write> {
        self.state().writes.clone()
    }

    /// Sets what it claims that its tending does. That does nothing but count.
    pub fn set_tending(&self, tending: Tending) {
        self.state().tending = Some(tending);
    }

    pub fn times_tended(&self) -> u32 {
        self.state().times_tended
    }

    pub fn fault(&self, group: &str) -> Option<Fault> {
        self.state().pools.get(group)?.fault
    }

    /// Panics if there is no such group.
    pub fn set_fault(&self, group: &str, fault: Option<Fault>) {
        self.state().pools.get_mut(group).expect("no such group").fault = fault;
    }

    /// Changes a group behind the autoscaler's back. Panics if there is no such group.
    pub fn edit(&self, group: &str, change: impl FnOnce(&mut Group)) {
        change(&mut self.state().pools.get_mut(group).expect("no such group").group);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    async fn write(&self, group: &str, write: Write) -> Result<()> {
        self.state().writes.push(write.clone());
        if self.fault(group) == Some(Fault::Hangs) {
            return std::future::pending().await;
        }
        let mut state = self.state();
        let pool = state.pools.get_mut(group).ok_or_else(|| Error::other(format!("there is no group {group}")))?;
        match pool.fault {
            Some(Fault::Refuses(kind)) => Err(Error::new(kind, "the cloud refused the request")),
            Some(Fault::LosesReplies) => pool.apply(&write).and(Err(Error::new(ErrorKind::Unknown, "connection lost"))),
            _ => pool.apply(&write),
        }
    }
}

#[async_trait]
impl Provider for InMemory {
    async fn refresh(&self, _nodes: &[Arc<Node>]) -> Result<Cloud> {
        if self.state().pools.values().any(|pool| pool.fault == Some(Fault::Hangs)) {
            return std::future::pending().await;
        }
        let read = |pool: &Pool| {
            let group = pool.group.clone();
            if pool.fault != Some(Fault::Unreadable) {
                return Arc::new(group);
            }
            let error = Some("the group cannot be described".to_owned());
            Arc::new(Group { target: 0, instances: Vec::new(), error, ..group })
        };
        Ok(Cloud { groups: self.state().pools.values().map(read).collect(), ..Cloud::default() })
    }

    async fn increase(&self, group: &str, count: u32) -> Result<()> {
        self.write(group, Write::Increase(group.into(), count)).await
    }

    async fn remove(&self, group: &str, victims: &[Victim]) -> Result<()> {
        let ids = victims.iter().map(|victim| victim.instance.clone()).collect();
        self.write(group, Write::Remove(group.into(), ids)).await
    }

    async fn cancel(&self, group: &str, count: u32) -> Result<()> {
        self.write(group, Write::Cancel(group.into(), count)).await
    }

    async fn tend(&self, _nodes: &[Arc<Node>]) -> Result<()> {
        self.state().times_tended += 1;
        Ok(())
    }

    fn tending(&self) -> Tending {
        self.state().tending.unwrap_or(Tending::Tidies)
    }

    fn deadline(&self) -> Duration {
        self.deadline
    }
}

/// The contract's fixture for this cloud, or for a provider that is served from it.
pub struct Backed<G> {
    pub cloud: Arc<InMemory>,
    pub provider: Arc<dyn Provider>,
    /// Whatever must live as long as the test, such as a server.
    pub guard: G,
}

impl InMemory {
    /// The groups that the contract tests start from.
    pub fn for_contract() -> Arc<Self> {
        Arc::new(Self::new(["a", "b"].map(|id| group(id, 0, crate::contract::MAX_SIZE))))
    }
}

#[async_trait]
impl<G: Send + Sync> crate::contract::Fixture for Backed<G> {
    fn provider(&self) -> Arc<dyn Provider> {
        self.provider.clone()
    }

    fn groups(&self) -> [Name; 2] {
        ["a".into(), "b".into()]
    }

    async fn settle(&self) {
        self.cloud.settle();
    }

    async fn nodes(&self, group: &str) -> Vec<Arc<Node>> {
        self.cloud.nodes().into_iter().filter(|node| node.labels.get(GROUP_LABEL) == Some(group)).collect()
    }

    async fn sell_out(&self, group: &str) {
        self.cloud.set_fault(group, Some(Fault::SoldOut));
    }
}

#[cfg(test)]
mod tests {
    use super::{Backed, ErrorKind, Fault, Group, InMemory, Provider, group};

    async fn start() -> Backed<()> {
        let cloud = InMemory::for_contract();
        Backed { provider: cloud.clone(), cloud, guard: () }
    }

    crate::contract_tests!(start());

    #[tokio::test]
    async fn a_lost_reply_takes_effect_and_a_lost_request_does_not() {
        let cloud = InMemory::new([group("a", 0, 9)]);
        for (fault, count) in [(Fault::LosesReplies, 1), (Fault::Refuses(ErrorKind::Unknown), 2)] {
            cloud.set_fault("a", Some(fault));
            assert_eq!(cloud.increase("a", count).await.unwrap_err().kind, ErrorKind::Unknown);
        }
        assert_eq!((cloud.groups()[0].target, cloud.writes().len()), (1, 2));
    }

    #[tokio::test]
    async fn an_order_that_was_never_listed_can_be_cancelled() {
        let cloud = InMemory::new([Group { target: 1, ..group("a", 0, 9) }]);
        cloud.set_fault("a", Some(Fault::NeverLists));
        cloud.increase("a", 2).await.unwrap();
        cloud.cancel("a", 3).await.unwrap_err();
        cloud.cancel("a", 2).await.unwrap();
        assert_eq!((cloud.groups()[0].target, cloud.nodes().len()), (1, 1));
    }
}
