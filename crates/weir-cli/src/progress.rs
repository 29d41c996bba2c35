//! A progress bar on standard error, for work that turns out to take a while.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

/// Work that ends sooner than this shows no bar.
const QUICK: Duration = Duration::from_millis(300);
const STEPS: f64 = 1000.0;

/// Draws only on a terminal, and clears itself when dropped.
pub struct Progress {
    bar: ProgressBar,
    started: Instant,
}

impl Progress {
    pub fn new() -> Self {
        Self::with_template("{wide_bar} {percent}% {msg}, {eta} left")
    }

    /// For work whose end cannot be foreseen.
    pub fn without_end() -> Self {
        Self::with_template("{spinner} {msg}")
    }

    fn with_template(template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("a valid template");
        Self {
            bar: ProgressBar::new(STEPS as u64).with_style(style),
            started: Instant::now(),
        }
    }

    pub fn set(&self, done: f64, message: impl FnOnce() -> String) {
        if self.started.elapsed() > QUICK {
            self.bar.set_message(message());
            self.bar.set_position((done * STEPS) as u64);
        }
    }
}
