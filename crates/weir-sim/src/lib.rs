//! A seeded discrete-event simulator that drives the real limiter.

pub mod outcome;
