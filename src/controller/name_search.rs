//! Finds the sources that may fit a pattern's outline, without trying the pattern on every name in the namespace.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use memchr::memmem;

use crate::model::{SourceId, SourceRecord};
use crate::policy::outline::{GAP, Outline};
use crate::policy::subscription::{Sources, beginning_with};

/// So many names with the right beginning are simply tried.
const FEW: usize = 32;

#[derive(Default)]
pub(super) struct NameSearch {
    /// The names of one namespace and kind, each between line ends, once a pattern has needed that. Some may have gone.
    texts: RefCell<BTreeMap<SourceId, String>>,
    tried: Cell<u64>,
}

impl NameSearch {
    pub fn tried(&self) -> u64 {
        self.tried.get()
    }

    pub fn add(&mut self, id: &SourceId) {
        if let Some(text) = self.texts.get_mut().get_mut(&id.sibling(id.kind, "")) {
            text.extend(["\n", &id.name, "\n"]);
        }
    }

    /// Frees the texts, which are made again when they are next needed.
    pub fn clear(&mut self) {
        self.texts.get_mut().clear();
    }

    /// At least the sources beside `start` that fit an outline, whose beginning is the name of `start`.
    pub fn find<'a>(
        &self,
        sources: &'a impl Sources,
        start: &SourceId,
        outline: &Outline,
    ) -> Vec<(&'a SourceId, &'a SourceRecord)> {
        let count = || self.tried.set(self.tried.get() + 1);
        let by_start = |start: &SourceId| beginning_with(sources, start.clone()).inspect(|_| count());
        let few: Vec<_> = by_start(start).take(FEW).collect();
        if few.len() < FEW {
            return few;
        }
        let mut texts = self.texts.borrow_mut();
        let text = texts
            .entry(start.sibling(start.kind, ""))
            .or_insert_with_key(|all| by_start(all).flat_map(|(id, _)| ["\n", &id.name, "\n"]).collect());
        let ids =
            with_rarest_piece(text, outline).inspect(|_| count()).map(|name| start.sibling(start.kind, name));
        ids.filter_map(|id| sources.starting_at(id.clone()).next().filter(|(found, _)| **found == id))
            .collect()
    }
}

/// The names in `text` that hold whichever of an outline's pieces occurs least often there.
fn with_rarest_piece<'a>(text: &'a str, outline: &Outline) -> impl Iterator<Item = &'a str> {
    let framed = format!("\n{}\n", outline.text());
    let pieces = framed.split(GAP).filter(|piece| *piece != "\n");
    let mut searches: Vec<_> =
        pieces.map(|piece| (memmem::find_iter(text.as_bytes(), piece), Vec::new())).collect();
    // The searches go in step, so that a common piece is followed no further than the rarest.
    let ended = (0..searches.len()).cycle().find(|&index| {
        let (search, places) = &mut searches[index];
        search.next().map(|place| places.push(place)).is_none()
    });
    let line = move |place: usize| {
        let begin = text.get(..=place)?.rfind('\n')? + 1;
        text.get(begin..)?.lines().next()
    };
    let mut names: Vec<_> = match ended {
        Some(index) => searches.swap_remove(index).1.into_iter().filter_map(line).collect(),
        None => text.split_whitespace().collect(),
    };
    names.dedup();
    names.into_iter()
}
