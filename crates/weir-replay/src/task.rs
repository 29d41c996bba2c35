//! Long work that its caller paces, and can drop between any two steps.

use std::cell::Cell;
use std::ops::Range;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use crate::Result;

pub struct Task<T> {
    work: Pin<Box<dyn Future<Output = Result<T>>>>,
    done: Rc<Cell<f64>>,
}

pub enum Step<T> {
    /// With the share of the work that is done.
    Working(f64),
    Done(T),
}

/// The part of a task's progress that a piece of its work stands for.
#[derive(Clone)]
pub(crate) struct Pace {
    done: Rc<Cell<f64>>,
    part: Range<f64>,
}

impl<T> Task<T> {
    pub(crate) fn new<Work: Future<Output = Result<T>> + 'static>(
        work: impl FnOnce(Pace) -> Work,
    ) -> Self {
        let done = Rc::default();
        let pace = Pace {
            done: Rc::clone(&done),
            part: 0.0..1.0,
        };
        Self {
            work: Box::pin(work(pace)),
            done,
        }
    }

    /// Works for some milliseconds. It must not be called again after a result or an error.
    pub fn advance(&mut self) -> Result<Step<T>> {
        match self
            .work
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
        {
            Poll::Ready(result) => result.map(Step::Done),
            Poll::Pending => Ok(Step::Working(self.done.get())),
        }
    }

    /// Does all of it. `progress` is told the share that is done.
    pub fn run(mut self, mut progress: impl FnMut(f64)) -> Result<T> {
        loop {
            match self.advance()? {
                Step::Working(done) => progress(done),
                Step::Done(result) => return Ok(result),
            }
        }
    }
}

impl Pace {
    pub fn part(&self, part: Range<f64>) -> Self {
        Self {
            done: Rc::clone(&self.done),
            part: self.at(part.start)..self.at(part.end),
        }
    }

    fn at(&self, share: f64) -> f64 {
        self.part.start + (self.part.end - self.part.start) * share
    }

    /// Calls `step` until it says that all is done, and lets the task's caller in between calls.
    pub async fn repeat(&self, mut step: impl FnMut() -> Result<f64>) -> Result<()> {
        std::future::poll_fn(|_| match step() {
            Ok(done @ ..1.0) => {
                self.done.set(self.at(done));
                Poll::Pending
            }
            result => Poll::Ready(result.map(drop)),
        })
        .await
    }
}
