//! Pods, with their requests and ports.

use model::well_known::*;
use serde_json::{Value, json};
use testbed::objects::{merged, namespaced};

use super::{Generator, NAMESPACES, RESIZED_AS_A_WHOLE, Theme, is_at_least, tidy};

impl Generator {
    pub(super) fn add_bound_pod(&mut self, name: &str) {
        let mut pod = self.pod(name, 35);
        pod["spec"]["nodeName"] = self.node_name().into();
        if self.chance(12) {
            pod["metadata"]["deletionTimestamp"] = "2100-01-01T00:00:00Z".into();
        }
        if self.themed(Theme::Resources, 50) && pod["spec"]["resources"]["limits"].is_null() && is_at_least(34) {
            pod["status"] = self.resize(&pod["spec"]);
            if pod["status"]["resources"].is_object() {
                pod["metadata"]["labels"][RESIZED_AS_A_WHOLE] = "true".into();
            }
        } else if self.chance(5) {
            pod["status"] = json!({"phase": self.pick(&["Succeeded", "Failed"])});
        }
        self.objects.push(pod);
    }

    pub(super) fn add_nominated_pod(&mut self, name: &str) {
        let pod = self.pod(name, 50);
        let spec = json!({"priority": self.pick(&[0, 1, 1])});
        let status = json!({"nominatedNodeName": self.node_name()});
        self.objects.push(merged(pod, json!({"spec": spec, "status": status})));
    }

    pub(super) fn add_probe(&mut self, name: &str) {
        let pod = self.pod(name, 90);
        let spec = json!({"priority": self.maybe(25, &[1, 2])});
        self.objects.push(merged(pod, json!({"spec": spec})));
    }

    /// `percent` is how likely it is to have a rule about other pods.
    fn pod(&mut self, name: &str, percent: u8) -> Value {
        let volumes = self.volumes(name);
        let namespace = if volumes.is_empty() && self.chance(25) { self.pick(&NAMESPACES) } else { "default" };
        let labels = json!({"app": self.maybe(90, &["web", "web", "db"]), "version": self.maybe(60, &["1", "2"])});
        let mut spec = self.containers();
        spec["volumes"] = Some(volumes).filter(|volumes| !volumes.is_empty()).into();
        spec = merged(merged(spec, self.node_rules()), self.pod_rules(percent));
        // The API server gives a pod its uid. This one stands for it.
        let metadata = json!({"namespace": namespace, "labels": labels, "uid": name});
        namespaced("v1", "Pod", name, json!({"metadata": metadata, "spec": spec}))
    }

    fn containers(&mut self) -> Value {
        let mut spec = json!({"containers": [self.container("main")]});
        if self.themed(Theme::Resources, 20) && is_at_least(34) {
            spec["containers"][0]["resources"] = tidy(json!({"requests": {"cpu": self.maybe(50, &["250m"])}}));
            let amounts = json!({"cpu": self.maybe(70, &["500m", "1"]), "memory": self.maybe(70, &["512Mi", "1Gi"])});
            spec["resources"] = json!({self.pick(&["requests", "requests", "limits"]): amounts});
            if self.chance(25) {
                let pages = json!({"memory": "1Gi", "hugepages-2Mi": self.pick(&["2Mi", "4Mi"])});
                spec["resources"] = json!({"limits": pages});
            }
        } else if self.themed(Theme::Resources, 50) || self.themed(Theme::Ports, 40) {
            let mut before = Vec::new();
            for name in self.some_of(&["first", "second", "third"]) {
                let restart = json!({"restartPolicy": self.maybe(50, &["Always"])});
                before.push(merged(self.container(name), restart));
            }
            spec["initContainers"] = before.into();
        } else if self.themed(Theme::Resources, 40) {
            spec["containers"] = json!([self.container("main"), self.container("extra")]);
        }
        if self.themed(Theme::Resources, 15) {
            spec["overhead"] = json!({"cpu": self.pick(&["250m", "1m"]), "memory": self.maybe(50, &["512Mi"])});
        }
        if self.themed(Theme::Ports, 80) {
            self.open_port(&mut spec);
        }
        if is_at_least(36) && self.themed(Theme::Ports, 40) {
            self.need_features(&mut spec);
        }
        tidy(spec)
    }

    fn need_features(&mut self, spec: &mut Value) {
        spec["hostUsers"] = self.maybe(70, &[false, false, true]);
        let action = self.pick(&["Restart", "RestartAllContainers"]);
        let list = if spec["initContainers"].is_array() { "initContainers" } else { "containers" };
        let container = &mut spec[list][0];
        container["restartPolicyRules"] = json!([{"action": action, "exitCodes": {"operator": "In", "values": [1]}}]);
        if container["restartPolicy"].is_null() {
            container["restartPolicy"] = "Never".into();
        }
    }

    fn container(&mut self, name: &str) -> Value {
        let mut container = json!({"name": name, "image": "app"});
        if self.themed(Theme::Resources, 90) {
            let mut resources = json!({self.pick(&["requests", "requests", "requests", "limits"]): self.amounts()});
            let rare = [(NVIDIA_GPU, "1"), (NVIDIA_GPU, "0"), (EPHEMERAL_STORAGE, "1Gi"), ("example.com/absent", "1")];
            if self.chance(20) {
                let (resource, amount) = self.pick(&rare);
                resources["limits"][resource] = amount.into();
            }
            container["resources"] = tidy(resources);
        }
        container
    }

    fn amounts(&mut self) -> Value {
        json!({
            "cpu": self.maybe(80, &["0", "250m", "250m", "0.5", "500m", "500m", "501m", "499500u", "1"]),
            "memory": self.maybe(60, &["256Mi", "512Mi", "0.5Gi", "536870913", "1Gi", "1e9"]),
        })
    }

    fn open_port(&mut self, spec: &mut Value) {
        let (number, on_host_network) = (self.pick(&[80, 80, 443]), self.chance(15));
        let port = tidy(json!({
            "containerPort": number,
            "hostPort": self.maybe(if on_host_network { 30 } else { 90 }, &[number]),
            "protocol": self.maybe(40, &["TCP", "UDP"]),
            "hostIP": self.maybe(50, &["0.0.0.0", "10.0.0.1", "10.0.0.2"]),
        }));
        let list = if spec["initContainers"].is_array() && is_at_least(34) { "initContainers" } else { "containers" };
        spec[list][0]["ports"] = json!([port]);
        spec["hostNetwork"] = on_host_network.into();
    }

    /// The status of a pod whose containers have another size than its spec says.
    fn resize(&mut self, spec: &Value) -> Value {
        let mut statuses = |list: &str| -> Vec<Value> {
            let status = |container: &Value| {
                let actual = json!({"requests": self.amounts()});
                let (resources, allocated) = (self.maybe(85, &[actual]), self.amounts());
                tidy(json!({"name": container["name"], "resources": resources, "allocatedResources": allocated}))
            };
            spec[list].as_array().into_iter().flatten().map(status).collect()
        };
        let (main, init) = (statuses("containers"), statuses("initContainers"));
        let pending = |reason| json!([{"type": "PodResizePending", "status": "True", "reason": reason}]);
        let conditions = self.maybe(70, &[pending("Infeasible"), pending("Deferred")]);
        let mut status = json!({"containerStatuses": main, "initContainerStatuses": init, "conditions": conditions});
        if is_at_least(36) && spec["resources"].is_object() {
            status["resources"] = json!({"requests": self.amounts()});
            status["allocatedResources"] = self.amounts();
        }
        tidy(status)
    }
}
