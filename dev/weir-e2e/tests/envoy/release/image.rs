//! The OCI image of `weir`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use weir_deploy::LEDGER_TOKEN;
use weir_e2e::ledger_client::{LedgerClient, users};
use weir_e2e::{Ledger, Process, Valkey, tools};

#[tokio::test]
#[ignore = "needs root and the image; run `cargo xtask verify image`"]
async fn unpacked_in_a_chroot_it_serves_leases_as_its_own_user() {
    let (layout, root) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let unpack = |archive, dir: &TempDir| {
        let mut tar = Command::new("tar");
        tar.arg("--numeric-owner")
            .arg("-xf")
            .arg(archive)
            .arg("-C")
            .arg(dir.path());
        assert!(tar.status().unwrap().success());
    };
    let blob = |descriptor: &Value| {
        let digest = descriptor["digest"].as_str().unwrap();
        layout.path().join("blobs").join(digest.replace(':', "/"))
    };
    let json = |path| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap();
    unpack(tools::image(), &layout);
    let manifest = json(blob(
        &json(layout.path().join("index.json"))["manifests"][0],
    ));
    unpack(blob(&manifest["layers"][0]), &root);
    fs::set_permissions(
        &root,
        fs::metadata(root.path().join("etc")).unwrap().permissions(),
    )
    .unwrap();
    // A runtime supplies this file.
    fs::write(root.path().join("etc/hosts"), "127.0.0.1 valkey\n").unwrap();
    let config = json(blob(&manifest["config"]))["config"].take();
    let text = |value: &Value| value.as_str().unwrap().to_owned();

    let (file, valkey) = (
        text(&config["WorkingDir"]) + "/ledger.redb",
        Valkey::start("").await,
    );
    for store in [file.clone(), format!("redis://valkey:{}", valkey.port)] {
        let address = ([127, 0, 0, 1], tools::free_port()).into();
        let mut chroot = Command::new("chroot");
        chroot
            .arg(format!("--userspec={}", text(&config["User"])))
            .arg(root.path());
        chroot.args([&config["Entrypoint"][0], &config["Cmd"][0]].map(text));
        chroot.args([format!("--listen={address}"), format!("--store={store}")]);
        chroot.env(LEDGER_TOKEN, Ledger::TOKEN);
        let mut process = Process::spawn(chroot);
        process.until_it_says("is ready").await.unwrap();
        let ledger = Ledger { process, address };
        assert_eq!(
            LedgerClient::new(&ledger, 3, 1)
                .drain(&users("a", 10))
                .await,
            30
        );
    }
    assert_eq!(
        fs::metadata(root.path().join(&file[1..])).unwrap().uid(),
        65_532
    );
}
