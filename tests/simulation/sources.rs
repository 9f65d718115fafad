//! The model's Secret and ConfigMap: every edition, its field managers' times, and writes that commit late.

use std::time::Duration;

use lull::model::Time;

use crate::agenda::Task;
use crate::cluster::{Cluster, Event, Moment, Pod};
use crate::script::{SOURCES, Values};

/// The longest that a webhook may take.
const ADMISSION_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manager {
    Helm,
    Kubectl,
}

/// A source after one write.
#[derive(Clone, Copy, Debug, Default)]
pub struct Edition {
    /// The commit.
    pub at: Moment,
    /// `None` while the source does not exist.
    pub values: Option<Values>,
    /// It lacks the label that lull's source selector asks for.
    pub unselected: bool,
    pub uid: u64,
    pub created: Time,
    key_owners: [Option<Manager>; 2],
    /// Each manager's time. It is taken before admission, and a write that only removes keys does not move it.
    pub times: [Option<Time>; 2],
}

impl Edition {
    /// What lull is shown.
    pub fn visible(&self) -> Option<Values> {
        self.values.filter(|_| !self.unselected)
    }

    /// The managers that own data, with their times.
    pub fn writers(&self) -> impl Iterator<Item = (Manager, Time)> {
        let owns = |manager: &Manager| self.key_owners.contains(&Some(*manager));
        let owners = [Manager::Helm, Manager::Kubectl].into_iter().filter(owns);
        owners.filter_map(|manager| Some((manager, self.times[manager as usize]?)))
    }

    /// When the data was written, as far as the object shows.
    pub fn written(&self) -> Time {
        self.writers().map(|(_, time)| time).fold(self.created, Time::max)
    }

    /// Whether it lacks a key that an earlier edition had.
    pub fn lacks_key_of(&self, earlier: &Self) -> bool {
        let [old, new] = [earlier, self].map(|edition| edition.visible().unwrap_or_default());
        old.into_iter().zip(new).any(|(old, new)| old.is_some() && new.is_none())
    }
}

/// A request to create, update or delete a source.
#[derive(Clone, Copy)]
pub struct Edit {
    pub source: usize,
    /// `None` deletes.
    pub values: Option<Values>,
    pub manager: Manager,
    /// It also changes a label that no selector looks at.
    pub relabel: bool,
    /// The deploy tool waits for the answer.
    pub by_deployer: bool,
}

impl Edit {
    pub fn by_hand(source: usize, values: Option<Values>) -> Self {
        Self { source, values, manager: Manager::Kubectl, relabel: false, by_deployer: false }
    }
}

/// An edit on its way through admission.
pub struct Admission {
    edit: Edit,
    began: Time,
    /// It commits by then, however often it is overtaken.
    deadline: Time,
    /// The edition that it was made against.
    base: usize,
}

impl Cluster {
    pub fn editions(&self) -> [usize; SOURCES] {
        self.sources.each_ref().map(|editions| editions.len() - 1)
    }

    pub fn source(&self, source: usize) -> Edition {
        self.sources[source][self.editions()[source]]
    }

    /// The edition that stands for what a container read. Unless creations are to restart, one that started without
    /// an optional source counts as having read what the source was created with next.
    pub fn counted_edition(&self, pod: &Pod, source: usize, edition: usize) -> usize {
        let editions = &self.sources[source];
        let excused = self.template_of(pod).reads[source].is_optional() && !self.reload_on_create;
        (edition..editions.len()).find(|next| !excused || editions[*next].values.is_some()).unwrap_or(edition)
    }

    /// What a pod holds if it started on an edition, or `None` if it could not have.
    pub fn content(&self, pod: &Pod, source: usize, edition: usize) -> Option<Values> {
        let counted = &self.sources[source][self.counted_edition(pod, source, edition)];
        self.template_of(pod).reads[source].of(counted.values)
    }

    fn changes_nothing(&self, edit: Edit) -> bool {
        edit.values == self.source(edit.source).values && !(edit.relabel && edit.values.is_some())
    }

    pub fn submit(&mut self, edit: Edit) {
        if self.changes_nothing(edit) {
            return;
        }
        if self.admission_ms == 0 {
            return self.put_source(edit, self.agenda.now);
        }
        self.admitting += 1;
        self.begin_admission(edit, self.agenda.now + ADMISSION_LIMIT);
    }

    fn begin_admission(&mut self, edit: Edit, deadline: Time) {
        let (began, base) = (self.agenda.now, self.editions()[edit.source]);
        let due = deadline.min(began + Duration::from_millis(self.admission_ms));
        self.agenda.at(due, Task::Commit(Admission { edit, began, deadline, base }));
    }

    pub fn commit(&mut self, Admission { edit, began, deadline, base }: Admission) {
        if !self.changes_nothing(edit) {
            // The client repeats a write that an outage has cut off, and the API server one that was overtaken. Either
            // way its field manager gets a new time.
            if self.outages.last().is_some_and(|outage| began < outage.end) {
                return self.begin_admission(edit, self.agenda.now + ADMISSION_LIMIT);
            }
            if base != self.editions()[edit.source] {
                return self.begin_admission(edit, deadline);
            }
            self.put_source(edit, began);
        }
        self.admitting -= 1;
        if edit.by_deployer {
            self.agenda.soon(1..1_200, Task::Deploy);
        }
    }

    fn put_source(&mut self, Edit { source, values, manager, relabel, .. }: Edit, began: Time) {
        let (old, second) = (self.source(source), began.floor());
        let blank = Edition { uid: self.sources[source].len() as u64, created: second, ..Edition::default() };
        let base = if old.values.is_some() { old } else { blank };
        let mut new = Edition { at: self.write(), values, ..base };
        let mut moves = relabel || old.values.is_none();
        for (key, value) in values.unwrap_or_default().into_iter().enumerate() {
            if value != old.values.unwrap_or_default()[key] {
                new.key_owners[key] = value.map(|_| manager);
                moves |= value.is_some();
            }
        }
        if moves {
            new.times[manager as usize] = Some(second);
        }
        self.agenda
            .note(format_args!("source {source} is {values:?}, by {manager:?} (rv {})", new.at.version));
        self.add_edition(source, new);
        self.retry_blocked(None);
        self.sync_all_later();
    }

    /// Whoever writes the label owns no data, so no time that speaks of the data moves.
    pub fn select(&mut self, source: usize, selected: bool) {
        let old = self.source(source);
        if self.source_selector && old.values.is_some() && old.unselected == selected {
            let new = Edition { at: self.write(), unselected: !selected, ..old };
            let verb = if selected { "regains" } else { "loses" };
            self.agenda.note(format_args!("source {source} {verb} its label (rv {})", new.at.version));
            self.add_edition(source, new);
        }
    }

    pub fn churn(&mut self, count: usize) {
        for _ in 0..count {
            let (created, deleted) = (self.write(), self.write());
            self.events.extend([None, Some(deleted.version)].map(|gone| Event::Passing { created, gone }));
        }
    }

    fn add_edition(&mut self, source: usize, new: Edition) {
        let shows = self.source(source).visible().or(new.visible()).is_some();
        self.sources[source].push(new);
        if shows {
            self.events.push(Event::Source { source, edition: self.editions()[source] });
        }
    }
}
