//! Removals on virtual time, in a cluster of two nodes.

mod pauses;
mod scene;
mod slow_pods;
mod steps;
mod stored;
