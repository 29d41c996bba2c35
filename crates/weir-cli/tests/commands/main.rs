//! The commands that need no Envoy, run as a user runs them.

mod check;
mod docs;
mod explain;
mod export;
mod ledger;
mod play;
mod replay;
mod run;
mod simulate;
mod suggest;
mod test;
mod top;

use std::fs;
use std::process::Command;

use tempfile::TempDir;

const PER_IP: &str = "limits: [{ name: ip, per: ip, fixed_window: { limit: 2, window: 1m } }]";

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = TempDir::new().unwrap();
        for (name, content) in files {
            fs::write(folder.path().join(name), content).unwrap();
        }
        Self(folder)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_weir"));
        command.current_dir(&self.0).args(line.split(' '));
        command
    }

    #[track_caller]
    fn succeeds(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn fails(&self, line: &str, says: &str) {
        let output = self.command(line).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(1) && message.contains(says),
            "{line}: {message}"
        );
    }
}

fn log(host: u8, requests: usize) -> String {
    format!(
        "192.0.2.{host} - - [01/Mar/2024:10:00:00 +0000] \"GET / HTTP/1.1\" 200 5 \"-\" \"curl\"\n"
    )
    .repeat(requests)
}
