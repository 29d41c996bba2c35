//! Diagnostics beside the lines that caused them, as a compiler prints them.

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};

use crate::Diagnostic;

/// Laying out a line takes time in proportion to its length, for every error in it.
const LONGEST_SHOWN_LINE: usize = 100_000;

/// `text` is what the diagnostics came from and `path` is what to call it.
pub fn render(diagnostics: &[Diagnostic], text: &str, path: &str, colour: bool) -> String {
    render_at(Level::ERROR, diagnostics, text, path, colour)
}

/// The same for diagnostics that do not stop the file from being used.
pub fn render_warnings(diagnostics: &[Diagnostic], text: &str, path: &str, colour: bool) -> String {
    render_at(Level::WARNING, diagnostics, text, path, colour)
}

fn render_at(
    level: Level<'_>,
    diagnostics: &[Diagnostic],
    text: &str,
    path: &str,
    colour: bool,
) -> String {
    let renderer = if colour {
        Renderer::styled()
    } else {
        Renderer::plain()
    };
    // YAML also ends a line at a lone CR. Byte offsets stay as they are.
    let text = &text.replace("\r\n", " \n").replace('\r', "\n");
    let has_huge_line = text.lines().any(|line| line.len() > LONGEST_SHOWN_LINE);
    let reports = diagnostics.iter().map(|diagnostic| {
        let title = level.clone().primary_title(&diagnostic.message);
        let label = diagnostic
            .nearest
            .as_ref()
            .map(|name| format!("did you mean `{name}`?"));
        // A fault of the whole file has no line worth showing.
        let mut group = if diagnostic.end == 0 {
            title.element(Origin::path(path))
        } else if has_huge_line {
            let title = title.element(
                Origin::path(path)
                    .line(diagnostic.line)
                    .char_column(diagnostic.column),
            );
            title.elements(label.map(|label| Level::HELP.message(label)))
        } else {
            let mark = AnnotationKind::Primary
                .span(diagnostic.start..diagnostic.end)
                .label(label);
            title.element(Snippet::source(text).path(path).annotation(mark))
        };
        if let Some(help) = &diagnostic.help {
            group = group.element(Level::HELP.message(help));
        }
        renderer.render(&[group])
    });
    reports.collect::<Vec<_>>().join("\n\n")
}
