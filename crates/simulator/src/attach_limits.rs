//! Whether a node has the CSI drivers for a pod's volumes, and how many those can attach.

use std::collections::BTreeSet;

use foldhash::HashMap;
use model::{Cluster, Disk, Name, ObjectKey, PodClass};

use crate::{
    NodeId, Refusal, Simulator,
    profile::Profile,
    volumes::{ClaimKey, Needs},
};

/// A volume by its driver, and its handle or else the namespace and name of the claim that will get it.
type Attached<'a> = (&'a Name, &'a str, &'a str);

/// What VolumeAttachments say is attached to each node.
pub(crate) type Attachments<'a> = HashMap<&'a str, BTreeSet<Attached<'a>>>;

fn attachments(cluster: &Cluster) -> Attachments<'_> {
    let mut by_node = Attachments::default();
    for attachment in cluster.attachments.values() {
        let disk = attachment.volume.as_ref().and_then(|volume| cluster.volumes.get(volume)?.disk.as_ref());
        if let Some(disk) = disk.filter(|disk| !disk.in_tree) {
            by_node.entry(&attachment.node).or_default().insert((&attachment.driver, "", &disk.handle));
        }
    }
    by_node
}

impl<'a> Simulator<'a> {
    /// `needs` are given for the pod that seeks a node, which may leave a volume behind.
    fn disks(&self, class: &'a PodClass, needs: Option<&Needs<'a>>) -> impl Iterator<Item = Attached<'a>> {
        let cluster = self.cluster;
        let of_disk = |disk: &'a Disk| (&disk.driver, "", &*disk.handle);
        let claimed = class.claims.iter().filter_map(move |used| {
            let claim = cluster.claims.get(&ObjectKey::new(class.namespace.clone(), used.claim.clone()))?;
            let key = ClaimKey { namespace: &class.namespace, name: &used.claim };
            let volume = if self.volumes.is_assumed(key) || needs.is_some_and(|needs| needs.waits_for(key)) {
                self.volumes.assumed_volume(key)
            } else {
                claim.volume.as_ref().and_then(|volume| cluster.volumes.get(volume)).map(|volume| &**volume)
            };
            match volume {
                Some(volume) => volume.disk.as_ref().map(of_disk),
                None => {
                    Some((&cluster.storage_classes.get(&claim.storage.class)?.driver, &*class.namespace, &*used.claim))
                }
            }
        });
        claimed.chain(class.disks.iter().filter_map(move |disk| disk.attaches_as.as_ref().map(of_disk)))
    }

    pub(crate) fn attach_refusal(&self, profile: &Profile<'a>, needs: &Needs<'a>, node: NodeId) -> Option<Refusal> {
        self.missing_driver(profile, needs, node).or_else(|| self.exceeded_limit(profile, needs, node))
    }

    /// A node that is planned, or too new for its drivers to have registered, is taken to get them.
    fn missing_driver(&self, profile: &Profile<'a>, needs: &Needs<'a>, node: NodeId) -> Option<Refusal> {
        let (node, drivers) = (&self.nodes[node.0], &self.cluster.csi_drivers);
        if !needs.may_need_driver || node.shape.is_some() || node.awaits_storage {
            return None;
        }
        let is_missing = |driver: &&Name| {
            drivers.get(*driver).is_some_and(|driver| driver.is_required_on_node)
                && node.csi.is_none_or(|csi| csi.drivers.iter().all(|(listed, _)| listed != *driver))
        };
        let driver = self.disks(profile.class, Some(needs)).map(|(driver, ..)| driver).find(is_missing)?;
        Some(Refusal::CsiDriverMissing { driver: driver.clone() })
    }

    fn exceeded_limit(&self, profile: &Profile<'a>, needs: &Needs<'a>, node: NodeId) -> Option<Refusal> {
        let csi = self.nodes[node.0].csi.filter(|csi| csi.drivers.iter().any(|(_, limit)| limit.is_some()))?;
        let wanted: BTreeSet<Attached> = self.disks(profile.class, Some(needs)).collect();
        wanted.first()?;
        let of_pods: BTreeSet<Attached> =
            self.neighbours(profile, node).flat_map(|other| self.disks(other, None)).collect();
        let by_node = self.volumes.attachments.get_or_init(|| attachments(self.cluster));
        let lingering = by_node.get(self.nodes[node.0].name()).into_iter().flat_map(|all| all.difference(&of_pods));
        csi.drivers.iter().find_map(|(driver, limit)| {
            let limit = (*limit)?;
            let of_driver = |disk: &&Attached| disk.0 == driver;
            let new = wanted.difference(&of_pods).filter(of_driver).count();
            let present = of_pods.iter().chain(lingering.clone()).filter(of_driver).count();
            (new > 0 && present + new > limit as usize).then(|| Refusal::AttachLimit { driver: driver.clone(), limit })
        })
    }
}
