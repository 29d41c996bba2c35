//! The unit that runs a ledger under systemd.

use std::net::SocketAddr;

use crate::{ADMIN_TOKEN, DIGEST_KEY, LEDGER_TOKEN, Tls};

const ENVIRONMENT_FILE: &str = "/etc/weir/ledger.env";

pub struct SystemdLedger {
    /// The absolute path of `weir`.
    pub program: String,
    pub listen: SocketAddr,
    /// A URL. If `None`, the store is a file in the service's own directory.
    pub store: Option<String>,
    pub tls: Option<Tls>,
    /// Further flags of `weir ledger`.
    pub flags: Vec<String>,
}

impl SystemdLedger {
    pub fn unit(&self) -> String {
        let store = self.store.as_deref().unwrap_or("/var/lib/weir/ledger.redb");
        let words = [
            self.program.clone(),
            "ledger".to_owned(),
            format!("--listen={}", self.listen),
            format!("--store={store}"),
        ];
        let mut command = Vec::from_iter(words.iter().chain(&self.flags).map(|word| quoted(word)));
        let mut credentials = String::new();
        // The service's user cannot read a private key, so systemd hands it a copy.
        if let Some(tls) = &self.tls {
            for (name, file) in [("tls-cert", &tls.certificate), ("tls-key", &tls.key)] {
                credentials += &format!("LoadCredential={name}:{}\n", file.replace('%', "%%"));
                command.push(format!("--{name}=${{CREDENTIALS_DIRECTORY}}/{name}"));
            }
        }
        let command = command.join(" ");
        format!(
            "\
# Weir's ledger. Save this as /etc/systemd/system/weir-ledger.service. As root, make its secrets once, and keep a copy:
#   mkdir -p /etc/weir
#   (umask 077; set -C; for name in {DIGEST_KEY} {LEDGER_TOKEN} {ADMIN_TOKEN}; do echo $name=$(openssl rand -hex 16); done > {ENVIRONMENT_FILE})
#   systemctl enable --now weir-ledger
[Unit]
Description=Weir ledger
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart={command}
EnvironmentFile={ENVIRONMENT_FILE}
{credentials}Restart=always
RestartSec=1
DynamicUser=yes
StateDirectory=weir
StateDirectoryMode=0700
WorkingDirectory=/var/lib/weir
LimitNOFILE=1048576
UMask=0077
CapabilityBoundingSet=
LockPersonality=yes
MemoryDenyWriteExecute=yes
PrivateDevices=yes
ProtectControlGroups=yes
ProtectHome=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
RestrictAddressFamilies=AF_INET AF_INET6 AF_NETLINK AF_UNIX
RestrictNamespaces=yes
SystemCallArchitectures=native
SystemCallFilter=@system-service

[Install]
WantedBy=multi-user.target
"
        )
    }
}

/// One word of a command, in which systemd expands nothing.
fn quoted(word: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_=/:.,+@[]".contains(&byte);
    if !word.is_empty() && word.bytes().all(is_plain) {
        return word.to_owned();
    }
    // systemd reads the escapes of a JSON string.
    serde_json::Value::from(word.replace('%', "%%").replace('$', "$$")).to_string()
}
