//! Checks the groups of callers.

use std::net::Ipv4Addr;

use ipnet::IpNet;
use weir_policy::Span;
use weir_yaml::{Errors, Field, Named, quote};

use super::check_retry::chosen_retry;
use super::fields::{nonzero, period};
use super::{Arrivals, Group, RequestForm, ResponseForm, Sessions, syntax};
use crate::distribution::Distribution;
use crate::retry::Retry;
use crate::template::Template;

/// Shared address space, which a policy is unlikely to exempt.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(100, 64, 0, 1);
/// Each of these callers needs memory of its own.
const MAX_OPEN_SESSIONS: f64 = 1e6;
const MAX_CLOSED_LOOP: u64 = 1_000_000;

pub struct Context<'a> {
    pub duration: Span,
    pub proxies: u32,
    pub retries: &'a [(String, Retry)],
}

pub fn groups(written: &[syntax::Group], context: &Context, errors: &mut Errors) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    let mut free_address = FIRST_ADDRESS.to_bits();
    let mut looping = 0;
    for written in written {
        if let Some(name) = &written.name.value
            && groups.iter().any(|group| group.name == name.0)
        {
            errors.at(
                name.place,
                format!("two groups are named {}", quote(&name.0)),
            );
        }
        let group = group(written, Ipv4Addr::from_bits(free_address), context, errors);
        free_address = free_address.wrapping_add(group.count);
        if let (Arrivals::ClosedLoop { .. }, Some(place)) = (&group.arrivals, written.count.key) {
            looping += u64::from(group.count);
            if looping > MAX_CLOSED_LOOP {
                errors.at(
                    place,
                    format!("closed loops have at most {MAX_CLOSED_LOOP} callers in all"),
                );
            }
        }
        groups.push(group);
    }
    groups
}

fn group(
    written: &syntax::Group,
    first: Ipv4Addr,
    context: &Context,
    errors: &mut Errors,
) -> Group {
    let (start, stop) = period(&written.start, &written.stop, context.duration, errors);
    let count = written.count.get().map_or(1, |count| count.0);
    let arrivals = written
        .arrivals
        .get()
        .and_then(|written| arrivals(written, errors));
    if let (Some(Arrivals::ClosedLoop { .. }), Some(place)) = (&arrivals, written.skew.key) {
        errors.at(place, "`skew` has no effect on a closed loop");
    }
    let request = written.request.get();
    Group {
        name: written
            .name
            .get()
            .map(|name| name.0.clone())
            .unwrap_or_default(),
        count,
        skew: written.skew.get().map(|skew| skew.0),
        arrivals: arrivals.unwrap_or(Arrivals::Burst {
            size: 1,
            over: Span::ZERO,
            every: None,
        }),
        start,
        stop,
        addresses: (request.and_then(|request| request.ip.get()))
            .map_or(IpNet::new_assert(first.into(), 0), |network| network.0),
        request: request_form(request, errors),
        response: response_form(written.response.get(), errors),
        cost: written
            .cost
            .get()
            .map_or(Distribution::Constant(1.0), |cost| cost.0.clone()),
        timeout: nonzero(&written.timeout, errors),
        retry: chosen_retry(&written.retry, context.retries, errors).unwrap_or(Retry::NONE),
        balance: balance(written, context.proxies, errors),
    }
}

fn arrivals(written: &syntax::Arrivals, errors: &mut Errors) -> Option<Arrivals> {
    let syntax::Arrivals {
        place,
        steady,
        poisson,
        ramp,
        burst,
        sessions,
        closed_loop,
    } = written;
    let given = [
        steady.key,
        poisson.key,
        ramp.key,
        burst.key,
        sessions.key,
        closed_loop.key,
    ];
    if given.iter().flatten().count() != 1 {
        let error = errors.at(*place, "`arrivals` takes exactly one pattern");
        error.help(
            "use `steady`, `poisson`, `ramp`, `burst`, `sessions` or `closed_loop`; to mix them, add a group",
        );
    }
    if let Some(ramp) = ramp.get() {
        let (from, to) = (*ramp.from.get()?, *ramp.to.get()?);
        return Some(Arrivals::Ramp {
            from,
            to,
            poisson: ramp.poisson.or(false),
        });
    }
    if let Some(burst) = burst.get() {
        let (over, every) = (burst.over.or(Span::ZERO), nonzero(&burst.every, errors));
        if let Some(place) = burst
            .over
            .key
            .filter(|_| every.is_some_and(|every| over > every))
        {
            errors.at(
                place,
                "`over` is longer than `every`, so bursts would overlap",
            );
        }
        return Some(Arrivals::Burst {
            size: burst.size.get()?.0,
            over,
            every,
        });
    }
    if let Some(written) = sessions.get() {
        return checked_sessions(written, errors).map(Arrivals::Sessions);
    }
    if let Some(closed_loop) = closed_loop.get() {
        let think = closed_loop
            .think
            .get()
            .map_or(Span::ZERO.into(), |think| think.0.clone());
        return Some(Arrivals::ClosedLoop { think });
    }
    steady
        .get()
        .copied()
        .map(Arrivals::Steady)
        .or(poisson.get().copied().map(Arrivals::Poisson))
}

fn checked_sessions(written: &syntax::Sessions, errors: &mut Errors) -> Option<Sessions> {
    let (rate, size) = (*written.rate.get()?, written.size.get()?.as_f64());
    let over = written.over.or(Span::ZERO);
    let bursts = written.bursts.get().map_or(1, |count| count.0).max(1);
    let each_over = written.each_over.or(Span(over.0 / u64::from(bursts)));
    if size < 1.0 {
        errors.at(written.place, "a session's `size` is at least 1");
    }
    if each_over > over {
        errors.at(
            written.place,
            "`each_over` is longer than the session's `over`",
        );
    }
    if rate.per_second() * over.as_secs_f64() > MAX_OPEN_SESSIONS {
        errors.at(
            written.place,
            format!("a group has at most {MAX_OPEN_SESSIONS} sessions at once"),
        );
    }
    Some(Sessions {
        rate,
        poisson: written.poisson.or(false),
        size,
        over,
        bursts,
        each_over,
        scattered: written.scattered.get().map_or(0.0, |share| share.0),
    })
}

fn balance(written: &syntax::Group, proxies: u32, errors: &mut Errors) -> Vec<f64> {
    let shares: Vec<f64> = written
        .balance
        .items()
        .iter()
        .map(|share| share.0)
        .collect();
    let Some(given) = &written.balance.value else {
        return shares;
    };
    let (total, proxies) = (shares.iter().sum::<f64>(), proxies as usize);
    if shares.len() > proxies {
        errors.at(
            given.place,
            format!("there are more shares than proxies, which number {proxies}"),
        );
    } else if total > 1.001 {
        errors.at(given.place, "these shares add up to more than 1");
    } else if shares.len() == proxies && total < 0.999 {
        errors.at(
            given.place,
            "these shares add up to less than 1, and no proxy is left for the rest",
        );
    }
    shares
}

fn request_form(written: Option<&syntax::Request>, errors: &mut Errors) -> RequestForm {
    let text = |field: fn(&syntax::Request) -> &Field<String>| {
        written
            .and_then(|written| field(written).get())
            .map(|text| Template::new(text))
    };
    if let Some(path) = written.and_then(|written| written.path.value.as_ref())
        && !path.starts_with('/')
    {
        errors.at(path.place, "a path starts with `/`");
    }
    let head = [
        (":method", text(|request| &request.method), "GET"),
        (":authority", text(|request| &request.host), "example.com"),
        (":path", text(|request| &request.path), "/"),
    ];
    let head = head.map(|(name, given, default)| {
        (
            name.to_owned(),
            given.unwrap_or_else(|| Template::new(default)),
        )
    });
    let others = written
        .map(|written| headers(&written.headers, errors))
        .unwrap_or_default();
    RequestForm {
        headers: head.into_iter().chain(others).collect(),
        route: text(|request| &request.route),
        peer: text(|request| &request.peer),
        body: text(|request| &request.body),
        claims: written
            .map(|written| templates(&written.claims).collect())
            .unwrap_or_default(),
        attributes: written
            .map(|written| templates(&written.attributes).map(dotted).collect())
            .unwrap_or_default(),
    }
}

/// An attribute may be named with brackets, as in a policy.
fn dotted((name, value): (String, Template)) -> (String, Template) {
    let segments = weir_policy::attribute_path(&name);
    (segments.map_or(name, |it| it.join(".")), value)
}

fn response_form(written: Option<&syntax::Response>, errors: &mut Errors) -> ResponseForm {
    let Some(written) = written else {
        return ResponseForm {
            status: 200,
            headers: Vec::new(),
            body: None,
        };
    };
    if let Some(status) = written
        .status
        .value
        .as_ref()
        .filter(|status| status.0 == 429)
    {
        let error = errors.at(status.place, "429 is not a good reply");
        error.help("give the upstream a `limit` of its own");
    }
    let mut headers = headers(&written.headers, errors);
    let body = written.body.get().map(|body| Template::new(body));
    if body.is_some() && headers.iter().all(|(name, _)| name != "content-type") {
        headers.push(("content-type".to_owned(), Template::new("application/json")));
    }
    let status = written.status.get().map_or(200, |status| status.0 as u16);
    ResponseForm {
        status,
        headers,
        body,
    }
}

fn headers(field: &Field<Named<String, String>>, errors: &mut Errors) -> Vec<(String, Template)> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    for (name, _) in field
        .items()
        .iter()
        .filter(|(name, _)| !name.bytes().all(allowed))
    {
        errors.at(
            name.place,
            format!("{} cannot be a header's name", quote(name)),
        );
    }
    templates(field)
        .map(|(name, value)| (name.to_ascii_lowercase(), value))
        .collect()
}

fn templates(field: &Field<Named<String, String>>) -> impl Iterator<Item = (String, Template)> {
    (field.items().iter())
        .filter_map(|(name, value)| Some((name.value.clone(), Template::new(value.as_ref()?))))
}
