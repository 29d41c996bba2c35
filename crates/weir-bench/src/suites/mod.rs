pub mod adaptive;
pub mod core;
pub mod crowd;
pub mod memory;
pub mod pacing;
pub mod scanner;
pub mod speed;
