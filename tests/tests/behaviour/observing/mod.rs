//! What operators see. The exported metrics have a program of their own, `metrics.rs`.

mod audit;
mod inspecting;
mod stats;
mod traces;
