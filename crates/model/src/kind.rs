use serde::{Deserialize, Serialize};

macro_rules! kinds {
    (
        always { $($kind:ident $api_version:literal $plural:literal $scope:ident,)* }
        extra { $($extra:ident $name:literal $extra_version:literal $extra_plural:literal $extra_scope:ident,)* }
    ) => {
        /// The kinds of object that decisions read.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Kind { $($kind,)* $($extra,)* }

        impl Kind {
            /// All that are read whatever the flags say.
            pub const ALL: &[Kind] = &[$(Kind::$kind,)*];
            /// Those that only some feature reads. A cluster may not serve them, and a role may lack them.
            pub const EXTRA: &[Kind] = &[$(Kind::$extra,)*];

            pub fn name(self) -> &'static str {
                match self { $(Kind::$kind => stringify!($kind),)* $(Kind::$extra => $name,)* }
            }

            /// The preferred version. Old servers have some kinds only as `v1beta1`.
            pub fn api_version(self) -> &'static str {
                match self { $(Kind::$kind => $api_version,)* $(Kind::$extra => $extra_version,)* }
            }

            pub fn plural(self) -> &'static str {
                match self { $(Kind::$kind => $plural,)* $(Kind::$extra => $extra_plural,)* }
            }

            pub fn is_namespaced(self) -> bool {
                match self { $(Kind::$kind => $scope,)* $(Kind::$extra => $extra_scope,)* }
            }
        }
    };
}

const NAMESPACED: bool = true;
const CLUSTER_WIDE: bool = false;

kinds! {
    always {
        Node "v1" "nodes" CLUSTER_WIDE,
        Pod "v1" "pods" NAMESPACED,
        Namespace "v1" "namespaces" CLUSTER_WIDE,
        ConfigMap "v1" "configmaps" NAMESPACED,
        PersistentVolume "v1" "persistentvolumes" CLUSTER_WIDE,
        PersistentVolumeClaim "v1" "persistentvolumeclaims" NAMESPACED,
        ReplicationController "v1" "replicationcontrollers" NAMESPACED,
        DaemonSet "apps/v1" "daemonsets" NAMESPACED,
        ReplicaSet "apps/v1" "replicasets" NAMESPACED,
        StatefulSet "apps/v1" "statefulsets" NAMESPACED,
        Job "batch/v1" "jobs" NAMESPACED,
        PodDisruptionBudget "policy/v1" "poddisruptionbudgets" NAMESPACED,
        StorageClass "storage.k8s.io/v1" "storageclasses" CLUSTER_WIDE,
        CSINode "storage.k8s.io/v1" "csinodes" CLUSTER_WIDE,
        CSIDriver "storage.k8s.io/v1" "csidrivers" CLUSTER_WIDE,
        CSIStorageCapacity "storage.k8s.io/v1" "csistoragecapacities" NAMESPACED,
        VolumeAttachment "storage.k8s.io/v1" "volumeattachments" CLUSTER_WIDE,
    }
    extra {
        PodTemplate "PodTemplate" "v1" "podtemplates" NAMESPACED,
        ProvisioningRequest "ProvisioningRequest" "autoscaling.x-k8s.io/v1" "provisioningrequests" NAMESPACED,
        CapacityBuffer "CapacityBuffer" "autoscaling.x-k8s.io/v1beta1" "capacitybuffers" NAMESPACED,
        CapacityQuota "CapacityQuota" "autoscaling.x-k8s.io/v1beta1" "capacityquotas" CLUSTER_WIDE,
        PodGroup "PodGroup" "scheduling.k8s.io/v1beta1" "podgroups" NAMESPACED,
        VolcanoPodGroup "PodGroup" "scheduling.volcano.sh/v1beta1" "podgroups" NAMESPACED,
        CoschedulingPodGroup "PodGroup" "scheduling.x-k8s.io/v1alpha1" "podgroups" NAMESPACED,
        DeviceClass "DeviceClass" "resource.k8s.io/v1" "deviceclasses" CLUSTER_WIDE,
        ResourceSlice "ResourceSlice" "resource.k8s.io/v1" "resourceslices" CLUSTER_WIDE,
        ResourceClaim "ResourceClaim" "resource.k8s.io/v1" "resourceclaims" NAMESPACED,
        ResourceClaimTemplate "ResourceClaimTemplate" "resource.k8s.io/v1" "resourceclaimtemplates" NAMESPACED,
        DeviceTaintRule "DeviceTaintRule" "resource.k8s.io/v1" "devicetaintrules" CLUSTER_WIDE,
    }
}

fn group_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

impl Kind {
    pub const POD_GROUPS: [Kind; 3] = [Kind::PodGroup, Kind::VolcanoPodGroup, Kind::CoschedulingPodGroup];

    /// Without any of these, devices are not simulated.
    pub const DEVICES: [Kind; 3] = [Kind::DeviceClass, Kind::ResourceSlice, Kind::ResourceClaim];
    /// These tell more about devices. Upstream's role lacks them.
    pub const DEVICE_DETAILS: [Kind; 2] = [Kind::ResourceClaimTemplate, Kind::DeviceTaintRule];

    /// Whether it belongs to dynamic resource allocation.
    pub fn is_about_devices(self) -> bool {
        Kind::DEVICES.contains(&self) || Kind::DEVICE_DETAILS.contains(&self)
    }

    /// Its API group, which is empty for the core one.
    pub fn group(self) -> &'static str {
        group_of(self.api_version())
    }

    /// Whether it is among [`Kind::EXTRA`].
    pub fn is_extra(self) -> bool {
        Kind::EXTRA.contains(&self)
    }

    /// Any version of the kind's own API group matches. A custom resource of the same name does not.
    pub fn identify(api_version: &str, name: &str) -> Option<Kind> {
        let mut kinds = Kind::ALL.iter().chain(Kind::EXTRA).copied();
        kinds.find(|kind| kind.name() == name && kind.group() == group_of(api_version))
    }

    /// Whether it is a built-in controller of pods.
    pub fn replaces_pods(self) -> bool {
        use Kind::*;
        matches!(self, ReplicationController | ReplicaSet | StatefulSet | Job | DaemonSet)
    }

    /// Whether published roles may lack it. Work goes on without such a kind.
    pub fn is_optional(self) -> bool {
        use Kind::*;
        matches!(self, Namespace | ConfigMap | CSINode | CSIDriver | CSIStorageCapacity | VolumeAttachment)
            || self.is_extra()
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
