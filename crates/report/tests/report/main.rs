//! Renders plans that are written out here, so that the words are tested apart from the planner.

mod browser;
mod events;
mod history;
mod metrics;
mod plans;
mod sample;
mod status;
