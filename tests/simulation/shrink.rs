//! Cuts a failing script down to the few steps that matter, and tells what happened in it.

use crate::sabotage::Sabotage;
use crate::script::{Deploy, NODES, Op, Script};
use crate::world::play;

/// The smallest script found that still fails.
pub fn shrink(mut script: Script, fails: impl Fn(&Script) -> bool) -> Script {
    while let Some(smaller) = simpler(&script).into_iter().find(&fails) {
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
            plainer(deploy.atomic, Deploy { atomic: false, ..deploy });
            plainer(deploy.post_hook, Deploy { post_hook: false, ..deploy });
            plainer(deploy.wait, Deploy { wait: false, ..deploy });
        }
    }
    offer(script.setup.apps.len() > 1, &|script| script.setup.apps.truncate(1));
    offer(script.setup.soak_ms > 0, &|script| script.setup.soak_ms = 0);
    offer(script.setup.crash_loops, &|script| script.setup.crash_loops = false);
    offer(script.setup.in_place.is_some(), &|script| script.setup.in_place = None);
    offer(script.setup.patterns, &|script| script.setup.patterns = false);
    offer(script.setup.notifies, &|script| script.setup.notifies = false);
    offer(script.setup.ledger_bytes.is_some(), &|script| script.setup.ledger_bytes = None);
    offer(script.setup.standby, &|script| script.setup.standby = false);
    offer(script.setup.reload_on_create, &|script| script.setup.reload_on_create = false);
    offer(script.setup.skews_ms != [0; NODES], &|script| script.setup.skews_ms = [0; NODES]);
    offer(script.setup.late_source.is_some(), &|script| script.setup.late_source = None);
    offer(script.setup.source_selector, &|script| script.setup.source_selector = false);
    offer(script.setup.namespace_selector, &|script| script.setup.namespace_selector = false);
    for (index, app) in script.setup.apps.iter().enumerate() {
        offer(app.replicas > 1, &|script| script.setup.apps[index].replicas -= 1);
    }
    found
}

/// Everything that happened, the promises that were broken, and the script as code.
pub fn narrate(script: &Script, sabotage: Option<Sabotage>) -> String {
    let report = play(script, sabotage, true);
    let breaches = report.breaches.iter().map(|breach| format!("{:?}: {}", breach.promise, breach.detail));
    let lines: Vec<_> = report.trace.iter().cloned().chain(breaches).collect();
    format!("{}\n\n{script}\n", lines.join("\n"))
}
