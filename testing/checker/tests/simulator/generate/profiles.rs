//! A scheduler's configuration with three profiles, and pods that are spread over them.

use model::{OptionalFilter, well_known::*};
use serde_json::{Value, json};
use testbed::objects::namespaced;

use super::{
    Generator, SCHEDULER_CONFIG, Theme,
    rules::{REQUIRED, TOPOLOGY_KEYS},
    tidy,
};
use crate::tally::FILTERS;

const SCHEDULERS: [&str; 3] = [DEFAULT_SCHEDULER, "second", "third"];
/// By the label `app` of its pods.
const CONTROLLERS: [(&str, &str); 2] = [("web", "ReplicaSet"), ("db", "StatefulSet")];

fn listed<'n>(names: impl IntoIterator<Item = &'n str>) -> Value {
    names.into_iter().map(|name| json!({"name": name})).collect()
}

impl Generator {
    pub(super) fn add_profiles(&mut self) {
        let mut objects = std::mem::take(&mut self.objects);
        for pod in objects.iter_mut().filter(|object| object["kind"] == "Pod") {
            pod["spec"]["schedulerName"] = self.pick(&SCHEDULERS).into();
            let metadata = &mut pod["metadata"];
            let controller = CONTROLLERS.iter().find(|(app, _)| metadata["labels"]["app"] == *app);
            if let Some((app, kind)) = controller.filter(|_| metadata["namespace"] == "default") {
                let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": app, "uid": app, "controller": true});
                metadata["ownerReferences"] = json!([owner]);
            }
        }
        // Without TaintToleration the scheduler passes a `NoExecute` taint, and then the kubelet refuses the pod.
        let taints = objects.iter_mut().filter_map(|object| object.pointer_mut("/spec/taints")?.as_array_mut());
        for taint in taints.flatten().filter(|taint| taint["effect"] == "NoExecute") {
            taint["effect"] = "NoSchedule".into();
        }
        for (app, kind) in CONTROLLERS {
            let labels = json!({"app": app});
            let template =
                json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "app"}]}});
            let spec = json!({"selector": {"matchLabels": labels}, "template": template});
            objects.push(namespaced("apps/v1", kind, app, json!({"spec": spec})));
        }
        let profiles = SCHEDULERS.map(|name| self.profile(name));
        // A kubelet also refuses a pod for an ignored resource that its node lists.
        if profiles.iter().any(|profile| profile["pluginConfig"].to_string().contains("nvidia.com")) {
            let no_gpus = json!({"status": {"capacity": {NVIDIA_GPU: null}, "allocatable": {NVIDIA_GPU: null}}});
            for node in objects.iter_mut().filter(|object| object["kind"] == "Node") {
                *node = testbed::objects::merged(node.take(), no_gpus.clone());
            }
        }
        let managed = json!([{"name": "example.com/absent", "ignoredByScheduler": true}]);
        objects.push(tidy(json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": SCHEDULER_CONFIG,
            "profiles": profiles,
            "extenders": self.maybe(25, &[json!([{"managedResources": managed}])]),
        })));
        self.objects = objects;
    }

    fn profile(&mut self, name: &str) -> Value {
        let mut config = Vec::new();
        if self.chance(30) {
            let terms = self.several(2, |generator| {
                let mut term = generator.node_term();
                // The scheduler does not start with a bound that is no number.
                while term.to_string().contains("big") {
                    term = generator.node_term();
                }
                term
            });
            config.push(
                json!({"name": "NodeAffinity", "args": {"addedAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}),
            );
        }
        if self.has(Theme::Resources) {
            let args = json!({
                "ignoredResources": self.maybe(50, &[[NVIDIA_GPU, CPU], ["example.com/absent", "hugepages-2Mi"]]),
                "ignoredResourceGroups": self.maybe(40, &[["nvidia.com"], ["example.com"]]),
            });
            config.push(json!({"name": "NodeResourcesFit", "args": tidy(args)}));
        }
        if self.chance(35) {
            let constraints: Vec<Value> =
                self.some_of(&TOPOLOGY_KEYS).into_iter().map(|key| self.default_spread(key)).collect();
            let args = json!({"defaultingType": "List", "defaultConstraints": constraints});
            config.push(json!({"name": "PodTopologySpread", "args": args}));
        }
        json!({"schedulerName": name, "plugins": self.plugins(), "pluginConfig": config})
    }

    fn default_spread(&mut self, key: &str) -> Value {
        let mut constraint = self.spread(key);
        constraint["labelSelector"] = Value::Null;
        constraint["matchLabelKeys"] = Value::Null;
        tidy(constraint)
    }

    /// Some filters are off, which can be said in several ways.
    fn plugins(&mut self) -> Value {
        let off: Vec<&str> =
            OptionalFilter::ALL.into_iter().map(|(_, name)| name).filter(|_| self.chance(35)).collect();
        // Without DefaultPreemption a nominated pod that is turned down would lose its nomination.
        let on = FILTERS.into_iter().filter(|name| !off.contains(name));
        let on = on.chain(super::is_at_least(36).then_some("NodeDeclaredFeatures"));
        match self.rng.u8(..4) {
            0 => json!({"multiPoint": {"disabled": listed(off)}}),
            1 => json!({"filter": {"disabled": listed(off)}}),
            2 => json!({"filter": {"disabled": listed(["*"]), "enabled": listed(on)}}),
            _ => {
                json!({"multiPoint": {"disabled": listed(["*"]), "enabled": listed(on.chain(["PrioritySort", "DefaultPreemption", "DefaultBinder"]))}})
            }
        }
    }
}
