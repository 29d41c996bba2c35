//! `weir play`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use crate::{Folder, PER_IP};

struct Play(Child);

impl Drop for Play {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn play_serves_the_page_and_the_policy_to_this_machine_only() {
    let folder = Folder::with(&[("ip", PER_IP.as_bytes())]);
    let get = |line: &str, host: &str, path: &str| {
        let mut play = Play(folder.command(line).stdout(Stdio::piped()).spawn().unwrap());
        let said = BufReader::new(play.0.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        let mut stream = TcpStream::connect(said.split('/').nth(2).unwrap()).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\nHost: {host}\r\n\r\n").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse::<u16>().unwrap(), reply)
    };
    let with_policy = "play ip --listen 0";
    assert!(
        matches!(get(with_policy, "localhost:80", "/?x"), (200, page) if page.contains("text/html"))
    );
    assert!(
        matches!(get(with_policy, "[::1]:80", "/policy.yaml"), (200, text) if text.ends_with(PER_IP))
    );
    assert_eq!(
        get(with_policy, "localhost.example.com", "/policy.yaml").0,
        403
    );
    assert_eq!(get(with_policy, "127.0.0.1", "/../ip").0, 404);
    assert_eq!(get("play --listen 0", "127.0.0.1", "/policy.yaml").0, 204);
}

#[test]
fn play_defaults_to_a_port_that_browsers_will_open() {
    let help = Folder::with(&[]).succeeds("play --help");
    let (_, after) = help.split_once("[default: 127.0.0.1:").unwrap();
    let port: u16 = after.split(']').next().unwrap().parse().unwrap();
    // Browsers refuse many ports up to 6697, and above that only 10080.
    assert!(port > 6697 && port != 10_080, "{port}");
}
