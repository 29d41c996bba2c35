//! What a release holds and exports, tried on the real things. `cargo xtask verify` installs those,
//! and runs these tests.

mod image;
mod kubernetes;
mod prometheus;
mod systemd;
