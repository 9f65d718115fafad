//! The end of a run: whatever the script has broken is put right, as someone on call would.

use std::time::Duration;

use crate::agenda::Task;
use crate::api::number;
use crate::promises::Promise;
use crate::script::{BROKEN, SOURCES};
use crate::sources::Edit;
use crate::world::{PATIENCE, World};

/// How long someone takes to answer a Warning.
const REACTION: Duration = Duration::from_secs(60);

impl World<'_> {
    /// No promise holds while new pods cannot start or turn ready, so the run ends on config that works, in
    /// lull's sight and on living nodes.
    pub fn heal(&mut self) {
        if !self.deployer.is_idle() || self.cluster.admitting > 0 || self.steps_done < self.script.steps.len()
        {
            return self.cluster.agenda.after(5_000, Task::Heal);
        }
        self.cluster.admission_ms = 0;
        self.cluster.revive_nodes();
        for source in 0..SOURCES {
            let [a, b] = self.cluster.source(source).values.unwrap_or_default();
            let values = [a.or(Some(0)), b].map(|value| value.map(|value| value % BROKEN));
            self.cluster.submit(Edit::by_hand(source, Some(values)));
            self.cluster.select(source, true);
        }
        self.healed = Some(self.cluster.agenda.now);
    }

    /// A closed window opens only once every app is up. Where lull only notifies, or has stopped for an undo and said
    /// so, someone runs `lull restart`.
    pub fn attend(&mut self) {
        let (now, Some(healed)) = (self.cluster.agenda.now, self.healed) else { return };
        if self.cluster.away_until().is_some() {
            return;
        }
        if self.cluster.window_is_closed {
            let down = self.referee.still_down(&self.cluster);
            if down.is_none() || now > healed + PATIENCE {
                down.into_iter()
                    .for_each(|app| self.referee.fault(Promise::ComesUp, format!("app {app} stays down")));
                self.cluster.agenda.note(format_args!("the window opens"));
                self.cluster.set_window(false);
                self.healed = Some(now);
            }
        }
        let stale = self
            .controller()
            .filter(|_| now > healed + REACTION)
            .map(|controller| controller.status(now).stale);
        for (id, _, hold) in stale.into_iter().flatten() {
            let app = number(&id.name);
            let is_new = self.referee.requested[app].is_none_or(|at| at + REACTION < now);
            if is_new && matches!(hold.as_deref(), Some("manual" | "undone" | "notify")) {
                self.cluster.agenda.note(format_args!("someone runs lull restart on app {app}"));
                self.referee.tally.left_to_people += u64::from(!self.cluster.notifies);
                self.request(app);
            }
        }
    }
}
