//! The demo: five Helm deploys, each followed by a timeline of what really happened.

mod timeline;

use std::io::{self, Write};

use self::timeline::{Actor, Entry};
use crate::{api::Verb, helm::APP_CHART, *};

struct Act {
    title: &'static str,
    /// What would go wrong without care.
    point: &'static str,
    verb: &'static str,
    values: &'static str,
    /// The new pod does not come up.
    fails: bool,
}

const ACTS: [Act; 5] = [
    Act {
        title: "Install an app",
        point: "A hook writes the Secret. The pod starts on it, so there is nothing to restart.",
        verb: "install",
        values: "password=one",
        fails: false,
    },
    Act {
        title: "Change only the config",
        point: "The Deployment comes out the same as before, so the pod would keep the old password.",
        verb: "upgrade",
        values: "password=two",
        fails: false,
    },
    Act {
        title: "Change the config and the image, with a slow hook",
        point: "The Secret changes seconds before the Deployment. A restart now would be one too many.",
        verb: "upgrade",
        values: "password=three,image=app:2,job.hooks=pre-upgrade,job.duration=4s",
        fails: false,
    },
    Act {
        title: "Deploy a value on which the app crashes",
        point: "Helm sees a healthy Deployment and succeeds. The old pod keeps serving, and lull reports the new one.",
        verb: "upgrade",
        values: "password=crash,image=app:2",
        fails: true,
    },
    Act {
        title: "Repair it, with a Helm that waits",
        point: "Helm waits for the rollout that is stuck, so this time lull must not wait for Helm.",
        verb: "upgrade --wait",
        values: "password=four,image=app:2",
        fails: false,
    },
];

/// ANSI styles, if they are wanted.
#[derive(Clone, Copy)]
struct Styles(bool);

impl Styles {
    const BOLD: &str = "1";
    const DIM: &str = "2";

    fn apply(self, style: &str, text: &str) -> String {
        if self.0 { format!("\x1b[{style}m{text}\x1b[0m") } else { text.to_owned() }
    }
}

pub fn run(out: &mut impl Write, color: bool) -> io::Result<()> {
    let styles = Styles(color);
    writeln!(out, "\nStarting etcd, kube-apiserver, kube-controller-manager and lull on 127.0.0.1 ...")?;
    let t = Scenario::named(Cluster::shared(), "shop");
    let lull = t.lull().flag("--debounce=1s").start();
    let helm = t.helm(HelmVersion::V4);
    let version = t.request(Verb::Get, "/version", &Value::Null);
    let (kubernetes, helm_version) = (text(&version["gitVersion"]), tools::HELM_4.version());
    writeln!(
        out,
        "Kubernetes {kubernetes}, Helm v{helm_version}. A stand-in for the kubelet notes what each pod reads."
    )?;

    let web = t.object(DEPLOYMENT, "web");
    // A container that started again on the repaired value would leave lull nothing to show.
    let _back_off = t.gate(&web, Stage::Restart);
    for (number, act) in (1..).zip(&ACTS) {
        writeln!(
            out,
            "\n{}\n   {}",
            styles.apply(Styles::BOLD, &format!("{number}. {}", act.title)),
            act.point
        )?;
        let command = format!("$ helm {} web ./app --set {}", act.verb, act.values);
        writeln!(out, "   {}\n", styles.apply(Styles::DIM, &command))?;

        next_second();
        let (start, rollouts, writes) = (Timestamp::now(), t.rollouts(&web), t.writes_to(&web).len());
        let release = ["web", APP_CHART, "--set", "earlySecret=true", "--set", act.values];
        helm.run(&act.verb.split(' ').chain(release).collect::<Vec<_>>());
        let mut wait = t.cluster.command(lull::binary());
        wait.args(["wait", "deployment/web", "-n", &t.namespace, "--state-namespace", &t.state_namespace]);
        let verdict = process::output(&mut wait).map_err(io::Error::other)?;
        if !act.fails {
            t.wait_fresh(&web);
        }
        t.barrier();

        for entry in timeline::collect(&t, &helm, &lull, &web).iter().filter(|entry| entry.time >= start) {
            writeln!(out, "{}", line(entry, start, styles))?;
        }
        writeln!(out, "\n   {}", styles.apply(Styles::DIM, "$ lull wait deployment/web"))?;
        let said = verdict.stdout.lines().chain(verdict.stderr.lines()).last().unwrap_or_default();
        writeln!(out, "   {said} ({})", verdict.status)?;
        let result = format!(
            "Rollouts: {}. Restarts by lull: {}. Stale pods: {}.",
            t.rollouts(&web) - rollouts,
            t.writes_to(&web).len() - writes,
            t.stale_pods(&web).len()
        );
        writeln!(out, "\n   {}", styles.apply(Styles::BOLD, &result))?;
    }
    let sources = "Writes are from the API server's audit log, and lull's reasons from its own log.";
    writeln!(out, "\n{}", styles.apply(Styles::DIM, sources))
}

fn line(entry: &Entry, start: Timestamp, styles: Styles) -> String {
    let (name, style) = match entry.actor {
        Actor::Helm => ("helm", "34"),
        Actor::Pod => ("pod ", "32"),
        Actor::Lull => ("lull", "1;35"),
    };
    let elapsed = format!("{:5.1}s", entry.time.duration_since(start).as_secs_f64());
    let text = if entry.actor == Actor::Lull { styles.apply("35", &entry.text) } else { entry.text.clone() };
    format!("  {}  {} │ {text}", styles.apply(Styles::DIM, &elapsed), styles.apply(style, name))
}
