//! `weir play`: the playground's static files, and the policy to open in it.

mod file;

use std::future;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use http_body_util::{BodyExt, Limited};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::net::TcpListener;
use weir_ledger::server::{self, HeaderValue, Request, Response, StatusCode, TEXT, reply};
use weir_yaml::MAX_BYTES;

use crate::input::Source;
use crate::{output, proxy_args};
use file::{PolicyFile, Reading};

const VERSION: &str = "weir-version";
const EVERY_RESPONSE: [(&str, &str); 3] = [
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-cache"),
    // In a frame, another site could lay the Save button under a click of its own.
    ("x-frame-options", "DENY"),
];

#[derive(clap::Args)]
pub struct Args {
    /// A policy to open; the page follows the file, and can save to it
    policy: Option<PathBuf>,
    /// Where to serve; a port alone means loopback
    #[arg(long, value_name = "ADDR", value_parser = proxy_args::address, default_value = "127.0.0.1:9900")]
    listen: SocketAddr,
}

pub fn run(args: Args) -> Result<()> {
    // A policy with errors is served, since the page is a good place to mend it.
    if let Some(path) = &args.policy {
        Source::read(path)?;
        ensure!(
            path.is_file(),
            "the policy must be a file, which the page can read again"
        );
    }
    let has_page = weir_assets::page_file("index.html").is_some();
    ensure!(
        has_page,
        "this build has no playground; run `cargo xtask build`"
    );
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let listener = TcpListener::bind(args.listen).await;
        let listener =
            listener.with_context(|| format!("cannot listen on {} (--listen)", args.listen))?;
        output::print(format!(
            "The playground is at http://{}/\n",
            listener.local_addr()?
        ))?;
        let site = Arc::new(Site {
            policy: args.policy.map(PolicyFile),
            // Anyone who can reach another address could send a save without a browser.
            may_save: args.listen.ip().is_loopback(),
        });
        let answer = move |request| {
            let site = Arc::clone(&site);
            async move {
                let mut response = site.answer(request).await;
                for (name, value) in EVERY_RESPONSE {
                    set(&mut response, name, value);
                }
                response
            }
        };
        server::serve(listener, None, future::pending(), answer).await;
        Ok(())
    })
}

struct Site {
    policy: Option<PolicyFile>,
    may_save: bool,
}

impl Site {
    async fn answer(&self, request: Request) -> Response {
        if !header(&request, "host").is_some_and(is_direct) {
            let advice = "Open the playground by its IP address or as localhost.\n";
            return reply(StatusCode::FORBIDDEN, TEXT, advice);
        }
        let path = match request.uri().path().trim_start_matches('/') {
            "" => "index.html",
            path => path,
        };
        match (request.method().as_str(), path, &self.policy) {
            ("GET" | "HEAD", "policy.yaml", None) => reply(StatusCode::NO_CONTENT, TEXT, ""),
            ("GET" | "HEAD", "policy.yaml", Some(file)) => self.read(file),
            ("PUT", "policy.yaml", Some(file)) if self.may_save => {
                match save(file, request).await {
                    Ok(()) => self.read(file),
                    Err((status, cause)) => reply(status, TEXT, cause),
                }
            }
            ("GET" | "HEAD", ..) => match weir_assets::page_file(path) {
                Some(content) => reply(StatusCode::OK, media_type(path), content),
                None => reply(StatusCode::NOT_FOUND, TEXT, "Not found.\n"),
            },
            _ => {
                let mut response = reply(StatusCode::METHOD_NOT_ALLOWED, TEXT, "");
                set(&mut response, "allow", "GET,HEAD");
                response
            }
        }
    }

    fn read(&self, file: &PolicyFile) -> Response {
        let Reading { text, version } = file.read();
        let mut response = match text {
            Ok(text) => reply(StatusCode::OK, TEXT, text),
            Err(error) => reply(
                StatusCode::INTERNAL_SERVER_ERROR,
                TEXT,
                format!("{error:#}"),
            ),
        };
        // The page keeps a workspace for each file, under its whole path.
        let path = std::path::absolute(&file.0).unwrap_or_else(|_| file.0.clone());
        let path = utf8_percent_encode(&path.to_string_lossy(), NON_ALPHANUMERIC).to_string();
        set(&mut response, "weir-file", &path);
        if let Some(version) = version.filter(|_| self.may_save) {
            set(&mut response, VERSION, &version);
        }
        response
    }
}

/// A browser names the page that sent a PUT, and lets no page give another's name.
async fn save(file: &PolicyFile, request: Request) -> Result<(), (StatusCode, String)> {
    let origin = header(&request, "origin").and_then(|origin| origin.strip_prefix("http://"));
    if origin != header(&request, "host") {
        let cause = "only the playground's own page may save";
        return Err((StatusCode::FORBIDDEN, cause.into()));
    }
    let seen = header(&request, VERSION).map(String::from);
    let body = Limited::new(request.into_body(), MAX_BYTES).collect().await;
    let text = body
        .ok()
        .map(|body| String::from_utf8(body.to_bytes().into()));
    let Some(Ok(text)) = text else {
        let cause = format!("a policy is at most {} MiB of UTF-8 text", MAX_BYTES >> 20);
        return Err((StatusCode::BAD_REQUEST, cause));
    };
    let on_disk = file.read();
    if seen.is_none() || seen != on_disk.version {
        let cause = "it has changed on disk since the page read it";
        return Err((StatusCode::CONFLICT, cause.into()));
    }
    let written = file.write(&text, &on_disk.text.unwrap_or_default());
    written.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")))
}

fn header<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.headers().get(name)?.to_str().ok()
}

fn set(response: &mut Response, name: &'static str, value: &str) {
    if let Ok(value) = HeaderValue::from_str(value) {
        response.headers_mut().insert(name, value);
    }
}

/// Any other name could be another site's, pointed at this address in order to read the policy.
fn is_direct(authority: &str) -> bool {
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => authority,
    };
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

fn media_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("wasm") => "application/wasm",
        Some("json") => "application/json",
        Some("svg") => "image/svg+xml",
        Some("png") => "image/png",
        _ => "application/octet-stream",
    }
}
