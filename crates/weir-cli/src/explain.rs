//! `weir explain`.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use weir_core::{Decision, Explanation, Limiter, MemoryCells, Now, PlainRequest, Setup};
use weir_policy::Policy;
use weir_sim::{envoy, outcome};

use crate::input::{self, Source};
use crate::{logs, output};

#[derive(clap::Args)]
pub struct Args {
    /// A policy in YAML or JSON; `-` is standard input
    policy: PathBuf,
    /// Such as GET
    method: String,
    /// A path with its query, or a whole URL
    path: String,
    /// A header; repeat it for several
    #[arg(short = 'H', long, value_name = "NAME: VALUE", value_parser = header)]
    header: Vec<(String, String)>,
    /// The request's body, or `@FILE`
    #[arg(short, long, value_name = "BODY")]
    data: Option<String>,
    /// The caller's address
    #[arg(long, default_value_t = weir_cases::CALLER)]
    ip: IpAddr,
    /// A claim of a verified token; repeat it for several
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    claim: Vec<(String, String)>,
    /// An Envoy attribute; repeat it for several
    #[arg(long, value_name = "NAME=VALUE", value_parser = attribute)]
    attribute: Vec<(String, String)>,
    /// The name of the Envoy route
    #[arg(long, value_name = "NAME")]
    route: Option<String>,
    /// The caller's mTLS identity
    #[arg(long, value_name = "IDENTITY")]
    peer: Option<String>,
    /// Show the values of secret keys, in place of their digests
    #[arg(long)]
    show_keys: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn header(text: &str) -> Result<(String, String)> {
    let parts = text.split_once(':').filter(|parts| !parts.0.is_empty());
    let (name, value) = parts.context("write it as 'NAME: VALUE'")?;
    Ok((name.trim().to_ascii_lowercase(), value.trim().into()))
}

fn pair(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

fn attribute(text: &str) -> Result<(String, String)> {
    let (name, value) = pair(text)?;
    let path = weir_policy::attribute_path(&name).context("this is not an attribute's path")?;
    Ok((path.join("."), value))
}

#[derive(Serialize)]
struct Answer {
    /// As Envoy normalises it. The query may hold secrets, and is left out.
    path: String,
    limits: Vec<Explanation>,
    /// The status of Weir's own reply while nothing has been used; `None` if it is admitted.
    status: Option<u16>,
    why: String,
}

pub fn run(args: Args) -> Result<()> {
    let mut policy = input::policy(&args.policy)?.on_one_proxy();
    let digest_key = logs::proxy_digest_key();
    policy.match_digests_as_logged(|_| digest_key.is_none());
    policy
        .keys
        .iter_mut()
        .for_each(|key| key.show |= args.show_keys);
    let setup = Setup {
        default_name: Policy::DEFAULT_NAME,
        digest_key: Some(&digest_key.map_or_else(logs::random_key, Ok)?),
        ..Setup::default()
    };
    let request = envoy::receive(&args.request()?, 1).map_err(|it| anyhow!(it.why))?;
    let (mut limiter, now) = (
        Limiter::new(policy, setup, MemoryCells::default()),
        Now::default(),
    );
    let limits = limiter.explain(now, &request);
    let (status, why) = match limiter.handle_request(now, 1, &request) {
        Decision::Admit(admission) => (None, outcome::why_admitted(limiter.policy(), &admission)),
        Decision::Hold => (None, "It waits in a queue first.".into()),
        Decision::Refuse(refusal) => (
            Some(limiter.reply(&refusal).status),
            outcome::why_refused(limiter.policy(), &refusal),
        ),
    };
    let path = request.path.split('?').next().unwrap_or_default().into();
    let answer = Answer {
        path,
        limits,
        status,
        why,
    };
    match args.json {
        true => output::print_json(&answer),
        false => output::print(text(&request, &answer)),
    }
}

impl Args {
    fn request(&self) -> Result<PlainRequest> {
        let url = ["http://", "https://"]
            .iter()
            .find_map(|it| self.path.strip_prefix(it));
        let (host, path) = match url {
            Some(rest) => rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len())),
            None => (weir_cases::HOST, self.path.as_str()),
        };
        ensure!(
            url.is_some() || path.starts_with('/'),
            "a path starts with /, as in GET /users"
        );
        let mut headers = self.header.clone();
        let stated = headers.extract_if(.., |header| header.0 == "host").last();
        let mut request = PlainRequest {
            method: self.method.to_ascii_uppercase(),
            host: stated.map_or(host.into(), |header| header.1),
            path: format!("/{}", path.strip_prefix('/').unwrap_or(path)),
            ip: Some(self.ip),
            route: self.route.clone(),
            peer: self.peer.clone(),
            headers,
            claims: self.claim.clone(),
            attributes: self.attribute.clone(),
            ..PlainRequest::default()
        };
        let data = self.data.clone().unwrap_or_default();
        let body = match data.strip_prefix('@') {
            Some(file) => Source::read_within(file.as_ref(), weir_cases::BOUNDS.bytes)?.text,
            None => data,
        };
        weir_cases::add_body(&mut request, body);
        Ok(request)
    }
}

fn text(request: &PlainRequest, answer: &Answer) -> String {
    let (method, host) = (request.method.escape_debug(), &request.host);
    let mut text = format!("{method} {host}{}\n\n", answer.path);
    for limit in &answer.limits {
        let verdict = match (limit.applies, limit.shadow) {
            (true, true) => "applies, in shadow",
            (true, false) => "applies",
            (false, _) => "does not apply",
        };
        text += &format!("{}: {verdict}\n", limit.name);
        for (label, line) in lines(limit) {
            text += &format!("  {label:<10}{line}\n");
        }
    }
    let verdict = answer
        .status
        .map_or("is admitted".into(), |it| format!("gets {it} from Weir"));
    text + &format!("\nWith nothing used yet, it {verdict}. {}\n", answer.why)
}

fn lines(limit: &Explanation) -> Vec<(&'static str, String)> {
    let mut lines = Vec::from_iter(limit.why.iter().map(|why| ("why", why.clone())));
    if !limit.applies {
        return lines;
    }
    for other in &limit.overrides {
        let sets = match (other.sets_numbers, other.sets_cost) {
            (true, true) => "the numbers and the cost",
            (true, false) => "the numbers",
            (false, _) => "the cost",
        };
        let budget = if other.has_own_budget {
            ", with a budget of its own"
        } else {
            ""
        };
        lines.push((
            "override",
            format!(
                "{} sets {sets}{budget}, since {}",
                other.position, other.why
            ),
        ));
    }
    lines.push(("terms", limit.terms.clone().unwrap_or("unlimited".into())));
    for (name, value) in &limit.keys {
        let value = value.as_deref().unwrap_or("missing");
        lines.push(("key", format!("{name} is {value}")));
    }
    if let Some(cost) = limit.cost {
        let name = limit.cost_name.as_ref().map(|name| format!(" {name}"));
        let settled = if limit.is_settled {
            " reserved, until the reply settles it"
        } else {
            ""
        };
        lines.push((
            "cost",
            format!("{cost}{}{settled}", name.unwrap_or_default()),
        ));
    } else if limit.terms.is_some() {
        lines.push(("cost", "none, since such a request is not billed".into()));
    }
    lines
}
