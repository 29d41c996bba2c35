//! The SDK exports every callback, and Envoy enters the VM for each one that is exported.

use anyhow::Result;
use wasm_encoder::{ExportSection, Module, RawSection};
use wasmparser::{Parser, Payload};

/// Called for every request, though the filter leaves them empty.
const IDLE_CALLBACKS: [&str; 2] = ["proxy_on_log", "proxy_on_done"];

pub fn without_idle_callbacks(module: &[u8]) -> Result<Vec<u8>> {
    let mut trimmed = Module::new();
    for payload in Parser::new(0).parse_all(module) {
        let payload = payload?;
        if let Payload::ExportSection(exports) = payload {
            let mut kept = ExportSection::new();
            for export in exports {
                let export = export?;
                if !IDLE_CALLBACKS.contains(&export.name) {
                    kept.export(export.name, export.kind.into(), export.index);
                }
            }
            trimmed.section(&kept);
        } else if let Some((id, range)) = payload.as_section() {
            let data = &module[range];
            trimmed.section(&RawSection { id, data });
        }
    }
    Ok(trimmed.finish())
}

#[cfg(test)]
mod tests {
    use wasm_encoder::{CustomSection, ExportKind, ExportSection, Module};

    fn module_exporting(functions: &[(&str, u32)]) -> Vec<u8> {
        let mut exports = ExportSection::new();
        for &(name, index) in functions {
            exports.export(name, ExportKind::Func, index);
        }
        let (name, data) = ("note".into(), b"kept".into());
        let mut module = Module::new();
        module.section(&exports);
        module.section(&CustomSection { name, data });
        module.finish()
    }

    #[test]
    fn only_idle_callbacks_go() {
        let whole = module_exporting(&[("proxy_on_log", 0), ("proxy_on_delete", 1)]);
        assert_eq!(
            super::without_idle_callbacks(&whole).unwrap(),
            module_exporting(&[("proxy_on_delete", 1)])
        );
    }
}
