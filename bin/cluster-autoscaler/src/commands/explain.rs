use std::{str::FromStr, time::Duration};

use anyhow::anyhow;
use clap::Args;
use manifests::Inventory;
use model::{Cluster, Kind, ObjectKey, document::closest};
use report::Explanation;

use super::{
    Output, connect, print,
    world::{Sources, World},
};
use crate::{
    exit::Misuse,
    flags::{Flags, Given},
};

#[derive(Args)]
pub struct Explain {
    /// pod/NAME, pod/NAMESPACE/NAME, node/NAME or headroom/NAME
    #[arg(value_name = "OBJECT", required = true, num_args = 1..=2)]
    words: Vec<String>,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    output: Output,
}

enum Subject {
    Pod {
        namespace: Option<String>,
        name: String,
    },
    Node(String),
    /// As in `headroom/NAME`.
    Reservation(String),
}

impl Explain {
    pub async fn run(self, given: &Given, flags: &Flags) -> anyhow::Result<()> {
        let mut subject: Subject = self.words.join("/").parse()?;
        if let Subject::Pod { namespace: namespace @ None, .. } = &mut subject {
            namespace.clone_from(&self.sources.workload_namespace);
        }
        let asks_what_if = self.sources.has_files() || flags.cloud_provider.is_some() || flags.node_groups.is_some();
        let recorded = if asks_what_if { None } else { subject.recorded(flags).await? };
        let explanation = match recorded {
            Some(explanation) => explanation,
            None => {
                let world = self.sources.load(given, Inventory::default()).await?.with_readable_cloud()?;
                let explanation = subject.simulated(&world)?;
                world.notes.iter().for_each(|note| eprintln!("note: {note}"));
                explanation
            }
        };
        Ok(print(&self.output.render(&explanation, Explanation::text))?)
    }
}

impl FromStr for Subject {
    type Err = Misuse;

    fn from_str(text: &str) -> Result<Self, Misuse> {
        let (kind, rest) = text.split_once('/').unwrap_or((text, ""));
        match (&*kind.to_lowercase(), &rest.split('/').map(str::to_owned).collect::<Vec<_>>()[..]) {
            (_, [.., name]) if name.is_empty() => None,
            ("pod" | "pods" | "po", [name]) => Some(Self::Pod { namespace: None, name: name.clone() }),
            ("pod" | "pods" | "po", [namespace, name]) => {
                Some(Self::Pod { namespace: Some(namespace.clone()), name: name.clone() })
            }
            ("node" | "nodes" | "no", [name]) => Some(Self::Node(name.clone())),
            (kind @ "headroom", [_]) | (kind @ ("capacitybuffer" | "provisioningrequest"), [_, _]) => {
                Some(Self::Reservation(format!("{kind}/{rest}")))
            }
            _ => None,
        }
        .ok_or_else(|| Misuse(format!("cannot explain {text:?}: write pod/NAME, pod/NAMESPACE/NAME or node/NAME")))
    }
}

impl Subject {
    /// What the running autoscaler has written about it. It knows the real groups, orders and timers.
    async fn recorded(&self, flags: &Flags) -> anyhow::Result<Option<Explanation>> {
        let client = connect(flags).await?;
        let object = client.object(Kind::ConfigMap, &flags.namespace, &flags.status_config_map_name).await;
        let Some(object) = object.ok().flatten().filter(is_fresh) else { return Ok(None) };
        let reasons = object["data"][report::REASONS_KEY].as_str().unwrap_or_default();
        Ok(match self {
            Self::Pod { namespace, name } => {
                let namespace = namespace.as_deref().unwrap_or(client.default_namespace());
                report::recorded_pod(reasons, &ObjectKey::new(namespace, name.as_str()))
            }
            Self::Node(name) => report::recorded_node(reasons, name),
            Self::Reservation(subject) => report::recorded_reservation(reasons, subject),
        })
    }

    fn simulated(&self, world: &World) -> anyhow::Result<Explanation> {
        let (plan, cluster) = (world.plan(), &world.snapshot.cluster);
        match self {
            Self::Pod { namespace, name } => {
                let key = ObjectKey::new(namespace.as_deref().unwrap_or(&world.namespace), name.as_str());
                let elsewhere = || if namespace.is_none() { only_pod_named(cluster, name) } else { None };
                let explain = |key: &ObjectKey| report::explain_pod(&plan, &world.snapshot, key);
                explain(&key).or_else(|| explain(&elsewhere()?)).ok_or_else(|| {
                    let alike = closest(name, cluster.pods().map(|pod| &*pod.name));
                    let alike = cluster.pods().find(|pod| Some(&*pod.name) == alike).map(|pod| pod.key().to_string());
                    not_found("pod", &key.to_string(), alike.as_deref())
                })
            }
            Self::Reservation(subject) => report::explain_reservation(&plan, subject)
                .ok_or_else(|| anyhow!("{subject} does not exist, or asks for no room")),
            Self::Node(name) => report::explain_node(&plan, &world.snapshot, name)
                .ok_or_else(|| not_found("node", name, closest(name, cluster.nodes.keys().map(|name| &**name)))),
        }
    }
}

/// The ConfigMap outlives its autoscaler, whose last reasons must not pass for present ones.
fn is_fresh(config_map: &serde_json::Value) -> bool {
    const LIMIT: Duration = Duration::from_secs(10 * 60);
    let state = config_map["data"][report::STATE_KEY].as_str().unwrap_or_default();
    planner::Memory::parse(state).is_ok_and(|(_, saved_at)| crate::now().since(saved_at) < LIMIT)
}

fn only_pod_named(cluster: &Cluster, name: &str) -> Option<ObjectKey> {
    let mut pods = cluster.pods().filter(|pod| &*pod.name == name);
    match (pods.next(), pods.next()) {
        (Some(only), None) => Some(only.key()),
        _ => None,
    }
}

fn not_found(kind: &str, name: &str, alike: Option<&str>) -> anyhow::Error {
    let suggestion = alike.map(|alike| format!("; did you mean {kind}/{alike}?")).unwrap_or_default();
    anyhow!("there is no {kind} {name}{suggestion}")
}
