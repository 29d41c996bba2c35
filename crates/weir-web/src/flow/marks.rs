//! Where each sampled attempt is at an instant. Nothing is remembered, so time can be scrubbed.

use weir_sim::outcome::{Attempt, Ending, Journey, Verdict};

use super::geometry::{Layout, Point};
use super::traffic::Traffic;

const QUEUE_PITCH: f64 = 9.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    FirstTry,
    Retry,
    Held,
    Refused,
    Failed,
    Served,
}

#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub journey: usize,
    /// Which of the journey's attempts it is, from 0.
    pub attempt: usize,
    pub shape: Shape,
    pub at: Point,
    pub opacity: f64,
}

/// One instant of a run, at one size.
pub struct Frame<'a> {
    pub traffic: &'a Traffic,
    pub layout: Layout,
    pub time: f64,
    /// The flow that fills a lane.
    pub full_flow: f64,
    /// The requests in flight that fill a service that has no pool.
    pub full_service: f64,
}

impl Frame<'_> {
    /// By the square root, so that a small flow stays visible beside a large one.
    fn width(&self, column: &[f64], time: f64, widest: f64) -> f64 {
        widest
            * (self.traffic.flow(column, time) / self.full_flow)
                .sqrt()
                .min(1.0)
    }

    pub fn lane_width(&self, column: &[f64], time: f64) -> f64 {
        self.width(column, time, self.layout.lane(0).height - 2.0)
    }

    pub fn return_width(&self, time: f64) -> f64 {
        self.width(&self.traffic.refused, time, Layout::RETURN_WIDTH)
    }

    pub fn marks(&self) -> Vec<Mark> {
        let mut marks = Vec::new();
        let mut queues = [0; Layout::MAX_LANES];
        for (index, journey) in self.traffic.outcome.journeys.iter().enumerate() {
            let lane = self.traffic.lane_of(journey.group);
            for (nth, attempt) in journey.attempts.iter().enumerate() {
                let marker = AttemptMarker {
                    frame: self,
                    journey,
                    attempt,
                    nth,
                    lane,
                };
                if let Some((shape, at, opacity)) = marker.place(&mut queues[lane]) {
                    marks.push(Mark {
                        journey: index,
                        attempt: nth,
                        shape,
                        at,
                        opacity,
                    });
                }
            }
        }
        marks
    }
}

type Placed = Option<(Shape, Point, f64)>;

struct AttemptMarker<'a> {
    frame: &'a Frame<'a>,
    journey: &'a Journey,
    attempt: &'a Attempt,
    nth: usize,
    lane: usize,
}

impl AttemptMarker<'_> {
    fn place(&self, queued: &mut usize) -> Placed {
        let Attempt {
            sent_at,
            decided_at,
            ended_at,
            ending,
            verdict,
            ..
        } = *self.attempt;
        if ending == Some(Ending::Throttled) {
            return self.in_retry_area(Shape::Failed, sent_at);
        }
        if self.frame.time < sent_at {
            return self.inbound();
        }
        let decided = decided_at.or(ended_at).unwrap_or(f64::INFINITY);
        if self.frame.time < decided {
            *queued += 1;
            return self.in_queue(*queued - 1);
        }
        match verdict {
            Some(Verdict::Admitted) => self.after_admission(decided),
            Some(Verdict::Refused) => self.returning(Shape::Refused, decided),
            None => self.returning(Shape::Failed, decided),
        }
    }

    fn shape(&self) -> Shape {
        if self.nth == 0 {
            Shape::FirstTry
        } else {
            Shape::Retry
        }
    }

    fn legs_since(&self, time: f64) -> f64 {
        (self.frame.time - time) / self.frame.traffic.leg
    }

    /// A fraction that looks random, but is fixed for this attempt and axis.
    fn scatter(&self, axis: u64) -> f64 {
        let parts = [axis, self.nth as u64, self.journey.group as u64];
        let bits = parts.into_iter().fold(self.journey.number, |bits, part| {
            let mixed = (bits ^ part << 40)
                .wrapping_add(1)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15);
            mixed ^ mixed >> 29
        });
        (bits >> 32) as f64 / f64::from(u32::MAX)
    }

    /// Each attempt has a pace of its own, so that the marks of a burst do not overlap.
    fn progress_since(&self, time: f64) -> f64 {
        self.legs_since(time) / self.pace()
    }

    /// The share of a leg's time that this attempt takes over it.
    fn pace(&self) -> f64 {
        0.65 + 0.45 * self.scatter(2)
    }

    fn arrival(&self, set_out: f64) -> f64 {
        set_out + self.pace() * self.frame.traffic.leg
    }

    fn offset(&self, width: f64) -> f64 {
        (self.scatter(0) - 0.5) * (width - 6.0).max(0.0)
    }

    fn inbound(&self) -> Placed {
        let Frame {
            traffic, layout, ..
        } = self.frame;
        let progress = 1.0 + self.progress_since(self.attempt.sent_at);
        (progress >= 0.0).then(|| {
            let width = self
                .frame
                .lane_width(&traffic.lanes[self.lane].offered, self.attempt.sent_at);
            let at = layout.inbound(self.lane).at(progress, self.offset(width));
            (self.shape(), at, (progress * 8.0).min(1.0))
        })
    }

    fn in_queue(&self, rank: usize) -> Placed {
        let layout = &self.frame.layout;
        let lane = layout.lane(self.lane);
        let rows = ((lane.height / QUEUE_PITCH) as usize).clamp(1, 7);
        let at = Point {
            x: layout.gate.x - QUEUE_PITCH * (0.8 + (rank / rows) as f64),
            y: lane.at(0.0, 0.5).y + QUEUE_PITCH * ((rank % rows) as f64 - (rows - 1) as f64 / 2.0),
        };
        (at.x > lane.x).then_some((Shape::Held, at, 1.0))
    }

    fn after_admission(&self, admitted_at: f64) -> Placed {
        let Frame {
            traffic, layout, ..
        } = self.frame;
        let offset = self.offset(
            self.frame
                .lane_width(&traffic.lanes[self.lane].admitted, admitted_at),
        );
        let progress = self.progress_since(admitted_at);
        if progress < 1.0 {
            return Some((
                self.shape(),
                layout.onward(self.lane).at(progress, offset),
                1.0,
            ));
        }
        let inside = layout.service.inset(8.0);
        let position = inside.at(self.scatter(1), self.scatter(0));
        let done_at = self.arrival(self.attempt.ended_at.unwrap_or(f64::INFINITY));
        let since = self.legs_since(done_at);
        if since < 0.0 {
            Some((self.shape(), position, 1.0))
        } else if self.attempt.ending == Some(Ending::Served) {
            (since < 0.6).then_some((Shape::Served, position, 1.0 - (since / 0.6).powi(2)))
        } else {
            let sinking = Point {
                y: position.y + since * (inside.bottom() - position.y),
                ..position
            };
            (since < 1.0).then_some((Shape::Failed, sinking, 1.0 - since * since))
        }
    }

    fn returning(&self, shape: Shape, from: f64) -> Placed {
        let progress = self.progress_since(from);
        if progress >= 1.0 {
            return self.in_retry_area(shape, self.arrival(from));
        }
        let offset = self.offset(self.frame.return_width(from));
        Some((
            shape,
            self.frame.layout.return_path().at(progress, offset),
            1.0,
        ))
    }

    /// Waits for its next attempt to set out or, if there is none, fades away.
    fn in_retry_area(&self, shape: Shape, from: f64) -> Placed {
        let since = self.legs_since(from);
        let retry_area = self.frame.layout.retry_area.inset(7.0);
        let position = retry_area.at(self.scatter(1), self.scatter(0));
        match self.journey.attempts.get(self.nth + 1) {
            _ if since < 0.0 => None,
            Some(next) => {
                (self.legs_since(next.sent_at) < -1.0).then_some((Shape::Retry, position, 1.0))
            }
            None => (since < 0.5).then_some((shape, position, 1.0 - since / 0.5)),
        }
    }
}
