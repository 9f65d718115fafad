//! A source that appears after the pods. Its creation restarts nothing, and its first edit does.

use lull_e2e::process::Process;
use lull_e2e::*;

use crate::commands::cli::command;

/// Where lull is when the source is created.
#[derive(PartialEq)]
enum Creation {
    Watched,
    Missed,
}

fn named(db: &Object) -> Manifest {
    deployment("web").annotate("secret.reloader.stakater.com/reload", &db.name)
}

fn optional_volume(db: &Object) -> Manifest {
    deployment("web").auto().mount(json!({"secret": {"secretName": db.name, "optional": true}}))
}

fn optional_env_from(db: &Object) -> Manifest {
    deployment("web").auto().optional_env_from(db)
}

fn only_the_edit_restarts(reader: fn(&Object) -> Manifest, creation: Creation) {
    let t = Scenario::new();
    let db = t.object(SECRET, "db-a");
    let web = t.deploy(reader(&db));
    let mut lull = t.lull().start();
    t.barrier();

    if creation == Creation::Missed {
        lull.stop();
    }
    next_second();
    t.create(secret(&db.name, &[("password", "one")]));
    if creation == Creation::Missed {
        lull.start();
    }
    t.barrier();
    t.assert_no_writes();

    // No new pod can start, so the stale one stays for as long as the test likes.
    let gate = t.gate(&web, Stage::Start);
    next_second();
    t.set(&db, "password", "two");
    let mut wait = Process::spawn(&mut command(&t, "wait deployment/web")).unwrap();
    eventually("wait shows the rollout", || {
        assert!(wait.exited().is_none(), "wait ended while the pod was stale: {}", wait.output());
        wait.output().contains("deployment/web is restarting")
    });
    drop(gate);
    assert!(wait.wait().success(), "{}", wait.output());
    t.wait_fresh(&web);
    t.barrier();
    t.assert_restarts(&web, 1);
}

macro_rules! for_each_reader {
    ($($reader:ident),*) => {$(
        mod $reader {
            use super::*;

            #[test]
            fn only_the_edit_restarts_if_lull_sees_the_creation() {
                only_the_edit_restarts($reader, Creation::Watched);
            }

            #[test]
            fn only_the_edit_restarts_if_lull_is_down_at_the_creation() {
                only_the_edit_restarts($reader, Creation::Missed);
            }
        }
    )*};
}

for_each_reader!(named, optional_volume, optional_env_from);
