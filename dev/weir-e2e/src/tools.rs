//! Where `cargo xtask` leaves the programs and the filter.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

pub fn checkout() -> &'static Path {
    let this_crate = Path::new(env!("CARGO_MANIFEST_DIR"));
    this_crate.ancestors().nth(2).expect("a workspace")
}

pub fn envoy() -> PathBuf {
    find("WEIR_ENVOY", ".tools/bin/envoy", "setup")
}

pub fn filter() -> PathBuf {
    find(
        "WEIR_FILTER",
        "target/dist/weir_filter.wasm",
        "build filter",
    )
}

/// Whether Weir runs as the native module, which `WEIR_HOST=native` asks for.
pub fn is_native() -> bool {
    match std::env::var("WEIR_HOST").as_deref() {
        Ok("native") => true,
        Ok("wasm") | Err(_) => false,
        Ok(other) => panic!("WEIR_HOST is `{other}`; write `wasm` or `native`"),
    }
}

/// What `weir run` and `weir export` then need.
pub fn host_flag() -> Option<&'static str> {
    is_native().then_some("--native")
}

/// The directory of `libweir.so`.
pub fn module_dir() -> String {
    let module = find("WEIR_MODULE", "target/dist/libweir.so", "build module");
    module.with_file_name("").display().to_string()
}

/// A build of it that panics on the header `x-weir-test-panic`.
pub fn debug_module() -> PathBuf {
    find(
        "WEIR_DEBUG_MODULE",
        "target/debug/libweir_native.so",
        "test module",
    )
}

pub fn weir() -> PathBuf {
    find("WEIR_BIN", "target/dist/weir", "build cli")
}

pub fn valkey() -> PathBuf {
    find("WEIR_VALKEY", ".tools/bin/valkey-server", "setup")
}

/// The OCI image of `weir`.
pub fn image() -> PathBuf {
    let name = format!(
        "target/dist/weir-{}-{}.oci.tar",
        env!("CARGO_PKG_VERSION"),
        std::env::consts::ARCH
    );
    find("WEIR_IMAGE", &name, "dist")
}

/// `nginx`, `caddy`, `traefik` or `haproxy`.
pub fn web_server(name: &str) -> PathBuf {
    let variable = format!("WEIR_{}", name.to_uppercase());
    find(&variable, &format!(".tools/bin/{name}"), "setup")
}

/// A Python with urllib3, the OpenAI SDK and gRPC.
pub fn python() -> PathBuf {
    find("WEIR_PYTHON", ".tools/venv/bin/python", "setup")
}

fn find(variable: &str, default: &str, task: &str) -> PathBuf {
    let path = std::env::var_os(variable).map_or_else(|| checkout().join(default), PathBuf::from);
    let name = path.display();
    assert!(path.exists(), "{name} is missing: run `cargo xtask {task}`");
    path
}

/// For a program that cannot be given port 0. Another process may take the port first.
pub fn free_port() -> u16 {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
    listener.local_addr().expect("a bound socket").port()
}
