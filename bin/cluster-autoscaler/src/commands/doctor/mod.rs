//! `doctor`: checks what the controller would need, in the order in which it would need it.

mod devices;
mod findings;
mod groups;

use std::process::ExitCode;

use clap::Args;
use cluster::Client;
use manifests::Inventory;
use model::Cluster;
use planner::Memory;

use self::findings::Findings;
use super::{
    Output, connect, print,
    world::{observed, read_cloud, read_cluster},
};
use crate::{
    exit,
    flags::{Flags, Given},
    permissions::{Identity, Need, needs},
    providers,
};

#[derive(Args)]
pub struct Doctor {
    /// Check the permissions of this ServiceAccount in --namespace, in place of your own
    #[arg(long, value_name = "name")]
    service_account: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Doctor {
    pub async fn run(self, given: &Given, flags: &Flags) -> anyhow::Result<ExitCode> {
        let config = flags.whole_config()?;
        flags.controller_settings()?;
        flags.lease_options()?;
        flags.grpc_expander()?;
        let scheduler = flags.scheduler_config()?;
        let mut findings = Findings::default();
        for warning in flags.warnings(given) {
            findings.warn(warning, "Remove it from the flags.");
        }

        for warning in scheduler.warnings {
            findings.warn(warning, "Expect pods that stay pending although a node seems to fit them, or the reverse.");
        }

        let client = reach_cluster(flags, &mut findings).await;
        let cluster = match &client {
            Some(client) => list_cluster(client, flags, &mut findings).await,
            None => None,
        };
        let cloud = reach_cloud(flags, &cluster.clone().unwrap_or_default(), &mut findings).await;
        if let Some(client) = &client {
            let mut needs = needs(flags, cloud.as_ref().is_some_and(|cloud| cloud.leaves_nodes_behind));
            needs.extend(cluster.iter().flat_map(|cluster| devices::needs(flags, cluster)));
            self.check_permissions(client, flags, &needs, &mut findings).await;
            check_definitions(client, flags, &mut findings).await;
        }
        if let Some(cluster) = &cluster {
            devices::check(flags, cluster, &mut findings);
        }
        if let (Some(cluster), Some(cloud)) = (cluster, cloud) {
            let now = crate::now();
            let snapshot = observed(Cluster { schedulers: scheduler.profiles, ..cluster }, cloud, now);
            let plan = planner::plan(&snapshot, &mut Memory::default(), &config, now);
            groups::check(&plan, &snapshot, &config, &mut findings);
        }

        print(&self.output.render(&findings, Findings::text))?;
        Ok(if findings.has_faults() { exit::UNHEALTHY.into() } else { ExitCode::SUCCESS })
    }

    async fn check_permissions(&self, client: &Client, flags: &Flags, needs: &[Need<'_>], findings: &mut Findings) {
        let namespace = &flags.namespace;
        let (identity, who) = match &self.service_account {
            Some(name) => (Identity::ServiceAccount { namespace, name }, format!("ServiceAccount {namespace}/{name}")),
            None => (Identity::Own, "This user".to_owned()),
        };
        let mut complete = true;
        for need in needs {
            let verbs = match identity.lacks(client, need).await {
                Ok(verbs) if verbs.is_empty() => continue,
                Ok(verbs) => verbs,
                Err(error) => {
                    let fix = "Use credentials that may create SubjectAccessReviews, or the autoscaler's own.";
                    return findings.fail(format!("Permissions cannot be checked: {error}"), fix);
                }
            };
            complete = false;
            if need.optional.is_some() {
                findings.warn(need.complaint(&who, &verbs), need.fix(&verbs));
            } else {
                findings.fail(need.complaint(&who, &verbs), need.fix(&verbs));
            }
        }
        if complete {
            findings.pass(format!("{who} has every permission that the controller needs."));
        }
    }
}

async fn reach_cluster(flags: &Flags, findings: &mut Findings) -> Option<Client> {
    let reached = async {
        let client = connect(flags).await?;
        let version = client.get("/version").await?.unwrap_or_default();
        anyhow::Ok((version["gitVersion"].as_str().unwrap_or("of an unknown version").to_owned(), client))
    };
    let fix = "Check the server's address and the credentials that --kubeconfig and --context select.";
    let (version, client) = findings.require(reached.await, fix)?;
    findings.pass(format!("{} answers, and is Kubernetes {version}.", client.server()));
    Some(client)
}

async fn check_definitions(client: &Client, flags: &Flags, findings: &mut Findings) {
    for kind in flags.answered_kinds() {
        let name = format!("{}.{}", kind.plural(), kind.group());
        match client.serves(kind).await {
            Ok(true) => findings.pass(format!("The cluster serves {name}.")),
            Ok(false) => findings.warn(
                format!("The cluster does not serve {name}, so the flag for them does nothing."),
                "Install their CRD, from cluster-autoscaler/apis/config/crd in kubernetes/autoscaler.",
            ),
            Err(error) => findings.warn(format!("Cannot tell whether {name} are served: {error}"), "Try again."),
        }
    }
}

async fn list_cluster(client: &Client, flags: &Flags, findings: &mut Findings) -> Option<Cluster> {
    let mut inventory = Inventory::default();
    let listed = read_cluster(client, flags, &mut inventory).await.map_err(anyhow::Error::from);
    findings.require(listed, "Run `doctor` with credentials that may list the cluster's objects.")?;
    for flaw in inventory.flaws() {
        findings.warn(flaw, "Correct that field. Until then, the nodes that the object might protect stay.");
    }
    Some(inventory.cluster)
}

async fn reach_cloud(flags: &Flags, cluster: &Cluster, findings: &mut Findings) -> Option<model::Cloud> {
    let fix = "Check --cloud-config and the provider's variables against its page in docs/providers.";
    let Some(provider) = findings.require(providers::connect(flags).await, fix)? else {
        findings.warn("The node groups are not checked.", "Give --cloud-provider and the controller's other flags.");
        return None;
    };
    let cloud = findings.require(read_cloud(provider.clone(), cluster).await, fix)?;
    match cloud.groups.len() {
        0 => findings.fail("The provider has no node groups.", "Check --nodes and --node-group-auto-discovery."),
        count => findings.pass(format!("The provider answers. Node groups: {count}.")),
    }
    for advice in provider::with_deadlines(provider, |_, _, _| {}).advice().await {
        findings.warn(advice.problem, advice.fix);
    }
    Some(cloud)
}
