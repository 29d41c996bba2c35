//! OCI images of one layer.

use std::env::consts::ARCH;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::VERSION;
use super::archive::{Archive, gzip, sha256};
use super::rootfs::{self, USER};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

/// One layer holding `plugin.wasm`, the form that Istio and Envoy Gateway load.
pub fn of_filter(module: &[u8]) -> Result<Vec<u8>> {
    let mut layer = Archive::new();
    layer.add_file("plugin.wasm", module)?;
    // A module runs anywhere, but the format demands a platform, and registry clients default to this one.
    let config = json!({ "architecture": "amd64", "config": {} });
    let annotations = json!({
        "module.wasm.image/variant": "compat",
        "org.opencontainers.image.title": "weir-filter",
    });
    layout(&layer.finish()?, config, annotations)
}

/// The `weir` at this path, as a user who is not root.
pub fn of_weir(program: &Path) -> Result<Vec<u8>> {
    let config = json!({
        "architecture": match ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        },
        "config": {
            "User": format!("{USER}:{USER}"),
            "Entrypoint": [rootfs::PROGRAM],
            "Cmd": ["ledger", "--listen=0.0.0.0:9903"],
            "Env": ["PATH=/usr/local/bin"],
            "WorkingDir": rootfs::DATA,
            "Volumes": { rootfs::DATA: {} },
            "ExposedPorts": { "9903/tcp": {} },
        },
    });
    let annotations = json!({ "org.opencontainers.image.title": "weir" });
    layout(&rootfs::layer(program)?, config, annotations)
}

/// An OCI image layout in a tar file, tagged with Weir's version.
fn layout(layer: &[u8], mut config: Value, mut annotations: Value) -> Result<Vec<u8>> {
    let mut image = Archive::new();
    config["os"] = "linux".into();
    config["rootfs"] = json!({ "type": "layers", "diff_ids": [digest(layer)] });
    annotations["org.opencontainers.image.version"] = VERSION.into();
    annotations["org.opencontainers.image.licenses"] = env!("CARGO_PKG_LICENSE").into();
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": add_blob(&mut image, CONFIG, config.to_string().as_bytes())?,
        "layers": [add_blob(&mut image, LAYER, &gzip(layer)?)?],
        "annotations": annotations,
    });
    let mut entry = add_blob(&mut image, MANIFEST, manifest.to_string().as_bytes())?;
    entry["annotations"] = json!({ "org.opencontainers.image.ref.name": VERSION });
    let index = json!({ "schemaVersion": 2, "manifests": [entry] });
    image.add_file("index.json", index.to_string().as_bytes())?;
    image.add_file("oci-layout", br#"{"imageLayoutVersion":"1.0.0"}"#)?;
    image.finish()
}

/// Returns the descriptor that points to the blob.
fn add_blob(image: &mut Archive, media_type: &str, content: &[u8]) -> Result<Value> {
    image.add_file(format!("blobs/sha256/{}", sha256(content)), content)?;
    Ok(json!({ "mediaType": media_type, "digest": digest(content), "size": content.len() }))
}

fn digest(content: &[u8]) -> String {
    format!("sha256:{}", sha256(content))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::io::Read;

    use super::*;

    fn bytes(mut reader: impl Read) -> Vec<u8> {
        let mut content = Vec::new();
        reader.read_to_end(&mut content).unwrap();
        content
    }

    fn unpack(tar: &[u8]) -> BTreeMap<String, Vec<u8>> {
        let mut archive = tar::Archive::new(tar);
        let entries = archive.entries().unwrap().map(Result::unwrap);
        entries
            .map(|entry| (entry.path().unwrap().display().to_string(), bytes(entry)))
            .collect()
    }

    #[test]
    fn descriptors_lead_from_the_index_to_the_module() {
        let files = unpack(&of_filter(b"module").unwrap());
        let follow = |descriptor: &Value| {
            let wanted = descriptor["digest"].as_str().unwrap();
            let blob = &files[&format!("blobs/{}", wanted.replace(':', "/"))];
            assert_eq!(digest(blob), wanted);
            assert_eq!(descriptor["size"], blob.len());
            &blob[..]
        };
        let parse = |text| serde_json::from_slice::<Value>(text).unwrap();

        let manifest = parse(follow(&parse(&files["index.json"])["manifests"][0]));
        let [layer] = &manifest["layers"].as_array().unwrap()[..] else {
            panic!("not one layer: {manifest}");
        };
        let layer = bytes(flate2::read::GzDecoder::new(follow(layer)));
        let config = parse(follow(&manifest["config"]));
        assert_eq!(config["rootfs"]["diff_ids"], json!([digest(&layer)]));
        assert_eq!(
            unpack(&layer),
            [("plugin.wasm".into(), b"module".into())].into()
        );
    }
}
