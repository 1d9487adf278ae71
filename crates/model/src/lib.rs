//! Slim Kubernetes and cloud types, and their decoding.
//!
//! An object is reduced to the fields that decisions read as soon as it arrives ([`decode`]), and equal parts are
//! shared through an [`Interner`]. A [`Snapshot`] joins the [`Cluster`] to the [`Cloud`] and is cheap to clone.
//! Nothing here does I/O or reads a clock.

mod capacity;
mod cloud;
mod cluster;
pub mod decode;
mod devices;
pub mod document;
pub mod duration;
mod event;
mod expander;
mod group_spec;
mod headroom;
mod index;
mod intern;
mod kind;
mod labels;
mod name;
mod node;
mod node_features;
mod pause;
mod pod;
mod published;
mod quantity;
mod resource_claims;
mod resources;
mod schedule;
mod schedulers;
mod storage;
mod taint;
mod time;
pub mod well_known;
mod workload;

pub use capacity::*;
pub use cloud::*;
pub use cluster::*;
pub use devices::*;
pub use event::*;
pub use expander::*;
pub use group_spec::*;
pub use headroom::*;
pub use index::{LabelIndex, SelectorIndex};
pub use intern::*;
pub use kind::*;
pub use labels::*;
pub use name::*;
pub use node::*;
pub use node_features::*;
pub use pause::{Pause, PauseScope};
pub use pod::*;
pub use published::*;
pub use quantity::*;
pub use resource_claims::*;
pub use resources::*;
pub use schedule::*;
pub use schedulers::*;
pub use storage::*;
pub use taint::*;
pub use time::*;
pub use workload::*;

/// Everything that a decision observes.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub cluster: Cluster,
    pub cloud: Cloud,
}
