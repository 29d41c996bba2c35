//! A server that a test may kill, stall and start again.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::eventually;

/// Runs in a directory of its own, which outlasts a restart. Killed on drop.
pub struct Process {
    command: Command,
    child: Child,
    dir: TempDir,
}

impl Process {
    pub fn spawn(command: Command) -> Self {
        Self::spawn_in(command, TempDir::with_prefix("weir-").expect("a directory"))
    }

    pub fn spawn_in(mut command: Command, dir: TempDir) -> Self {
        let child = start(&mut command, dir.path());
        Self {
            command,
            child,
            dir,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// All that it has printed since it last started.
    pub fn log(&self) -> String {
        fs::read_to_string(self.dir().join("log")).expect("a log")
    }

    /// What follows the words in its log, or the whole log if it exits without saying them.
    pub async fn until_it_says(&mut self, words: &str) -> Result<String, String> {
        let said = |log: String| log.ends_with('\n') && log.contains(words);
        eventually(words, async || self.status().is_some() || said(self.log())).await;
        let log = self.log();
        let rest = log.split_once(words).map(|(_, rest)| rest.to_owned());
        rest.ok_or(log)
    }

    /// Bytes of memory in use.
    pub fn resident_bytes(&self) -> u64 {
        resident_bytes("-p", self.pid())
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Kills it if it is running.
    pub fn restart(&mut self) {
        self.kill();
        self.child = start(&mut self.command, self.dir.path());
    }

    /// Its connections stay open, and nothing answers on them.
    pub fn stall(&self) {
        self.signal(Signal::STOP);
    }

    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    /// With SIGTERM if it is running, and waits for its end.
    pub fn stop(&mut self) {
        if self.status().is_none() {
            self.terminate();
            let _ = self.child.wait();
        }
    }

    pub async fn until_it_exits(&mut self) -> ExitStatus {
        eventually("an exit", async || self.status().is_some()).await;
        self.status().expect("an exit")
    }

    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("a process's status")
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("a running process");
    }
}

/// Of the one process that `ps` selects with this flag; 0 if it is not running.
pub(crate) fn resident_bytes(selector: &str, pid: u32) -> u64 {
    let mut ps = Command::new("ps");
    let ps = ps.args(["-o", "rss=", selector, &pid.to_string()]).output();
    let text = String::from_utf8(ps.expect("ps to run").stdout).expect("text from ps");
    text.trim().parse::<u64>().unwrap_or(0) * 1024
}

fn start(command: &mut Command, dir: &Path) -> Child {
    let log = File::create(dir.join("log")).expect("a log file");
    let copy = log.try_clone().expect("a log file");
    command.current_dir(dir).stdin(Stdio::null());
    let child = command.stdout(copy).stderr(log).spawn();
    child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"))
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let (name, log) = (self.command.get_program().display(), self.log());
            let last = log.lines().count().saturating_sub(12);
            let lines = Vec::from_iter(log.lines().skip(last)).join("\n");
            eprintln!("The end of the log of {name}:\n{lines}");
        }
    }
}
