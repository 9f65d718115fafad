//! The binary under Reloader's command lines: what it refuses, and what it starts with.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

/// lull, with a home in which there is no kubeconfig.
fn lull(home: &tempfile::TempDir) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lull"));
    command.env_clear().env("HOME", home.path()).arg("--listen=127.0.0.1:0");
    command
}

#[test]
fn a_bad_flag_ends_lull_with_status_2_and_names_the_fix() {
    let home = tempfile::tempdir().unwrap();
    let rows = [
        ("--auto-reload", "--auto-reload-all"),
        ("--enable-ha=yes", "write true or false"),
        ("--reload-strategy=default", "env-vars, annotations"),
        ("--resources-to-ignore=pods", "write configmaps or secrets"),
        ("--resources-to-ignore=secrets,configmaps", "not both"),
        ("--namespaces=Shop", "lower-case"),
        ("--namespace-selector=\"a=b", "not closed"),
        ("--resource-label-selector=a b", "key=value"),
        ("--webhook-url=127.0.0.1:9/credential", "http://"),
    ];
    for (flag, fix) in rows {
        let output = lull(&home).arg(flag).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{flag}: {said}");
        assert!(said.contains(flag.split('=').next().unwrap()) && said.contains(fix), "{flag}: {said}");
        assert!(!said.contains("credential"), "{said}");
    }
}

#[test]
fn a_flags_variable_is_read_and_help_does_not_show_a_url() {
    let home = tempfile::tempdir().unwrap();
    let refused = lull(&home).env("LULL_RESOURCES_TO_IGNORE", "pods").output().unwrap();
    assert_eq!(refused.status.code(), Some(2));
    let help =
        lull(&home).env("LULL_WEBHOOK_URL", "http://127.0.0.1:9/credential").arg("--help").output().unwrap();
    let text = String::from_utf8_lossy(&help.stdout);
    assert!(help.status.success() && text.contains("--is-Argo-Rollouts") && !text.contains("credential"));
}

#[test]
fn with_reloaders_arguments_lull_starts_and_outlasts_an_unreachable_cluster() {
    let home = tempfile::tempdir().unwrap();
    // It takes connections and answers none properly, and no other program can get its port.
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    std::thread::spawn(move || server.incoming().for_each(drop));
    let kubeconfig = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": format!("http://{address}")}}],
    });
    let path = home.path().join("kubeconfig");
    std::fs::write(&path, kubeconfig.to_string()).unwrap();
    let args = [
        "--log-format=json",
        "--log-level=info",
        "--resources-to-ignore=secrets",
        "--namespace-selector=\"a=b,c in (d,e)\"",
        "--enable-pprof",
        "--auto-annotation",
        "example.com/auto",
        "--is-Argo-Rollouts=true",
        "--enable-ha=true",
    ];
    let mut child = lull(&home).args(args).env("KUBECONFIG", path).stderr(Stdio::piped()).spawn().unwrap();

    let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
    let (first, failure) = (log.next(), log.find(|line| line.contains(&address.to_string())));
    let ended = child.try_wait().unwrap();
    child.kill().unwrap();
    child.wait().unwrap();

    let first: Value = serde_json::from_str(&first.unwrap()).unwrap();
    assert_eq!(first["msg"], "--enable-pprof has no effect: lull is not a Go program");
    assert!(first["level"].is_string() && first["time"].is_string());
    assert!(failure.is_some() && ended.is_none(), "{failure:?}, {ended:?}");
}

/// Runs a shell's line on a terminal, with `$0` for lull. There is no cluster, so a controller ends at once.
fn on_terminal(line: &str, variables: &[(&str, &str)]) -> String {
    let home = tempfile::tempdir().unwrap();
    let mut script = Command::new("script");
    script.env_clear().env("HOME", home.path()).env("PATH", std::env::var_os("PATH").unwrap());
    script.envs(variables.iter().copied()).current_dir(home.path());
    let line = line.replace("$0", &format!("'{}'", env!("CARGO_BIN_EXE_lull")));
    let output =
        script.args(["--quiet", "--command", &line, "/dev/null"]).output().expect("util-linux's script");
    String::from_utf8_lossy(&output.stdout).into()
}

#[test]
fn typed_alone_lull_prints_help_and_started_by_a_program_it_runs_the_controller() {
    for line in ["$0", "$0 | cat"] {
        let said = on_terminal(line, &[]);
        assert!(said.contains("Commands:") && !said.contains("found no cluster"), "{line}: {said}");
    }
    let in_pod = [("KUBERNETES_SERVICE_HOST", "127.0.0.1")];
    for (line, variables) in [
        ("$0 run", &[][..]),
        ("$0 --dry-run", &[]),
        ("$0", &[("LULL_DEBOUNCE", "1s")]),
        ("$0", &in_pod),
        ("$0 </dev/null", &[]),
        ("$0 >log 2>&1; cat log", &[]),
    ] {
        let said = on_terminal(line, variables);
        assert!(said.contains("found no cluster") && !said.contains("Commands:"), "{line}: {said}");
    }
    assert_eq!(on_terminal("$0 version", &[]).trim(), concat!("lull ", env!("CARGO_PKG_VERSION")));
}

#[test]
fn as_a_kubectl_plugin_it_names_itself_as_people_type_it_and_never_runs_the_controller() {
    let plugin = |line: &str| on_terminal(&format!("ln -s $0 kubectl-lull; ./kubectl-lull {line}"), &[]);
    for (line, words) in [
        ("", "kubectl lull [OPTIONS] <COMMAND>"),
        ("</dev/null", "kubectl lull [OPTIONS] <COMMAND>"),
        ("wait --help", "kubectl lull wait"),
        ("stauts", "status"),
        ("run", "unrecognized subcommand"),
        ("completions bash", "default kubectl-lull"),
    ] {
        let said = plugin(line);
        assert!(said.contains(words) && !said.contains("found no cluster"), "{line}: {said}");
    }
}
