//! Proposes limits from each caller's peaks, and then replays them, so what it promises has been seen.

use std::cell::RefCell;
use std::collections::HashSet;

use weir_policy::{Amount, Policy, Span};

use super::evidence;
use super::paths::{Paths, is_failure, is_post, policy_path, write_template};
use super::peaks::{Peaks, Window, quantile, round_up, share_of, sorted};
use super::traffic::{STEP, Traffic, commented, limit};
use crate::entry::Entry;
use crate::play::callers::DigestSet;
use crate::task::Pace;
use crate::{Options, Replay, Report, Result};

/// Shown as evidence, beside the window that was asked for.
const WINDOWS: [Span; 3] = [Span::SECOND, Span::secs(60), Span::secs(3_600)];
/// The least that a login limit allows: of failures, and of attempts where failures do not show.
const MIN_FAILURES: Amount = Amount::units(5);
const MIN_ATTEMPTS: Amount = Amount::units(10);
/// With fewer, the callers who logged in are no guide, since one of them may have guessed.
const MIN_SIGNED_IN: usize = 10;

/// A limit for some paths only.
struct PathLimit {
    name: String,
    /// Whole lines of `match` and `count`.
    fields: String,
    amount: Amount,
    evidence: String,
    is_shadow: bool,
}

struct Proposer<'a> {
    traffic: &'a Traffic,
    untouched: f64,
    window: Span,
    digest_key: &'a [u8],
}

pub async fn propose(
    traffic: &Traffic,
    untouched: f64,
    window: Span,
    digest_key: &[u8],
    pace: Pace,
) -> Result<String> {
    let proposer = Proposer {
        traffic,
        untouched,
        window,
        digest_key,
    };
    let mut spans = WINDOWS.to_vec();
    let chosen = spans.binary_search(&window).unwrap_or_else(|at| {
        spans.insert(at, window);
        at
    });
    let windows = Vec::from_iter(
        spans
            .iter()
            .copied()
            .map(Window::exact)
            .chain([Window::covering(window)]),
    );
    let (mut paths, cost) = (Paths::new(traffic), |request: &Entry<'_>| {
        Some(traffic.cost(request))
    });
    let peaks = Peaks::measure(traffic, &windows, &pace.part(0.0..0.4), cost, |it| {
        paths.add(it)
    })
    .await?;
    let amount = proposer
        .lowest_limit(&peaks, [chosen, spans.len()], &pace.part(0.4..0.5))
        .await?;
    let name = traffic
        .per()
        .map_or("service".to_owned(), |per| format!("per-{per}"));
    let main = limit(
        &name,
        traffic.per(),
        &traffic.names.cost_line(),
        amount,
        window,
    );

    let mut extra = proposer.path_limits(&paths, &pace.part(0.5..0.6)).await?;
    let policy = |extra: &[PathLimit]| {
        traffic
            .names
            .policy(&(main.clone() + &String::from_iter(extra.iter().map(|it| proposer.text(it)))))
    };
    // Callers do not affect each other, so those who stay under every limit need no replay.
    let at_risk = peaks
        .of(spans.len())
        .filter(|(_, peak)| *peak > amount)
        .map(|(digest, _)| digest);
    let only = extra.is_empty().then(|| DigestSet::from_iter(at_risk));
    let mut report = proposer
        .replay(
            &policy(&extra)?,
            only.as_ref(),
            &pace.part(0.6..0.8),
            |_| {},
        )
        .await?;
    if enforce_those_that_fit(
        &mut extra,
        &report,
        peaks.callers() - share_of(peaks.callers(), untouched),
    ) {
        report = proposer
            .replay(&policy(&extra)?, None, &pace.part(0.8..1.0), |_| {})
            .await?;
    }

    let table = Vec::from_iter(
        spans
            .iter()
            .enumerate()
            .map(|(index, span)| (*span, peaks.sorted(index))),
    );
    let comments = traffic.provenance("Suggested by `weir suggest` from")
        + &evidence::overall(traffic, &report, &table);
    let mut text = format!(
        "{}\n{}limits:\n{main}",
        commented(&comments),
        traffic.names.declarations()
    );
    for (it, replayed) in extra.iter().zip(&report.limits[1..]) {
        let comments = commented(&(it.evidence.clone() + &evidence::outcome(replayed)));
        text += &format!(
            "\n{}{}",
            String::from_iter(comments.lines().map(|line| format!("  {line}\n"))),
            proposer.text(it)
        );
    }
    Ok(text)
}

/// A limit stays a shadow if it would refuse more callers than may be. Gives whether any does not.
fn enforce_those_that_fit(extra: &mut [PathLimit], report: &Report, allowed: usize) -> bool {
    let mut refused = report
        .limits
        .iter()
        .map(|limit| HashSet::<_>::from_iter(limit.most_refused.iter().map(|it| &it.caller)));
    let mut touched = refused.next().unwrap_or_default();
    for (limit, own) in extra.iter_mut().zip(refused) {
        limit.is_shadow = touched.union(&own).count() > allowed.max(touched.len());
        touched.extend(own.into_iter().filter(|_| !limit.is_shadow));
    }
    extra.iter().any(|limit| !limit.is_shadow)
}

impl Proposer<'_> {
    fn text(&self, it: &PathLimit) -> String {
        let shadow = if it.is_shadow {
            "    shadow: true\n"
        } else {
            ""
        };
        limit(
            &it.name,
            self.traffic.per(),
            &format!("{}{shadow}", it.fields),
            it.amount,
            self.window,
        )
    }

    /// Of the whole log, or only of some callers' requests.
    async fn replay(
        &self,
        policy: &Policy,
        only: Option<&DigestSet>,
        pace: &Pace,
        inspect: impl FnOnce(&Replay),
    ) -> Result<Report> {
        let options = Options {
            digest_key: Some(self.digest_key),
            ..Options::default()
        };
        let mut replay =
            Replay::following(only.map(DigestSet::len), &self.traffic.log, policy, options)?;
        let caller = |bytes: &[u8]| {
            self.traffic.caller(&Entry {
                layout: &self.traffic.layout,
                bytes,
            })
        };
        let is_played = |bytes: &[u8]| only.is_none_or(|only| only.contains(&caller(bytes)));
        if only.is_none_or(|only| !only.is_empty()) {
            pace.repeat(|| replay.advance_where(STEP, is_played))
                .await?;
        }
        let report = replay.finish();
        inspect(&replay);
        Ok(report)
    }

    /// What the limiter counts lies between a caller's peaks in the exact and the covering window.
    /// It is asked about those callers for whom that matters.
    async fn lowest_limit(
        &self,
        peaks: &Peaks,
        windows: [usize; 2],
        pace: &Pace,
    ) -> Result<Amount> {
        let [least, most] =
            windows.map(|index| round_up(quantile(&peaks.sorted(index), self.untouched)));
        if least == most {
            return Ok(least);
        }
        let pairs = peaks.of(windows[0]).zip(peaks.of(windows[1]));
        let (in_doubt, certain): (Vec<_>, Vec<_>) =
            pairs.partition(|((_, exact), (_, covered))| *exact <= most && *covered > least);
        let mut counted = Vec::from_iter(certain.into_iter().map(|((_, exact), _)| exact));
        let (traffic, in_doubt) = (
            self.traffic,
            DigestSet::from_iter(in_doubt.into_iter().map(|((digest, _), _)| digest)),
        );
        let probe = traffic.names.policy(&limit(
            "probe",
            traffic.per(),
            &traffic.names.cost_line(),
            Amount::MAX,
            self.window,
        ))?;
        self.replay(&probe, Some(&in_doubt), pace, |replay| {
            counted.extend(replay.peaks(0))
        })
        .await?;
        Ok(round_up(quantile(
            &sorted(counted.into_iter()),
            self.untouched,
        )))
    }

    /// Each starts as a shadow.
    async fn path_limits(&self, paths: &Paths<'_>, pace: &Pace) -> Result<Vec<PathLimit>> {
        let (traffic, mut limits) = (self.traffic, Vec::new());
        if traffic.per().is_none() {
            return Ok(limits);
        }
        let scratch = RefCell::new(Vec::new());
        let is_to = |template: &[u8], request: &Entry<'_>| {
            write_template(
                request.value(traffic.path).unwrap_or_default(),
                &mut scratch.borrow_mut(),
            );
            *scratch.borrow() == template
        };
        let windows = [Window::exact(self.window), Window::covering(self.window)];
        let numbered = |name: &str, index: usize| {
            if index == 0 {
                name.to_owned()
            } else {
                format!("{name}-{}", index + 1)
            }
        };
        let logins = paths.logins();
        for (index, (template, stats)) in logins.iter().enumerate() {
            let is_attempt =
                |request: &Entry<'_>| is_post(traffic, request) && is_to(template, request);
            let counts = |request: &Entry<'_>| stats.failures == 0 || is_failure(traffic, request);
            let amount = |request: &Entry<'_>| {
                is_attempt(request).then(|| Amount::units(counts(request).into()))
            };
            let mut signed_in = DigestSet::default();
            let visit = |it: &Entry<'_>| {
                signed_in.extend(
                    (is_attempt(it) && !is_failure(traffic, it)).then(|| traffic.caller(it)),
                )
            };
            let peaks = Peaks::measure(traffic, &windows[..1], pace, amount, visit).await?;
            let usual = sorted(
                peaks
                    .of(0)
                    .filter(|(digest, _)| signed_in.contains(digest))
                    .map(|(_, peak)| peak),
            );
            let usual = if usual.len() < MIN_SIGNED_IN {
                Amount::ZERO
            } else {
                quantile(&usual, 0.9)
            };
            let (count, least) = match stats.failures {
                0 => ("", MIN_ATTEMPTS),
                _ => ("    count: { status: [401, 403] }\n", MIN_FAILURES),
            };
            let path = policy_path(template).unwrap_or_default();
            limits.push(PathLimit {
                name: numbered("login", index),
                fields: format!("    match: {{ method: POST, path: \"{path}\" }}\n{count}"),
                amount: round_up(least.max(usual * 2)),
                evidence: evidence::login(&path, stats, &peaks.sorted(0), self.window),
                is_shadow: true,
            });
        }
        let costly = paths
            .costly()
            .into_iter()
            .filter(|it| logins.iter().all(|login| login.0 != it.0));
        for (index, (template, stats)) in costly.enumerate() {
            let amount = |request: &Entry<'_>| is_to(template, request).then_some(Amount::ONE);
            let peaks = Peaks::measure(traffic, &windows, pace, amount, |_| {}).await?;
            let path = policy_path(template).unwrap_or_default();
            limits.push(PathLimit {
                name: numbered("costly", index),
                fields: format!("    match: {{ path: \"{path}\" }}\n"),
                amount: round_up(quantile(&peaks.sorted(1), self.untouched)),
                evidence: evidence::costly(
                    traffic,
                    &path,
                    &stats,
                    paths,
                    &peaks.sorted(0),
                    self.window,
                ),
                is_shadow: true,
            });
        }
        Ok(limits)
    }
}
