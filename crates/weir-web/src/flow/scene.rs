//! Everything in the picture that is not a request: bands, boxes and figures.

use weir_sim::outcome::Gauge;

use super::geometry::{Layout, Point, Rect};
use super::marks::Frame;
use super::painter::{DrawResult, Painter, TextStyle};

const BUDGET_ROWS: usize = 4;

pub struct Scene<'a> {
    pub frame: &'a Frame<'a>,
    pub painter: &'a Painter<'a>,
    pub format: &'a dyn Fn(f64) -> String,
}

impl Scene<'_> {
    pub fn paint(&self) -> DrawResult {
        self.bands();
        self.gate()?;
        self.service()?;
        self.retry_area()?;
        self.budgets()?;
        self.lane_names()?;
        self.headings()
    }

    fn lane_names(&self) -> DrawResult {
        let Frame {
            traffic, layout, ..
        } = self.frame;
        if layout.lanes == 1 {
            return Ok(());
        }
        for (index, group) in traffic.outcome.summary.groups.iter().enumerate() {
            let lane = layout.lane(index);
            let at = Point {
                x: lane.x,
                y: lane.y - Layout::NAME_HEIGHT / 2.0,
            };
            self.painter.text(
                &group.name,
                at,
                TextStyle::Label,
                "left",
                layout.gate.x / 2.0,
            )?;
        }
        Ok(())
    }

    fn now(&self, column: &[f64]) -> String {
        (self.format)(self.frame.traffic.value(column, self.frame.time))
    }

    /// The very figure that a chart's legend shows for this moment.
    fn rate(&self, column: &[f64]) -> String {
        format!("{}/s", self.now(column))
    }

    fn bands(&self) {
        let (frame, palette) = (self.frame, self.painter.palette);
        let Frame {
            traffic,
            layout,
            time,
            ..
        } = frame;
        for (index, lane) in traffic.lanes.iter().enumerate() {
            self.painter
                .band(layout.inbound(index), &palette.water, |progress| {
                    frame.lane_width(&lane.offered, time + (1.0 - progress) * traffic.leg)
                });
            self.painter
                .band(layout.onward(index), &palette.water, |progress| {
                    frame.lane_width(&lane.admitted, time - progress * traffic.leg)
                });
        }
        self.painter
            .band(layout.return_path(), &palette.refused, |progress| {
                frame.return_width(time - progress * traffic.leg)
            });
    }

    fn share_left(&self, gauge: &Gauge) -> f64 {
        let Frame { traffic, time, .. } = self.frame;
        let capacity = traffic.level(&gauge.capacity, *time);
        if capacity > 0.0 {
            traffic.level(&gauge.remaining, *time) / capacity
        } else {
            0.0
        }
    }

    /// In each lane, the gate holds what is left of the tightest budget there.
    fn gate(&self) -> DrawResult {
        let Frame {
            traffic, layout, ..
        } = self.frame;
        for index in 0..layout.lanes {
            let gauges = traffic.outcome.series.gauges.iter();
            let share = gauges
                .filter(|gauge| {
                    gauge
                        .group
                        .is_none_or(|group| traffic.lane_of(group) == index)
                })
                .map(|gauge| self.share_left(gauge))
                .fold(1.0, f64::min);
            let Rect { y, height, .. } = layout.lane(index);
            let area = Rect {
                y,
                height,
                ..layout.gate
            };
            self.painter.filled_box(
                area,
                area.filled_to(share),
                &self.painter.palette.water,
                0.85,
            )?;
        }
        Ok(())
    }

    fn service(&self) -> DrawResult {
        let Frame {
            traffic,
            layout,
            time,
            full_service,
            ..
        } = self.frame;
        let (series, palette) = (&traffic.outcome.series, self.painter.palette);
        let in_flight = traffic.level(&series.mean_in_flight, *time);
        let pool = traffic.value(&series.pool, *time);
        let overfull = pool.is_some_and(|pool| traffic.value(&series.mean_in_flight, *time) > pool);
        let colour = if overfull {
            &palette.retry
        } else {
            &palette.water
        };
        let area = layout.service;
        let contents = area.filled_to(in_flight / pool.unwrap_or(*full_service).max(1.0));
        self.painter.filled_box(area, contents, colour, 0.2)
    }

    fn retry_area(&self) -> DrawResult {
        let Frame {
            traffic, layout, ..
        } = self.frame;
        let (series, retry_area) = (&traffic.outcome.series, layout.retry_area);
        self.painter.filled_box(
            retry_area,
            retry_area.filled_to(0.0),
            &self.painter.palette.surface,
            0.0,
        )?;
        let lines = [
            format!("{} waiting to retry", self.now(&series.backing_off)),
            format!("{} giving up", self.rate(&series.gave_up)),
        ];
        for (line, drop) in lines.iter().zip([12.0, 26.0]) {
            let at = Point {
                x: retry_area.x,
                y: retry_area.bottom() + drop,
            };
            self.painter
                .text(line, at, TextStyle::Caption, "left", layout.gate.x)?;
        }
        Ok(())
    }

    fn budgets(&self) -> DrawResult {
        let Frame {
            traffic,
            layout,
            time,
            ..
        } = self.frame;
        let (summary, series) = (&traffic.outcome.summary, &traffic.outcome.series);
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
            self.painter
                .filled_box(bar, left, &self.painter.palette.water, 0.3)?;

            let limit = summary
                .limits
                .get(gauge.limit)
                .map_or("", |limit| &limit.name);
            let name = match gauge.group.and_then(|group| summary.groups.get(group)) {
                Some(_) if summary.groups.len() == 1 => limit.to_owned(),
                Some(group) => format!("{} · {limit}", group.name),
                None if traffic.has_replicas => format!("{limit} · first proxy"),
                None => limit.to_owned(),
            };
            let whole = |column| (self.format)(traffic.value::<f64>(column, *time).floor());
            let changes = series.changes.iter().rev();
            let state = changes
                .filter(|change| change.limit == gauge.limit && change.at <= *time)
                .map(|change| change.state.as_str())
                .next();
            let amount = match summary.limits.get(gauge.limit) {
                Some(limit) if limit.kind == "breaker" => state.unwrap_or("closed").to_owned(),
                _ => format!("{} left", whole(&gauge.remaining)),
            };
            let inside = bar.inset(7.0);
            let max_width = inside.width - 6.0 * amount.len() as f64;
            self.painter.text(
                &name,
                inside.at(0.0, 0.5),
                TextStyle::Label,
                "left",
                max_width,
            )?;
            self.painter.text(
                &amount,
                inside.at(1.0, 0.5),
                TextStyle::Label,
                "right",
                inside.width,
            )?;
        }
        Ok(())
    }

    fn headings(&self) -> DrawResult {
        let Frame {
            traffic,
            layout,
            time,
            ..
        } = self.frame;
        let series = &traffic.outcome.series;
        let gate = match traffic.value(&series.mean_queued, *time) {
            0.0 => "Weir admits".to_owned(),
            _ => format!("Holds {}, admits", self.now(&series.mean_queued)),
        };
        let service = match traffic.value(&series.pool, *time) {
            Some(pool) => format!("Pool of {}", (self.format)(pool)),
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
                format!("{} in flight", self.now(&series.mean_in_flight)),
            ),
        ];
        for (across, align, caption, figure) in columns {
            let (x, max_width) = (
                layout.lanes_area.at(across, 0.0).x,
                layout.lanes_area.width / 2.0,
            );
            self.painter.text(
                &caption,
                Point { x, y: 17.0 },
                TextStyle::Caption,
                align,
                max_width,
            )?;
            self.painter.text(
                &figure,
                Point { x, y: 34.0 },
                TextStyle::Figure,
                align,
                max_width,
            )?;
        }
        Ok(())
    }
}
