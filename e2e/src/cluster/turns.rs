//! A limit on how many tests do something at once.

use std::sync::{Condvar, Mutex};

pub(super) struct Turns {
    free: Mutex<usize>,
    freed: Condvar,
}

/// One of the places, until it is dropped.
pub(super) struct Turn(&'static Turns);

impl Turns {
    pub const fn new(places: usize) -> Self {
        Self { free: Mutex::new(places), freed: Condvar::new() }
    }

    pub fn wait(&'static self) -> Turn {
        *self.freed.wait_while(self.free.lock().unwrap(), |free| *free == 0).unwrap() -= 1;
        Turn(self)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *self.0.free.lock().unwrap() += 1;
        self.0.freed.notify_one();
    }
}
