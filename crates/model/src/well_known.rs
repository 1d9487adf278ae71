//! Names of resources, labels, annotations and taints that Kubernetes or the autoscaler gives a meaning.

pub const CPU: &str = "cpu";
pub const MEMORY: &str = "memory";
pub const PODS: &str = "pods";
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
pub const NVIDIA_GPU: &str = "nvidia.com/gpu";
pub const GPU_RESOURCES: [&str; 5] =
    [NVIDIA_GPU, "amd.com/gpu", "habana.ai/gaudi", "gpu.intel.com/xe", "microsoft.com/directx"];
/// Followed by the name of a DeviceClass, it is a resource that the devices of that class serve.
pub const DEVICE_CLASS_RESOURCE_PREFIX: &str = "deviceclass.resource.kubernetes.io/";
/// On a ResourceClaim that was made from a template: the entry of its pod's `resourceClaims`.
pub const POD_CLAIM_NAME: &str = "resource.kubernetes.io/pod-claim-name";
/// On the ResourceClaim that the scheduler has made for a pod's extended resources.
pub const EXTENDED_RESOURCE_CLAIM: &str = "resource.kubernetes.io/extended-resource-claim";

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
pub const OS: &str = "kubernetes.io/os";
pub const ARCH: &str = "kubernetes.io/arch";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const BETA_OS: &str = "beta.kubernetes.io/os";
pub const BETA_ARCH: &str = "beta.kubernetes.io/arch";
pub const BETA_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
pub const BETA_REGION: &str = "failure-domain.beta.kubernetes.io/region";
pub const BETA_INSTANCE_TYPE: &str = "beta.kubernetes.io/instance-type";

/// What a template has for a label whose value names the node, and so is not known yet. No real value is like it.
pub const OWN_NAME: &str = "(new node)";

pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const SAFE_TO_EVICT_LOCAL_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
pub const ENABLE_DS_EVICTION: &str = "cluster-autoscaler.kubernetes.io/enable-ds-eviction";
pub const DAEMONSET_POD: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
pub const POD_SCALE_UP_DELAY: &str = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay";
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/// On a Node: `true` asks for it to be replaced.
pub const RETIRE: &str = "cluster-autoscaler.kubernetes.io/retire";
/// On the status ConfigMap: a [`Pause`](crate::Pause).
pub const PAUSED: &str = "cluster-autoscaler.kubernetes.io/paused";
pub const DELAY_DELETION_PREFIX: &str = "delay-deletion.cluster-autoscaler.kubernetes.io/";
/// Karpenter's protection of a pod or a node.
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// On a ReplicaSet: how many pods its Deployment may have during a rollout.
pub const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";
/// On a pod template, where `kubectl rollout restart` writes it too.
pub const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
/// The label by which a Deployment tells the pods of its ReplicaSets apart. Its value ends each one's name.
pub const POD_TEMPLATE_HASH: &str = "pod-template-hash";
/// On a pod: the ProvisioningRequest whose room it is for, under the annotation's present name and its older one.
pub const CONSUMES_REQUEST: &str = "autoscaling.x-k8s.io/consume-provisioning-request";
pub const OLD_CONSUMES_REQUEST: &str = "cluster-autoscaler.kubernetes.io/consume-provisioning-request";
/// The annotation that names a pod's PodGroup for Volcano, and the label that does for coscheduling.
pub const VOLCANO_GROUP: &str = "scheduling.k8s.io/group-name";
pub const COSCHEDULING_GROUP: &str = "scheduling.x-k8s.io/pod-group";
pub const MIRROR_POD: &str = "kubernetes.io/config.mirror";
pub const POD_SOURCE: &str = "kubernetes.io/config.source";
/// Written with the deletion taint: `true` if the autoscaler also cordoned the node, `false` if it did not.
pub const CORDONED: &str = "cluster-autoscaler.kubernetes.io/cordoned";
/// On a node in removal: it goes because it is retired, outdated or expired, and not because it is unneeded.
pub const RETIRING: &str = "cluster-autoscaler.kubernetes.io/retiring";
/// On a node in removal: the Deployments that were restarted to move its pods, as JSON.
pub const RESTARTS: &str = "cluster-autoscaler.kubernetes.io/restarts";
/// Written just before the cloud is asked to delete the machine. The value is Unix seconds.
pub const DELETION_REQUESTED: &str = "cluster-autoscaler.kubernetes.io/deletion-requested";

pub const DELETION_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
pub const SOFT_TAINT: &str = "DeletionCandidateOfClusterAutoscaler";
pub const UNSCHEDULABLE_TAINT: &str = "node.kubernetes.io/unschedulable";
pub const STARTUP_TAINT_PREFIX: &str = "startup-taint.cluster-autoscaler.kubernetes.io/";
pub const IGNORE_TAINT_PREFIX: &str = "ignore-taint.cluster-autoscaler.kubernetes.io/";
pub const STATUS_TAINT_PREFIX: &str = "status-taint.cluster-autoscaler.kubernetes.io/";

/// Taints that say that a node is not ready.
pub const UNREADY_TAINTS: [&str; 3] =
    ["node.kubernetes.io/not-ready", "node.kubernetes.io/disk-pressure", "node.kubernetes.io/network-unavailable"];

/// Taints that describe a node's passing state, and never its group.
pub const PASSING_TAINTS: [&str; 13] = [
    DELETION_TAINT,
    SOFT_TAINT,
    UNSCHEDULABLE_TAINT,
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cloudprovider.kubernetes.io/shutdown",
    "cloud.google.com/impending-node-termination",
    "NodeWithImpairedVolumes",
];

/// Taints that a cloud's controller, or Cluster API, takes off once it has set a new Node up.
pub const UNINITIALIZED_TAINTS: [&str; 2] =
    ["node.cloudprovider.kubernetes.io/uninitialized", "node.cluster.x-k8s.io/uninitialized"];

/// How the keys begin of taints by which other programs say that a node is about to go or to restart.
pub const DEPARTURE_TAINT_PREFIXES: [&str; 5] = [
    "aws-node-termination-handler/",
    "karpenter.sh/disrupt",
    "node.cluster.x-k8s.io/outdated-revision",
    "node.kubernetes.io/out-of-service",
    "weave.works/kured-node-reboot",
];

pub const PRIORITY_CONFIG_MAP: &str = "cluster-autoscaler-priority-expander";
pub const DEFAULT_SCHEDULER: &str = "default-scheduler";
/// On a workload: the minimum of the PodGroup that Volcano makes for it.
pub const VOLCANO_MINIMUM: &str = "scheduling.volcano.sh/group-min-member";
