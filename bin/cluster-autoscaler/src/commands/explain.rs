use std::{collections::BTreeSet, str::FromStr};

use anyhow::anyhow;
use clap::Args;
use cluster::Client;
use manifests::Inventory;
use model::{Kind, ObjectKey, Pod, document::closest};
use report::{Explanation, HISTORY_KEY, History, Investigation, WorkloadKind};

use super::{
    Output, connect, print,
    world::{Sources, World},
};
use crate::{
    exit::Misuse,
    flags::{Flags, Given},
    running::Running,
};

#[derive(Args)]
pub struct Explain {
    /// pod/NAME, node/NAME, group/ID, headroom/NAME, or a workload such as deployment/NAME. A namespace may go before a name
    #[arg(value_name = "OBJECT", required = true, num_args = 1..=2)]
    words: Vec<String>,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    output: Output,
}

enum Subject {
    Pod(Named),
    Workload(WorkloadKind, Named),
    Node(String),
    Group(String),
    /// As in `headroom/NAME`.
    Reservation(String),
}

struct Named {
    namespace: Option<String>,
    name: String,
}

/// What the running autoscaler has written about the subject.
struct Recorded {
    explanation: Explanation,
    /// It has also recorded enough for a simulation to know what it knows.
    can_be_simulated: bool,
}

impl Explain {
    pub async fn run(self, given: &Given, flags: &Flags) -> anyhow::Result<()> {
        let mut subject: Subject = self.words.join("/").parse()?;
        if let Subject::Pod(named) | Subject::Workload(_, named) = &mut subject
            && named.namespace.is_none()
        {
            named.namespace.clone_from(&self.sources.workload_namespace);
        }
        let explanation = self.explain(&subject, given, flags).await?;
        Ok(print(&self.output.render(&explanation, Explanation::text))?)
    }

    /// Only the running autoscaler knows what waits for how long, and only a simulation what lies behind an obstacle.
    async fn explain(&self, subject: &Subject, given: &Given, flags: &Flags) -> anyhow::Result<Explanation> {
        let mut recorded = None;
        if !self.sources.has_files() && !self.sources.from_scratch {
            let client = connect(flags).await?;
            // Whoever may not read the ConfigMap can still simulate.
            let data = flags.status_config_map(&client).read().await.ok().flatten().unwrap_or_default();
            if let Subject::Node(name) = subject
                && let Some(gone) = data.get(HISTORY_KEY).and_then(|text| History::parse(text).explain_gone_node(name))
                && client.object(Kind::Node, "", name).await?.is_none()
            {
                return Ok(gone);
            }
            let asks_what_if = flags.cloud_provider.is_some()
                || flags.node_groups.is_some()
                || flags.scheduler_config_file.is_some()
                || given.changes_plans();
            if !asks_what_if {
                recorded = Running::from_data(&data).and_then(|running| subject.recorded(&running, &client));
            }
        }

        let load = async || self.sources.load(given, Inventory::default()).await?.with_readable_cloud();
        let Some(Recorded { explanation, can_be_simulated }) = recorded else {
            let world = load().await?;
            let explanation = subject.simulated(&world)?;
            for note in &world.notes {
                eprintln!("note: {note}");
            }
            return Ok(explanation);
        };
        if can_be_simulated
            && explanation.names_obstacle()
            && let Ok(simulated) = load().await.and_then(|world| subject.simulated(&world))
            && simulated.verdict == explanation.verdict
        {
            return Ok(simulated);
        }
        Ok(explanation)
    }
}

impl FromStr for Subject {
    type Err = Misuse;

    fn from_str(text: &str) -> Result<Self, Misuse> {
        let misuse = || {
            Misuse(format!(
                "cannot explain {text:?}: write pod/NAME, pod/NAMESPACE/NAME, node/NAME, group/ID, or in place of pod \
                 one of deployment, statefulset, daemonset, replicaset and job"
            ))
        };
        let (kind, rest) = text.split_once('/').filter(|(_, rest)| !rest.is_empty()).ok_or_else(misuse)?;
        let named = || match rest.split('/').collect::<Vec<_>>()[..] {
            [name] => Ok(Named { namespace: None, name: name.to_owned() }),
            [namespace, name] if !name.is_empty() => {
                Ok(Named { namespace: Some(namespace.to_owned()), name: name.to_owned() })
            }
            _ => Err(misuse()),
        };
        let owned_by = |kind| Ok(Self::Workload(WorkloadKind::Owner(kind), named()?));
        // kubectl writes `deployment.apps/web`.
        match kind.to_lowercase().split('.').next().unwrap_or_default() {
            "pod" | "pods" | "po" => Ok(Self::Pod(named()?)),
            "node" | "nodes" | "no" if !rest.contains('/') => Ok(Self::Node(rest.to_owned())),
            "group" | "groups" => Ok(Self::Group(rest.to_owned())),
            "deployment" | "deployments" | "deploy" => Ok(Self::Workload(WorkloadKind::Deployment, named()?)),
            "statefulset" | "statefulsets" | "sts" => owned_by(Kind::StatefulSet),
            "daemonset" | "daemonsets" | "ds" => owned_by(Kind::DaemonSet),
            "replicaset" | "replicasets" | "rs" => owned_by(Kind::ReplicaSet),
            "job" | "jobs" => owned_by(Kind::Job),
            "headroom" if !rest.contains('/') => Ok(Self::Reservation(format!("headroom/{rest}"))),
            kind @ ("capacitybuffer" | "provisioningrequest") if named()?.namespace.is_some() => {
                Ok(Self::Reservation(format!("{kind}/{rest}")))
            }
            _ => Err(misuse()),
        }
    }
}

impl Subject {
    fn recorded(&self, running: &Running, client: &Client) -> Option<Recorded> {
        let explanation = match self {
            Self::Pod(named) => report::recorded_pod(&running.reasons, &named.key(client.default_namespace())),
            Self::Node(name) => report::recorded_node(&running.reasons, name),
            Self::Reservation(subject) => report::recorded_reservation(&running.reasons, subject),
            Self::Workload(..) | Self::Group(_) => None,
        }?;
        Some(Recorded { explanation, can_be_simulated: running.cloud.is_some() && running.settings.is_some() })
    }

    fn simulated(&self, world: &World) -> anyhow::Result<Explanation> {
        let investigation = Investigation::new(&world.scenario);
        let snapshot = &world.scenario.snapshot;
        match self {
            Self::Pod(named) => {
                let known = snapshot.cluster.pods().map(Pod::key).collect();
                named.explain("pod", &world.namespace, &known, |key| investigation.pod(key))
            }
            Self::Workload(kind, named) => {
                let known = snapshot.cluster.pods().filter_map(|pod| kind.of(pod)).collect();
                let explained =
                    named.explain(&kind.name(), &world.namespace, &known, |key| investigation.workload(*kind, key));
                explained.map_err(|error| error.context("no pod belongs to that workload"))
            }
            Self::Node(name) => investigation
                .node(name)
                .ok_or_else(|| not_found("node", name, closest(name, snapshot.cluster.nodes.keys().map(|it| &**it)))),
            Self::Group(id) => investigation
                .group(id)
                .ok_or_else(|| not_found("group", id, closest(id, snapshot.cloud.groups.iter().map(|it| &*it.id)))),
            Self::Reservation(subject) => investigation
                .reservation(subject)
                .ok_or_else(|| anyhow!("{subject} does not exist, or asks for no room")),
        }
    }
}

impl Named {
    fn key(&self, default_namespace: &str) -> ObjectKey {
        ObjectKey::new(self.namespace.as_deref().unwrap_or(default_namespace), self.name.as_str())
    }

    /// If no namespace is given, the only one of the `known` objects with this name will do as well.
    fn explain(
        &self,
        kind: &str,
        default_namespace: &str,
        known: &BTreeSet<ObjectKey>,
        explain: impl Fn(&ObjectKey) -> Option<Explanation>,
    ) -> anyhow::Result<Explanation> {
        let key = self.key(default_namespace);
        let namesakes: Vec<&ObjectKey> = known.iter().filter(|known| *known.name == self.name).collect();
        let elsewhere = || match (&self.namespace, &namesakes[..]) {
            (None, [only]) => explain(only),
            _ => None,
        };
        explain(&key).or_else(elsewhere).ok_or_else(|| {
            let alike = closest(&self.name, known.iter().map(|known| &*known.name));
            let alike = known.iter().find(|known| Some(&*known.name) == alike).map(ToString::to_string);
            not_found(kind, &key.to_string(), alike.as_deref())
        })
    }
}

pub(super) fn not_found(kind: &str, name: &str, alike: Option<&str>) -> anyhow::Error {
    let suggestion = alike.map(|alike| format!("; did you mean {kind}/{alike}?")).unwrap_or_default();
    anyhow!("there is no {kind} {name}{suggestion}")
}
