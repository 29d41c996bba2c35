//! Proposes a limit from a log. The real limiter measures each caller's peak under a limit too
//! high to refuse anyone, and then replays the proposal, so what it promises has been seen.

use std::fmt::Write;

use weir_policy::{Amount, Policy, Span};
use weir_yaml::quote;

use crate::play::callers::Callers;
use crate::report::{ReplayedLimit, Report};
use crate::{Error, Log, Mapping, Options, Replay, Result};

/// Shown as evidence, beside the window that was asked for.
const WINDOWS: [Span; 3] = [Span::SECOND, Span::secs(60), Span::secs(3_600)];
const QUANTILES: [f64; 4] = [0.5, 0.9, 0.99, 1.0];
const MAX_CALLERS: usize = 2_000_000;
const STEP: u32 = 50_000;

#[derive(Clone, Debug)]
pub struct SuggestOptions {
    /// The share of callers to leave untouched: above 0, at most 1.
    pub untouched: f64,
    /// The key that tells callers apart. Default: the first that the mapping names, else `ip`.
    pub per: Option<String>,
    pub window: Span,
}

impl Default for SuggestOptions {
    fn default() -> Self {
        Self {
            untouched: 0.99,
            per: None,
            window: Span::secs(60),
        }
    }
}

pub struct Suggestion {
    /// With its evidence in comments.
    pub policy: String,
    /// Of replaying that policy.
    pub report: Report,
}

pub struct Suggester {
    options: SuggestOptions,
    per: String,
    /// The `keys` and `costs` of every policy made here.
    declarations: String,
    cost: Option<String>,
    windows: Vec<Span>,
}

impl Suggester {
    pub fn new(options: SuggestOptions, mapping: &Mapping) -> Result<Self> {
        if !(options.untouched > 0.0 && options.untouched <= 1.0) {
            return Err(Error(
                "the share to leave untouched is above 0 and at most 100%".to_owned(),
            ));
        }
        let mapped = || mapping.keys.iter().filter_map(|flag| flag.split_once('='));
        let per = options
            .per
            .as_deref()
            .or(mapped().next().map(|(key, _)| key))
            .unwrap_or("ip")
            .to_owned();
        let cost = match &mapping.costs[..] {
            [] => None,
            [flag] => Some(
                flag.split_once('=')
                    .map_or("cost", |(name, _)| name)
                    .to_owned(),
            ),
            _ => return Err(Error("a suggestion takes one --cost".to_owned())),
        };
        for name in [&per].into_iter().chain(&cost) {
            if name.is_empty()
                || !name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
            {
                return Err(Error(format!(
                    "{} cannot be a name; use letters, digits, `-` and `_`",
                    quote(name)
                )));
            }
        }
        let mut declarations = String::new();
        let built_in = parse("limits: []")?.keys;
        if built_in.iter().all(|key| key.name != per) {
            declarations += &format!(
                "keys:\n  # TO DO: say where a request carries this. Add `show: true` if it is no secret.\n  \
                 {per}: {{ header: {per} }}\n\n"
            );
        }
        if let Some(cost) = &cost {
            declarations += &format!(
                "costs:\n  # TO DO: say where a reply states this.\n  \
                 {cost}: {{ response_header: x-{cost}, learn: false }}\n\n"
            );
        }
        let mut windows = WINDOWS.to_vec();
        if let Err(position) = windows.binary_search(&options.window) {
            windows.insert(position, options.window);
        }
        Ok(Self {
            options,
            per,
            declarations,
            cost,
            windows,
        })
    }

    /// The policy to read the log with.
    pub fn probe(&self) -> Result<Policy> {
        self.probe_per(Some(&self.per))
    }

    fn probe_per(&self, per: Option<&str>) -> Result<Policy> {
        let limit = |(index, window): (usize, &Span)| {
            self.limit(&format!("w{index}"), per, Amount::MAX, *window)
        };
        parse(&format!(
            "{}limits:\n{}",
            self.declarations,
            String::from_iter(self.windows.iter().enumerate().map(limit))
        ))
    }

    fn limit(&self, name: &str, per: Option<&str>, limit: Amount, window: Span) -> String {
        let mut text = format!("  - name: {name}\n");
        text.extend(per.map(|per| format!("    per: [{per}]\n")));
        text.extend(self.cost.as_ref().map(|cost| format!("    cost: {cost}\n")));
        if window >= Span::secs(86_400) {
            text += "    scope: proxy\n";
        }
        text + &format!("    sliding_window: {{ limit: {limit}, window: {window} }}\n")
    }

    /// `progress` is told the share of the work that is done.
    pub fn suggest(&self, log: &Log, progress: &mut dyn FnMut(f64)) -> Result<Suggestion> {
        let mut play = |policy: &Policy, from: f64, share: f64| {
            let mut replay = Replay::following(
                MAX_CALLERS * self.windows.len(),
                log,
                policy,
                Options::default(),
            )?;
            while let done @ ..1.0 = replay.advance(STEP)? {
                progress(from + share * done);
            }
            Ok::<_, Error>((replay.finish(), replay))
        };
        let mut per = Some(self.per.as_str());
        let (mut measured, mut probe) = play(&self.probe()?, 0.0, 0.7)?;
        if !measured.limits[0].lacks.is_empty() && self.options.per.is_none() && self.per == "ip" {
            per = None;
            (measured, probe) = play(&self.probe_per(per)?, 0.0, 0.7)?;
        }
        if let Some(lack) = measured.limits[0].lacks.first() {
            return Err(Error(lack.clone()));
        }
        if probe.callers().any(|callers| callers.forgot) {
            return Err(Error(format!(
                "the log has over {MAX_CALLERS} callers; use a shorter one"
            )));
        }
        let peaks: Vec<_> = probe.callers().map(sorted_peaks).collect();
        drop(probe);
        let chosen = self
            .windows
            .partition_point(|window| *window < self.options.window);
        let limit = round_up(quantile(&peaks[chosen], self.options.untouched));
        let name = per.map_or("service".to_owned(), |per| format!("per-{per}"));
        let body = format!(
            "{}limits:\n{}",
            self.declarations,
            self.limit(&name, per, limit, self.options.window)
        );
        let (report, _) = play(&parse(&body)?, 0.7, 0.3)?;
        let comments = self.evidence(&report, &peaks, per.is_some());
        let comments = comments
            .lines()
            .map(|line| format!("# {line}").trim_end().to_owned() + "\n");
        Ok(Suggestion {
            policy: String::from_iter(comments) + "\n" + &body,
            report,
        })
    }

    fn evidence(&self, report: &Report, peaks: &[Vec<Amount>], has_callers: bool) -> String {
        let Report {
            requests,
            refused,
            start,
            end,
            skipped,
            ..
        } = report;
        let ReplayedLimit {
            callers,
            refused_callers,
            most_refused,
            ..
        } = &report.limits[0];
        let mut text =
            format!("Suggested by `weir suggest` from {requests} requests, {start} to {end}.\n");
        if *skipped > 0 {
            _ = writeln!(text, "{skipped} more lines could not be read.");
        }
        text.extend(report.notes.iter().map(|note| format!("{note}\n")));
        let unit = self.cost.as_deref().unwrap_or("requests");
        if !has_callers {
            text += "\nThe log names no callers (see --key), so this is one budget that just holds its busiest time.\n";
            for (window, peaks) in self.windows.iter().zip(peaks) {
                _ = writeln!(
                    text,
                    "  The most {unit} in any {window}: {}",
                    quantile(peaks, 1.0)
                );
            }
            return text;
        }
        let untouched = callers - refused_callers;
        let percent = (1000 * untouched / callers) as f64 / 10.0;
        _ = writeln!(
            text,
            "\nReplayed, it leaves {untouched} of {callers} callers ({percent}%) untouched and refuses {refused} requests."
        );
        _ = writeln!(text, "\nThe most {unit} of one caller in any window:");
        _ = writeln!(
            text,
            "  {:>8} {:>10} {:>10} {:>10} {:>10}",
            "window", "median", "90%", "99%", "busiest"
        );
        for (window, peaks) in self.windows.iter().zip(peaks) {
            let [median, p90, p99, most] = QUANTILES.map(|share| quantile(peaks, share));
            _ = writeln!(
                text,
                "  {window:>8} {median:>10} {p90:>10} {p99:>10} {most:>10}"
            );
        }
        if *refused_callers > 0 {
            text += "\nIt would stop:\n";
        }
        for caller in most_refused {
            _ = writeln!(
                text,
                "  {}: {} of {} requests",
                caller.caller, caller.refused, caller.requests
            );
        }
        if let more @ 1.. = refused_callers.saturating_sub(most_refused.len() as u64) {
            _ = writeln!(text, "  and {more} more");
        }
        text + "\nAdd `shadow: true` to watch it on live traffic before it refuses anyone.\n"
    }
}

fn parse(text: &str) -> Result<Policy> {
    weir_policy::parse(text).map_err(|errors| Error(errors[0].message.clone()))
}

fn sorted_peaks(callers: &Callers) -> Vec<Amount> {
    let mut peaks: Vec<_> = callers.iter().map(|caller| caller.peak).collect();
    peaks.sort_unstable();
    peaks
}

/// The least value that this share of `sorted` does not exceed.
fn quantile(sorted: &[Amount], share: f64) -> Amount {
    let count = (sorted.len() as f64 * share - 1e-9).ceil() as usize;
    sorted[count.clamp(1, sorted.len()) - 1]
}

/// To a whole number with two significant digits, since a limit of 1,237 only looks exact.
fn round_up(amount: Amount) -> Amount {
    let units = amount.0.div_ceil(Amount::ONE.0).max(1);
    Amount::units(units.next_multiple_of(10_u64.pow(units.ilog10().saturating_sub(1))))
        .min(Amount::MAX)
}
