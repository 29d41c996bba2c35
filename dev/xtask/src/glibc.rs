//! The native module must load in each of Envoy's own images.

use anyhow::{Context, Result, ensure};
use elf::ElfBytes;
use elf::abi::DT_NEEDED;
use elf::endian::AnyEndian;

/// That of Ubuntu 22.04. The distroless image has 2.36, and no library but glibc's.
const OLDEST: [u32; 2] = [2, 35];
const LIBRARIES: [&str; 3] = ["libc.so.", "libm.so.", "ld-linux-"];

pub fn check(module: &[u8]) -> Result<()> {
    let file = ElfBytes::<AnyEndian>::minimal_parse(module)?;
    let (symbols, names) = file.dynamic_symbol_table()?.context("no dynamic symbols")?;
    let versions = file.symbol_version_table()?.context("no symbol versions")?;
    let mut lacking = Vec::new();
    for entry in file.dynamic()?.into_iter().flatten() {
        if entry.d_tag == DT_NEEDED {
            let library = names.get(entry.d_val() as usize)?;
            if !LIBRARIES.iter().any(|start| library.starts_with(start)) {
                lacking.push(library.to_owned());
            }
        }
    }
    for (index, symbol) in symbols.iter().enumerate() {
        if let Some(needed) = versions.get_requirement(index)?
            && !is_old_enough(needed.name)
        {
            let name = names.get(symbol.st_name as usize)?;
            lacking.push(format!("{name}@{}", needed.name));
        }
    }
    let [major, minor] = OLDEST;
    ensure!(
        lacking.is_empty(),
        "the module needs what Envoy's images lack: {}. Build it with glibc {major}.{minor}, or set \
         WEIR_ANY_GLIBC to use it on this machine only",
        lacking.join(", ")
    );
    Ok(())
}

fn is_old_enough(version: &str) -> bool {
    let numbers = version.strip_prefix("GLIBC_").unwrap_or(version).split('.');
    let numbers: Result<Vec<u32>, _> = numbers.take(2).map(str::parse).collect();
    numbers.is_ok_and(|numbers| numbers[..] <= OLDEST[..])
}

#[cfg(test)]
mod tests {
    use super::is_old_enough;

    #[test]
    fn versions_compare_as_numbers() {
        for (version, is_old) in [
            ("GLIBC_2.2.5", true),
            ("GLIBC_2.4", true),
            ("GLIBC_2.35", true),
            ("GLIBC_2.36", false),
            ("GLIBC_PRIVATE", false),
            ("GCC_3.0", false),
        ] {
            assert_eq!(is_old_enough(version), is_old, "{version}");
        }
    }

    /// Rust's programs link libgcc_s unless told otherwise.
    #[test]
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    fn a_library_that_the_images_lack_is_named() {
        let program = std::fs::read("/proc/self/exe").unwrap();
        let error = super::check(&program).unwrap_err().to_string();
        assert!(error.contains("libgcc_s.so.1"), "{error}");
    }
}
