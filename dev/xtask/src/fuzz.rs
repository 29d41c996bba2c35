//! Runs libFuzzer on the targets of `weir-fuzz`. The code is safe Rust, so it needs coverage and
//! overflow checks but no sanitiser, and so no nightly compiler.

use std::fs;

use anyhow::{Result, ensure};

use crate::workspace::{Run, Workspace};

const FLAGS: &str = "-Cdebug-assertions -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=4 -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table -Cllvm-args=-sanitizer-coverage-trace-compares";

pub fn run(workspace: &Workspace, chosen: &[String], seconds: u32) -> Result<()> {
    let inputs = workspace.root.join("dev/weir-fuzz/inputs");
    let mut all = Vec::<String>::new();
    for folder in fs::read_dir(&inputs)? {
        all.push(folder?.file_name().to_string_lossy().into());
    }
    all.sort();
    for target in chosen {
        let known = all.join(", ");
        ensure!(
            all.contains(target),
            "no target is named {target}; there are {known}"
        );
    }
    for target in crate::or_all(chosen, &all) {
        let corpus = workspace.target.join("fuzz").join(target);
        fs::create_dir_all(&corpus)?;
        eprintln!("== {target}");
        workspace
            .command("cargo")
            .env("RUSTFLAGS", FLAGS)
            .env("WEIR_FUZZ", target)
            // Naming a target keeps the flags from build scripts.
            .args(["run", "--quiet", "--target=host-tuple", "--profile=driver"])
            .args(["--package=weir-fuzz", "--features=libfuzzer", "--"])
            .args([corpus, inputs.join(target)])
            .args(["-timeout=10", "-verbosity=0", "-print_final_stats=1"])
            .arg(format!("-max_total_time={seconds}"))
            // A find lands among the inputs, which makes it a test.
            .arg(format!(
                "-artifact_prefix={}/",
                inputs.join(target).display()
            ))
            .run()?;
    }
    Ok(())
}
