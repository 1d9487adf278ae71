//! Renders a plan for people and programs.

mod happening;

pub use happening::{Happening, RemovalFailure};
