//! The admin calls over HTTP.

use std::collections::HashMap;
use std::time::SystemTime;

use http_body_util::{BodyExt, Limited};
use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::header::WWW_AUTHENTICATE;
use hyper::http::request::Parts;
use serde::Serialize;
use serde_json::json;
use tokio::time::timeout;
use weir_core::DigestKey;
use weir_policy::Span;

use super::api::{self, Call, Problem};
use super::audit::AuditLog;
use super::backup::{self, Mode};
use super::callers::Caller;
use super::changes::{Changer, block_row};
use super::policy::StoredPolicy;
use super::problem::Result;
use super::rows::Format;
use super::usage;
use crate::committer::{CommitQueue, DEADLINE};
use crate::jobs::JobSlot;
use crate::server::{HeaderValue, Request, Response, reply};
use crate::token::Token;

pub const PREFIX: &str = "/v1/policies/";
pub const OPENAPI: &str = "/v1/openapi.json";
const JSON: &str = "application/json";
const MAX_BODY: usize = 64 * 1024;

pub struct Admin {
    token: Token,
    digest_key: Option<DigestKey>,
    queue: CommitQueue,
    audit: AuditLog,
}

pub async fn answer(admin: Option<&Admin>, jobs: &JobSlot, request: Request) -> Response {
    let outcome = match admin {
        None => Err(Problem::new(
            404,
            "this ledger has no WEIR_ADMIN_TOKEN, so it serves no accounts",
        )),
        Some(admin) if admin.token.admits(request.headers()) => admin.route(jobs, request).await,
        Some(_) => Err(Problem::new(
            401,
            "the token is not this ledger's WEIR_ADMIN_TOKEN",
        )),
    };
    outcome.unwrap_or_else(|problem| {
        let status = StatusCode::from_u16(problem.status).unwrap_or_default();
        let mut response = reply(
            status,
            "application/problem+json",
            json!(problem).to_string() + "\n",
        );
        if status == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    })
}

impl Admin {
    pub(crate) fn new(
        token: Token,
        digest_key: Option<&str>,
        queue: CommitQueue,
        audit: AuditLog,
    ) -> Self {
        let digest_key = digest_key.map(|key| DigestKey::from_text(key.as_bytes()));
        Self {
            token,
            digest_key,
            queue,
            audit,
        }
    }

    async fn route(&self, jobs: &JobSlot, request: Request) -> Result<Response> {
        let (head, body) = request.into_parts();
        if head.uri.path() == backup::PATH {
            return self.back_up_or_restore(jobs, &head, body).await;
        }
        let Some(path) = head.uri.path().strip_prefix(PREFIX) else {
            return Ok(reply(StatusCode::OK, JSON, include_str!("openapi.json")));
        };
        let (name, resource) = path.split_once('/').unwrap_or((path, ""));
        let operation = (head.method.as_str(), resource);
        let (fields, parameters): (&[&str], &[&str]) = match operation {
            ("GET", "usage") => (&[], &["limit", "period", "format"]),
            ("POST", "usage") => (&["limit"], &["format"]),
            ("POST", "grants") => (&["limit", "amount", "for"], &[]),
            ("POST", "resets" | "jobs") => (&["limit"], &[]),
            ("POST", "blocks") => (&["for"], &[]),
            ("GET", "blocks") | ("POST", "unblocks" | "digests") => (&[], &[]),
            _ => {
                return Err(Problem::new(
                    404,
                    format!("there is no such call; see {OPENAPI}"),
                ));
            }
        };
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let query: HashMap<_, _> = query.collect();
        if let Some(name) = query
            .keys()
            .find(|name| !parameters.contains(&name.as_ref()))
        {
            return Err(Problem::invalid(format!(
                "this call has no parameter {name:?}"
            )));
        }
        let parameter = |name| query.get(name).map(|value| value.as_ref());
        let is_csv = match parameter("format") {
            None | Some("json") => false,
            Some("csv") => true,
            Some(_) => return Err(Problem::invalid("`format` is json or csv")),
        };
        let policy = StoredPolicy::read(self.queue.clone(), name).await?;
        if operation == ("GET", "usage") {
            let period = parameter("period").map(str::parse).transpose();
            return usage::export(
                policy,
                parameter("limit"),
                period.map_err(Problem::invalid)?,
                is_csv,
            )
            .await;
        }
        if operation == ("GET", "blocks") {
            let mut rows: Vec<_> = policy.blocks().await?.into_iter().map(block_row).collect();
            rows.sort_unstable_by(|a, b| a.caller.cmp(&b.caller));
            return Ok(json_reply(&rows));
        }

        let call = &read_call(body, fields).await?;
        let caller = &Caller::new(&policy.catalog.current, call, self.digest_key)?;
        if resource == "jobs" {
            return Ok(json_reply(
                &super::jobs::rows(jobs.get(), name, caller, call.limit.as_deref()).await?,
            ));
        }
        if !caller.is_named() && call.limit.is_none() {
            return Err(Problem::invalid("name a caller in `keys` or `digests`"));
        }
        let key = head
            .headers
            .get("idempotency-key")
            .map(HeaderValue::to_str)
            .transpose();
        let changer = Changer {
            policy: &policy,
            caller,
            call,
            idempotency_key: key.or(Err(Problem::invalid("an idempotency key must be ASCII")))?,
            audit: &self.audit,
        };
        match resource {
            "blocks" | "unblocks" => {
                return Ok(json_reply(&changer.set_block(resource == "blocks").await?));
            }
            "digests" => return Ok(json_reply(&caller.digests())),
            "grants" => changer.grant().await?,
            "resets" => changer.reset().await?,
            _ => {}
        }
        let mut format = Format::new(is_csv, caller.limits()?.into_iter());
        let mut body = format.start();
        let written = format.write(&usage::read(&policy, caller).await?, &mut body);
        written.map_err(|error| Problem::new(500, error.to_string()))?;
        body.extend(format.end());
        Ok(reply(StatusCode::OK, format.media_type(), body))
    }

    async fn back_up_or_restore(
        &self,
        jobs: &JobSlot,
        head: &Parts,
        body: Incoming,
    ) -> Result<Response> {
        match head.method.as_str() {
            "GET" => backup::stream(self.queue.clone(), jobs.clone()).await,
            "POST" => {
                let (mode, restored) =
                    backup::restore(&self.queue, jobs.get(), head.uri.query(), body).await?;
                if mode != Mode::Check {
                    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                    let time = api::time(Span::secs(time.as_secs()));
                    let entry = json!({ "time": time, "audit": "restore", "mode": mode.name(), "records": restored });
                    self.audit.write(&entry);
                }
                Ok(json_reply(&restored))
            }
            _ => Err(Problem::new(
                405,
                "a backup is read with GET, and restored with POST",
            )),
        }
    }
}

/// `fields` are those that the call takes besides the caller.
async fn read_call(body: Incoming, fields: &[&str]) -> Result<Call> {
    let body = timeout(DEADLINE, Limited::new(body, MAX_BODY).collect()).await;
    let body = body.ok().and_then(|body| body.ok());
    let body = body
        .ok_or_else(|| Problem::new(413, "the body must come within 2 s, and be at most 64 KiB"))?;
    let call = serde_json::from_slice(&body.to_bytes());
    let call: Call =
        call.map_err(|error| Problem::invalid(format!("the body cannot be read: {error}")))?;
    let given = [
        ("limit", call.limit.is_some()),
        ("amount", call.amount.is_some()),
        ("for", call.lifetime.is_some()),
    ];
    match given
        .iter()
        .find(|(name, is_given)| *is_given && !fields.contains(name))
    {
        Some((name, _)) => Err(Problem::invalid(format!("this call takes no `{name}`"))),
        None => Ok(call),
    }
}

fn json_reply(value: &impl Serialize) -> Response {
    reply(StatusCode::OK, JSON, json!(value).to_string() + "\n")
}
