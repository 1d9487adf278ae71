//! A KubeSchedulerConfiguration.

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    meta::{TextMap, names, non_empty, wire},
    rules::{NodeAffinity, WireSpread},
};
use crate::{
    well_known::{CPU, DEFAULT_SCHEDULER, MEMORY},
    *,
};

const KIND: &str = "KubeSchedulerConfiguration";
const VERSIONS: [&str; 3] =
    ["kubescheduler.config.k8s.io/v1", "kubescheduler.config.k8s.io/v1beta3", "kubescheduler.config.k8s.io/v1beta2"];
/// These are applied even where a profile turns them off. The kubelet repeats the first four, and without the others
/// a pod would get no volumes or devices.
const INDISPENSABLE: [&str; 6] =
    ["NodeAffinity", "NodeDeclaredFeatures", "NodePorts", "NodeResourcesFit", "VolumeBinding", "DynamicResources"];
/// The rest of the plugins that come with kube-scheduler.
const OTHER_PLUGINS: &str = "AzureDiskLimits CinderLimits DefaultBinder DefaultPreemption EBSLimits GCEPDLimits \
    GangScheduling ImageLocality NodeName NodeResourcesBalancedAllocation PodGroupPodsCount \
    PrioritySort SchedulingGates TopologyPlacementGenerator";

wire! {
    struct WireConfig {
        api_version: String,
        kind: String,
        profiles: Vec<WireProfile>,
        extenders: Vec<Extender>,
    }
    struct Extender {
        filter_verb: String,
        managed_resources: Vec<ManagedResource>,
    }
    struct ManagedResource {
        name: String,
        ignored_by_scheduler: bool,
    }
    struct WireProfile {
        scheduler_name: Option<String>,
        plugins: Plugins,
        plugin_config: Vec<PluginConfig>,
    }
    struct Plugins {
        multi_point: PluginSet,
        pre_filter: PluginSet,
        filter: PluginSet,
        score: PluginSet,
    }
    struct PluginSet {
        enabled: Vec<Plugin>,
        disabled: Vec<Plugin>,
    }
    struct Plugin {
        name: String,
        weight: u32,
    }
    struct PluginConfig {
        name: String,
        args: Value,
    }
    struct AffinityArgs {
        added_affinity: NodeAffinity,
    }
    struct FitArgs {
        ignored_resources: Vec<String>,
        ignored_resource_groups: Vec<String>,
        scoring_strategy: Option<WireStrategy>,
    }
    struct WireStrategy {
        r#type: String,
        resources: Vec<ScoredResource>,
        requested_to_capacity_ratio: Ratio,
    }
    struct ScoredResource {
        name: String,
        weight: u32,
    }
    struct Ratio {
        shape: Vec<Point>,
    }
    struct Point {
        utilization: u32,
        score: u32,
    }
    struct SpreadArgs {
        defaulting_type: Option<String>,
        default_constraints: Vec<WireSpread>,
    }
}

/// What `--scheduler-config-file` holds. The default stands for no file.
#[derive(Clone, Debug, Default)]
pub struct SchedulerConfig {
    pub profiles: Arc<[SchedulerProfile]>,
    /// A sentence for each setting that bears on where pods fit, and is not simulated.
    pub warnings: Vec<String>,
    /// The document with only the fields that are read: no addresses, and no extender's keys.
    pub reduced: Option<Value>,
}

impl SchedulerConfig {
    /// From YAML or JSON. The error names the field.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut wire: WireConfig = document::parse(text)?;
        if wire.kind != KIND {
            return Err(format!("kind: {:?} is not {KIND}", wire.kind));
        }
        if !VERSIONS.contains(&wire.api_version.as_str()) {
            return Err(format!("apiVersion: {:?} is not {}", wire.api_version, VERSIONS[0]));
        }
        if wire.profiles.is_empty() {
            wire.profiles.push(WireProfile::default());
        }

        let interner = &mut Interner::default();
        let left_to_extenders = left_to_extenders(&wire.extenders, interner);
        let mut profiles: Vec<SchedulerProfile> = Vec::new();
        let mut warnings = Vec::new();
        for (at, wire) in wire.profiles.iter_mut().enumerate() {
            let mut profile = wire.profile(interner).map_err(|cause| format!("profiles[{at}].{cause}"))?;
            if profiles.iter().any(|earlier| earlier.name == profile.name) {
                return Err(format!("profiles[{at}].schedulerName: {:?} has a profile already", profile.name));
            }
            // The scheduler puts these in place of the profile's own.
            if let Some(resources) = &left_to_extenders {
                profile.ignored_resources.clone_from(resources);
            }
            warnings.extend(wire.plugins.warnings(&profile.name));
            profiles.push(profile);
        }
        if let [only] = &profiles[..] {
            profiles.extend(only.for_other_schedulers());
        }
        if wire.extenders.iter().any(|extender| !extender.filter_verb.is_empty()) {
            warnings.push("The scheduler's extenders are not asked. A node is taken to pass them if it has the resources that they manage.".to_owned());
        }
        Ok(Self { profiles: profiles.into(), warnings, reduced: serde_json::to_value(wire).ok() })
    }
}

/// The resources that nothing checks, or `None` if the scheduler leaves none to extenders. An extender that filters
/// checks its resources in a way that cannot be simulated, and a node's allocatable is the safest guess at that.
fn left_to_extenders(extenders: &[Extender], interner: &mut Interner) -> Option<Vec<Name>> {
    let mut unchecked = None;
    for extender in extenders {
        for resource in extender.managed_resources.iter().filter(|resource| resource.ignored_by_scheduler) {
            let names: &mut Vec<Name> = unchecked.get_or_insert_default();
            if extender.filter_verb.is_empty() {
                names.push(interner.name(&resource.name));
            }
        }
    }
    unchecked
}

impl WireProfile {
    /// Leaves of each plugin's arguments only those that were read.
    fn profile(&mut self, interner: &mut Interner) -> Result<SchedulerProfile, String> {
        let plugins = &self.plugins;
        let skipped = OptionalFilter::ALL.into_iter().filter(|(_, name)| !plugins.runs(&plugins.filter, name));
        let usual = Scoring::default();
        let mut profile = SchedulerProfile {
            name: interner.name(non_empty(&self.scheduler_name).unwrap_or(DEFAULT_SCHEDULER)),
            skipped: skipped.map(|(filter, _)| filter).collect(),
            skips_zone_prefilter: !plugins.runs(&plugins.pre_filter, "VolumeZone"),
            scoring: Scoring {
                fit_weight: plugins.weight("NodeResourcesFit", usual.fit_weight),
                balance_weight: plugins.weight("NodeResourcesBalancedAllocation", usual.balance_weight),
                spread_weight: plugins.weight("PodTopologySpread", usual.spread_weight),
                ..usual
            },
            ..SchedulerProfile::default()
        };
        for (at, PluginConfig { name, args }) in self.plugin_config.iter_mut().enumerate() {
            let given = args.take();
            let outcome = match name.as_str() {
                _ if given.is_null() => Ok(()),
                "NodeAffinity" => read(given, args).map(|it: AffinityArgs| it.apply(&mut profile, interner)),
                "NodeResourcesFit" => read(given, args).and_then(|it: FitArgs| it.apply(&mut profile, interner)),
                "PodTopologySpread" => read(given, args).and_then(|it: SpreadArgs| it.apply(&mut profile, interner)),
                _ => Ok(()),
            };
            outcome.map_err(|cause| format!("pluginConfig[{at}].args.{cause}"))?;
        }
        if !plugins.runs(&plugins.filter, "NodeAffinity") {
            profile.added_terms = None;
        }
        Ok(profile)
    }
}

/// Puts what it has read into `reduced`.
fn read<T: Serialize + DeserializeOwned>(args: Value, reduced: &mut Value) -> Result<T, String> {
    let args: T = serde_path_to_error::deserialize(args).map_err(|error| error.to_string())?;
    *reduced = serde_json::to_value(&args).map_err(|error| error.to_string())?;
    Ok(args)
}

impl PluginSet {
    fn enables(&self, plugin: &str) -> Option<&Plugin> {
        self.enabled.iter().find(|one| one.name == plugin)
    }

    fn disables(&self, plugin: &str) -> bool {
        self.disabled.iter().any(|one| one.name == plugin || one.name == "*")
    }
}

impl Plugins {
    /// Whether one of the default plugins runs at an extension point.
    fn runs(&self, point: &PluginSet, plugin: &str) -> bool {
        let runs_everywhere = self.multi_point.enables(plugin).is_some() || !self.multi_point.disables(plugin);
        point.enables(plugin).is_some() || (runs_everywhere && !point.disables(plugin))
    }

    fn weight(&self, plugin: &str, usual: f64) -> f64 {
        if !self.runs(&self.score, plugin) {
            return 0.0;
        }
        let listed = self.score.enables(plugin).or_else(|| self.multi_point.enables(plugin));
        listed.map_or(usual, |listed| listed.weight.max(1).into())
    }

    fn warnings(&self, scheduler: &str) -> Vec<String> {
        let mut warnings = Vec::new();
        for plugin in INDISPENSABLE.into_iter().filter(|plugin| !self.runs(&self.filter, plugin)) {
            warnings.push(format!(
                "The profile {scheduler:?} turns {plugin} off. It is simulated all the same, since a pod that fails it \
                 cannot start."
            ));
        }
        let built_in = || OptionalFilter::ALL.map(|(_, name)| name).into_iter().chain(INDISPENSABLE);
        for Plugin { name, .. } in self.multi_point.enabled.iter().chain(&self.filter.enabled) {
            if !built_in().chain(OTHER_PLUGINS.split(' ')).any(|known| known == name) {
                warnings.push(format!("The profile {scheduler:?} has the plugin {name:?}, which is not simulated."));
            }
        }
        warnings.dedup();
        warnings
    }
}

impl AffinityArgs {
    fn apply(self, profile: &mut SchedulerProfile, interner: &mut Interner) {
        let required = self.added_affinity.required_during_scheduling_ignored_during_execution;
        profile.added_terms = required.map(|selector| selector.terms(interner));
    }
}

impl FitArgs {
    fn apply(self, profile: &mut SchedulerProfile, interner: &mut Interner) -> Result<(), String> {
        profile.ignored_resources = names(&self.ignored_resources, interner);
        profile.ignored_resource_groups = names(&self.ignored_resource_groups, interner);
        let strategy = self.scoring_strategy.map(|wire| wire.strategy(interner));
        profile.scoring.strategy = strategy.transpose().map_err(|cause| format!("scoringStrategy.{cause}"))?;
        Ok(())
    }
}

impl WireStrategy {
    fn strategy(&self, interner: &mut Interner) -> Result<ScoringStrategy, String> {
        let shape = match self.r#type.as_str() {
            "LeastAllocated" => vec![(0.0, 1.0), (1.0, 0.0)],
            "MostAllocated" => vec![(0.0, 0.0), (1.0, 1.0)],
            "RequestedToCapacityRatio" => self.requested_to_capacity_ratio.points()?,
            other => {
                return Err(format!(
                    "type: {other:?} is not LeastAllocated, MostAllocated or RequestedToCapacityRatio"
                ));
            }
        };
        let mut resources: Vec<(Name, f64)> =
            self.resources.iter().map(|one| (interner.name(&one.name), one.weight.max(1).into())).collect();
        if resources.is_empty() {
            resources = vec![(CPU.into(), 1.0), (MEMORY.into(), 1.0)];
        }
        Ok(ScoringStrategy { resources, shape, leaves_out_zeros: self.r#type == "RequestedToCapacityRatio" })
    }
}

impl Ratio {
    fn points(&self) -> Result<Vec<(f64, f64)>, String> {
        let is_sound = !self.shape.is_empty()
            && self.shape.iter().all(|point| point.utilization <= 100 && point.score <= 10)
            && self.shape.is_sorted_by(|one, next| one.utilization < next.utilization);
        if !is_sound {
            let rule = "it needs points whose utilization rises up to 100, with scores up to 10";
            return Err(format!("requestedToCapacityRatio.shape: {rule}"));
        }
        Ok(self
            .shape
            .iter()
            .map(|point| (f64::from(point.utilization) / 100.0, f64::from(point.score) / 10.0))
            .collect())
    }
}

impl SpreadArgs {
    fn apply(self, profile: &mut SchedulerProfile, interner: &mut Interner) -> Result<(), String> {
        match non_empty(&self.defaulting_type) {
            None | Some("System") if self.default_constraints.is_empty() => return Ok(()),
            Some("List") => profile.scoring.default_spread.clear(),
            _ => return Err("defaultingType: it must be List, or System without defaultConstraints".to_owned()),
        }
        for (at, wire) in self.default_constraints.iter().enumerate() {
            let is_sound = wire.max_skew > 0
                && !wire.topology_key.is_empty()
                && matches!(wire.when_unsatisfiable.as_str(), "DoNotSchedule" | "ScheduleAnyway")
                && wire.label_selector.is_none();
            if !is_sound {
                let rule = "it needs a topologyKey, a maxSkew and a whenUnsatisfiable, and takes no labelSelector";
                return Err(format!("defaultConstraints[{at}]: {rule}"));
            }
            match wire.spread(&TextMap::new(), interner) {
                Some(hard) => profile.default_spread.push(hard),
                None => profile.scoring.default_spread.push((interner.name(&wire.topology_key), wire.max_skew)),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(rest: &str) -> Result<SchedulerConfig, String> {
        SchedulerConfig::parse(&format!("apiVersion: {}\nkind: {KIND}\n{rest}", VERSIONS[0]))
    }

    fn with_args(plugin: &str, args: &str) -> Result<SchedulerConfig, String> {
        parse(&format!("profiles: [{{pluginConfig: [{{name: {plugin}, args: {args}}}]}}]"))
    }

    #[test]
    fn a_fault_is_named_by_its_field() {
        let ratio = "{scoringStrategy: {type: RequestedToCapacityRatio}}";
        let constraints = "defaultConstraints: [{topologyKey: a}]";
        for (outcome, start) in [
            (SchedulerConfig::parse("kind: Pod"), "kind: \"Pod\""),
            (SchedulerConfig::parse(&format!("kind: {KIND}")), "apiVersion"),
            (parse("profiles: [{}, {schedulerName: default-scheduler}]"), "profiles[1].schedulerName"),
            (
                parse("profiles: [{plugins: {score: {enabled: [{weight: -1}]}}}]"),
                "profiles[0].plugins.score.enabled[0]",
            ),
            (
                with_args("NodeResourcesFit", "{ignoredResources: 3}"),
                "profiles[0].pluginConfig[0].args.ignoredResources",
            ),
            (with_args("NodeResourcesFit", "{scoringStrategy: {type: Most}}"), "args.scoringStrategy.type: \"Most\""),
            (with_args("NodeResourcesFit", ratio), "args.scoringStrategy.requestedToCapacityRatio.shape"),
            (with_args("PodTopologySpread", &format!("{{{constraints}}}")), "args.defaultingType"),
            (with_args("PodTopologySpread", &format!("{{defaultingType: List, {constraints}}}")), "Constraints[0]"),
        ] {
            let error = outcome.unwrap_err();
            assert!(error.contains(start), "{error}");
        }
    }

    #[test]
    fn what_is_not_simulated_gets_a_warning_and_is_not_recorded() {
        let config = parse(
            "extenders: [{urlPrefix: secret, filterVerb: filter, tlsConfig: {keyData: secret}}]
profiles:
- plugins: {multiPoint: {enabled: [{name: Own}, {name: ImageLocality}], disabled: [{name: NodePorts}, {name: VolumeZone}]}}
  pluginConfig:
  - {name: Own, args: {token: secret}}
  - {name: NodeResourcesFit, args: {token: secret, scoringStrategy: {type: MostAllocated}}}",
        )
        .unwrap();
        let [kept, plugin, extenders] = &config.warnings[..] else { panic!("{config:?}") };
        assert!(kept.contains("NodePorts") && plugin.contains("Own") && extenders.contains("extenders"), "{config:?}");
        let recorded = config.reduced.unwrap().to_string();
        assert!(!recorded.contains("secret"), "{recorded}");
        assert_eq!(SchedulerConfig::parse(&recorded).unwrap().profiles, config.profiles);
        assert_eq!(config.profiles[0].skipped, [OptionalFilter::VolumeZone]);
    }

    #[test]
    fn a_resource_that_an_extender_filters_by_is_still_checked() {
        let ignores = |verb: &str| {
            let managed = "[{name: nvidia.com/gpu, ignoredByScheduler: true}]";
            let config = parse(&format!("extenders: [{{filterVerb: '{verb}', managedResources: {managed}}}]"));
            config.unwrap().profiles[0].ignores("nvidia.com/gpu")
        };
        assert!(ignores("") && !ignores("filter"));
    }

    #[test]
    fn scores_follow_their_shape_and_weights() {
        let shape = "{shape: [{utilization: 25, score: 0}, {utilization: 75, score: 10}]}";
        let args =
            format!("{{scoringStrategy: {{type: RequestedToCapacityRatio, requestedToCapacityRatio: {shape}}}}}");
        let strategy = with_args("NodeResourcesFit", &args).unwrap().profiles[0].scoring.strategy.clone().unwrap();
        assert_eq!([0.0, 0.25, 0.5, 0.75, 2.0].map(|share| strategy.score(share)), [0.0, 0.0, 0.5, 1.0, 1.0]);

        let score =
            "{disabled: [{name: '*'}], enabled: [{name: NodeResourcesFit, weight: 5}, {name: PodTopologySpread}]}";
        let config = parse(&format!("profiles: [{{plugins: {{score: {score}}}}}]")).unwrap();
        let Scoring { fit_weight, balance_weight, spread_weight, .. } = config.profiles[0].scoring;
        assert_eq!([fit_weight, balance_weight, spread_weight], [5.0, 0.0, 1.0]);
    }
}
