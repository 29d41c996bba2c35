//! Drawing primitives on the canvas.

use std::f64::consts::TAU;

use serde::Deserialize;
use tsify::Tsify;
use wasm_bindgen::JsValue;
use web_sys::CanvasRenderingContext2d;

use super::geometry::{Curve, Point, Rect};
use super::marks::{Mark, Shape};

/// CSS colours and a font family, from the page's stylesheet.
#[derive(Deserialize, Tsify)]
pub struct Palette {
    pub font: String,
    pub ink: String,
    pub muted: String,
    pub line: String,
    pub surface: String,
    pub water: String,
    pub first: String,
    pub retry: String,
    pub held: String,
    pub refused: String,
    pub served: String,
}

pub type DrawResult = Result<(), JsValue>;

#[derive(Clone, Copy)]
pub enum TextStyle {
    Caption,
    Label,
    Figure,
}

pub struct Painter<'a> {
    pub canvas: &'a CanvasRenderingContext2d,
    pub palette: &'a Palette,
}

impl Painter<'_> {
    /// `align` is as in CSS. Text wider than `max_width` is cut short.
    pub fn text(
        &self,
        text: &str,
        at: Point,
        kind: TextStyle,
        align: &str,
        max_width: f64,
    ) -> DrawResult {
        let (font, colour) = match kind {
            TextStyle::Caption => ("450 11px", &self.palette.muted),
            TextStyle::Label => ("500 11px", &self.palette.ink),
            TextStyle::Figure => ("600 13px", &self.palette.ink),
        };
        self.canvas
            .set_font(&format!("{font} {}", self.palette.font));
        self.canvas.set_fill_style_str(colour);
        self.canvas.set_text_align(align);
        self.canvas.set_text_baseline("middle");
        let width = self.canvas.measure_text(text)?.width();
        if width <= max_width {
            return self.canvas.fill_text(text, at.x, at.y);
        }
        let fits = (text.chars().count() as f64 * max_width / width) as usize;
        let cut: String = text
            .chars()
            .take(fits.saturating_sub(1))
            .chain(['…'])
            .collect();
        self.canvas.fill_text(&cut, at.x, at.y)
    }

    fn trace_box(&self, rect: Rect) -> DrawResult {
        self.canvas.begin_path();
        self.canvas
            .round_rect_with_f64(rect.x, rect.y, rect.width, rect.height, 6.0)
    }

    /// A rounded box with the part `contents` filled.
    pub fn filled_box(&self, rect: Rect, contents: Rect, colour: &str, opacity: f64) -> DrawResult {
        self.trace_box(rect)?;
        self.canvas.set_fill_style_str(&self.palette.surface);
        self.canvas.fill();
        self.canvas.save();
        self.canvas.clip();
        self.canvas.set_global_alpha(opacity);
        self.canvas.set_fill_style_str(colour);
        self.canvas
            .fill_rect(contents.x, contents.y, contents.width, contents.height);
        self.canvas.restore();
        self.stroke(&self.palette.line, 1.0);
        Ok(())
    }

    fn trace(&self, points: impl IntoIterator<Item = Point>) {
        self.canvas.begin_path();
        for point in points {
            self.canvas.line_to(point.x, point.y);
        }
    }

    fn stroke(&self, colour: &str, width: f64) {
        self.canvas.set_stroke_style_str(colour);
        self.canvas.set_line_width(width);
        self.canvas.set_line_cap("round");
        self.canvas.set_line_join("round");
        self.canvas.stroke();
    }

    fn fill(&self, colour: &str) {
        self.canvas.set_fill_style_str(colour);
        self.canvas.fill();
    }

    /// A band along `curve`, whose width is a function of the progress along it.
    pub fn band(&self, curve: Curve, colour: &str, width: impl Fn(f64) -> f64) {
        const PIECES: u32 = 36;
        let edge = |piece: u32, side: f64| {
            let progress = f64::from(piece) / f64::from(PIECES);
            curve.at(progress, side * width(progress).max(1.5) / 2.0)
        };
        let near = (0..=PIECES).map(|piece| edge(piece, 1.0));
        self.trace(near.chain((0..=PIECES).rev().map(|piece| edge(piece, -1.0))));
        self.canvas.set_global_alpha(0.17);
        self.fill(colour);
        self.canvas.set_global_alpha(1.0);
    }

    fn trace_circle(&self, centre: Point, radius: f64) -> DrawResult {
        self.canvas.begin_path();
        self.canvas.arc(centre.x, centre.y, radius, 0.0, TAU)
    }

    pub fn halo(&self, centre: Point) -> DrawResult {
        self.trace_circle(centre, 8.5)?;
        self.fill(&self.palette.surface);
        self.stroke(&self.palette.ink, 1.5);
        Ok(())
    }

    /// Each state has a shape of its own, so that colour is never the only sign.
    pub fn mark(&self, mark: &Mark) -> DrawResult {
        let Point { x, y } = mark.at;
        let outline = |corners: &[(f64, f64)]| {
            self.trace(corners.iter().map(|(dx, dy)| Point {
                x: x + dx,
                y: y + dy,
            }));
        };
        self.canvas.set_global_alpha(mark.opacity);
        match mark.shape {
            Shape::FirstTry => {
                self.trace_circle(mark.at, 3.0)?;
                self.fill(&self.palette.first);
            }
            Shape::Retry => {
                outline(&[(-3.2, -3.8), (4.0, 0.0), (-3.2, 3.8)]);
                self.fill(&self.palette.retry);
            }
            Shape::Held => {
                self.trace_circle(mark.at, 2.8)?;
                self.stroke(&self.palette.held, 1.6);
            }
            Shape::Refused => {
                outline(&[
                    (-2.5, -2.5),
                    (2.5, 2.5),
                    (0.0, 0.0),
                    (2.5, -2.5),
                    (-2.5, 2.5),
                ]);
                self.stroke(&self.palette.refused, 1.6);
            }
            Shape::Failed => {
                outline(&[
                    (-2.6, -2.6),
                    (2.6, -2.6),
                    (2.6, 2.6),
                    (-2.6, 2.6),
                    (-2.6, -2.6),
                ]);
                self.stroke(&self.palette.refused, 1.4);
            }
            Shape::Served => {
                outline(&[(-3.2, 0.2), (-1.0, 2.6), (3.4, -2.8)]);
                self.stroke(&self.palette.served, 1.8);
            }
        }
        self.canvas.set_global_alpha(1.0);
        Ok(())
    }
}
