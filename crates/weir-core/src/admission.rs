//! An admitted request, which the host keeps until it ends.

use weir_policy::Span;

use crate::claim::{Arrival, Claim, LimitStatus};
use crate::deadline::Timeouts;
use crate::kind::Origin;
use crate::meter::{Meters, Reservation};
use crate::reply::{FORWARDED, forwarded};
use crate::request::Headers;
use crate::response::{self, Health};
use crate::rules::Rules;
use crate::time::{Instant, Now};

/// How an admitted request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Complete,
    /// The caller left.
    HungUp,
    /// The upstream broke off.
    Reset,
}

#[derive(Debug, Default)]
pub struct Admission {
    pub(crate) claims: Vec<Claim>,
    /// Absent if the request did not wait, and nothing that becomes of it matters to any limit.
    pub(crate) progress: Option<Box<Progress>>,
}

#[derive(Debug, Default)]
pub(crate) struct Progress {
    pub admitted: Instant,
    waited: Span,
    timeouts: Timeouts,
    pub meters: Meters,
    pub follows_response: bool,
    follows_health: bool,
    holds_permit: bool,
    pub is_grpc: bool,
    pub origin: Origin,
    /// When the latest byte of the request went upstream, and whether more is to come.
    pub sent: Instant,
    pub is_uploading: bool,
    /// The upstream's health, and the time to its first byte, once it has replied.
    pub replied: Option<(Health, Span)>,
    /// From the trailers of a gRPC call, as an HTTP status.
    pub grpc_status: Option<u16>,
    log: Option<String>,
    forwarded: Option<String>,
    /// For a job, the headers that its caller's connection gave it.
    pub restored: Vec<(&'static str, Option<String>)>,
}

impl Admission {
    #[inline]
    pub(crate) fn new(
        rules: &Rules,
        now: Instant,
        claims: Vec<Claim>,
        arrival: &mut Arrival,
        log: Option<String>,
    ) -> Self {
        let is_followed =
            |claim: &Claim| claim.rule(rules).follows_response || claim.rule(rules).holds_permit();
        let has_progress = now > arrival.at
            || log.is_some()
            || rules.has_forwards
            || claims.iter().any(is_followed);
        Self {
            progress: has_progress.then(|| Progress::new(rules, now, &claims, arrival, log)),
            claims,
        }
    }

    pub fn limits(&self) -> impl Iterator<Item = LimitStatus> {
        self.claims.iter().map(Claim::status)
    }

    pub fn waited(&self) -> Span {
        self.progress
            .as_ref()
            .map(|it| it.waited)
            .unwrap_or_default()
    }

    /// The headers to replace before the request goes upstream.
    pub fn request_headers(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.progress.iter().flat_map(|progress| {
            let uncompressed = || ("accept-encoding", "identity".into());
            let timeouts = progress.timeouts.after(progress.waited);
            let usage = progress.forwarded.clone().map(|usage| (FORWARDED, usage));
            timeouts
                .chain(progress.meters.reads_body().then(uncompressed))
                .chain(usage)
        })
    }

    /// The headers to replace, or with `None` to remove, before a job goes upstream.
    #[inline]
    pub fn restored_headers(&self) -> &[(&'static str, Option<String>)] {
        self.progress.as_ref().map_or(&[], |it| &it.restored)
    }

    /// What a shadow limit would have done, for the access log.
    pub fn log(&self) -> Option<&str> {
        self.progress.as_ref()?.log.as_deref()
    }

    #[inline]
    fn has(&self, property: impl Fn(&Progress) -> bool) -> bool {
        self.progress.as_deref().is_some_and(property)
    }

    /// If false, the host need not report the response's head or trailers.
    #[inline]
    pub fn follows_response(&self) -> bool {
        self.has(|progress| progress.follows_response)
    }

    /// If false, its end changes no budget, and any recent time will do for it.
    #[inline]
    pub fn is_timed(&self) -> bool {
        self.has(|progress| progress.follows_response || progress.holds_permit)
    }

    /// If false, [`Self::handle_body_length`] does as well as [`Self::handle_body`].
    #[inline]
    pub fn reads_body(&self) -> bool {
        self.has(|progress| progress.meters.reads_body())
    }

    /// If false, the host need not report the request's body.
    pub fn times_upload(&self) -> bool {
        self.has(|progress| progress.follows_health && progress.replied.is_none())
    }

    /// The request's body is still to come. The caller's slowness in sending it is not the upstream's.
    pub fn start_upload(&mut self) {
        if let Some(progress) = &mut self.progress {
            progress.is_uploading = true;
        }
    }

    /// A piece of the request's body has come.
    pub fn handle_upload(&mut self, now: Now, is_last: bool) {
        if let Some(progress) = &mut self.progress {
            (progress.sent, progress.is_uploading) = (now.monotonic, !is_last);
        }
    }

    #[inline]
    pub fn handle_body(&mut self, bytes: &[u8]) {
        if let Some(progress) = &mut self.progress {
            progress.meters.scan(bytes);
            progress.meters.count(bytes.len() as u64);
        }
    }

    /// Whether the caller must get what [`Self::edit_body`] gives, once the response has begun.
    #[inline]
    pub fn edits_body(&self) -> bool {
        self.has(|progress| progress.meters.edits_body())
    }

    /// Adds to `out` what to send on in place of the next piece of the response's body.
    pub fn edit_body(&mut self, bytes: &[u8], is_last: bool, out: &mut Vec<u8>) {
        if let Some(progress) = &mut self.progress {
            progress.meters.edit_body(bytes, is_last, out);
        }
    }

    /// For the access log: `stated`, then what each cost would be if the request ended now. `None` if
    /// that is as it was.
    #[inline]
    pub fn log_costs(&mut self, stated: &str, is_complete: bool) -> Option<String> {
        self.progress.as_mut()?.meters.log(stated, is_complete)
    }

    pub fn handle_body_length(&mut self, length: u64) {
        if let Some(progress) = &mut self.progress {
            progress.meters.count(length);
        }
    }

    pub fn handle_trailers(&mut self, trailers: &impl Headers) {
        let Some(progress) = &mut self.progress else {
            return;
        };
        progress.meters.read_fields(trailers);
        progress.grpc_status = response::grpc_as_http(trailers);
        if let (Some(replied), Some(health)) =
            (&mut progress.replied, response::grpc_health(trailers))
        {
            replied.0 = health;
        }
    }
}

impl Progress {
    #[inline(never)]
    fn new(
        rules: &Rules,
        now: Instant,
        claims: &[Claim],
        arrival: &mut Arrival,
        log: Option<String>,
    ) -> Box<Self> {
        let mut progress = Box::new(Self {
            admitted: now,
            sent: now,
            waited: now - arrival.at,
            is_grpc: arrival.is_grpc,
            origin: arrival.origin,
            log,
            forwarded: rules
                .has_forwards
                .then(|| forwarded(rules, claims))
                .flatten(),
            ..Self::default()
        });
        if progress.waited > Span::ZERO {
            progress.timeouts = std::mem::take(&mut arrival.timeouts);
        }
        for claim in claims {
            let rule = claim.rule(rules);
            if let Some(cost) = claim.measured()
                && let Some(source) = &rules.meters[cost.0]
            {
                let reservation = Reservation {
                    expected: claim.unread_cost(),
                    quote: claim.quote(),
                };
                progress.meters.add(cost, source, reservation);
            }
            progress.follows_response |= rule.follows_response;
            progress.follows_health |= rule.follows_health();
            progress.holds_permit |= rule.holds_permit();
        }
        progress
    }
}

/// A request that has ended.
#[derive(Debug)]
pub struct Settled<'a>(pub(crate) &'a [Claim]);

impl Settled<'_> {
    /// Each with its final cost.
    pub fn limits(&self) -> impl Iterator<Item = LimitStatus> {
        self.0.iter().map(Claim::status)
    }
}
