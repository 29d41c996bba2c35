//! Envoy refuses a module that imports anything it does not provide, and says little about why.

use anyhow::{Result, ensure};
use wasmparser::{Parser, Payload};

/// Fails unless the module imports only proxy-wasm and WASI functions.
pub fn check(module: &[u8]) -> Result<()> {
    let mut foreign = Vec::new();
    for payload in Parser::new(0).parse_all(module) {
        let Payload::ImportSection(section) = payload? else {
            continue;
        };
        for import in section.into_imports() {
            let import = import?;
            let provided = import.module == "wasi_snapshot_preview1"
                || (import.module == "env" && import.name.starts_with("proxy_"));
            if !provided {
                foreign.push(format!("{}.{}", import.module, import.name));
            }
        }
    }
    ensure!(
        foreign.is_empty(),
        "the filter imports what Envoy does not provide: {}",
        foreign.join(", ")
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::check;

    fn module_importing(module: &str, name: &str) -> Vec<u8> {
        let sized = |bytes: &[u8]| [&[bytes.len() as u8], bytes].concat();
        let one_function = [
            &[1],
            &*sized(module.as_bytes()),
            &sized(name.as_bytes()),
            &[0, 0],
        ];
        [b"\0asm\x01\0\0\0\x02", &*sized(&one_function.concat())].concat()
    }

    #[test]
    fn host_functions_pass() {
        check(&module_importing("env", "proxy_log")).unwrap();
        check(&module_importing("wasi_snapshot_preview1", "random_get")).unwrap();
    }

    #[test]
    fn any_other_import_is_named() {
        for (module, name) in [("env", "now"), ("__wbindgen_placeholder__", "proxy_log")] {
            let error = check(&module_importing(module, name)).unwrap_err();
            assert!(error.to_string().ends_with(&format!("{module}.{name}")));
        }
    }
}
