use cluster::{Client, Connection};

const KUBECONFIG: &str = "\
current-context: a
contexts:
- {name: a, context: {cluster: a, user: me, namespace: team}}
- {name: b, context: {cluster: b, user: me}}
clusters:
- {name: a, cluster: {server: 'http://127.0.0.1:1'}}
- {name: b, cluster: {server: 'http://127.0.0.1:2/prefix'}}
users:
- {name: me, user: {token: s3cret}}
";

async fn connect(text: &str, connection: Connection) -> Result<Client, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config");
    std::fs::write(&path, text).unwrap();
    let outcome = Connection { kubeconfig: Some(path.clone()), ..connection }.connect().await;
    outcome.map_err(|error| error.0.replace(path.to_str().unwrap(), "FILE"))
}

#[tokio::test]
async fn a_kubeconfig_wins_over_the_url_however_it_was_saved() {
    for text in [KUBECONFIG.to_owned(), format!("\u{feff}# note\r\n{}", KUBECONFIG.replace('\n', "\r\n"))] {
        let client =
            connect(&text, Connection { url: Some("nonsense".into()), ..Connection::default() }).await.unwrap();
        assert_eq!((client.server(), client.default_namespace()), ("http://127.0.0.1:1", "team"));
    }
    let other = connect(KUBECONFIG, Connection { context: Some("b".into()), ..Connection::default() }).await;
    assert_eq!(other.unwrap().server(), "http://127.0.0.1:2");
}

#[tokio::test]
async fn a_bad_kubeconfig_is_named_with_the_cause_and_no_secret() {
    let plugin = "exec: {apiVersion: client.authentication.k8s.io/v1, command: echo, args: ['{s3cret']}";
    for (text, cause) in [
        (String::new(), "it defines no contexts"),
        ("s3cret".to_owned(), "not a valid kubeconfig"),
        (KUBECONFIG.replace("s3cret}}", "s3cret}"), "line 9"),
        (KUBECONFIG.replace("current-context: a", ""), "current-context is not set; it has a, b"),
        (KUBECONFIG.replace("current-context: a", "current-context: c"), r#"it has no context "c", only a, b"#),
        (KUBECONFIG.replace("cluster: a,", "cluster: z,"), "cluster of context: z"),
        (KUBECONFIG.replace("http://127.0.0.1:1", "127.0.0.1:1"), "must be a URL such as"),
        (KUBECONFIG.replace(":1'", ":1', certificate-authority: absent.pem"), "absent.pem"),
        (KUBECONFIG.replace("token: s3cret", plugin), "did not print an ExecCredential"),
    ] {
        let error = connect(&text, Connection::default()).await.unwrap_err();
        assert!(error.starts_with("kubeconfig FILE: ") && error.contains(cause), "{cause}: {error}");
        assert!(!error.contains("s3cret"), "{error}");
    }
}

#[tokio::test]
async fn a_bad_url_is_refused() {
    for (url, expected) in [
        ("http://127.0.0.1:1?inClusterConfig=no", r#"--kubernetes: inClusterConfig is "no", not true or false"#),
        ("?inClusterConfig=false", "--kubernetes: it names no server"),
        ("?inClusterConfig=0&auth=absent", "kubeconfig absent: No such file"),
    ] {
        let error = Connection { url: Some(url.into()), ..Connection::default() }.connect().await.unwrap_err();
        assert!(error.0.starts_with(expected), "{error}");
    }
}
