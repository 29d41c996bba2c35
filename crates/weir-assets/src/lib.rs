//! The built filter, native module and playground, so that the `weir` binary needs no file beside it.
//!
//! A release build always has the filter and the page. A debug build has what `cargo xtask build` last left, which may be nothing.

/// The proxy-wasm module. Empty if this build has none.
pub static FILTER: &[u8] = include!(concat!(env!("OUT_DIR"), "/filter.rs"));

/// The dynamic module. Empty if this build has none, as on any system but Linux.
pub static MODULE: &[u8] = include!(concat!(env!("OUT_DIR"), "/module.rs"));

static PAGE: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/page.rs"));

/// A file of the playground, by a path such as `index.html` or `assets/index.js`.
pub fn page_file(path: &str) -> Option<&'static [u8]> {
    let (_, content) = PAGE.iter().find(|(name, _)| *name == path)?;
    Some(content)
}
