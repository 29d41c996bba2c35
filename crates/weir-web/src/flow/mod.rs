//! The animated picture of a run: callers, the gate, the service, and the way back.

mod geometry;
mod marks;
mod outcome;
mod painter;
mod scene;
mod traffic;

use js_sys::Function;
use serde::Deserialize;
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;
use web_sys::CanvasRenderingContext2d;

use geometry::{Layout, Point};
use marks::Frame;
pub use painter::Palette;
use painter::{DrawResult, Painter};
use scene::Scene;
use traffic::Traffic;

/// How far from a request a click may land, in CSS pixels.
const REACH: f64 = 18.0;

/// How to show a run. Two runs that are compared get the same scales.
#[derive(Deserialize, Tsify)]
pub struct View {
    /// In CSS pixels.
    pub width: f64,
    /// The flow that fills a lane.
    pub full_flow: f64,
    /// The requests in flight that fill a service that has no pool.
    pub full_service: f64,
    pub palette: Palette,
}

#[wasm_bindgen]
pub struct Flow {
    traffic: Traffic,
    view: Option<View>,
}

#[wasm_bindgen]
impl Flow {
    /// `packed` is from [`crate::Rehearsal::finish`]. With `by_group`, each group of callers has a
    /// lane even if all share their budgets.
    #[wasm_bindgen(constructor)]
    pub fn new(packed: &[u8], by_group: bool) -> Result<Self, JsError> {
        Ok(Self {
            traffic: Traffic::new(postcard::from_bytes(packed)?, by_group),
            view: None,
        })
    }

    /// In CSS pixels.
    pub fn height() -> f64 {
        Layout::HEIGHT
    }

    /// The greatest flow in any lane, for [`View::full_flow`].
    pub fn peak_flow(&self) -> f64 {
        self.traffic.peak_flow()
    }

    /// Until this is called, nothing is drawn.
    pub fn set_view(&mut self, view: Ts<View>) -> Result<(), JsError> {
        self.view = Some(view.to_rust()?);
        Ok(())
    }

    /// Draws the instant `time`, with a ring around the journey `picked`.
    pub fn draw(
        &self,
        canvas: &CanvasRenderingContext2d,
        time: f64,
        picked: Option<usize>,
        #[wasm_bindgen(unchecked_param_type = "(value: number) => string")] format: &Function,
    ) -> Result<(), JsValue> {
        let Some(view) = &self.view else {
            return Ok(());
        };
        let format = |value: f64| {
            let text = format.call1(&JsValue::NULL, &value.into());
            text.ok()
                .and_then(|text| text.as_string())
                .unwrap_or_default()
        };
        let frame = self.frame(view, time);
        let painter = Painter {
            canvas,
            palette: &view.palette,
        };
        canvas.clear_rect(0.0, 0.0, view.width, Layout::HEIGHT);
        paint(
            &Scene {
                frame: &frame,
                painter: &painter,
                format: &format,
            },
            picked,
        )
    }

    /// The indexes of the journey and the attempt that are drawn nearest to a point, if any is near.
    pub fn pick(&self, time: f64, x: f64, y: f64) -> Option<Vec<usize>> {
        let marks = self.frame(self.view.as_ref()?, time).marks().into_iter();
        marks
            .map(|mark| (mark.at.distance(Point { x, y }), mark))
            .filter(|(distance, _)| *distance <= REACH)
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, mark)| vec![mark.journey, mark.attempt])
    }

    fn frame(&self, view: &View, time: f64) -> Frame<'_> {
        Frame {
            traffic: &self.traffic,
            layout: Layout::new(view.width, self.traffic.lanes.len()),
            time,
            full_flow: view.full_flow.max(f64::EPSILON),
            full_service: view.full_service.max(1.0),
        }
    }
}

fn paint(scene: &Scene, picked: Option<usize>) -> DrawResult {
    scene.paint()?;
    let marks = scene.frame.marks();
    for mark in &marks {
        scene.painter.mark(mark)?;
    }
    for mark in marks.iter().filter(|mark| Some(mark.journey) == picked) {
        scene.painter.halo(mark.at)?;
        scene.painter.mark(mark)?;
    }
    Ok(())
}
