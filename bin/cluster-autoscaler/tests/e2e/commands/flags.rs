//! Flags, help and exit codes.

use std::{fs, process::Command};

use serde_json::Value;

use super::{fails, output, run_line};

#[tokio::test]
async fn the_page_of_flags_is_current() {
    let page = include_str!("../../../../../docs/flags.md");
    assert!(output("flags").await == page, "run `cargo run -p cluster-autoscaler -- flags > docs/flags.md`");
}

#[tokio::test]
async fn the_help_is_short_and_the_completions_are_whole() {
    let help = output("--help").await;
    assert!(help.lines().count() < 70 && help.contains("Scale-down:") && !help.contains("--max-drain-parallelism"));
    assert_eq!(output("--version").await, concat!("cluster-autoscaler ", env!("CARGO_PKG_VERSION"), "\n"));
    for shell in ["bash", "zsh", "fish"] {
        let script = output(&format!("completion {shell}")).await;
        assert!(script.contains("simulate") && script.contains("max-drain-parallelism"), "{shell}");
    }
}

#[test]
fn bash_completes_a_flag_after_a_command() {
    let script = r#"eval "$("$0" completion bash)"
        COMP_WORDS=(cluster-autoscaler simulate --exa) COMP_CWORD=2
        _cluster-autoscaler cluster-autoscaler --exa simulate
        echo "${COMPREPLY[@]}""#;
    let output = Command::new("bash").args(["-c", script, env!("CARGO_BIN_EXE_cluster-autoscaler")]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "--example\n", "{output:?}");
}

#[tokio::test]
async fn malformed_flags_exit_with_2() {
    for (line, message) in [
        ("--scan-intervall=1s", "'--scan-interval'"),
        ("--scan-interval=10", "the units are"),
        ("--scan-interval", "a value is required"),
        ("-leader-elect=false", "unexpected argument"),
        ("--leader-elect=no", "write true or false"),
        ("--regional=maybe", "write true or false"),
        ("--consolidation false", "--consolidation=false"),
        ("simulte", "did you mean 'simulate'?"),
        ("simulate -o table", "possible values"),
        ("plan --cloud-provider=externalgrpc", "there is no command 'plan'"),
        ("/cluster-autoscaler apply", "there is no command 'apply'"),
        ("--scan-interval 1s apply", "there is no command 'apply'"),
        ("--cloud-provider=aws plan", "there is no command 'plan'"),
        ("anything", "there is no command 'anything'"),
        ("explain service/web", "write pod/NAME"),
        ("pause --for=0s", "more than zero"),
        ("pause --for=tomorrow", "write a number and a unit"),
        ("retire", "required arguments"),
        ("retire a-1", "write node/NAME"),
        ("retire --selector=", "would pick every node"),
    ] {
        fails(line, 2, message).await;
    }
}

#[tokio::test]
async fn flags_that_cannot_be_obeyed_exit_with_255() {
    for (line, message) in [
        ("", "--cloud-provider is missing"),
        // These get as far as the controller.
        ("./cluster-autoscaler --v=4", "--cloud-provider is missing"),
        ("--leader-elect false --skip-nodes-with-local-storage no", "--cloud-provider is missing"),
        ("--nodes 1:5:a 1:5:b", "--cloud-provider is missing"),
        ("--max-node-age=30s", "write at least 1m"),
        ("--max-retirement-parallelism=0", "at least 1"),
        ("--cloud-provider=gce", "choose aws, clusterapi"),
        ("--cloud-provider=azure", "Any other cloud needs Cluster API"),
        ("--memory-total=-1:4", "the minimum is negative"),
        ("--nodes=3:1:a", "--nodes=3:1:a: the maximum 1 is below the minimum 3"),
        ("--expander=random,price", "it must come last"),
        ("--expander=price,price", "price is there twice"),
        ("--estimator=basic", "the only estimator"),
        ("--drain-priority-config=0:5 --max-graceful-termination-sec=600", "it excludes"),
        ("--allowed-scheduler-names=a --bypassed-scheduler-names=b", "not in --allowed-scheduler-names"),
        ("--leader-elect-renew-deadline=1m", "must be longer"),
    ] {
        fails(line, 255, message).await;
    }
}

#[tokio::test]
async fn the_log_goes_where_the_flags_say() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("log");
    let line = format!("--async-node-groups --regional --logtostderr=false --log_file={}", file.display());
    let finished = run_line(&format!("{line} --logging-format=json"), &[]).await;
    let levels = |log: &str| -> Vec<_> {
        log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["level"].take()).collect()
    };
    assert_eq!(levels(&fs::read_to_string(&file).unwrap()), ["WARN", "ERROR"]);
    assert_eq!(levels(&finished.stderr), ["ERROR"]);

    let copied = run_line(&format!("{line} --alsologtostderr"), &[]).await.stderr;
    assert!(copied.contains("--async-node-groups is not supported") && !copied.contains('\x1b'), "{copied}");
}

#[tokio::test]
async fn only_in_a_pod_does_a_missing_kubeconfig_give_way_to_the_service_account() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("cloud"), "address: 127.0.0.1:1").unwrap();
    let line = format!(
        "--cloud-provider=externalgrpc --cloud-config={0}/cloud --kubeconfig={0}/absent",
        folder.path().display()
    );
    fails(&line, 1, "/absent: No such file").await;

    // With no port in the environment, it gets no further than that.
    let log = run_line(&line, &[("KUBERNETES_SERVICE_HOST", "127.0.0.1")]).await.stderr;
    assert!(log.contains("/absent does not exist") && log.contains("ERROR the pod's service account"), "{log}");
}
