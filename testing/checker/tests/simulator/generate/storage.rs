//! Claims, volumes, and what CSI drivers report.

use std::collections::BTreeMap;

use model::well_known::*;
use serde_json::{Value, json};
use testbed::objects::{cluster_wide, merged, namespaced};

use super::{Generator, PROBE, Theme, ZONES, is_at_least, tidy};

const STORAGE: &str = "storage.k8s.io/v1";
const PLAIN: &str = "plain.csi.example.com";
/// It reports its capacity.
const TRACKED: &str = "tracked.csi.example.com";
const EBS: &str = "ebs.csi.aws.com";
const EBS_PLUGIN: &str = "kubernetes.io/aws-ebs";
const SIZES: [&str; 3] = ["1Gi", "2Gi", "3Gi"];
/// Of each of the two kinds.
const CLAIMS: usize = 10;

impl Generator {
    fn has_claims(&self) -> bool {
        self.has(Theme::BoundClaims) || self.has(Theme::WaitingClaims) || self.has(Theme::AttachLimits)
    }

    pub(super) fn add_storage(&mut self) {
        if !self.has_claims() {
            return;
        }
        self.add_classes();
        for number in 0..CLAIMS {
            self.add_bound_claim(number);
            self.add_waiting_claim(&format!("waiting-{number}"), Value::Null);
        }
        if self.has(Theme::WaitingClaims) {
            (0..8).for_each(|number| self.add_free_volume(&format!("free-{number}")));
            (0..4).for_each(|number| self.add_capacity(&format!("capacity-{number}")));
        }
        if self.has(Theme::AttachLimits) {
            (0..self.nodes).for_each(|number| self.add_attach_limits(&format!("n{number}")));
        }
    }

    pub(super) fn volumes(&mut self, pod: &str) -> Vec<Value> {
        let mut sources = Vec::new();
        if self.themed(Theme::Disks, 85) || self.themed(Theme::AttachLimits, 20) {
            sources.push(self.inline_disk());
        }
        for (theme, kind) in [(Theme::BoundClaims, "bound"), (Theme::WaitingClaims, "waiting")] {
            if self.themed(theme, 90) || self.themed(Theme::AttachLimits, 55) {
                // One past the last claim does not exist.
                let last = CLAIMS - usize::from(self.chance(80));
                let claim = |g: &mut Self| json!({"persistentVolumeClaim": {"claimName": format!("{kind}-{}", g.rng.usize(..=last))}});
                sources.extend(self.several(2, claim));
            }
        }
        if self.has_claims() && self.chance(8) {
            if self.chance(85) {
                // A pod whose claim is another's never gets a node. If it had one, filters there would fail for all.
                let uid = if self.chance(85) || !pod.starts_with(PROBE) { pod } else { "an-earlier-pod" };
                let owner = json!([{"apiVersion": "v1", "kind": "Pod", "name": pod, "uid": uid, "controller": true}]);
                self.add_waiting_claim(&format!("{pod}-v{}", sources.len()), owner);
            }
            let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
            sources.push(json!({"ephemeral": {"volumeClaimTemplate": {"spec": spec}}}));
        }
        if self.themed(Theme::AttachLimits, 10) {
            sources.push(json!({"csi": {"driver": PLAIN}}));
        }
        sources.into_iter().enumerate().map(|(at, source)| merged(source, json!({"name": format!("v{at}")}))).collect()
    }

    fn inline_disk(&mut self) -> Value {
        let (id, read_only) = (self.pick(&["vol-1", "vol-1", "vol-2"]), self.chance(60));
        let (monitors, pool) = (self.some_of(&["m1:6789", "m2:6789"]), self.maybe(40, &["rbd", "other"]));
        let target = format!("iqn.2001-04.com.example:{id}");
        tidy(self.pick(&[
            json!({"awsElasticBlockStore": {"volumeID": id, "readOnly": read_only}}),
            json!({"gcePersistentDisk": {"pdName": id, "readOnly": read_only}}),
            json!({"iscsi": {"targetPortal": "portal:3260", "iqn": target, "lun": 0, "readOnly": read_only}}),
            json!({"rbd": {"monitors": monitors, "pool": pool, "image": id, "readOnly": read_only}}),
        ]))
    }

    fn add_classes(&mut self) {
        let provisioners = [
            ("plain", PLAIN),
            ("tracked", TRACKED),
            ("local", "kubernetes.io/no-provisioner"),
            ("in-tree", EBS_PLUGIN),
            ("immediate", PLAIN),
        ];
        for (name, provisioner) in provisioners {
            let in_zone = |zone| json!({"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]});
            let topologies: Value = self.some_of(&ZONES).into_iter().map(in_zone).collect();
            let fields = json!({
                "provisioner": provisioner,
                "volumeBindingMode": (name != "immediate").then_some("WaitForFirstConsumer"),
                "allowedTopologies": self.themed(Theme::WaitingClaims, 50).then_some(topologies),
            });
            self.objects.push(cluster_wide(STORAGE, "StorageClass", name, fields));
        }
        for (name, reports) in [(PLAIN, false), (TRACKED, self.has(Theme::WaitingClaims))] {
            let mut spec = json!({"storageCapacity": reports});
            // Of two drivers that a node lacks, the scheduler names either.
            if is_at_least(36) && name == PLAIN && self.themed(Theme::AttachLimits, 60) {
                spec["preventPodSchedulingIfMissing"] = true.into();
            }
            self.objects.push(cluster_wide(STORAGE, "CSIDriver", name, json!({"spec": spec})));
        }
    }

    fn add_bound_claim(&mut self, number: usize) {
        let (name, volume) = (format!("bound-{number}"), format!("volume-{number}"));
        let modes = [if self.chance(25) { "ReadWriteOncePod" } else { "ReadWriteOnce" }];
        let mut flaw = || self.themed(Theme::BoundClaims, 4);
        let (is_half_bound, is_lost, is_deleted, lacks_volume) = (flaw(), flaw(), flaw(), flaw());
        let fields = json!({
            "metadata": {
                "annotations": {"pv.kubernetes.io/bind-completed": (!is_half_bound).then_some("yes")},
                "deletionTimestamp": is_deleted.then_some("2100-01-01T00:00:00Z"),
                "finalizers": is_deleted.then_some(["example.com/hold"]),
            },
            "spec": {"volumeName": volume, "storageClassName": "plain", "accessModes": modes},
            "status": is_lost.then_some(json!({"phase": "Lost"})),
        });
        self.objects.push(claim(&name, fields));
        if lacks_volume {
            return;
        }
        let reserved = json!({"claimRef": {"namespace": "default", "name": name}, "accessModes": modes});
        let mut fields = json!({"spec": reserved});
        if self.chance(15) {
            fields["spec"]["awsElasticBlockStore"] = json!({"volumeID": format!("vol-{number}")});
        } else {
            // Two volumes may be the same disk.
            let handle = format!("disk-{}", number.max(1));
            fields["spec"]["csi"] = json!({"driver": self.pick(&[PLAIN, PLAIN, TRACKED]), "volumeHandle": handle});
            if self.themed(Theme::BoundClaims, 45) {
                fields["spec"]["nodeAffinity"] = self.volume_affinity();
            }
            if self.themed(Theme::BoundClaims, 50) {
                let (key, value) = (self.pick(&[ZONE, BETA_ZONE]), self.some_of(&ZONES).join("__"));
                let region = self.maybe(20, &["east", "east__west", "east____west"]);
                fields["metadata"]["labels"] = json!({key: value, self.pick(&[REGION, BETA_REGION]): region});
            }
        }
        self.objects.push(persistent_volume(&volume, fields));
    }

    fn volume_affinity(&mut self) -> Value {
        json!({"required": {"nodeSelectorTerms": self.several(2, Self::node_term)}})
    }

    /// What claims and volumes must agree in.
    fn shape(&mut self, classes: &[&str]) -> Value {
        let modes = [json!(["ReadWriteMany"]), json!(["ReadWriteOnce", "ReadWriteMany"]), json!(["ReadWriteOncePod"])];
        tidy(json!({
            "storageClassName": self.pick(classes),
            "accessModes": self.maybe(25, &modes),
            "volumeMode": self.maybe(20, &["Block", "Filesystem"]),
            "volumeAttributesClassName": self.maybe(if is_at_least(34) { 8 } else { 0 }, &["fast"]),
        }))
    }

    fn add_waiting_claim(&mut self, name: &str, owner: Value) {
        let mut classes = vec!["plain", "plain", "tracked", "tracked", "in-tree"];
        if self.has(Theme::WaitingClaims) {
            classes.extend(["local"; 6].into_iter().chain(["tracked", "immediate", "unknown"]));
        }
        let selected = self.themed(Theme::WaitingClaims, 12).then(|| self.node_name());
        let spec = json!({
            "resources": {"requests": {"storage": self.pick(&["1Gi", "1Gi", "2Gi", "2147483649"])}},
            "selector": self.maybe(15, &[json!({"matchLabels": {"speed": "high"}})]),
        });
        let fields = json!({
            "metadata": {"ownerReferences": owner, "annotations": {"volume.kubernetes.io/selected-node": selected}},
            "spec": merged(self.shape(&classes), spec),
        });
        self.objects.push(claim(name, fields));
    }

    fn add_free_volume(&mut self, name: &str) {
        let (claim, uid) = (format!("waiting-{}", self.rng.usize(..CLAIMS)), self.maybe(25, &["an-earlier-claim"]));
        // Of two volumes that are set aside for one claim, the scheduler sees whichever it meets first.
        let is_spoken_for = self.objects.iter().any(|object| object["spec"]["claimRef"]["name"] == claim);
        let affinity = self.volume_affinity();
        let spec = json!({
            "capacity": {"storage": self.pick(&SIZES)},
            "csi": {"driver": PLAIN, "volumeHandle": name},
            "claimRef": self.maybe(if is_spoken_for { 0 } else { 25 }, &[json!({"namespace": "default", "name": claim, "uid": uid})]),
            "nodeAffinity": self.maybe(85, &[affinity]),
        });
        let fields = json!({
            "metadata": {"labels": {"speed": self.maybe(50, &["high"])}},
            "spec": merged(self.shape(&["local", "local", "local", "local", "tracked"]), spec),
            "status": {"phase": if self.chance(85) { "Available" } else { "Released" }},
        });
        self.objects.push(persistent_volume(name, fields));
    }

    fn add_capacity(&mut self, name: &str) {
        let in_zone = json!({"matchLabels": {ZONE: self.pick(&ZONES)}});
        let fields = json!({
            "storageClassName": self.pick(&["tracked", "tracked", "tracked", "plain"]),
            "nodeTopology": self.maybe(85, &[in_zone.clone(), in_zone.clone(), in_zone, json!({})]),
            "capacity": self.maybe(85, &SIZES),
            "maximumVolumeSize": self.maybe(40, &SIZES),
        });
        self.objects.push(namespaced(STORAGE, "CSIStorageCapacity", name, fields));
    }

    fn add_attach_limits(&mut self, node: &str) {
        let drivers = [PLAIN, TRACKED, EBS].map(|name| {
            tidy(json!({"name": name, "nodeID": node, "allocatable": {"count": self.maybe(85, &[0, 1, 1, 2, 2, 3])}}))
        });
        let migrated = json!({"storage.alpha.kubernetes.io/migrated-plugins": self.maybe(60, &[EBS_PLUGIN])});
        let fields = json!({"metadata": {"annotations": migrated}, "spec": {"drivers": drivers}});
        if self.chance(85) {
            self.objects.push(cluster_wide(STORAGE, "CSINode", node, fields));
        }
        if self.chance(50) && is_at_least(32) {
            let source = json!({"persistentVolumeName": format!("volume-{}", self.rng.usize(..=CLAIMS))});
            let spec = json!({"attacher": self.pick(&[PLAIN, PLAIN, TRACKED]), "nodeName": node, "source": source});
            self.objects.push(cluster_wide(STORAGE, "VolumeAttachment", node, json!({"spec": spec})));
        }
    }
}

/// Of free volumes that have the same size the scheduler takes any. Unless they are alike to every claim, what that leaves
/// for a pod's next claim is luck. So those that are not alike get sizes that differ by a few bytes.
pub fn break_ties_of_size(objects: &mut [Value]) {
    let mut offers = BTreeMap::new();
    let is_free = |object: &&mut Value| object["kind"] == "PersistentVolume" && object["status"].is_object();
    for volume in objects.iter_mut().filter(is_free) {
        let spec = &volume["spec"];
        let Some(position) = SIZES.iter().position(|size| spec["capacity"]["storage"] == *size) else { continue };
        let offer = json!([spec["accessModes"], volume["metadata"]["labels"]]);
        let mut bytes = (position as u64 + 1) << 30;
        while *offers.entry(bytes).or_insert_with(|| offer.clone()) != offer {
            bytes += 1;
        }
        volume["spec"]["capacity"]["storage"] = bytes.to_string().into();
    }
}

fn claim(name: &str, fields: Value) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    merged(namespaced("v1", "PersistentVolumeClaim", name, json!({"spec": spec})), fields)
}

fn persistent_volume(name: &str, fields: Value) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}});
    merged(cluster_wide("v1", "PersistentVolume", name, json!({"spec": spec})), fields)
}
