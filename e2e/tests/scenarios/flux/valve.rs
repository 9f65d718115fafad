//! Stops Flux just before one of its writes, for as long as a test likes.

use std::{collections::BTreeMap, sync::Mutex};

use lull_e2e::{Object, eventually};

/// A request's path, and whether it is a dry run.
type Write = (String, bool);

/// The writes that are held back, and whether Flux has got that far.
static CLOSED: Mutex<BTreeMap<Write, bool>> = Mutex::new(BTreeMap::new());

/// Holds a write back until it is dropped.
pub struct Valve(Write);

impl Valve {
    pub fn before_dry_run(object: &Object) -> Self {
        Self::close((object.path(), true))
    }

    pub fn before_write(object: &Object) -> Self {
        Self::close((object.path(), false))
    }

    pub fn before_status(object: &Object) -> Self {
        Self::close((format!("{}/status", object.path()), false))
    }

    fn close(write: Write) -> Self {
        CLOSED.lock().unwrap().insert(write.clone(), false);
        Self(write)
    }

    #[track_caller]
    pub fn wait_reached(&self) {
        eventually(&format!("Flux is about to write {:?}", self.0), || CLOSED.lock().unwrap()[&self.0]);
    }
}

impl Drop for Valve {
    fn drop(&mut self) {
        CLOSED.lock().unwrap().remove(&self.0);
    }
}

/// Whether Flux may make this write now.
pub fn lets_pass(path: &str, dry_run: bool) -> bool {
    CLOSED.lock().unwrap().get_mut(&(path.to_owned(), dry_run)).map(|reached| *reached = true).is_none()
}
