//! The ledger's endpoints.

use std::sync::Arc;
use std::time::Instant;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body;
use hyper::header::CONTENT_TYPE;
use hyper::{Method, StatusCode};
use tokio::time::timeout;
use weir_core::jobs;
use weir_core::wire::{self, Item, MAX_BODY, PATH};

use crate::admin::{self, Admin};
use crate::committer::{CommitQueue, DEADLINE};
use crate::jobs::JobSlot;
use crate::metrics::{Metrics, Rejection};
use crate::server::{Request, Response, TEXT, reply};
use crate::token::Token;

const BINARY: &str = "application/octet-stream";

pub struct Service {
    pub token: Token,
    pub queue: CommitQueue,
    pub metrics: Arc<Metrics>,
    pub admin: Option<Admin>,
    pub has_webhook: bool,
    pub jobs: JobSlot,
}

impl Service {
    pub async fn answer(self: Arc<Self>, request: Request) -> Response {
        match (request.method(), request.uri().path()) {
            (&Method::POST, PATH) => self.answer_proxy(request).await,
            (&Method::POST, jobs::wire::PATH) => self.answer_about_jobs(request).await,
            (&Method::GET | &Method::HEAD, "/healthz") if self.metrics.store_is_up() => {
                reply(StatusCode::OK, TEXT, "ok\n")
            }
            (&Method::GET | &Method::HEAD, "/healthz") => explain(Rejection::StoreFailed),
            (&Method::GET, "/metrics") => reply(
                StatusCode::OK,
                "text/plain; version=0.0.4; charset=utf-8",
                self.metrics.render(self.jobs.get().map(|it| it.totals())),
            ),
            (_, path)
                if path.starts_with(admin::PREFIX)
                    || [admin::OPENAPI, admin::backup::PATH].contains(&path) =>
            {
                admin::answer(self.admin.as_ref(), &self.jobs, request).await
            }
            _ => reply(
                StatusCode::NOT_FOUND,
                TEXT,
                format!("a Weir ledger answers POST {PATH}, GET /healthz and GET /metrics\n"),
            ),
        }
    }

    async fn answer_proxy(&self, request: Request) -> Response {
        let started = Instant::now();
        let outcome = timeout(DEADLINE, self.lease(request)).await;
        match outcome.unwrap_or(Err(Rejection::TimedOut)) {
            Ok(answers) => {
                self.metrics.record_answer(started.elapsed());
                reply(StatusCode::OK, BINARY, answers)
            }
            Err(rejection) => {
                self.metrics.record_rejection(rejection);
                explain(rejection)
            }
        }
    }

    async fn answer_about_jobs(&self, request: Request) -> Response {
        let outcome = async {
            self.admit(&request)?;
            self.jobs.answer(request.into_body(), &self.metrics).await
        };
        match outcome.await {
            Ok(answer) => reply(StatusCode::OK, BINARY, answer),
            Err(rejection) => {
                self.metrics.record_rejection(rejection);
                explain(rejection)
            }
        }
    }

    fn admit(&self, request: &Request) -> Result<(), Rejection> {
        if !self.token.admits(request.headers()) {
            return Err(Rejection::Unauthorized);
        }
        // A web page cannot send this type to another origin, such as a ledger with no token.
        if (request.headers().get(CONTENT_TYPE)).is_none_or(|given| given != BINARY) {
            return Err(Rejection::Malformed);
        }
        Ok(())
    }

    async fn lease(&self, request: Request) -> Result<Vec<u8>, Rejection> {
        self.admit(&request)?;
        if request.body().size_hint().lower() > MAX_BODY as u64 {
            return Err(Rejection::TooLarge);
        }
        let body = Limited::new(request.into_body(), MAX_BODY).collect().await;
        let body = body.map_err(|error| match error.downcast_ref() {
            Some(LengthLimitError { .. }) => Rejection::TooLarge,
            None => Rejection::Malformed,
        })?;
        let mut items = wire::decode(&body.to_bytes()).map_err(|error| {
            let cause = format_args!("{error}; run the same release in proxies and ledgers");
            self.metrics.log_rejection(Rejection::Malformed, cause);
            Rejection::Malformed
        })?;
        for item in items.iter_mut().filter(|_| !self.has_webhook) {
            if let Item::AnnotatedAsk(_, annotations) = item {
                annotations.notify = None;
            }
        }
        Ok(wire::encode(&self.queue.submit(items).await?))
    }
}

fn explain(rejection: Rejection) -> Response {
    let status = match rejection {
        Rejection::Unauthorized => StatusCode::UNAUTHORIZED,
        Rejection::Malformed => StatusCode::BAD_REQUEST,
        Rejection::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    reply(status, TEXT, format!("{}\n", rejection.cause()))
}
