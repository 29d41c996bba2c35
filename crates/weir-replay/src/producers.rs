//! What each server writes: its fields, their units, and whether its time is a request's start or
//! end. The same name means different things to different servers, so nothing else guesses from it.

use self::Meaning::*;
use self::Unit::*;
use crate::Format;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Seconds,
    Millis,
    Micros,
    Nanos,
}

impl Unit {
    pub const ALL: [Self; 4] = [Seconds, Millis, Micros, Nanos];

    /// The usual spelling is first.
    pub fn names(self) -> &'static [&'static str] {
        match self {
            Seconds => &["s", "sec", "secs", "seconds"],
            Millis => &["ms", "msec", "millis", "milliseconds"],
            Micros => &["us", "µs", "usec", "micros", "microseconds"],
            Nanos => &["ns", "nsec", "nanos", "nanoseconds"],
        }
    }

    pub fn named(word: &str) -> Option<Self> {
        let is_named = |unit: &Self| unit.names().iter().any(|it| it.eq_ignore_ascii_case(word));
        Self::ALL.into_iter().find(is_named)
    }

    pub fn micros(self) -> f64 {
        [1e6, 1e3, 1.0, 1e-3][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Start,
    End,
    /// Without one, a request lasts from its start to its end.
    Duration,
    /// The length of a part of a request. It is read only if a flag names it.
    Timer,
    Ip,
    Method,
    Path,
    Query,
    Host,
    Route,
    Peer,
    Status,
    Bytes,
    /// The field of any request header, whose name replaces `{}`.
    RequestHeader,
    ResponseHeader,
}

#[derive(Debug)]
pub struct Producer {
    pub name: &'static str,
    /// The syntax of its lines. `None` is any that names its fields: JSON, CSV or W3C.
    pub format: Option<Format>,
    /// A whole line, or what follows the combined format. See `format::template`.
    pub template: &'static str,
    /// Each entry is a set of fields, parted by spaces, that no other producer has.
    pub signatures: &'static [&'static str],
    /// Where it also logs other things, a request has at least one of these fields.
    pub request_marks: &'static str,
    /// Fields parted by spaces, best first.
    pub fields: &'static [(Meaning, &'static str)],
    /// Of its durations and timers.
    pub unit: Option<Unit>,
    /// Whether its times are in UTC without saying so.
    pub is_utc: bool,
}

impl Producer {
    pub fn fields(&self, meaning: Meaning) -> impl Iterator<Item = &'static str> + use<> {
        let lists = self.fields.iter().filter(move |(it, _)| *it == meaning);
        lists.flat_map(|(_, names)| names.split(' '))
    }

    pub fn is_signed(&self, has: impl Fn(&str) -> bool) -> bool {
        let fits = |signature: &&str| signature.split_whitespace().all(&has);
        self.signatures.iter().any(fits)
    }

    pub fn is_known(&self) -> bool {
        self.name != UNKNOWN.name
    }

    /// Plain combined lines do not tell Apache from nginx. A duration in seconds does.
    pub fn timed_in(&'static self, unit: Option<Unit>) -> &'static Self {
        match unit {
            Some(Seconds) if self.name == COMBINED.name => &NGINX,
            _ => self,
        }
    }
}

const PLAIN: Producer = Producer {
    name: "",
    format: None,
    template: "",
    signatures: &[""],
    request_marks: "",
    fields: &[],
    unit: None,
    is_utc: false,
};

/// The usual names, for any log. They are also tried after a known producer's own.
pub const UNKNOWN: Producer = Producer {
    fields: &[
        (
            Start,
            "start_time started_at timestamp time time_iso8601 time_local ts datetime msec",
        ),
        (
            Start,
            "created_at event_time request_timestamp date start_date request_date day",
        ),
        (End, "end_time ended_at finished_at"),
        (
            Duration,
            "duration request_time latency response_time elapsed time_taken",
        ),
        (
            Ip,
            "downstream_remote_address downstream_remote_address_without_port remote_addr",
        ),
        (
            Ip,
            "client_ip ip ip_address remote_ip source_ip x_forwarded_for http_x_forwarded_for",
        ),
        (
            Method,
            "method request_method http_method req.method request",
        ),
        (
            Path,
            "path x_envoy_origin_path request_uri uri url request_path req.url request",
        ),
        (Host, "authority host http_host"),
        (Route, "route_name route"),
        (Peer, "downstream_peer_uri_san peer"),
        (
            Status,
            "response_code status status_code http_status res.statusCode",
        ),
        (Bytes, "bytes_sent body_bytes_sent bytes"),
        (
            RequestHeader,
            "{} http_{} headers.{} request.headers.{} req.headers.{}",
        ),
        (ResponseHeader, "{} upstream_http_{} sent_http_{}"),
    ],
    ..PLAIN
};

/// Istio and Envoy Gateway use these names too. The rest are among the usual ones.
const ENVOY: Producer = Producer {
    name: "Envoy",
    signatures: &["start_time response_flags", "start_time upstream_cluster"],
    request_marks: "method protocol path",
    fields: &[
        (Start, "start_time"),
        (Duration, "duration"),
        (
            Timer,
            "upstream_service_time x-envoy-upstream-service-time request_duration response_duration",
        ),
    ],
    unit: Some(Millis),
    ..PLAIN
};

/// nginx has no variable for a request's start.
const NGINX: Producer = Producer {
    name: "nginx",
    format: Some(Format::Combined),
    signatures: &["request_time", "rt"],
    fields: &[
        (End, "msec time_iso8601 time_local timestamp time"),
        (Duration, "request_time rt"),
        (Timer, "upstream_response_time urt"),
    ],
    unit: Some(Seconds),
    ..PLAIN
};

const COMBINED: Producer = Producer {
    name: "Apache or nginx",
    format: Some(Format::Combined),
    fields: &[(Start, "time_local")],
    ..PLAIN
};

const W3C: Producer = Producer {
    name: "W3C",
    signatures: &["cs-uri-stem", "cs-method", "c-ip"],
    fields: &[
        (End, "time"),
        (Duration, "time-taken"),
        (Ip, "c-ip"),
        (Method, "cs-method"),
        (Path, "cs-uri-stem cs-uri"),
        (Query, "cs-uri-query"),
        (Host, "x-host-header cs-host"),
        (Status, "sc-status"),
        (Bytes, "sc-bytes"),
        (RequestHeader, "cs({})"),
        (ResponseHeader, "sc({})"),
    ],
    is_utc: true,
    ..PLAIN
};

/// A line is that of the first producer that it fits.
pub static PRODUCERS: [Producer; 15] = [
    Producer {
        format: Some(Format::Envoy),
        signatures: &[""],
        request_marks: "",
        ..ENVOY
    },
    Producer {
        name: "ingress-nginx",
        template: "#request_length #request_time [$proxy_upstream_name] ",
        signatures: &["request_length"],
        ..NGINX
    },
    Producer {
        name: "Traefik",
        template: "#request_count \"$router_name\" \"$service_url\" #duration{ms}",
        signatures: &["request_count"],
        fields: &[(Start, "time_local"), (Duration, "duration")],
        unit: Some(Millis),
        ..COMBINED
    },
    NGINX,
    COMBINED,
    Producer {
        name: "HAProxy",
        format: Some(Format::Haproxy),
        template: "@client_ip [$request_date] $frontend $backend/$server \
            #receive_time/#queue_time/#connect_time/#response_time/#active_time \
            #status #bytes_read *\"$request\"",
        fields: &[
            (Start, "request_date"),
            (Duration, "active_time"),
            (Timer, "receive_time queue_time connect_time response_time"),
            (Bytes, "bytes_read"),
        ],
        unit: Some(Millis),
        ..PLAIN
    },
    Producer {
        name: "AWS ALB",
        format: Some(Format::Alb),
        template: "$type $time $elb @client_ip $target #request_processing_time \
            #target_processing_time #response_processing_time #elb_status_code \
            #target_status_code #received_bytes #sent_bytes \"$request\" \"$user_agent\" \
            $ssl_cipher $ssl_protocol $target_group_arn \"$trace_id\" \"$domain_name\" \
            \"$chosen_cert_arn\" $matched_rule_priority $request_creation_time",
        fields: &[
            (Start, "request_creation_time"),
            (End, "time"),
            (
                Timer,
                "request_processing_time target_processing_time response_processing_time",
            ),
            (Host, "request"),
            (Status, "elb_status_code"),
            (Bytes, "sent_bytes"),
        ],
        unit: Some(Seconds),
        ..PLAIN
    },
    ENVOY,
    Producer {
        name: "Caddy",
        signatures: &["ts request.method size"],
        // Its error lines have the request, a status and a duration, but neither of these.
        request_marks: "size bytes_read",
        fields: &[
            (End, "ts"),
            (Duration, "duration"),
            (
                Ip,
                "request.client_ip request.remote_ip request.remote_addr",
            ),
            (Method, "request.method"),
            (Path, "request.uri"),
            (Host, "request.host"),
            (Bytes, "size"),
            (ResponseHeader, "resp_headers.{}"),
        ],
        unit: Some(Seconds),
        ..PLAIN
    },
    Producer {
        name: "Traefik",
        signatures: &["DownstreamStatus", "StartUTC RequestMethod"],
        request_marks: "StartUTC RequestMethod DownstreamStatus",
        fields: &[
            (Start, "StartUTC StartLocal"),
            (End, "time"),
            (Duration, "Duration"),
            (Timer, "OriginDuration Overhead"),
            (Ip, "ClientHost ClientAddr"),
            (Host, "RequestHost"),
            (Status, "DownstreamStatus"),
            (Bytes, "DownstreamContentSize"),
            (RequestHeader, "request_{}"),
            (ResponseHeader, "origin_{} downstream_{}"),
        ],
        unit: Some(Nanos),
        ..PLAIN
    },
    Producer {
        name: "Cloudflare",
        signatures: &["EdgeStartTimestamp"],
        fields: &[
            (Start, "EdgeStartTimestamp"),
            (End, "EdgeEndTimestamp"),
            (Method, "ClientRequestMethod"),
            (Path, "ClientRequestURI ClientRequestPath"),
            (Host, "ClientRequestHost"),
            (Status, "EdgeResponseStatus"),
            (Bytes, "EdgeResponseBodyBytes EdgeResponseBytes"),
            (RequestHeader, "RequestHeaders.{} ClientRequest{}"),
            (ResponseHeader, "ResponseHeaders.{}"),
        ],
        ..PLAIN
    },
    Producer {
        name: "CloudFront",
        signatures: &["x-edge-location", "x-edge-result-type"],
        unit: Some(Seconds),
        ..W3C
    },
    Producer {
        name: "IIS",
        signatures: &["sc-win32-status", "sc-substatus"],
        unit: Some(Millis),
        ..W3C
    },
    // Its writers disagree on the unit of `time-taken`.
    W3C,
    Producer {
        format: None,
        signatures: &[
            "request_time remote_addr",
            "request_time time_local",
            "request_time time_iso8601",
            "request_time msec",
        ],
        ..NGINX
    },
];
