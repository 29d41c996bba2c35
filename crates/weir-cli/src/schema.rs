//! `weir schema`.

use anyhow::Result;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The sort of file to describe
    #[arg(value_enum, default_value_t = File::Policy)]
    file: File,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    Policy,
    Scenario,
    Cases,
}

pub fn run(args: Args) -> Result<()> {
    output::print_json(&match args.file {
        File::Policy => weir_policy::schema(),
        File::Scenario => weir_sim::scenario::schema(),
        File::Cases => weir_cases::schema(),
    })
}
