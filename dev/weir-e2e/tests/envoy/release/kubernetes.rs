//! The ledger's manifests, and a workload with Weir's variables, on a real API server.

use std::fs;

use tempfile::TempDir;
use tokio::process::Command;
use weir_e2e::{Operator, Process, eventually, tools};

use crate::support::output;

fn server(program: &str, flags: &str) -> Process {
    let mut command = std::process::Command::new(program);
    command.args(flags.split_whitespace());
    Process::spawn(command)
}

#[tokio::test]
#[ignore = "needs an API server; run `cargo xtask verify kubernetes`"]
async fn an_api_server_takes_the_manifests_under_the_restricted_standard() {
    let files = TempDir::new().unwrap();
    let (dir, [client, peer, api]) = (files.path().display(), [(); 3].map(|()| tools::free_port()));
    let key = output(Command::new("openssl").args(["genrsa", "2048"])).await;
    fs::write(files.path().join("key"), key).unwrap();
    fs::write(files.path().join("tokens"), "token,admin,1,system:masters").unwrap();
    let etcd = format!("http://127.0.0.1:{client}");
    let _etcd = server(
        "etcd",
        &format!(
            "--listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls=http://127.0.0.1:{peer}"
        ),
    );
    let _api = server(
        "kube-apiserver",
        &format!(
            "--etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={api} --cert-dir={dir} \
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --token-auth-file={dir}/tokens \
             --service-account-key-file={dir}/key --service-account-signing-key-file={dir}/key \
             --service-account-issuer=weir --service-cluster-ip-range=10.0.0.0/24"
        ),
    );
    let config = format!(
        "{{ apiVersion: v1, kind: Config, current-context: a, users: [{{ name: a, user: {{ token: token }} }}],
           contexts: [{{ name: a, context: {{ cluster: a, user: a }} }}],
           clusters: [{{ name: a, cluster: {{ server: 'https://127.0.0.1:{api}', certificate-authority: apiserver.crt }} }}] }}"
    );
    fs::write(files.path().join("config"), format!("---\n{config}")).unwrap();
    let shell = async |script: &str| {
        let mut shell = Command::new("bash");
        shell
            .current_dir(&files)
            .env("KUBECONFIG", files.path().join("config"));
        shell.env("HOME", files.path()).env("weir", tools::weir());
        Operator::output(shell.args(["-eo", "pipefail", "-c", script])).await
    };
    eventually("the API server", async || {
        shell("sleep 1; kubectl get --raw /readyz").await.is_ok()
    })
    .await;

    let apply = "kubectl apply --validate=strict --warnings-as-errors -f -";
    for (namespace, side, flags) in [
        ("file", "", ""),
        ("file-again", "--server-side", ""),
        (
            "valkey",
            "",
            "--store redis://valkey:6379 --tls-secret ledger-tls -- --keep 2mo",
        ),
    ] {
        let script = format!(
            "kubectl create namespace {namespace}
             kubectl label namespace {namespace} pod-security.kubernetes.io/warn=restricted
             $weir export ledger --kubernetes --image registry.example.com/weir:1 --namespace {namespace} {flags} > ledger.yaml
             sed -n 's/^#   //p' ledger.yaml | bash -e
             for time in first again; do cat ledger.yaml | {apply} {side}; done
             kubectl -n {namespace} get secrets,services,statefulsets,deployments -o name"
        );
        let made = shell(&script).await.unwrap();
        assert!(
            made.contains("secret/weir-ledger") && made.contains(".apps/weir-ledger"),
            "{made}"
        );
    }

    let script = format!(
        "echo '{{ name: shop, fleet: {{ cluster: weir-ledger }}, limits: [] }}' > shop.yaml
         kubectl create deployment shop --image registry.example.com/shop:1
         kubectl get deployments -l app=shop -o yaml | $weir export proxies shop.yaml - | {apply}
         kubectl get deployments -l app=shop -o yaml | $weir export istio shop.yaml --image w \
           --workload app=shop --ledger weir-ledger.file.svc.cluster.local:9903 --proxies -"
    );
    assert!(shell(&script).await.unwrap().contains("kind: WasmPlugin"));
}
