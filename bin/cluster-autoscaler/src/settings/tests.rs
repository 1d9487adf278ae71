use std::time::Duration;

use planner::{Config, Expander, Span};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::{
    command_line::{self, Invocation},
    flags::{self, Flags, Given},
};

fn parse(line: &str) -> Result<Invocation, clap::Error> {
    command_line::parse(["cluster-autoscaler"].into_iter().chain(line.split_whitespace()).map(Into::into))
}

fn given(line: &str) -> Given {
    match parse(line).unwrap() {
        Invocation::Controller { given, .. } | Invocation::Command { given, .. } => given,
    }
}

fn flags(line: &str) -> Flags {
    Flags::new(&given(line)).unwrap()
}

fn config(line: &str) -> Config {
    flags(line).planner_config(Vec::new()).unwrap()
}

#[test]
fn the_flags_have_the_defaults_of_the_settings() {
    assert_eq!(format!("{:?}", config("")), format!("{:?}", Config::default()));
    let settings = flags("").controller_settings().unwrap();
    assert_eq!(format!("{settings:?}"), format!("{:?}", controller::Settings::default()));
    let both = config("--consolidation --balance-similar-node-groups");
    let defaults = (Some(planner::ConsolidationConfig::default()), Some(planner::Balancing::default()));
    assert_eq!(format!("{:?}", (both.consolidation, both.scale_up.balancing)), format!("{defaults:?}"));
}

#[test]
fn the_planner_gets_no_bounds_that_only_the_provider_can_apply() {
    assert_eq!(config("--cloud-provider=kce --nodes=1:2:a").bounds.len(), 1);
    assert_eq!(config("--cloud-provider=magnum --nodes=1:2:a").bounds.len(), 0);
    assert!(flags("--cloud-provider=magnum --nodes=2:1:a").planner_config(Vec::new()).is_err());
}

#[test]
fn values_follow_pflag() {
    for line in ["-v=4", "-v 4", "-v4", "--v=4", "--v 4", "--v=1 --v=04"] {
        assert_eq!(flags(line).v, 4, "{line}");
    }
    assert_eq!(flags("--scan_interval 1m30s").scan_interval, Duration::from_secs(90));
    assert_eq!(flags("--cluster_name=a_b").cluster_name, "a_b");
    assert_eq!(config("--expendable-pods-priority-cutoff -5").pods.expendable_cutoff, -5);
    assert!(!flags("--scale-down-enabled=F").scale_down_enabled);
    assert!(flags("--scale-down-enabled=false --scale-down-enabled false").scale_down_enabled);
    assert!(flags("-- --scale-down-enabled=false").scale_down_enabled);
}

#[test]
fn only_lists_are_split_at_commas() {
    let config =
        config("--nodes=0:3:a@k=v,l=w --nodes 1:2:b:c --bypassed-scheduler-names=x,y --bypassed-scheduler-names=z");
    assert_eq!(config.bounds.iter().map(|flag| &*flag.rest).collect::<Vec<_>>(), ["a@k=v,l=w", "b:c"]);
    assert_eq!(config.pods.bypassed_schedulers, ["x", "y", "z"]);
}

#[test]
fn older_names_count_unless_the_newer_is_given() {
    assert_eq!(config("--max-empty-bulk-delete=30").scale_down.max_parallelism, 30);
    assert_eq!(config("--max-scale-down-parallelism=10 --max-empty-bulk-delete=30").scale_down.max_parallelism, 10);
    assert_eq!(config("--ignore-taint=a --startup-taint=b").nodes.startup_taints, ["b", "a"]);
}

#[test]
fn limits_and_bands_are_read() {
    let config = config("--gpu-total=a100:1:8 --max-nodes-total=-1 --max-nodes-per-scaleup=0");
    assert_eq!(config.limits.gpus, [("a100".into(), Span { min: 1, max: 8 })]);
    assert_eq!((config.limits.max_nodes, config.scale_up.max_nodes_per_request), (None, None));
    let drain = |line| flags(line).controller_settings().unwrap().drain;
    let bands = drain("--drain-priority-config=1000:20,-5:60").priority_bands;
    assert_eq!(bands, [(-5, Duration::from_secs(60)), (1000, Duration::from_secs(20))]);
    assert_eq!(drain("--max-graceful-termination-sec=0").max_grace, None);
    let planned = |line| flags(line).planner_config(Vec::new()).map(|config| config.evictions.priority_bands.len());
    assert_eq!(planned("--drain-priority-config=1000:20,-5:60").unwrap(), 2);
    assert!(planned("--drain-priority-config=1000").is_err());
}

#[test]
fn without_a_server_the_grpc_expander_is_dropped_with_a_warning() {
    let line = "--expander=priority,grpc,random";
    assert_eq!(config(line).scale_up.expanders, [Expander::Priority, Expander::Random]);
    assert!(flags(line).warnings(&given(line))[0].contains("grpc"));
    assert_eq!(config("--expander=grpc").scale_up.expanders, [Expander::LeastCost]);
}

#[test]
fn a_missing_feature_gets_one_warning_unless_its_flag_has_the_default() {
    let warnings = |line| flags(line).warnings(&given(line)).len();
    assert_eq!([warnings("--max-node-age=3m"), warnings("--max-node-age=720h")], [1, 0]);
    assert_eq!(warnings("--async-node-groups --async-node-groups"), 1);
    assert_eq!(warnings("--async-node-groups=0 --enable-provisioning-requests --regional --force-ds"), 0);
}

#[test]
fn a_command_never_starts_the_controller() {
    for line in ["--context prod status", "-n ops status", "--context status status", "--dry-run simulate -o json"] {
        assert!(matches!(parse(line), Ok(Invocation::Command { .. })), "{line}");
    }
    assert!(parse("--cloud-provider=kce simulat").is_err());
    assert!(matches!(parse("./cluster-autoscaler --cluster-name status"), Ok(Invocation::Controller { .. })));
}

fn any_flag() -> impl Strategy<Value = String> {
    let names: Vec<_> = flags::rows().map(|row| row.name()).collect();
    let value = prop_oneof![
        "[-+]?[0-9]{1,20}",
        "[0-9]{1,3}(:-?[0-9]{1,20}){1,2}",
        "[0-9.]{1,5}[hms]",
        "[0-9:,.-]{0,12}",
        "\\PC{0,6}"
    ];
    (prop::sample::select(names), value).prop_map(|(name, value)| format!("--{name}={value}"))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(150) })]

    #[test]
    fn any_value_is_taken_or_refused_by_the_name_of_its_flag(flag in any_flag()) {
        let refusal = match command_line::parse(["cluster-autoscaler", &flag].map(Into::into)) {
            Ok(Invocation::Controller { given, .. }) => {
                let flags = Flags::new(&given).unwrap();
                let refusals = [flags.planner_config(Vec::new()).err(), flags.controller_settings().err(), flags.lease_options().err()];
                refusals.into_iter().flatten().next().map(|refusal| refusal.0)
            }
            Ok(Invocation::Command { .. }) => panic!("{flag} became a command"),
            Err(error) => Some(error.to_string()),
        };
        let name = flag.split('=').next().unwrap();
        prop_assert!(refusal.as_ref().is_none_or(|refusal| refusal.contains(name)), "{refusal:?}");
    }
}
