//! Fits a scenario to a log: groups of callers whose sessions are alike, and how long requests take.

mod clusters;
mod sessions;

use weir_policy::Span;
use weir_sim::{Distribution, Rng};

use self::clusters::{Bins, Cluster};
use self::sessions::Sessions;
use super::traffic::{Traffic, commented};
use crate::entry::Entry;
use crate::task::Pace;
use crate::{Error, Result};

const MAX_GROUPS: usize = 40;
const MAX_STRETCHES: usize = 80;
const MINUTE: u64 = 60_000_000;
const LONGEST_SCENARIO: Span = Span::secs(400 * 86_400);
const SAMPLE: usize = 20_000;
/// How many values stand for a distribution that is not log-normal.
const SLICES: usize = 20;
/// Fewer sessions start evenly, so that a run has as many as the log.
const MIN_AT_RANDOM: u64 = 200;

pub async fn fit(traffic: &Traffic, pace: Pace) -> Result<String> {
    let summary = &traffic.log.0.summary;
    // Fixed windows start with the scenario, so it starts on the log's minute unless that is mostly waiting.
    let idle = Span(summary.first.0 % MINUTE);
    let start = if idle * 4 < summary.last - summary.first {
        summary.first - idle
    } else {
        summary.first
    };
    let duration = Span::secs((summary.last - start).0 / Span::SECOND.0 + 1);
    if duration > LONGEST_SCENARIO {
        return Err(Error(
            "the log covers more than the 400 days that a scenario can; use a shorter one"
                .to_owned(),
        ));
    }
    let longest = match traffic.per() {
        Some(_) => Span(duration.0 / 48).max(Span::secs(300)),
        None => Span(duration.0 / 400),
    };
    let (mut sessions, mut bins) = (
        Sessions::new(longest),
        Bins::new(start, duration, traffic.per().is_none()),
    );
    let [mut durations, mut costs] = [(); 2].map(|()| Sample::default());
    let add = |time, request: &Entry<'_>| {
        sessions.add(time, traffic.caller(request), |session| bins.add(session));
        if request.value(traffic.duration).is_some() {
            durations.add(request.duration().0 as f64 / 1e3);
        }
        request
            .amount(traffic.cost)
            .inspect(|cost| costs.add(cost.as_f64()));
        Ok(())
    };
    traffic.each(&pace, add).await?;
    sessions.finish().for_each(|session| bins.add(session));

    let mut comments = traffic.provenance("Fitted by `weir suggest --scenario` to");
    comments += match traffic.per() {
        Some(_) => {
            "Each group is callers whose sessions are alike. Multiply `count` and `rate` for more of them.\n"
        }
        None => "The log names no callers (see --key), so each group is a stretch of time.\n",
    };
    comments += "Every request is `GET /`, and nobody retries, since the log's own retries are among its requests.\n";
    let mut text = format!(
        "{}\nduration: {duration}\n\ncallers:\n",
        commented(&comments)
    );
    let cost = costs.distribution("");
    for (cluster, number) in bins
        .clusters(traffic.per().map_or(MAX_STRETCHES, |_| MAX_GROUPS))
        .iter()
        .zip(1..)
    {
        text += &format!(
            "  - name: group-{number}\n{}",
            arrivals(cluster, duration, longest)
        );
        if let Some(per) = traffic.per().filter(|per| *per != "ip") {
            let value = format!("group-{number}-$caller");
            text += &match per {
                "path" => format!("    request: {{ path: /{value} }}\n"),
                _ if traffic.names.is_per_built_in => {
                    format!("    request: {{ {per}: {value} }}\n")
                }
                _ => format!("    request: {{ headers: {{ {per}: {value} }} }}\n"),
            };
        }
        if let Some((name, cost)) = traffic.names.cost.as_ref().zip(cost.as_ref()) {
            text +=
                &format!("    cost: {cost}\n    response: {{ headers: {{ x-{name}: $cost }} }}\n");
        }
    }
    Ok(text + &match durations.distribution("ms") {
        Some(service) => format!("\nupstream:\n  # Add `pool` for how many requests it can work on at once.\n  service: {service}\n"),
        None => "\nupstream:\n  # TO DO: the log has no durations (see --duration), so this is a guess.\n  service: 50ms\n".to_owned(),
    })
}

/// With three significant digits, and at most three decimals.
fn rounded(value: f64) -> f64 {
    let scale = [(100.0, 1.0), (10.0, 10.0), (1.0, 100.0)]
        .into_iter()
        .find(|(least, _)| value >= *least);
    let scale = scale.map_or(1e3, |(_, scale)| scale);
    (value * scale).round() / scale
}

/// The lines of a group's `count`, `start`, `stop` and `arrivals`.
fn arrivals(cluster: &Cluster, duration: Span, longest: Span) -> String {
    let (sessions, requests) = (cluster.sessions as f64, cluster.requests as f64);
    let over = cluster.lengths / sessions;
    // Every session must end within the run.
    let latest = (duration.as_secs_f64() - over * 1.01 - 0.01).max(0.0);
    let [start, last] = [cluster.first, cluster.last]
        .map(|at| (at.as_secs_f64().min(latest) * 100.0).floor() / 100.0);
    let mut text = format!("    count: {}\n    start: {start}s\n", cluster.callers());
    let mut fields = format!("rate: 1/{duration}");
    if cluster.sessions > 1 {
        let period = ((last - start) * sessions / (sessions - 1.0) * 100.0)
            .round()
            .max(1.0)
            / 100.0;
        text += &format!(
            "    stop: {}s\n",
            ((start + period * (1.0 - 0.5 / sessions)) * 1e3).round() / 1e3
        );
        fields = format!("rate: {}/{period}s", cluster.sessions);
    }
    // The pieces of a long session follow one another.
    if cluster.sessions >= MIN_AT_RANDOM && over < longest.as_secs_f64() / 2.0 {
        fields += ", poisson: true";
    }
    format!(
        "{text}    arrivals:\n      sessions: {{ {fields}, {} }}\n",
        shape(cluster, requests, over)
    )
}

/// The fields that describe one session, which lasts `over` seconds.
fn shape(cluster: &Cluster, requests: f64, over: f64) -> String {
    let size = requests / cluster.sessions as f64;
    let mut fields = format!("size: {}", rounded(size));
    if rounded(over) == 0.0 {
        return fields;
    }
    fields += &format!(", over: {}s", rounded(over));
    let (burst, each_over, alone) = cluster.bursts.shape(requests);
    let bursts = (size * (1.0 - alone) / burst).round().max(1.0);
    // With a whole number of bursts, this share in them keeps the mean size of a request's burst.
    let in_bursts = ((bursts * cluster.bursts.mean_size(requests) - bursts) / size).sqrt()
        + bursts / size / 2.0;
    let scattered = ((1.0 - in_bursts).max(0.0) * 100.0).round() / 100.0;
    if alone == 1.0 {
        return fields + &format!(", bursts: {}, each_over: 0s", size.ceil());
    }
    fields += &format!(
        ", bursts: {bursts}, each_over: {}s",
        rounded(each_over.min(over / bursts))
    );
    fields.extend((scattered > 0.0).then(|| format!(", scattered: {scattered}")));
    fields
}

/// A uniform sample of values, in bounded memory.
struct Sample {
    values: Vec<f64>,
    seen: u64,
    rng: Rng,
}

impl Default for Sample {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            seen: 0,
            rng: Rng::new(0),
        }
    }
}

impl Sample {
    fn add(&mut self, value: f64) {
        self.seen += 1;
        if self.values.len() < SAMPLE {
            self.values.push(value);
        } else if let at @ ..SAMPLE = (self.rng.unit() * self.seen as f64) as usize {
            self.values[at] = value;
        }
    }

    /// As a scenario writes it. The mean decides how many requests are in flight, so it is kept.
    fn distribution(mut self, unit: &str) -> Option<String> {
        self.values.sort_by(f64::total_cmp);
        let values = &self.values[..];
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        if values.first()? == values.last()? {
            return Some(format!("{}{unit}", rounded(values[0])));
        }
        let [median, p99] = [50, 99].map(|percent| rounded(values[values.len() * percent / 100]));
        if let Distribution::LogNormal { sigma, .. } = Distribution::log_normal(median, p99)
            && (0.95..1.05).contains(&(median * libm::exp(sigma * sigma / 2.0) / mean(values)))
            && p99 > median
        {
            return Some(format!("{{ median: {median}{unit}, p99: {p99}{unit} }}"));
        }
        let slices = SLICES.min(values.len());
        let slice = |index: usize| {
            &values[values.len() * index / slices..values.len() * (index + 1) / slices]
        };
        let means = Vec::from_iter(
            (0..slices).map(|index| format!("{}{unit}", rounded(mean(slice(index))))),
        );
        Some(format!("{{ one_of: [{}] }}", means.join(", ")))
    }
}
