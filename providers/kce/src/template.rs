//! What a new node of a group looks like.
//!
//! It rests on the published `kec` actions. The `kce` actions, which may no longer be served, add the project and
//! the taints.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use model::{
    Labels, Resources, Taint, Template,
    well_known::{ARCH, CPU, EPHEMERAL_STORAGE, HOSTNAME, MEMORY, NVIDIA_GPU, OS, PODS, REGION, ZONE},
};
use parking_lot::Mutex;
use provider::{
    Error, Result,
    support::{Cache, Warnings},
};
use scaling_group::{OPTIONAL_READ_LIMIT, Record, within};

use crate::{
    client::{Call, Client, is_refusal},
    config::{Config, GroupConfig},
};

const GIB: i64 = 1 << 30;
/// The kubelet's default eviction threshold; kubeadm reserves nothing else.
const EVICTION_MEMORY: i64 = 100 << 20;
/// In this many refreshes in a row, a failure to read taints is no longer a passing one.
const LASTING_FAILURES: u32 = 3;
/// Short enough for a lookup that hangs to be counted as failed.
const TAINTS_LIMIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Catalog {
    infos: Cache<Record>,
    configurations: Cache<Record>,
    taints: Cache<Record>,
    /// By group: in how many refreshes in a row its taints could not be read.
    taint_failures: Mutex<BTreeMap<String, u32>>,
    warnings: Warnings,
}

impl Catalog {
    /// The projects to search for the group's machines and launch configuration.
    pub async fn projects(&self, client: &Client, config: &Config, group: &GroupConfig) -> BTreeSet<String> {
        let own = self.info(client, group).await.and_then(|info| info.text("ProjectId"));
        config.projects.iter().cloned().chain(own).collect()
    }

    pub async fn template(
        &self,
        client: &Client,
        group: &GroupConfig,
        projects: &BTreeSet<String>,
        status: &Record,
    ) -> Result<Template> {
        let launch = match self.configuration(client, status, projects).await {
            Ok(launch) => launch,
            Err(error) => self.info(client, group).await.ok_or(error)?,
        };
        let amount = |field| launch.count(field).map(|amount| i64::from(amount.min(100_000)));
        let (cores, memory) = (amount("Cpu")?, amount("Mem")? * GIB);
        let (gpus, disk) = (amount("Gpu").unwrap_or(0), amount("SystemDiskSize").unwrap_or(0) * GIB);
        if cores == 0 || memory == 0 {
            return Err(Error::other("the launch configuration gives no CPU or no memory"));
        }
        let offer = |memory, disk| {
            Resources::from_iter([
                (CPU, cores * 1000),
                (MEMORY, memory),
                (EPHEMERAL_STORAGE, disk),
                (NVIDIA_GPU, gpus),
                (PODS, 110),
            ])
        };
        // The kernel keeps about a twentieth of the memory, and the kubelet a tenth of the disk.
        let allocatable = offer(memory - memory / 20 - EVICTION_MEMORY, disk - disk / 10);

        // A kubelet sets these by itself. No cloud controller adds a zone or an instance type here.
        let platform =
            [(OS, "linux"), (ARCH, "amd64"), ("beta.kubernetes.io/os", "linux"), ("beta.kubernetes.io/arch", "amd64")];
        let mut labels = Labels::from_iter(platform);
        labels.overlay(&group.labels);
        let taints = self.taints(client, group).await?;
        Ok(Template { labels, taints, capacity: offer(memory, disk), allocatable, ..Template::default() })
    }

    async fn info(&self, client: &Client, group: &GroupConfig) -> Option<Record> {
        let call = Call::new("DescribeAutoScalerInfo").with("AutoScalerGroupId", &group.id);
        let reply = within(OPTIONAL_READ_LIMIT, self.infos.get(&group.id, client.read(call))).await.ok()?;
        reply.children("ScalingConfigurationSet").into_iter().next()
    }

    async fn configuration(&self, client: &Client, status: &Record, projects: &BTreeSet<String>) -> Result<Record> {
        let id = status.required("ScalingConfigurationId")?;
        let call = Call::new("DescribeScalingConfiguration").with_list("ScalingConfigurationId", [&id]);
        let (key, call) = (format!("{id} {projects:?}"), call.with_list("ProjectId", projects));
        let rows = self.configurations.get(&key, client.read(call)).await?.children("ScalingConfigurationSet");
        rows.into_iter().find(|row| row.is("ScalingConfigurationId", &id)).ok_or_else(|| {
            Error::other(format!(
                "the launch configuration {id} is not in projects {projects:?}: set KSYUN_PROJECT_IDS"
            ))
        })
    }

    /// A passing failure is an error: taking it for "no taints" would buy nodes for pods that cannot use them.
    /// A lasting one counts as a refusal, since that may be how an action that is no longer served answers.
    async fn taints(&self, client: &Client, group: &GroupConfig) -> Result<Vec<Taint>> {
        let call = Call::new("DescribeAutoScalerTaint").with("AutoScalerGroupId", &group.id);
        let reply = within(TAINTS_LIMIT, self.taints.get(&group.id, client.read(call))).await;
        let mut failures = self.taint_failures.lock();
        let failures = failures.entry(group.id.clone()).or_default();
        *failures = if reply.is_ok() { 0 } else { failures.saturating_add(1) };
        let list = match reply {
            Err(error) if is_refusal(&error) || *failures >= LASTING_FAILURES => {
                self.warnings.warn(&group.id, "the cloud does not tell its taints; give any in --node-groups", error);
                None
            }
            reply => reply?.text("ReturnMessage"),
        };
        let items = list.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|item| !item.is_empty());
        let parse = |item: &str| {
            item.parse().inspect_err(|cause| self.warnings.warn(&group.id, "ignoring a taint", cause)).ok()
        };
        Ok(items.filter_map(parse).collect())
    }
}

/// The labels that a kubelet may not give its own Node, such as `node-role.kubernetes.io/worker`.
pub fn restricted_labels(labels: &Labels) -> Labels {
    let mut restricted = labels.clone();
    restricted.retain(|key, _| {
        let domain = format!(".{}", key.split_once('/').map_or("", |(domain, _)| domain));
        let under = |parents: &[&str]| parents.iter().any(|parent| domain.ends_with(parent));
        under(&[".kubernetes.io", ".k8s.io"])
            && !under(&[".kubelet.kubernetes.io", ".node.kubernetes.io", ".beta.kubernetes.io"])
            && ![HOSTNAME, OS, ARCH, ZONE, REGION].contains(&key)
    });
    restricted
}
