//! A limit's `defer`.

use weir_yaml::Errors;

use super::fleet::Ledger;
use super::matches::Scope;
use crate::{Defer, DeferWhen, Queue, Span, syntax};

const HOUR: Span = Span::secs(3600);
const DEFAULT_SIZE: u32 = 100;
const LONGEST: Span = Span::secs(30 * 86_400);

pub fn check(
    limit: &syntax::Limit,
    queue: Option<&Queue>,
    ledger: Ledger<'_>,
    scope: &Scope<'_>,
    errors: &mut Errors,
) -> Option<Defer> {
    let place = limit.defer.key?;
    if !ledger.is_present() {
        let error = errors.at(place, "`defer` needs a ledger, which keeps the jobs");
        error.help("run the policy with `weir run --store FILE`, or add a `fleet` block");
    }
    let written = limit.defer.get()?;
    let [wait, keep] = [("wait", &written.wait), ("keep", &written.keep)].map(|(name, field)| {
        if let Some(span) = field.value.as_ref().filter(|it| it.0 > LONGEST) {
            errors.at(span.place, format!("`{name}` may be at most {LONGEST}"));
        }
        field.get().map_or(HOUR, |span| span.0)
    });
    let fair = (written.fair.value.as_ref()).and_then(|name| scope.key(name, errors));
    Some(Defer {
        when: written.when.or(DeferWhen::Asked),
        wait,
        keep,
        size: written.size.get().map_or(DEFAULT_SIZE, |size| size.0),
        fair: fair.or(queue.and_then(|queue| queue.fair)),
    })
}
