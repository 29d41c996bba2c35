//! The tutorial's commands, typed into one shell, print what the page shows.

use std::io::Write;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use weir_e2e::{eventually, tools};

/// A shell in an empty directory, with `weir` and Envoy on its path.
struct Terminal {
    shell: Child,
    dir: TempDir,
}

impl Terminal {
    fn open() -> Self {
        let dir = TempDir::new().unwrap();
        let (home, work) = (dir.path(), dir.path().join("work"));
        fs::create_dir(&work).unwrap();
        for (name, program) in [("weir", tools::weir()), ("envoy", tools::envoy())] {
            symlink(program.canonicalize().unwrap(), home.join(name)).unwrap();
        }
        let path = format!("{}:{}", home.display(), env::var("PATH").unwrap());
        let screen = fs::File::create(home.join("screen")).unwrap();
        let shell = Command::new("bash")
            .current_dir(work)
            .env_clear()
            .env("PATH", path)
            .env("TMPDIR", home)
            .stdin(Stdio::piped())
            .stdout(screen.try_clone().unwrap())
            .stderr(screen)
            .process_group(0)
            .spawn()
            .unwrap();
        Self { shell, dir }
    }

    fn enter(&mut self, commands: &str) {
        let keyboard = self.shell.stdin.as_mut().unwrap();
        keyboard.write_all(commands.as_bytes()).unwrap();
    }

    fn screen(&self) -> Vec<u8> {
        fs::read(self.dir.path().join("screen")).unwrap()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.shell), Signal::TERM);
        let _ = self.shell.wait();
        if std::thread::panicking() {
            eprintln!("{}", String::from_utf8_lossy(&self.screen()));
        }
    }
}

/// In `shown`, an ellipsis stands for any text.
fn has_line(printed: &str, shown: &str) -> bool {
    printed.lines().any(|line| {
        let rest = shown
            .split('…')
            .try_fold(line, |rest, part| Some(rest.split_once(part)?.1));
        rest.is_some()
    })
}

#[tokio::test]
async fn the_tutorial_runs_as_written() {
    // Only the ports change, since the page's own may be taken on this machine.
    let ports = ["8080", "10000", "9902"].map(|port| (port, tools::free_port().to_string()));
    let with_free_ports = |word: &str| {
        let digits = word.trim_end_matches(|it: char| !it.is_ascii_digit());
        match ports.iter().find(|(port, _)| *port == digits) {
            Some((port, free)) => word.replace(port, free),
            None => word.to_owned(),
        }
    };
    let page: String = include_str!("../../../../docs/tutorial.md")
        .split_inclusive(|it: char| !it.is_ascii_digit())
        .map(with_free_ports)
        .collect();

    let mut terminal = Terminal::open();
    let (mut start, mut lines_seen) = (0, 0);
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => {
                start = terminal.screen().len();
                terminal.enter(commands);
            }
            ("text", output) => {
                for shown in output.lines() {
                    eventually(shown, async || {
                        has_line(&String::from_utf8_lossy(&terminal.screen()[start..]), shown)
                    })
                    .await;
                    lines_seen += 1;
                }
            }
            (language, _) => panic!("a block of `{language}` is neither commands nor output"),
        }
    }
    assert!(lines_seen > 0);
}
