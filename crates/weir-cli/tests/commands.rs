//! The commands that need no Envoy, run as a user runs them.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use flate2::write::GzEncoder;
use serde_json::Value;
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

#[test]
fn check_passes_a_sound_policy_and_says_what_is_wrong_with_any_other() {
    let typo = PER_IP.replace("window: 1m", "widow: 1m");
    let folder = Folder::with(&[
        ("good", PER_IP.as_bytes()),
        ("typo", typo.as_bytes()),
        ("empty", b""),
        ("binary", b"\n\x7fELF\xff\xfe"),
    ]);
    fs::File::create(folder.0.path().join("huge"))
        .unwrap()
        .set_len(100 << 20)
        .unwrap();
    assert_eq!(folder.succeeds("check good"), "good: ok, 1 limit\n");
    folder.fails("check typo", "typo:1:57");
    folder.fails("check empty", "the policy is empty");
    folder.fails("check binary", "binary is not UTF-8 text (line 2)");
    folder.fails("check huge", "huge is larger than 4 MiB");
    folder.fails("check absent", "cannot read absent");
    folder.fails("check typo good empty", "2 of 3 policies failed");
}

#[test]
fn run_says_why_it_cannot_start() {
    let jwt = format!(
        "keys: {{ user: {{ jwt: sub }} }}\n{}",
        PER_IP.replace("per: ip", "per: user")
    );
    let folder = Folder::with(&[("ip", PER_IP.as_bytes()), ("jwt", jwt.as_bytes())]);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap();
    let flags = format!("--upstream {taken} --admin 0 --report 0");
    folder.fails(&format!("run jwt {flags}"), "pass --jwks");
    folder.fails(
        &format!("run jwt {flags} --jwks absent"),
        "cannot read absent",
    );
    folder.fails(&format!("run ip {flags} --listen {taken}"), "(--listen)");
    folder.fails(
        &format!("run ip {flags} --listen 0 --envoy ./absent"),
        "cannot find Envoy",
    );
    folder.fails(
        &format!("run ip {flags} --listen 0 --envoy false"),
        "Envoy stopped",
    );
}

#[test]
fn replay_joins_plain_gzipped_and_piped_logs() {
    let gzip = |text: String| {
        let mut encoder = GzEncoder::new(Vec::new(), Default::default());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let members = [gzip(log(1, 2)), gzip(log(2, 1) + "GET / HTTP/1.1\n")].concat();
    let folder = Folder::with(&[
        ("ip", PER_IP.as_bytes()),
        ("plain", log(1, 3).as_bytes()),
        ("packed", &members),
        ("cut", &members[..members.len() - 9]),
    ]);
    let piped = fs::File::open(folder.0.path().join("packed")).unwrap();
    let output = folder
        .command("replay ip plain plain plain plain plain packed - --json")
        .stdin(piped)
        .output()
        .unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        ["requests", "admitted", "refused", "skipped"].map(|total| &report[total]),
        [21, 4, 17, 2]
    );
    assert!(String::from_utf8_lossy(&output.stderr).contains("standard input, line 4"));
    assert!(
        folder
            .succeeds("replay ip plain")
            .contains("2 admitted, 1 refused (33.3%)")
    );
    folder.fails("replay ip cut", "cannot read cut");
}

#[test]
fn replay_fails_if_the_log_serves_no_limit() {
    let folder = Folder::with(&[
        ("ip", PER_IP.as_bytes()),
        ("log", b"time,who\n1709287200,::1"),
    ]);
    folder.fails(
        "replay ip log --json",
        "`ip` was not replayed: the log has no `ip`",
    );
    assert!(
        folder
            .succeeds("replay ip log --key ip=who")
            .contains("1 admitted")
    );
}

#[test]
fn replay_lists_every_refused_caller_as_csv_and_hides_keys_behind_a_random_digest() {
    let secret = "{ keys: { k: { header: remote_addr } }, limits: [{ name: k, per: k, fixed_window: { limit: 1, window: 1m } }] }";
    let log: String = (1..=40).map(|host| log(host, 3)).collect();
    let folder = Folder::with(&[
        ("ip", PER_IP.as_bytes()),
        ("secret", secret.as_bytes()),
        ("log", log.as_bytes()),
    ]);
    assert!(
        folder
            .succeeds("replay ip log")
            .contains("and 30 more; --csv")
    );
    assert_eq!(
        folder
            .succeeds("replay ip log --csv")
            .matches("\n1,ip,false,ip:192.0.2.")
            .count(),
        40
    );
    for line in [
        "replay secret log --csv",
        "suggest log --key k=remote_addr --untouched 1%",
    ] {
        fs::write(folder.0.path().join("log"), log.clone() + &self::log(1, 9)).unwrap();
        let run = |key: &str| {
            folder
                .command(line)
                .env("WEIR_DIGEST_KEY", key)
                .output()
                .unwrap()
                .stdout
        };
        assert_eq!(run("the proxy's"), run("the proxy's"));
        assert_ne!(run(""), run(""));
    }
}

#[test]
fn a_suggested_scenario_can_be_simulated() {
    let folder = Folder::with(&[
        ("ip", PER_IP.as_bytes()),
        ("log", (log(1, 5) + &log(2, 1)).as_bytes()),
    ]);
    fs::write(
        folder.0.path().join("scenario"),
        folder.succeeds("suggest log --scenario"),
    )
    .unwrap();
    let outcome: Value =
        serde_json::from_str(&folder.succeeds("simulate ip scenario --json")).unwrap();
    assert_eq!(outcome["summary"]["limiter"]["refused"], 3);
}

#[test]
fn a_suggestion_passes_check_and_keeps_its_promise() {
    let log: String = (1..=10).map(|host| log(host, host.into())).collect();
    let folder = Folder::with(&[("log", log.as_bytes())]);
    fs::write(
        folder.0.path().join("policy"),
        folder.succeeds("suggest log --untouched 80%"),
    )
    .unwrap();
    folder.succeeds("check policy");
    let report: Value = serde_json::from_str(&folder.succeeds("replay policy log --json")).unwrap();
    assert_eq!(
        ["callers", "refused_callers"].map(|count| &report["limits"][0][count]),
        [10, 2]
    );
}

#[test]
fn exports_follow_their_flags() {
    let folder = Folder::with(&[("ip", PER_IP.as_bytes())]);
    for (line, holds) in [
        (
            "export envoy ip --upstream api.internal:81 --trusted-hops 2",
            ["api.internal", "xff_num_trusted_hops: 2"],
        ),
        (
            "export istio ip --image a.example/w:1 --workload app=shop",
            ["url: oci://a.example/w:1", "app: shop"],
        ),
        (
            "export gateway ip --image oci://a.example/w:1 --http-route shop",
            ["url: a.example/w:1", "kind: HTTPRoute"],
        ),
        (
            "export istio ip --gateway edge --trusted-hops 2",
            ["kind: EnvoyFilter", "xff_num_trusted_hops: 2"],
        ),
        (
            "export gateway ip --gateway edge --trusted-hops 2",
            ["kind: ClientTrafficPolicy", "numTrustedHops: 2"],
        ),
    ] {
        let exported = folder.succeeds(line);
        assert!(
            holds.iter().all(|text| exported.contains(text)),
            "{exported}"
        );
    }
    assert!(
        folder
            .command("export filter")
            .output()
            .unwrap()
            .stdout
            .starts_with(b"\0asm")
    );
    assert!(
        folder
            .succeeds("completions bash")
            .contains("--trusted-hops")
    );
}

#[test]
fn a_mesh_export_refuses_a_label_or_an_image_that_could_never_be_found() {
    let folder = Folder::with(&[("ip", PER_IP.as_bytes())]);
    for flag in [
        "--workload app=shop,tier=web",
        "--ingress =edge",
        "--workload app",
        "--image docker://a.example/w:1",
    ] {
        let output = folder
            .command(&format!("export istio ip {flag}"))
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(2), "{flag}");
    }
    folder.succeeds("export istio ip --workload app.kubernetes.io/name=shop");
}

#[test]
fn only_a_sidecar_that_reads_the_address_is_warned_that_a_caller_can_choose_it() {
    let per_peer = PER_IP.replace("per: ip", "per: peer");
    let folder = Folder::with(&[("ip", PER_IP.as_bytes()), ("peer", per_peer.as_bytes())]);
    let is_warned = |line: &str| {
        let output = folder.command(&format!("export istio {line}")).output();
        String::from_utf8_lossy(&output.unwrap().stderr).contains("X-Forwarded-For")
    };
    assert_eq!(
        ["ip", "ip --gateway edge", "peer"].map(is_warned),
        [true, false, false]
    );
}

#[test]
fn top_reads_a_report_as_large_as_a_thousand_limits_make() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines();
        lines
            .take_while(|line| !line.as_ref().unwrap().is_empty())
            .count();
        let report = r#"{ "version": 1, "policy": "large", "clock_ms": 1, "limits": [] }"#;
        let reply = format!("HTTP/1.0 200 OK\r\n\r\n{report}{}", " ".repeat(12 << 20));
        stream.write_all(reply.as_bytes()).unwrap();
    });
    let shown = Folder::with(&[]).succeeds(&format!("top --report {address}"));
    assert!(shown.starts_with("Policy large"), "{shown}");
}

#[test]
fn the_docs_name_every_flag_and_hold_only_sound_policies() {
    let folder = Folder::with(&[]);
    let docs = [
        include_str!("../../../docs/commands.md"),
        include_str!("../../../docs/replay.md"),
        include_str!("../../../docs/deploy.md"),
        include_str!("../../../docs/migrate.md"),
        include_str!("../../../docs/ledger.md"),
    ]
    .concat();
    for command in [
        "run",
        "play",
        "top",
        "ledger",
        "replay",
        "suggest",
        "export envoy",
        "export istio",
        "export gateway",
    ] {
        let help = folder.succeeds(&format!("{command} --help"));
        let words =
            help.split(|character: char| character != '-' && !character.is_ascii_alphanumeric());
        for flag in words.filter(|word| word.starts_with("--") && *word != "--help") {
            assert!(
                docs.contains(&format!("`{flag}")),
                "no page describes {command} {flag}"
            );
        }
    }
    let blocks = docs
        .split("```yaml\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap());
    let policies: Vec<_> = blocks
        .filter(|block| block.lines().any(|line| line == "limits:"))
        .collect();
    assert!(!policies.is_empty());
    for policy in policies {
        weir_policy::parse(policy).expect(policy);
    }
}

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

#[test]
fn simulate_prints_tables_or_json_and_says_what_is_wrong() {
    let scenario = "duration: 10s\ncallers: [{ name: shop, count: 3, arrivals: { steady: 5/s } }]";
    let typo = scenario.replace("steady", "stedy");
    let folder = Folder::with(&[
        ("ip", PER_IP.as_bytes()),
        ("shop", scenario.as_bytes()),
        ("typo", typo.as_bytes()),
    ]);
    let text = folder.succeeds("simulate ip shop");
    let refused = text
        .lines()
        .find(|line| line.starts_with("Refused"))
        .unwrap();
    assert_eq!(refused.split_whitespace().nth(1), Some("44"), "{text}");

    let json = folder.succeeds("simulate ip shop --json --retry botocore --seed 2 --journeys 4");
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(json["summary"]["callers"]["served"], 6);
    assert!(
        json["summary"]["callers"]["amplification"]
            .as_f64()
            .unwrap()
            > 2.0
    );
    assert_eq!(json["journeys"].as_array().unwrap().len(), 4);

    let sweep = folder.succeeds("simulate ip shop --sweep steady=1..4 --points 4");
    assert!(
        sweep.contains("callers.shop.arrivals.steady") && sweep.contains("3/s"),
        "{sweep}"
    );
    folder.fails("simulate ip shop --sweep rtae", "callers.shop.count");
    folder.fails("simulate ip typo", "did you mean `steady`?");
    folder.fails("simulate shop ip", "unknown field `duration`");
    folder.fails("simulate ip shop --retry boto", "did you mean `botocore`?");
    folder.fails("simulate - -", "only one of the two");
}

#[test]
fn a_fleet_and_its_ledgers_must_come_together() {
    let fleet = b"{ name: shop, fleet: { cluster: books }, limits: [] }";
    let folder = Folder::with(&[("alone.yaml", PER_IP.as_bytes()), ("fleet.yaml", fleet)]);
    for command in [
        "run --upstream a:1",
        "export envoy",
        "export gateway --gateway edge",
    ] {
        folder.fails(
            &format!("{command} alone.yaml --ledger a:2"),
            "--ledger needs a policy with",
        );
    }
    let mut run = folder.command("run fleet.yaml --upstream a:1");
    let complaint = run.env("WEIR_DIGEST_KEY", "").output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&complaint).contains("needs WEIR_DIGEST_KEY"));

    for target in ["envoy", "gateway --gateway edge"] {
        let mut export = folder.command(&format!(
            "export {target} fleet.yaml --ledger first:1 --ledger second:2"
        ));
        export.envs([
            ("WEIR_DIGEST_KEY", "hunter2"),
            ("WEIR_LEDGER_TOKEN", "hunter2"),
        ]);
        let yaml = String::from_utf8(export.output().unwrap().stdout).unwrap();
        for part in ["first", "second", "/healthz", "WEIR_LEDGER_TOKEN"] {
            assert!(yaml.contains(part), "{part}: {yaml}");
        }
        assert!(!yaml.contains("hunter2"));
    }
}

#[test]
fn a_ledger_says_why_it_cannot_start() {
    let folder = Folder::with(&[("notes.txt", &[b'x'; 5000]), ("short.txt", b"x")]);
    for (flags, says) in [
        ("--store notes.txt", "notes.txt is not a file of"),
        ("--store short.txt", "short.txt is not a file of"),
        ("--store no/such/folder", "cannot open no/such/folder"),
        ("--store localhost:6379", "put redis:// before it"),
        (
            "--store-ca ca.pem",
            "certificates are for a rediss:// store",
        ),
    ] {
        folder.fails(&format!("ledger --listen 0 {flags}"), says);
    }
    assert_eq!(
        fs::read(folder.0.path().join("notes.txt")).unwrap(),
        [b'x'; 5000]
    );
    let mut exposed = folder.command("ledger --listen 0.0.0.0:0");
    let complaint = exposed
        .env_remove("WEIR_LEDGER_TOKEN")
        .output()
        .unwrap()
        .stderr;
    assert!(String::from_utf8_lossy(&complaint).contains("set WEIR_LEDGER_TOKEN"));
}

#[test]
fn check_warns_of_an_unreachable_override_and_knows_a_policy_for_a_store() {
    let policy = "
limits:
  - name: monthly
    fixed_window: { limit: 5, window: 1mo }
    overrides:
      - { match: { prefix: /api }, cost: 2 }
      - { match: { path: /api/export }, cost: 5 }";
    let folder = Folder::with(&[("shop", policy.as_bytes())]);
    folder.fails("check shop", "weir run --store");
    let output = folder.command("check --store shop").output().unwrap();
    assert_eq!(output.stdout, b"shop: ok, 1 limit, 1 warning\n");
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        message.starts_with("warning: this override is never reached\n --> shop:7:9"),
        "{message}"
    );
}
