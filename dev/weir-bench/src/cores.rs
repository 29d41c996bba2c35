//! Keeps Envoy and its load on separate cores, and reads the CPU time that a process has used.

use std::time::Duration;

/// Which cores a process may run on.
#[derive(Clone, Copy)]
pub enum Side {
    /// As many cores as it has workers, counting from the first.
    Proxy { workers: usize },
    /// The last core.
    Load,
}

/// Applies to every thread that the process has now, and to those that they start.
#[cfg(target_os = "linux")]
pub fn pin(pid: u32, side: Side) {
    use rustix::process::Pid;
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    let allowed = sched_getaffinity(None).expect("this process's cores");
    let cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
    let mut chosen = CpuSet::new();
    match side {
        Side::Proxy { workers } => cores.take(workers).for_each(|core| chosen.set(core)),
        Side::Load => cores.rev().take(1).for_each(|core| chosen.set(core)),
    }
    for thread in threads(pid) {
        // A thread may have ended meanwhile.
        let _ = sched_setaffinity(Pid::from_raw(thread), &chosen);
    }
}

#[cfg(not(target_os = "linux"))]
pub fn pin(_: u32, _: Side) {
    panic!("the benchmarks need Linux, to pin processes and read their CPU time");
}

pub fn cpu_time(pid: u32) -> Duration {
    let of_thread = |thread| {
        let stats = std::fs::read_to_string(format!("/proc/{pid}/task/{thread}/schedstat")).ok()?;
        stats
            .split(' ')
            .next()?
            .parse()
            .ok()
            .map(Duration::from_nanos)
    };
    threads(pid).filter_map(of_thread).sum()
}

fn threads(pid: u32) -> impl Iterator<Item = i32> {
    let entries = std::fs::read_dir(format!("/proc/{pid}/task")).expect("a running process");
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}
