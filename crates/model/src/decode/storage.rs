//! Volumes of pods, and the storage kinds.

use std::sync::Arc;

use super::{
    Body, Wire,
    meta::{Meta, labels, names, non_empty, wire},
    requests::{Quantities, Requirements},
    rules::{WireNodeSelector, WireSelector},
};
use crate::*;

/// In-tree plugins whose volumes count against a CSI driver's attach limit, each with that driver.
type Migration = (&'static str, &'static str);
const EBS: Migration = ("kubernetes.io/aws-ebs", "ebs.csi.aws.com");
const GCE: Migration = ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io");
const AZURE: Migration = ("kubernetes.io/azure-disk", "disk.csi.azure.com");
const CINDER: Migration = ("kubernetes.io/cinder", "cinder.csi.openstack.org");
const PORTWORX: Migration = ("kubernetes.io/portworx-volume", "pxd.portworx.com");

wire! {
    struct PodVolume {
        name: String,
        persistent_volume_claim: Option<ClaimSource>,
        ephemeral: Option<Present>,
        host_path: Option<Present>,
        empty_dir: Option<EmptyDir>,
        aws_elastic_block_store: Option<DiskSource>,
        gce_persistent_disk: Option<DiskSource>,
        azure_disk: Option<DiskSource>,
        cinder: Option<DiskSource>,
        portworx_volume: Option<DiskSource>,
        iscsi: Option<DiskSource>,
        rbd: Option<CephSource>,
    }
    struct Present {}
    struct ClaimSource {
        claim_name: String,
    }
    struct EmptyDir {
        medium: String,
    }
    struct DiskSource {
        #[serde(rename = "volumeID", alias = "pdName", alias = "diskURI", alias = "iqn")]
        id: String,
        read_only: bool,
    }
    struct CephSource {
        monitors: Vec<String>,
        pool: Option<String>,
        image: String,
        read_only: bool,
    }
    struct WireClaim {
        metadata: Meta,
        spec: StorageSpec,
        status: Phase,
    }
    struct WireVolume {
        metadata: Meta,
        spec: StorageSpec,
        status: Phase,
    }
    struct StorageSpec {
        storage_class_name: String,
        volume_attributes_class_name: String,
        access_modes: Vec<String>,
        volume_mode: String,
        // Of a claim.
        volume_name: Option<String>,
        resources: Requirements,
        selector: Option<WireSelector>,
        // Of a volume.
        capacity: Quantities,
        claim_ref: Option<Meta>,
        node_affinity: VolumeAffinity,
        csi: Option<CsiSource>,
        aws_elastic_block_store: Option<DiskSource>,
        gce_persistent_disk: Option<DiskSource>,
        azure_disk: Option<DiskSource>,
        cinder: Option<DiskSource>,
        portworx_volume: Option<DiskSource>,
    }
    struct Phase {
        phase: Option<String>,
    }
    struct VolumeAffinity {
        required: Option<WireNodeSelector>,
    }
    struct CsiSource {
        driver: String,
        volume_handle: String,
    }
    struct WireStorageClass {
        metadata: Meta,
        provisioner: String,
        volume_binding_mode: String,
        allowed_topologies: Vec<TopologyTerm>,
    }
    struct TopologyTerm {
        match_label_expressions: Vec<TopologyRequirement>,
    }
    struct TopologyRequirement {
        key: String,
        values: Vec<String>,
    }
    struct WireCsiNode {
        metadata: Meta,
        spec: CsiNodeSpec,
    }
    struct CsiNodeSpec {
        drivers: Vec<NodeDriver>,
    }
    struct NodeDriver {
        name: String,
        allocatable: AttachLimit,
    }
    struct AttachLimit {
        count: Option<u32>,
    }
    struct WireCsiDriver {
        metadata: Meta,
        spec: CsiDriverSpec,
    }
    struct CsiDriverSpec {
        storage_capacity: bool,
        prevent_pod_scheduling_if_missing: Option<bool>,
    }
    struct WireCapacity {
        metadata: Meta,
        storage_class_name: String,
        node_topology: Option<WireSelector>,
        capacity: Option<Quantity>,
        maximum_volume_size: Option<Quantity>,
    }
    struct WireAttachment {
        metadata: Meta,
        spec: AttachmentSpec,
    }
    struct AttachmentSpec {
        attacher: String,
        node_name: String,
        source: AttachmentSource,
    }
    struct AttachmentSource {
        persistent_volume_name: Option<String>,
    }
}

fn migrated_disk(sources: [&Option<DiskSource>; 5]) -> Option<Disk> {
    [EBS, GCE, AZURE, CINDER, PORTWORX].into_iter().zip(sources).find_map(|((_, driver), source)| {
        Some(Disk { driver: driver.into(), handle: source.as_ref()?.id.as_str().into(), in_tree: true })
    })
}

impl PodVolume {
    pub(super) fn is_local(&self) -> bool {
        self.host_path.is_some() || self.empty_dir.as_ref().is_some_and(|dir| dir.medium != "Memory")
    }

    pub(super) fn claim(&self, pod: &str, uid: &Name) -> Option<ClaimUse> {
        if self.ephemeral.is_some() {
            return Some(ClaimUse { claim: format!("{pod}-{}", self.name).into(), owner: Some(uid.clone()) });
        }
        Some(ClaimUse { claim: self.persistent_volume_claim.as_ref()?.claim_name.as_str().into(), owner: None })
    }

    pub(super) fn inline_disk(&self) -> Option<InlineDisk> {
        let Self { aws_elastic_block_store: ebs, gce_persistent_disk: gce, iscsi, rbd, .. } = self;
        let attaches_as = migrated_disk([ebs, gce, &self.azure_disk, &self.cinder, &self.portworx_volume]);
        let (identities, shareable) = match (ebs, gce, iscsi, rbd) {
            (Some(disk), ..) => (vec![format!("ebs {}", disk.id)], false),
            (_, Some(disk), ..) => (vec![format!("gce {}", disk.id)], disk.read_only),
            (_, _, Some(disk), _) => (vec![format!("iscsi {}", disk.id)], disk.read_only),
            (.., Some(ceph)) => {
                let pool = non_empty(&ceph.pool).unwrap_or("rbd");
                (
                    ceph.monitors.iter().map(|monitor| format!("rbd {monitor} {pool} {}", ceph.image)).collect(),
                    ceph.read_only,
                )
            }
            _ if attaches_as.is_some() => (Vec::new(), true),
            _ => return None,
        };
        Some(InlineDisk { identities: identities.into_iter().map(Name::from).collect(), shareable, attaches_as })
    }
}

impl StorageSpec {
    fn shape(&self, meta: &Meta, size: &Quantities, interner: &mut Interner) -> StorageShape {
        StorageShape {
            class: interner
                .name(meta.annotation("volume.beta.kubernetes.io/storage-class").unwrap_or(&self.storage_class_name)),
            bytes: size.get("storage").map_or(0, |quantity| quantity.units()),
            access_modes: names(&self.access_modes, interner),
            block: self.volume_mode == "Block",
            attributes_class: interner.name(&self.volume_attributes_class_name),
        }
    }
}

impl Wire for WireClaim {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, _: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        let Self { metadata, spec, status } = self;
        let volume = non_empty(&spec.volume_name).map(Name::from);
        Some(Body::Claim(Arc::new(Claim {
            uid: metadata.uid(),
            owner_uid: metadata.controller().map(|owner| owner.uid.as_str().into()),
            storage: spec.shape(&metadata, &spec.resources.requests, interner),
            bound: volume.is_some() && metadata.annotation("pv.kubernetes.io/bind-completed").is_some(),
            volume,
            lost: status.phase.as_deref() == Some("Lost"),
            deleting: metadata.deletion_timestamp.is_some(),
            selected_node: metadata.annotation("volume.kubernetes.io/selected-node").map(|node| interner.name(node)),
            selector: spec.selector.map(|wire| wire.selector(interner)).unwrap_or_default(),
        })))
    }
}

impl Wire for WireVolume {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, _: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        let Self { metadata, spec, status } = self;
        let text = |text: &Option<String>| Name::from(text.as_deref().unwrap_or_default());
        let in_tree = [
            &spec.aws_elastic_block_store,
            &spec.gce_persistent_disk,
            &spec.azure_disk,
            &spec.cinder,
            &spec.portworx_volume,
        ];
        let csi = spec.csi.as_ref();
        let csi = csi.map(|csi| Disk {
            driver: interner.name(&csi.driver),
            handle: csi.volume_handle.as_str().into(),
            in_tree: false,
        });
        Some(Body::Volume(Arc::new(Volume {
            labels: labels(&metadata.labels, interner),
            storage: spec.shape(&metadata, &spec.capacity, interner),
            node_terms: spec.node_affinity.required.as_ref().map(|selector| selector.terms(interner)),
            claim: spec.claim_ref.as_ref().map(|to| (ObjectKey::new(text(&to.namespace), text(&to.name)), to.uid())),
            // A manifest has no phase, and stands for a volume that will be available.
            available: matches!(status.phase.as_deref(), None | Some("Available")),
            deleting: metadata.deletion_timestamp.is_some(),
            disk: csi.or_else(|| migrated_disk(in_tree)),
        })))
    }
}

impl Wire for WireStorageClass {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, _: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        let migration = [EBS, GCE, AZURE, CINDER, PORTWORX].into_iter().find(|(plugin, _)| *plugin == self.provisioner);
        let mut requirement = |wire: &TopologyRequirement| Requirement {
            key: interner.name(&wire.key),
            operator: Operator::In,
            values: names(&wire.values, interner),
        };
        let terms = self.allowed_topologies.iter();
        Some(Body::StorageClass(StorageClass {
            topologies: terms
                .map(|term| Selector(term.match_label_expressions.iter().map(&mut requirement).collect()))
                .collect(),
            provisioner: self.provisioner.as_str().into(),
            driver: migration.map_or(self.provisioner.as_str(), |(_, driver)| driver).into(),
            waits_for_consumer: self.volume_binding_mode == "WaitForFirstConsumer",
        }))
    }
}

impl Wire for WireCsiNode {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, _: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        Some(Body::CsiNode(CsiNode {
            drivers: self
                .spec
                .drivers
                .iter()
                .map(|driver| (interner.name(&driver.name), driver.allocatable.count))
                .collect(),
        }))
    }
}

impl Wire for WireCsiDriver {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, _: &ObjectKey, _: &mut Interner) -> Option<Body> {
        Some(Body::CsiDriver(CsiDriver {
            reports_capacity: self.spec.storage_capacity,
            is_required_on_node: self.spec.prevent_pod_scheduling_if_missing == Some(true),
        }))
    }
}

impl Wire for WireCapacity {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, _: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        Some(Body::StorageCapacity(StorageCapacity {
            class: interner.name(&self.storage_class_name),
            topology: self.node_topology.map(|wire| wire.selector(interner)),
            largest_volume: self.maximum_volume_size.or(self.capacity).map(Quantity::units),
        }))
    }
}

impl Wire for WireAttachment {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_body(self, _: &ObjectKey, interner: &mut Interner) -> Option<Body> {
        Some(Body::Attachment(Attachment {
            node: interner.name(&self.spec.node_name),
            driver: interner.name(&self.spec.attacher),
            volume: self.spec.source.persistent_volume_name.map(Name::from),
        }))
    }
}
