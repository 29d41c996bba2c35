//! `weir play`: the playground's static files, and the policy to open in it.

use std::future;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokio::net::TcpListener;
use weir_ledger::server::{self, HeaderValue, Request, Response, StatusCode, TEXT, reply};

use crate::input::Source;
use crate::{output, proxy_args};

#[derive(clap::Args)]
pub struct Args {
    /// A policy to open; it is read again each time the page loads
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
        let answer = move |request| {
            let mut response = answer(&request, args.policy.as_deref());
            let headers = response.headers_mut();
            headers.insert(
                "x-content-type-options",
                HeaderValue::from_static("nosniff"),
            );
            headers.insert("cache-control", HeaderValue::from_static("no-cache"));
            future::ready(response)
        };
        server::serve(listener, future::pending(), answer).await;
        Ok(())
    })
}

fn answer(request: &Request, policy: Option<&Path>) -> Response {
    if !matches!(request.method().as_str(), "GET" | "HEAD") {
        let mut response = reply(StatusCode::METHOD_NOT_ALLOWED, TEXT, "");
        response
            .headers_mut()
            .insert("allow", HeaderValue::from_static("GET,HEAD"));
        return response;
    }
    let host = request
        .headers()
        .get("host")
        .and_then(|host| host.to_str().ok());
    if !host.is_some_and(is_direct) {
        return reply(
            StatusCode::FORBIDDEN,
            TEXT,
            "Open the playground by its IP address or as localhost.\n",
        );
    }
    let path = match request.uri().path().trim_start_matches('/') {
        "" => "index.html",
        path => path,
    };
    match (path, policy) {
        ("policy.yaml", None) => reply(StatusCode::NO_CONTENT, TEXT, ""),
        ("policy.yaml", Some(policy)) => match Source::read(policy) {
            Ok(source) => reply(StatusCode::OK, TEXT, source.text),
            Err(error) => reply(
                StatusCode::INTERNAL_SERVER_ERROR,
                TEXT,
                format!("{error:#}\n"),
            ),
        },
        _ => match weir_assets::page_file(path) {
            Some(content) => reply(StatusCode::OK, media_type(path), content),
            None => reply(StatusCode::NOT_FOUND, TEXT, "Not found.\n"),
        },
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
