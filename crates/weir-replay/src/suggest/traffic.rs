//! A log as a suggestion sees it: each request's caller, cost, path and outcome.

use weir_core::{Limiter, MemoryCells, Setup};
use weir_policy::{Amount, KeyId, KeySource, Policy, Span};

use crate::entry::{Entry, Layout};
use crate::play::plan::Plan;
use crate::read::time;
use crate::slots::{self, Slot};
use crate::task::Pace;
use crate::{Error, Log, Mapping, Result};

/// Requests between pauses.
pub const STEP: u32 = 20_000;

/// What the proposed text calls the caller and the cost.
#[derive(Clone)]
pub struct Names {
    pub per: String,
    /// If not, a log without it gets one budget.
    pub is_per_asked_for: bool,
    pub is_per_built_in: bool,
    pub cost: Option<String>,
}

impl Names {
    /// The `keys` and `costs` of a policy.
    pub fn declarations(&self) -> String {
        let (per, mut text) = (&self.per, String::new());
        if !self.is_per_built_in {
            text += &format!(
                "keys:\n  # TO DO: say where a request carries this. Add `show: true` if it is no secret.\n  \
                 {per}: {{ header: {per} }}\n\n"
            );
        }
        if let Some(cost) = &self.cost {
            text += &format!(
                "costs:\n  # TO DO: say where a reply states this.\n  \
                 {cost}: {{ response_header: x-{cost}, learn: false }}\n\n"
            );
        }
        text
    }

    /// A policy whose limit on each caller is too high to refuse anyone.
    pub fn probe(&self, window: Span) -> Result<Policy> {
        self.policy(&limit(
            "probe",
            Some(&self.per),
            &self.cost_line(),
            Amount::MAX,
            window,
        ))
    }

    pub fn cost_line(&self) -> String {
        String::from_iter(self.cost.iter().map(|cost| format!("    cost: {cost}\n")))
    }

    pub fn policy(&self, limits: &str) -> Result<Policy> {
        parse(&format!("{}limits:\n{limits}", self.declarations()))
    }
}

/// One entry of `limits`. `more` is whole lines of other fields.
pub fn limit(name: &str, per: Option<&str>, more: &str, amount: Amount, window: Span) -> String {
    let mut text = format!("  - name: {name}\n");
    text.extend(per.map(|per| format!("    per: [{per}]\n")));
    text += more;
    if window >= Span::secs(86_400) {
        text += "    scope: proxy\n";
    }
    text + &format!("    sliding_window: {{ limit: {amount}, window: {window} }}\n")
}

pub fn parse(text: &str) -> Result<Policy> {
    weir_policy::parse(text).map_err(|errors| Error(errors[0].message.clone()))
}

/// The method, path, status, duration and size, none of which a log must have.
fn details(mapping: &Mapping, probe: &Policy) -> [Slot; 5] {
    let of = |source| {
        let key = probe.keys.iter().find(|key| key.source == source);
        mapping.key_slot(key.expect("a built-in key"))
    };
    let details = [
        of(KeySource::Method),
        of(KeySource::Path),
        mapping.status_slot(),
        mapping.duration_slot(),
        Slot::bytes(),
    ];
    details.map(Slot::optional)
}

pub fn slots(mapping: &Mapping, probe: &Policy) -> Vec<Slot> {
    let mut all = mapping.slots(&[probe]);
    details(mapping, probe)
        .into_iter()
        .for_each(|slot| slots::add(&mut all, slot));
    all
}

pub struct Traffic {
    pub log: Log,
    pub names: Names,
    pub layout: Layout,
    /// Tells callers apart as a proxy would.
    limiter: Limiter,
    /// Empty if the log names no callers.
    per: Vec<KeyId>,
    /// Where each is in an entry, if any request has it.
    pub cost: Option<usize>,
    pub method: Option<usize>,
    pub path: Option<usize>,
    pub status: Option<usize>,
    pub duration: Option<usize>,
    pub bytes: Option<usize>,
}

impl Traffic {
    pub fn new(log: &Log, probe: &Policy, names: Names) -> Result<Self> {
        let contents = &log.0;
        let position =
            |slot: &Slot| Some(contents.position(slot).filter(|_| contents.has(slot))? - 1);
        let cost = probe
            .costs
            .iter()
            .find(|cost| Some(&cost.name) == names.cost.as_ref());
        let cost = cost.and_then(|cost| contents.mapping.cost_slot(cost));
        if let Some(cost) = cost.as_ref().filter(|cost| !contents.has(cost)) {
            return Err(Error(cost.lack()));
        }
        let plan = Plan::new(contents, probe, false);
        let per = match plan.limits[0].lacks.first() {
            Some(lack) if names.is_per_asked_for => return Err(Error(lack.clone())),
            Some(_) => Vec::new(),
            None => probe.limits[0].per.clone(),
        };
        let [method, path, status, duration, bytes] =
            details(&contents.mapping, probe).each_ref().map(position);
        Ok(Self {
            log: log.clone(),
            names,
            layout: Layout::new(&contents.slots, |_| true),
            limiter: Limiter::new(
                plan.policy.on_one_proxy(),
                Setup::default(),
                MemoryCells::default(),
            ),
            per,
            cost: cost.as_ref().and_then(position),
            method,
            path,
            status,
            duration,
            bytes,
        })
    }

    /// The key that tells callers apart, if the log has it.
    pub fn per(&self) -> Option<&str> {
        (!self.per.is_empty()).then_some(&self.names.per)
    }

    #[inline]
    pub fn caller(&self, request: &Entry<'_>) -> u64 {
        self.limiter.digest(&self.per, request)
    }

    /// A request that states no cost is charged 1.
    #[inline]
    pub fn cost(&self, request: &Entry<'_>) -> Amount {
        request.amount(self.cost).unwrap_or(Amount::ONE)
    }

    /// Shows each request to `visit`, in order of time.
    pub async fn each(
        &self,
        pace: &Pace,
        mut visit: impl FnMut(Span, &Entry<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut merge, mut seen) = (self.log.0.sorted.merge()?, 0);
        let step = || {
            for _ in 0..STEP {
                let Some((time, bytes)) = merge.next()? else {
                    return Ok(1.0);
                };
                visit(
                    time,
                    &Entry {
                        layout: &self.layout,
                        bytes,
                    },
                )?;
            }
            seen += u64::from(STEP);
            Ok(seen as f64 / self.log.requests() as f64)
        };
        pace.repeat(step).await
    }

    /// The first lines of a suggestion's comments.
    pub fn provenance(&self, verb: &str) -> String {
        let summary = &self.log.0.summary;
        let [start, end] =
            [summary.first, summary.last].map(|at| time::show(Span::secs(at.0 / Span::SECOND.0)));
        let mut text = format!("{verb} {} requests, {start} to {end}.\n", summary.requests);
        if summary.skipped > 0 {
            text += &format!("{} more could not be read.\n", summary.skipped);
        }
        text + &String::from_iter(
            crate::play::notes::on_log(&self.log.0)
                .into_iter()
                .map(|note| note + "\n"),
        )
    }
}

pub fn commented(text: &str) -> String {
    text.lines()
        .map(|line| format!("# {line}").trim_end().to_owned() + "\n")
        .collect()
}
