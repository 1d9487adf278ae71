//! Scenarios in the sandbox. In every one, the judge checks each plan and each write.
#![cfg(test)]

mod apps;
mod bad_plans;
mod bill;
mod buying;
mod contract;
mod control_plane;
mod drains;
mod generated;
mod judge;
mod mess;
mod mishaps;
mod pauses;
mod peak;
mod removal;
mod retirement;
mod run;
mod seeds;
mod storm;
mod successors;
mod timeline;
