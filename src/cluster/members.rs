//! Turns one watch on all namespaces into a watch on each of some: its *members*. The controller cannot tell these from
//! watches that have a connection each, so its rules for gaps and the watermark hold for both. No I/O.
//!
//! A namespace that enters while the stream runs is listed by itself, and the stream goes on meanwhile:
//!
//! ```text
//! stream      ..dropped..|.......kept back.......|..passed on, if later than R..
//! its list               |--as of version R------|
//! ```

use std::collections::BTreeMap;

use super::watch::Place;
use crate::model::{Name, Time};
use crate::protocol::WatchEvent;

/// What the members' watches are to show, in order.
pub type Shown = Vec<(Name, WatchEvent)>;

enum Member {
    /// It waits for a list.
    Unlisted,
    /// It is part of the list of all namespaces that is under way.
    Listing,
    /// Its own list is under way. These changes have come since before that began, each with its resourceVersion.
    Joining(Vec<(Option<u64>, WatchEvent)>),
    /// It has all changes up to this resourceVersion from its list, and gets later ones from the stream.
    Following(Option<u64>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Listing,
    Streaming,
    FailedAt(Time),
}

pub struct Members {
    members: BTreeMap<Name, Member>,
    phase: Phase,
}

/// A change that cannot be placed is passed on: that can cost a spare restart, and dropping it a missed one.
fn is_after(change: Option<u64>, list: Option<u64>) -> bool {
    change.is_none() || change > list
}

impl Members {
    pub fn new(namespaces: Vec<Name>) -> Self {
        Self {
            members: namespaces.into_iter().map(|name| (name, Member::Unlisted)).collect(),
            phase: Phase::Listing,
        }
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &Name> {
        self.members.keys()
    }

    pub fn enter(&mut self, namespaces: Vec<Name>) -> Shown {
        self.members.extend(namespaces.iter().map(|name| (name.clone(), Member::Unlisted)));
        // Until a watch has listed or failed the ledger is not saved, and the next attempt may be far off.
        let Phase::FailedAt(at) = self.phase else { return Shown::new() };
        namespaces.into_iter().map(|name| (name, WatchEvent::Behind(at))).collect()
    }

    pub fn leave(&mut self, namespace: &str) {
        self.members.remove(namespace);
    }

    /// Whether an object that the shared watch has now received from this namespace could be passed on.
    pub fn wants(&self, namespace: &str) -> bool {
        self.members.get(namespace).is_some_and(|member| !matches!(member, Member::Unlisted))
    }

    /// Takes in an event of the watch on all namespaces.
    pub fn on_shared(&mut self, event: WatchEvent, place: Place<'_>) -> Shown {
        let (phase, next): (_, fn(&Member) -> Option<Member>) = match event {
            WatchEvent::Listing => (Phase::Listing, |_| Some(Member::Listing)),
            WatchEvent::Synced => (Phase::Streaming, |member| {
                matches!(member, Member::Listing).then_some(Member::Following(None))
            }),
            WatchEvent::Behind(at) => (Phase::FailedAt(at), |_| Some(Member::Unlisted)),
            _ => return self.route(event, place),
        };
        self.phase = phase;
        let moved = self.members.iter_mut().filter_map(|(name, member)| {
            *member = next(member)?;
            Some((name.clone(), event.clone()))
        });
        moved.collect()
    }

    fn route(&mut self, event: WatchEvent, Place { namespace, version }: Place<'_>) -> Shown {
        let passes = match self.members.get_mut(namespace) {
            None | Some(Member::Unlisted) => false,
            Some(Member::Listing) => true,
            Some(Member::Following(listed)) => is_after(version, *listed),
            Some(Member::Joining(kept)) => {
                kept.push((version, event));
                return Shown::new();
            }
        };
        let name = self.members.get_key_value(namespace).filter(|_| passes);
        name.map(|(name, _)| (name.clone(), event)).into_iter().collect()
    }

    /// The members that need a list of their own.
    pub fn unlisted(&self) -> Vec<Name> {
        let unlisted = self.members.iter().filter(|(_, member)| matches!(member, Member::Unlisted));
        unlisted.filter(|_| self.phase == Phase::Streaming).map(|(name, _)| name.clone()).collect()
    }

    /// Call it before a member's own list is asked for. Returns whether that is still needed.
    pub fn begin_join(&mut self, namespace: &str) -> bool {
        match self.members.get_mut(namespace) {
            Some(member @ Member::Unlisted) if self.phase == Phase::Streaming => {
                *member = Member::Joining(Vec::new())
            }
            _ => return false,
        }
        true
    }

    /// Takes in an event of a member's own list. That list is void once the member has left, or the stream has failed.
    pub fn on_own(&mut self, namespace: &Name, event: WatchEvent, listed: Option<u64>) -> Shown {
        let Some(member) = self.members.get_mut(namespace) else { return Shown::new() };
        let Member::Joining(kept) = member else { return Shown::new() };
        let mut later = Vec::new();
        match event {
            WatchEvent::Synced => {
                later.extend(kept.drain(..).filter(|(at, _)| is_after(*at, listed)).map(|(_, event)| event));
                *member = Member::Following(listed);
            }
            WatchEvent::Behind(_) => *member = Member::Unlisted,
            _ => {}
        }
        [event].into_iter().chain(later).map(|event| (namespace.clone(), event)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Object;
    use crate::protocol::WatchEvent::{Behind, Listing, Synced};

    /// The members, and all that their watches have shown.
    struct Rig(Members, Shown);

    impl Rig {
        fn streaming(namespace: &str) -> Self {
            let mut rig = Self(Members::new(vec![namespace.into()]), Shown::new());
            rig.shared([Listing, Synced]);
            assert_eq!(rig.shown(), format!("{namespace}:Listing {namespace}:Synced"));
            rig
        }

        fn enter(&mut self, namespace: &str) {
            self.1.extend(self.0.enter(vec![namespace.into()]));
        }

        fn shared(&mut self, events: impl IntoIterator<Item = WatchEvent>) {
            events.into_iter().for_each(|event| self.1.extend(self.0.on_shared(event, Place::default())));
        }

        fn listed(&mut self, namespace: &str) {
            let event = WatchEvent::Listed(Object::StoppingPod(namespace.into(), "web".into()));
            self.1.extend(self.0.on_shared(event, Place { namespace, version: None }));
        }

        fn change(&mut self, namespace: &str, version: u64) {
            let (name, version) = ("db".into(), Some(version));
            let event = WatchEvent::Deleted { namespace: namespace.into(), name, version };
            self.1.extend(self.0.on_shared(event, Place { namespace, version }));
        }

        fn own(&mut self, namespace: &str, event: WatchEvent, listed: u64) {
            self.1.extend(self.0.on_own(&namespace.into(), event, Some(listed)));
        }

        fn shown(&mut self) -> String {
            let word = |(name, event): (Name, WatchEvent)| match event {
                WatchEvent::Deleted { version, .. } => format!("{name}:{}", version.unwrap()),
                WatchEvent::Listed(_) => format!("{name}:Listed"),
                Behind(since) => format!("{name}:Behind{}", since.0),
                other => format!("{name}:{other:?}"),
            };
            Vec::from_iter(self.1.drain(..).map(word)).join(" ")
        }
    }

    #[test]
    fn a_newcomer_gets_each_change_after_its_list_once_and_holds_nobody_up() {
        // The stream may be ahead of the list, or behind it.
        for seen_during_list in 2..=5 {
            let mut rig = Rig::streaming("old");
            rig.enter("new");
            rig.change("new", 1);
            assert!(!rig.0.wants("new") && rig.0.begin_join("new") && rig.0.wants("new"));
            (2..=seen_during_list).for_each(|version| rig.change("new", version));
            rig.change("old", 6);
            rig.change("other", 7);
            rig.own("new", Synced, 3);
            (seen_during_list + 1..=5).for_each(|version| rig.change("new", version));
            assert_eq!(rig.shown(), "old:6 new:Synced new:4 new:5");
        }
    }

    #[test]
    fn one_that_enters_during_a_list_is_not_called_whole_by_it() {
        let mut rig = Rig(Members::new(vec!["old".into()]), Shown::new());
        rig.shared([Listing]);
        rig.enter("new");
        ["new", "old", "other"].into_iter().for_each(|namespace| rig.listed(namespace));
        assert!(rig.0.unlisted().is_empty() && !rig.0.begin_join("new"));
        rig.shared([Synced]);
        assert_eq!(rig.shown(), "old:Listing old:Listed old:Synced");
        assert_eq!(rig.0.unlisted(), ["new".into()]);
    }

    #[test]
    fn a_failure_of_the_stream_puts_every_member_behind_and_voids_a_newcomer_s_list() {
        let mut rig = Rig::streaming("a");
        rig.enter("b");
        rig.0.begin_join("b");
        rig.shared([Behind(Time(9))]);
        rig.own("b", Synced, 3);
        rig.enter("c");
        assert_eq!(rig.shown(), "a:Behind9 b:Behind9 c:Behind9");
        rig.shared([Listing, Synced]);
        assert_eq!(rig.shown(), "a:Listing b:Listing c:Listing a:Synced b:Synced c:Synced");
    }

    #[test]
    fn after_a_restore_a_newcomer_gets_changes_below_the_version_of_its_list() {
        let mut rig = Rig::streaming("a");
        rig.enter("b");
        rig.0.begin_join("b");
        rig.own("b", Synced, 500);
        rig.shared([Behind(Time(9)), Listing, Synced]);
        rig.shown();
        rig.change("b", 7);
        assert_eq!(rig.shown(), "b:7");
    }

    #[test]
    fn a_newcomer_s_failure_is_its_own_and_one_that_leaves_and_returns_starts_again() {
        let mut rig = Rig::streaming("a");
        rig.enter("b");
        rig.0.begin_join("b");
        rig.own("b", Behind(Time(9)), 0);
        rig.change("a", 1);
        assert!(rig.0.begin_join("b"));
        rig.0.leave("b");
        rig.change("b", 2);
        rig.enter("b");
        rig.own("b", Synced, 1);
        assert_eq!(rig.shown(), "b:Behind9 a:1");
        assert_eq!(rig.0.unlisted(), ["b".into()]);
    }
}
