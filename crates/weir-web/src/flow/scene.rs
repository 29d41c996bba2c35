//! Everything in the picture that is not a request: ribbons, tanks and figures.

use weir_sim::outcome::Gauge;

use super::brush::{Brush, Painted, Type};
use super::geometry::{Layout, Point, Rect};
use super::marks::Frame;

const BUDGET_ROWS: usize = 4;
/// A bar narrower than this has no room for its capacity.
const NARROW_BUDGET: f64 = 170.0;

pub struct Scene<'a> {
    pub frame: &'a Frame<'a>,
    pub brush: &'a Brush<'a>,
    pub format: &'a dyn Fn(f64) -> String,
}

impl Scene<'_> {
    pub fn paint(&self) -> Painted {
        self.ribbons();
        self.gate()?;
        self.service()?;
        self.bank()?;
        self.budgets()?;
        self.lane_names()?;
        self.headings()
    }

    fn lane_names(&self) -> Painted {
        let Frame { river, layout, .. } = self.frame;
        if layout.lanes == 1 {
            return Ok(());
        }
        for (index, group) in river.outcome.summary.groups.iter().enumerate() {
            let lane = layout.lane(index);
            let at = Point {
                x: lane.x,
                y: lane.y - Layout::NAME_HEIGHT / 2.0,
            };
            self.brush
                .text(&group.name, at, Type::Label, "left", layout.gate.x / 2.0)?;
        }
        Ok(())
    }

    fn now(&self, column: &[f64]) -> String {
        (self.format)(self.frame.river.value(column, self.frame.time))
    }

    /// A rate over the last leg, since a single step is too jumpy to read.
    fn rate(&self, column: &[f64]) -> String {
        let rate = self.frame.river.recent(column, self.frame.time);
        match self.frame.river.outcome.duration {
            ..600.0 => format!("{}/s", (self.format)(rate.round())),
            _ => format!("{}/min", (self.format)((rate * 60.0).round())),
        }
    }

    fn ribbons(&self) {
        let (frame, palette) = (self.frame, self.brush.palette);
        let Frame {
            river,
            layout,
            time,
            ..
        } = frame;
        for (index, lane) in river.lanes.iter().enumerate() {
            self.brush
                .ribbon(layout.inbound(index), &palette.water, |progress| {
                    frame.lane_width(&lane.offered, time + (1.0 - progress) * river.leg)
                });
            self.brush
                .ribbon(layout.onward(index), &palette.water, |progress| {
                    frame.lane_width(&lane.admitted, time - progress * river.leg)
                });
        }
        self.brush
            .ribbon(layout.spill(), &palette.refused, |progress| {
                frame.spill_width(time - progress * river.leg)
            });
    }

    fn share_left(&self, gauge: &Gauge) -> f64 {
        let Frame { river, time, .. } = self.frame;
        let capacity = river.level(&gauge.capacity, *time);
        if capacity > 0.0 {
            river.level(&gauge.remaining, *time) / capacity
        } else {
            0.0
        }
    }

    /// In each lane, the gate holds what is left of the tightest budget there.
    fn gate(&self) -> Painted {
        let Frame { river, layout, .. } = self.frame;
        for index in 0..layout.lanes {
            let gauges = river.outcome.series.gauges.iter();
            let share = gauges
                .filter(|gauge| {
                    gauge
                        .group
                        .is_none_or(|group| river.lane_of(group) == index)
                })
                .map(|gauge| self.share_left(gauge))
                .fold(1.0, f64::min);
            let Rect { y, height, .. } = layout.lane(index);
            let tank = Rect {
                y,
                height,
                ..layout.gate
            };
            self.brush
                .vessel(tank, tank.filled_to(share), &self.brush.palette.water, 0.85)?;
        }
        Ok(())
    }

    fn service(&self) -> Painted {
        let Frame {
            river,
            layout,
            time,
            full_service,
            ..
        } = self.frame;
        let (series, palette) = (&river.outcome.series, self.brush.palette);
        let in_flight = river.level(&series.in_flight, *time);
        let pool = river.value(&series.pool, *time);
        let overfull = pool.is_some_and(|pool| in_flight > pool);
        let colour = if overfull {
            &palette.retry
        } else {
            &palette.water
        };
        let tank = layout.service;
        let contents = tank.filled_to(in_flight / pool.unwrap_or(*full_service).max(1.0));
        self.brush.vessel(tank, contents, colour, 0.2)
    }

    fn bank(&self) -> Painted {
        let Frame { river, layout, .. } = self.frame;
        let (series, bank) = (&river.outcome.series, layout.bank);
        self.brush
            .vessel(bank, bank.filled_to(0.0), &self.brush.palette.surface, 0.0)?;
        let lines = [
            format!("{} waiting to retry", self.now(&series.backing_off)),
            format!("{} giving up", self.rate(&series.gave_up)),
        ];
        for (line, drop) in lines.iter().zip([12.0, 26.0]) {
            let at = Point {
                x: bank.x,
                y: bank.bottom() + drop,
            };
            self.brush
                .text(line, at, Type::Caption, "left", layout.gate.x)?;
        }
        Ok(())
    }

    fn budgets(&self) -> Painted {
        let Frame {
            river,
            layout,
            time,
            ..
        } = self.frame;
        let (summary, series) = (&river.outcome.summary, &river.outcome.series);
        let pitch = layout.budgets.height / BUDGET_ROWS as f64;
        let shown = series.gauges.len().min(BUDGET_ROWS);
        let top = layout.budgets.y + pitch * (BUDGET_ROWS - shown) as f64 * 0.35;
        for (row, gauge) in series.gauges.iter().take(shown).enumerate() {
            let bar = Rect {
                y: top + pitch * row as f64,
                height: pitch - 2.5,
                ..layout.budgets
            };
            let left = Rect {
                width: bar.width * self.share_left(gauge),
                ..bar
            };
            self.brush
                .vessel(bar, left, &self.brush.palette.water, 0.3)?;

            let limit = summary
                .limits
                .get(gauge.limit)
                .map_or("", |limit| &limit.name);
            let name = match gauge.group.and_then(|group| summary.groups.get(group)) {
                Some(group) => format!("{} · {limit}", group.name),
                None if river.has_replicas => format!("{limit} · first proxy"),
                None => limit.to_owned(),
            };
            let whole = |column| (self.format)(river.value::<f64>(column, *time).floor());
            let changes = series.changes.iter().rev();
            let state = changes
                .filter(|change| change.limit == gauge.limit && change.at <= *time)
                .map(|change| change.state.as_str())
                .next();
            let amount = match summary.limits.get(gauge.limit) {
                Some(limit) if limit.kind == "breaker" => state.unwrap_or("closed").to_owned(),
                _ if bar.width < NARROW_BUDGET => format!("{} left", whole(&gauge.remaining)),
                _ => format!("{} of {}", whole(&gauge.remaining), whole(&gauge.capacity)),
            };
            let inside = bar.inset(7.0);
            let room = inside.width - 6.0 * amount.len() as f64;
            self.brush
                .text(&name, inside.at(0.0, 0.5), Type::Label, "left", room)?;
            self.brush.text(
                &amount,
                inside.at(1.0, 0.5),
                Type::Label,
                "right",
                inside.width,
            )?;
        }
        Ok(())
    }

    fn headings(&self) -> Painted {
        let Frame {
            river,
            layout,
            time,
            ..
        } = self.frame;
        let series = &river.outcome.series;
        let gate = match river.value(&series.queued, *time) {
            0.0 => "Weir admits".to_owned(),
            _ => format!("Weir holds {}, admits", self.now(&series.queued)),
        };
        let service = match river.value(&series.pool, *time) {
            Some(pool) => format!("Service, pool of {}", (self.format)(pool)),
            None => "Service".to_owned(),
        };
        let columns = [
            (
                0.0,
                "left",
                "Callers offer".to_owned(),
                self.rate(&series.offered),
            ),
            (0.5, "center", gate, self.rate(&series.admitted)),
            (
                1.0,
                "right",
                service,
                format!("{} in flight", self.now(&series.in_flight)),
            ),
        ];
        for (across, align, caption, figure) in columns {
            let (x, room) = (layout.river.at(across, 0.0).x, layout.river.width / 2.0);
            self.brush
                .text(&caption, Point { x, y: 17.0 }, Type::Caption, align, room)?;
            self.brush
                .text(&figure, Point { x, y: 34.0 }, Type::Figure, align, room)?;
        }
        Ok(())
    }
}
