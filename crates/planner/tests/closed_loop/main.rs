//! The planner in a loop with a cloud and a scheduler, on virtual time. Every plan goes through the checker.
#![cfg(test)]

mod app;
mod bad_plans;
mod buying;
mod executor;
mod generated;
mod removal;
mod world;
