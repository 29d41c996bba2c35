pub mod adaptive;
pub mod core;
pub mod crowd;
pub mod memory;
pub mod scanner;
pub mod speed;
