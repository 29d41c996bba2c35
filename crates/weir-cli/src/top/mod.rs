//! `weir top`.

mod proxies;
mod sum;
mod view;

use std::io::{self, IsTerminal};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use weir_core::report::Report;
use weir_deploy::{Endpoint, Options};
use weir_policy::Span;

use self::proxies::{Proxies, Proxy};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A proxy's report listener; a port alone means loopback. Repeat it to sum several
    #[arg(long, value_name = "HOST:PORT", value_parser = endpoint, default_values_t = [Endpoint::from(Options::default().report)])]
    report: Vec<Endpoint>,
    /// Show only this limit; repeat it for several
    #[arg(long, value_name = "NAME")]
    limit: Vec<String>,
    /// The time between updates
    #[arg(long, value_name = "DURATION", default_value_t = Span::SECOND)]
    interval: Span,
    /// Print one report and stop, as when the output is not a terminal
    #[arg(long)]
    once: bool,
    /// Print one report as JSON
    #[arg(long)]
    json: bool,
}

fn endpoint(text: &str) -> Result<Endpoint, &'static str> {
    text.parse::<u16>()
        .map_or_else(|_| text.parse(), |port| format!("127.0.0.1:{port}").parse())
}

pub fn run(args: Args) -> Result<()> {
    ensure!(
        args.interval >= Span::millis(100),
        "--interval is at least 100ms"
    );
    let mut addresses = Vec::new();
    for address in args.report {
        if !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    let mut latest = Proxies::ask(&addresses, &args.limit)?;
    let (report, proxies) = (latest.total()?, latest.list());
    if args.json || args.once || !io::stdout().is_terminal() {
        match args.json {
            true => output::print_json(&Json {
                report: &report,
                proxies: &proxies,
            })?,
            false => output::print(view::frame(&report, &proxies, None, usize::MAX))?,
        }
        let silent = proxies.iter().filter(|it| it.error.is_some()).count();
        ensure!(
            silent == 0,
            "{silent} of {} proxies gave no report",
            proxies.len()
        );
        return Ok(());
    }
    draw(|rows| view::frame(&report, &proxies, None, rows))?;
    loop {
        thread::sleep(Duration::from_micros(args.interval.0));
        match Proxies::ask(&addresses, &args.limit) {
            Ok(next) => {
                let (report, baseline) = (next.total()?, next.baseline(&latest));
                draw(|rows| view::frame(&report, &next.list(), baseline.as_ref(), rows))?;
                latest = next;
            }
            // The proxy may be restarting.
            Err(error) => draw(|_| format!("{error:#}\nStill trying; Ctrl-C stops.\n"))?,
        }
    }
}

#[derive(serde::Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    report: &'a Report,
    proxies: &'a [Proxy<'a>],
}

/// Paints over the last frame. It changes no mode of the terminal, so Ctrl-C has nothing to restore.
fn draw(frame: impl FnOnce(usize) -> String) -> Result<()> {
    const HOME: &str = "\x1b[H";
    const CLEAR_LINE: &str = "\x1b[K";
    const CLEAR_BELOW: &str = "\x1b[J";
    let size = rustix::termios::tcgetwinsize(io::stdout())
        .ok()
        .filter(|size| size.ws_row > 1 && size.ws_col > 1);
    let (rows, columns) = size.map_or((23, 79), |size| {
        (usize::from(size.ws_row) - 1, usize::from(size.ws_col) - 1)
    });
    let frame = frame(rows);
    let lines = frame
        .lines()
        .take(rows)
        .map(|line| String::from_iter(line.chars().take(columns)) + CLEAR_LINE + "\n");
    output::print(format!("{HOME}{}{CLEAR_BELOW}", String::from_iter(lines)))
}
