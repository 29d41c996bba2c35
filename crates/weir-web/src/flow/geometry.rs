//! Where things stand in the picture, in CSS pixels.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

impl Point {
    pub fn distance(self, other: Self) -> f64 {
        (self.x - other.x).hypot(self.y - other.y)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Rect {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl Rect {
    pub fn right(self) -> f64 {
        self.x + self.width
    }

    pub fn bottom(self) -> f64 {
        self.y + self.height
    }

    /// The point at these fractions of the width and the height.
    pub fn at(self, across: f64, down: f64) -> Point {
        Point {
            x: self.x + across * self.width,
            y: self.y + down * self.height,
        }
    }

    pub fn inset(self, by: f64) -> Self {
        Self {
            x: self.x + by,
            y: self.y + by,
            width: self.width - 2.0 * by,
            height: self.height - 2.0 * by,
        }
    }

    /// The bottom `share` of the rectangle.
    pub fn filled_to(self, share: f64) -> Self {
        let height = self.height * share.clamp(0.0, 1.0);
        Self {
            y: self.bottom() - height,
            height,
            ..self
        }
    }
}

/// A cubic Bézier curve that requests travel along.
#[derive(Clone, Copy, Debug)]
pub struct Curve([Point; 4]);

impl Curve {
    fn level(from: f64, to: f64, y: f64) -> Self {
        Self([0.0, 1.0, 2.0, 3.0].map(|third| Point {
            x: from + (to - from) * third / 3.0,
            y,
        }))
    }

    /// The point `progress` of the way along, and `offset` pixels off the centre line.
    pub fn at(&self, progress: f64, offset: f64) -> Point {
        let (t, u) = (progress, 1.0 - progress);
        let blend = |weights: [f64; 4]| {
            let parts = self.0.iter().zip(weights);
            parts.fold((0.0, 0.0), |(x, y), (p, weight)| {
                (x + p.x * weight, y + p.y * weight)
            })
        };
        let (x, y) = blend([u * u * u, 3.0 * u * u * t, 3.0 * u * t * t, t * t * t]);
        let (dx, dy) = blend([-u * u, u * u - 2.0 * u * t, 2.0 * u * t - t * t, t * t]);
        let scale = offset / dx.hypot(dy).max(f64::EPSILON);
        Point {
            x: x - dy * scale,
            y: y + dx * scale,
        }
    }
}

/// Callers on the left, Weir in the middle, the service on the right, and the way back beneath.
pub struct Layout {
    pub lanes: usize,
    pub lanes_area: Rect,
    pub gate: Rect,
    pub service: Rect,
    /// Where refused callers wait to retry.
    pub retry_area: Rect,
    pub budgets: Rect,
}

impl Layout {
    pub const HEIGHT: f64 = 272.0;
    pub const MAX_LANES: usize = 4;
    pub const NAME_HEIGHT: f64 = 14.0;
    /// The widest that the way back is drawn.
    pub const RETURN_WIDTH: f64 = 34.0;

    pub fn new(width: f64, lanes: usize) -> Self {
        let lanes_area = Rect {
            x: 14.0,
            y: 50.0,
            width: width - 28.0,
            height: 120.0,
        };
        let gate = Rect {
            x: (width / 2.0 - 8.0).round(),
            width: 16.0,
            ..lanes_area
        };
        let service_width = (width * 0.17).round();
        let below = lanes_area.bottom() + 12.0;
        Self {
            lanes,
            lanes_area,
            gate,
            service: Rect {
                x: lanes_area.right() - service_width,
                width: service_width,
                ..lanes_area
            },
            retry_area: Rect {
                y: below + 12.0,
                width: service_width,
                height: 38.0,
                ..lanes_area
            },
            budgets: Rect {
                x: gate.right() + 14.0,
                y: below,
                width: lanes_area.right() - gate.right() - 14.0,
                height: Self::HEIGHT - below - 8.0,
            },
        }
    }

    /// Where there are several, each leaves space above itself for its name.
    pub fn lane(&self, index: usize) -> Rect {
        let pitch = self.lanes_area.height / self.lanes as f64;
        let name = if self.lanes > 1 {
            Self::NAME_HEIGHT
        } else {
            0.0
        };
        Rect {
            y: self.lanes_area.y + pitch * index as f64 + name,
            height: pitch - name,
            ..self.lanes_area
        }
    }

    pub fn inbound(&self, lane: usize) -> Curve {
        Curve::level(
            self.lanes_area.x,
            self.gate.x,
            self.lane(lane).at(0.0, 0.5).y,
        )
    }

    pub fn onward(&self, lane: usize) -> Curve {
        Curve::level(
            self.gate.right(),
            self.service.x,
            self.lane(lane).at(0.0, 0.5).y,
        )
    }

    /// From the foot of the gate back to the retry area.
    pub fn return_path(&self) -> Curve {
        let (start, end) = (self.gate.at(0.5, 1.0), self.retry_area.at(1.0, 0.5));
        let bend = |x| Point { x, y: end.y };
        Curve([
            start,
            Point {
                y: end.y + 6.0,
                ..start
            },
            bend(start.x - 50.0),
            end,
        ])
    }
}
