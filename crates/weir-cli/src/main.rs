//! The `weir` command. Each subcommand is a module with `Args` and `run`.

mod accounts;
mod check;
mod config_dir;
mod explain;
mod export;
mod http;
mod input;
mod ledger;
mod logs;
mod output;
mod play;
mod progress;
mod proxy_args;
mod replay;
mod run;
mod schema;
mod simulate;
mod suggest;
mod table;
mod test;
mod top;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// A load limiter that you rehearse in a browser and enforce in Envoy.
#[derive(Parser)]
#[command(name = "weir", version)]
enum Command {
    /// Report every error in a policy
    Check(check::Args),
    /// Run a policy's test cases, in virtual time
    Test(test::Args),
    /// Show which limits apply to a request, on what terms, and why
    Explain(Box<explain::Args>),
    /// Run Envoy with a policy in front of an upstream, and reload the policy on save
    Run(Box<run::Args>),
    /// Serve the playground
    Play(play::Args),
    /// Rehearse a policy against a scenario's callers
    Simulate(simulate::Args),
    /// Show whom a policy would have refused in access logs
    Replay(replay::Args),
    /// Propose a policy, or fit a scenario, from access logs
    Suggest(suggest::Args),
    /// Show a running proxy's use against its limits
    Top(top::Args),
    /// Serve the leases by which a fleet of proxies shares its limits
    Ledger(Box<ledger::Args>),
    /// Show one caller's usage, or export every caller's
    Usage(accounts::usage::Args),
    /// Give a caller quota on top of a limit
    Grant(accounts::changes::GrantArgs),
    /// Set a caller's usage of a limit to zero
    Reset(accounts::changes::ResetArgs),
    /// Refuse a caller under every limit with its key, or list those who are blocked
    Block(accounts::changes::BlockArgs),
    /// End a caller's block
    Unblock(accounts::changes::ChangeArgs),
    /// Print the digest that stands for a key's value
    Digest(accounts::CallerArgs),
    /// Print configuration to deploy
    #[command(subcommand)]
    Export(export::Target),
    /// Print a JSON Schema, for completion in an editor
    Schema(schema::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Check(args) => check::run(args),
        Command::Test(args) => test::run(args),
        Command::Explain(args) => explain::run(*args),
        Command::Run(args) => run::run(*args),
        Command::Play(args) => play::run(args),
        Command::Simulate(args) => simulate::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Suggest(args) => suggest::run(args),
        Command::Top(args) => top::run(args),
        Command::Ledger(args) => ledger::run(*args),
        Command::Usage(args) => accounts::usage::run(args),
        Command::Grant(args) => accounts::changes::grant(args),
        Command::Reset(args) => accounts::changes::reset(args),
        Command::Block(args) => accounts::changes::block(args),
        Command::Unblock(args) => accounts::changes::unblock(args),
        Command::Digest(args) => accounts::digest::run(args),
        Command::Export(target) => export::run(target),
        Command::Schema(args) => schema::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "weir", &mut script);
            output::print(script)
        }
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::report(&error);
            ExitCode::FAILURE
        }
    }
}
