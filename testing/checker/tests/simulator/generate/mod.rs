//! Small clusters, as manifests, whose pods are near the edge of fitting.
//!
//! Names and amounts come from short lists, so that things collide. Each cluster dwells on a few themes, because with
//! every rule at once nothing would fit.

mod devices;
mod pods;
mod profiles;
mod rules;
mod storage;

pub use devices::Features;
use model::well_known::*;
use serde_json::{Value, json};
pub use storage::break_ties_of_size;
use testbed::{
    kubernetes_minor,
    objects::{cluster_wide, merged, node},
};

/// The pods that the scheduler is asked about have names that start with this.
pub const PROBE: &str = "probe-";
/// One object of a cluster may have this kind. It is not stored, but given to the scheduler.
pub const SCHEDULER_CONFIG: &str = "KubeSchedulerConfiguration";
/// A label of the pods whose own size in their status differs from their spec. The model keeps only the outcome.
pub const RESIZED_AS_A_WHOLE: &str = "resized-as-a-whole";
const ZONES: [&str; 3] = ["a", "b", "c"];
/// Pods can need the last two.
const DECLARED_FEATURES: [&str; 3] =
    ["ExtendWebSocketsToKubelet", "RestartAllContainersOnContainerExits", "UserNamespacesHostNetworkSupport"];
const NAMESPACES: [&str; 3] = ["default", "red", "blue"];

#[derive(Clone, Copy, PartialEq)]
enum Theme {
    Taints,
    Selectors,
    Ports,
    Resources,
    Disks,
    BoundClaims,
    WaitingClaims,
    AttachLimits,
    Spread,
    Affinity,
    /// It is not among [`THEMES`], since old servers have no devices.
    Devices,
}

const THEMES: [Theme; 10] = {
    use Theme::*;
    [Taints, Selectors, Ports, Resources, Disks, BoundClaims, WaitingClaims, AttachLimits, Spread, Affinity]
};

/// Any run of this many seeds has every theme.
pub const SEEDS_FOR_ALL_THEMES: u64 = THEMES.len() as u64;

struct Generator {
    rng: fastrand::Rng,
    themes: Vec<Theme>,
    nodes: usize,
    objects: Vec<Value>,
}

/// Every cluster has these.
pub fn namespaces() -> Vec<Value> {
    let labels = [json!({}), json!({"team": "x"}), json!({"team": "y"})];
    let namespace = |(name, labels)| cluster_wide("v1", "Namespace", name, json!({"metadata": {"labels": labels}}));
    NAMESPACES.into_iter().zip(labels).map(namespace).collect()
}

pub fn cluster(seed: u64, nodes: usize, probes: usize) -> Vec<Value> {
    with_themes_of(seed, nodes, probes).objects
}

pub fn cluster_with_profiles(seed: u64, nodes: usize, probes: usize) -> Vec<Value> {
    let mut generator = with_themes_of(seed, nodes, probes);
    generator.add_profiles();
    generator.objects
}

fn with_themes_of(seed: u64, nodes: usize, probes: usize) -> Generator {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut themes = vec![THEMES[(seed % SEEDS_FOR_ALL_THEMES) as usize]];
    themes.extend(THEMES.into_iter().filter(|_| rng.u8(..100) < 15));
    // The node policies of spread matter only among taints and selectors.
    if themes[0] == Theme::Spread {
        themes.extend([Theme::Taints, Theme::Selectors]);
    }
    generated(rng, themes, nodes, probes)
}

pub fn cluster_with_devices(seed: u64, nodes: usize, probes: usize, features: Features) -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut themes = vec![Theme::Devices];
    themes.extend(
        [Theme::Taints, Theme::Selectors, Theme::Ports, Theme::Spread].into_iter().filter(|_| rng.u8(..100) < 15),
    );
    let mut generator = generated(rng, themes, nodes, probes);
    devices::Devices::add_to(&mut generator, features);
    generator.objects
}

fn generated(rng: fastrand::Rng, themes: Vec<Theme>, nodes: usize, probes: usize) -> Generator {
    let mut generator = Generator { rng, themes, nodes, objects: Vec::new() };
    (0..nodes).for_each(|number| generator.add_node(&format!("n{number}")));
    generator.add_storage();
    for number in 0..generator.rng.usize(nodes / 2..=nodes * 2) {
        generator.add_bound_pod(&format!("bound-{number}"));
    }
    for number in 0..generator.pick(&[0, 0, 1, 3]) {
        generator.add_nominated_pod(&format!("nominated-{number}"));
    }
    (0..probes).for_each(|number| generator.add_probe(&format!("{PROBE}{number}")));
    generator
}

impl Generator {
    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn has(&self, theme: Theme) -> bool {
        self.themes.contains(&theme)
    }

    /// The first theme comes up at the given rate, and the others at half of it.
    fn themed(&mut self, theme: Theme, percent: u8) -> bool {
        self.has(theme) && self.chance(if self.themes[0] == theme { percent } else { percent / 2 })
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// One of the choices, or else null, which [`merged`] leaves out.
    fn maybe<T: Clone + Into<Value>>(&mut self, percent: u8, choices: &[T]) -> Value {
        if self.chance(percent) { self.pick(choices).into() } else { Value::Null }
    }

    /// One or more, in their order.
    fn some_of<T: Clone>(&mut self, choices: &[T]) -> Vec<T> {
        let sure = self.rng.usize(..choices.len());
        choices.iter().enumerate().filter(|(at, _)| *at == sure || self.chance(30)).map(|(_, c)| c.clone()).collect()
    }

    fn several(&mut self, most: usize, make: impl Fn(&mut Self) -> Value) -> Vec<Value> {
        let count = if self.chance(60) { 1 } else { self.rng.usize(1..=most) };
        (0..count).map(|_| tidy(make(self))).collect()
    }

    fn node_name(&mut self) -> String {
        format!("n{}", self.rng.usize(..self.nodes))
    }

    fn add_node(&mut self, name: &str) {
        let labels = json!({
            HOSTNAME: self.maybe(95, &[name]),
            OS: null,
            ZONE: self.maybe(85, &ZONES),
            BETA_ZONE: self.maybe(15, &ZONES),
            REGION: self.maybe(50, &["east", "west"]),
            "rack": self.maybe(75, &["r1", "r2", ""]),
            "size": self.maybe(75, &["1", "2", "3", "02", "big"]),
        });
        let mut size = json!({"cpu": "64", "memory": "64Gi", "pods": "110"});
        if self.has(Theme::Resources) {
            size = json!({
                "cpu": self.pick(&["1", "1500m", "2", "3"]),
                "memory": self.pick(&["1Gi", "2Gi", "3Gi", "2G"]),
                "pods": self.pick(&["2", "3", "110", "110", "110"]),
                EPHEMERAL_STORAGE: self.maybe(70, &["1Gi", "2Gi"]),
                NVIDIA_GPU: self.maybe(60, &["0", "1", "2"]),
                "hugepages-2Mi": self.maybe(60, &["2Mi", "4Mi"]),
            });
        }
        let mut taints = Vec::new();
        if self.themed(Theme::Taints, 60) {
            for key in self.some_of(&["dedicated", "spot"]) {
                let effect = self.pick(&["NoSchedule", "NoExecute", "PreferNoSchedule"]);
                let values = if is_at_least(36) { &["", "x", "y", "5", "7", "07"][..] } else { &["", "x", "y"] };
                taints.push(json!({"key": key, "value": self.pick(values), "effect": effect}));
            }
        }
        let fields = json!({
            "metadata": {"labels": labels},
            "spec": {"providerID": null, "taints": taints, "unschedulable": self.themed(Theme::Taints, 30)},
            "status": {"capacity": null, "allocatable": size, "conditions": null},
        });
        let mut node = merged(node(name, "", "0", "0"), fields);
        node["status"]["capacity"] = node["status"]["allocatable"].clone();
        if self.has(Theme::Ports) && is_at_least(36) {
            node["status"]["declaredFeatures"] = self.some_of(&DECLARED_FEATURES).into();
        }
        self.objects.push(node);
    }
}

/// Whether the scheduler under test is of this minor version or a later one. What older ones lack is not generated.
fn is_at_least(minor: u32) -> bool {
    kubernetes_minor() >= minor
}

/// Without the fields that are null.
fn tidy(value: Value) -> Value {
    merged(Value::Null, value)
}
