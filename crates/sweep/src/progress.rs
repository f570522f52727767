//! A sign of life on stderr, for sweeps that take minutes.

use std::sync::Mutex;
use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_secs(30);

pub(crate) struct Progress {
    total: usize,
    /// How many objects are done, and when that was last said.
    state: Mutex<(usize, Instant)>,
}

impl Progress {
    pub(crate) fn new(total: usize) -> Self {
        let state = Mutex::new((0, Instant::now()));
        Self { total, state }
    }

    pub(crate) fn finish_one(&self) {
        let (done, last_said) = &mut *self.state.lock().expect("no holder panics");
        *done += 1;
        if last_said.elapsed() >= INTERVAL {
            eprintln!("Swept {done} of {} objects", self.total);
            *last_said = Instant::now();
        }
    }
}
