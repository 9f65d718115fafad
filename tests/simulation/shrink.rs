//! Cuts a failing script down to the few steps that matter, and tells what happened in it.

use crate::promises::Promise;
use crate::sabotage::Sabotage;
use crate::script::{Deploy, Op, Script};
use crate::world::play;

/// The smallest script found that breaks the same promise.
pub fn shrink(mut script: Script, sabotage: Option<Sabotage>, promise: Promise) -> Script {
    let fails = |script: &Script| {
        play(script, sabotage, false).breach.is_some_and(|breach| breach.promise == promise)
    };
    while let Some(smaller) = simpler(&script).into_iter().find(fails) {
        script = smaller;
    }
    script
}

/// Scripts that are one change simpler.
fn simpler(script: &Script) -> Vec<Script> {
    let mut found = Vec::new();
    let mut offer = |applies: bool, change: &dyn Fn(&mut Script)| {
        if applies {
            let mut copy = script.clone();
            change(&mut copy);
            found.push(copy);
        }
    };
    for (index, step) in script.steps.iter().enumerate().rev() {
        // Later steps keep their times, since ties depend on them.
        offer(true, &|script| {
            script.steps.remove(index);
            script.steps.get_mut(index).into_iter().for_each(|next| next.after_ms += step.after_ms);
        });
        if let Op::Deploy(deploy) = step.op {
            let mut plainer =
                |applies, plain| offer(applies, &|script| script.steps[index].op = Op::Deploy(plain));
            plainer(deploy.value.is_some(), Deploy { value: None, ..deploy });
            plainer(deploy.read.is_some(), Deploy { read: None, ..deploy });
            plainer(deploy.image, Deploy { image: false, ..deploy });
            plainer(deploy.relabel, Deploy { relabel: false, ..deploy });
            plainer(deploy.force, Deploy { force: false, ..deploy });
            plainer(deploy.wait, Deploy { wait: false, ..deploy });
        }
    }
    offer(script.setup.apps.len() > 1, &|script| script.setup.apps.truncate(1));
    offer(script.setup.standby, &|script| script.setup.standby = false);
    for (index, app) in script.setup.apps.iter().enumerate() {
        offer(app.replicas > 1, &|script| script.setup.apps[index].replicas -= 1);
    }
    found
}

/// The setup, everything that happened, and the promise that was broken.
pub fn narrate(script: &Script, sabotage: Option<Sabotage>) -> String {
    let report = play(script, sabotage, true);
    let verdict = report
        .breach
        .map_or("every promise is kept".into(), |breach| format!("{:?}: {}", breach.promise, breach.detail));
    format!("seed {}: {:?}\n{}\n{verdict}\n", script.seed, script.setup, report.trace.join("\n"))
}
