//! Diagnostics beside the lines that caused them, as a compiler prints them.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::Diagnostic;

/// `text` is what the diagnostics came from and `path` is what to call it.
pub fn render(diagnostics: &[Diagnostic], text: &str, path: &str, colour: bool) -> String {
    let renderer = if colour {
        Renderer::styled()
    } else {
        Renderer::plain()
    };
    let reports = diagnostics.iter().map(|diagnostic| {
        let title = Level::ERROR.primary_title(&diagnostic.message);
        // A fault of the whole file has no line worth showing.
        let mut group = if diagnostic.end == 0 {
            title.element(annotate_snippets::Origin::path(path))
        } else {
            let label = diagnostic
                .nearest
                .as_ref()
                .map(|name| format!("did you mean `{name}`?"));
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
