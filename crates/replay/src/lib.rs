//! Records a cluster's workloads, and plays them to the real controller in the sandbox.
//!
//! A [`Recording`] holds what was asked of the cluster, apart from what its autoscaler made of that: the nodes only as
//! they were at the start, and each workload as one pod and a count. A [`Recorder`] makes its frames from samples of a
//! live cluster, and [`play`] turns them into a bill, waits, evictions and outages.

pub mod example;
mod format;
mod player;
mod reading;
mod recorder;

pub use format::{Frame, Header, Recording};
pub use player::{Setup, caveats, check_groups, play};
pub use reading::{MAX_BYTES, MAX_DURATION};
pub use recorder::Recorder;
