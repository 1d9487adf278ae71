//! The contract between the autoscaler and a cloud.
//!
//! A provider reports plain values ([`Cloud`]) and carries out three kinds of write. It decides nothing, and never
//! repeats a write whose outcome it does not know. The controller sends one write at a time for each group; writes
//! to different groups, and a refresh, may overlap.

mod deadlines;
mod error;
mod histogram;
mod settings;
pub mod support;

use std::{sync::Arc, time::Duration};

pub use async_trait::async_trait;
pub use deadlines::with_deadlines;
pub use error::{Error, ErrorKind, Result};
pub use histogram::Histogram;
use model::{Cloud, Name, Node};
pub use settings::{ConfigError, Settings, read_config, read_text};

/// A server that picks the groups to grow.
#[async_trait]
pub trait ExternalExpander: Send + Sync {
    /// The groups that it prefers. None means that nothing is to be bought. The call has a deadline of its own.
    async fn best_options(&self, question: &model::ExpanderQuestion) -> Result<Vec<Name>>;
}

#[async_trait]
pub trait Provider: Send + Sync {
    /// Reads every group, and changes nothing. `nodes` are all the cluster's Nodes, for providers that must match
    /// them to instances themselves.
    ///
    /// A group that cannot be read whole comes back with its `error` set: a partial list must never pass for a whole
    /// one. The call itself fails only when not even the set of groups is known.
    async fn refresh(&self, nodes: &[Arc<Node>]) -> Result<Cloud>;

    /// Raises the group's target by `count`. Returns once the cloud has accepted that, not when machines run.
    async fn increase(&self, group: &str, count: u32) -> Result<()>;

    /// Deletes exactly these machines, and lowers the target to match. If that cannot be guaranteed it deletes none.
    /// After any error the controller finds out from later reads which of them went.
    async fn remove(&self, group: &str, victims: &[Victim]) -> Result<()>;

    /// Lowers the target by `count` machines that are on order and not listed. Refuses if that could delete one.
    async fn cancel(&self, group: &str, count: u32) -> Result<()>;

    /// Finishes or cleans up the provider's own half-done work. Only an acting leader calls it, after each refresh.
    async fn tend(&self, _nodes: &[Arc<Node>]) -> Result<()> {
        Ok(())
    }

    /// What [`Self::tend`] does, which decides what pause holds it back.
    fn tending(&self) -> Tending {
        Tending::Tidies
    }

    /// The longest that any one of these calls may take.
    fn deadline(&self) -> Duration {
        Duration::from_secs(60)
    }

    /// The provider's own counters, for `/metrics`.
    fn counters(&self) -> Vec<Counter> {
        Vec::new()
    }

    /// The provider's own histograms, for `/metrics`.
    fn histograms(&self) -> Vec<Histogram> {
        Vec::new()
    }

    /// What could be set up better in the cloud, such as a missing permission. `doctor` asks after a refresh.
    async fn advice(&self) -> Vec<Advice> {
        Vec::new()
    }
}

/// A machine to delete.
#[derive(Clone, Debug, PartialEq)]
pub struct Victim {
    /// The instance's id as the provider listed it. For a claimed node, that Node's `spec.providerID`.
    pub instance: Name,
    /// `None` for a machine that never joined.
    pub node: Option<Arc<Node>>,
    /// Its creation failed, as opposed to timing out.
    pub failed: bool,
}

/// Two sentences for `doctor`.
#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    pub problem: String,
    pub fix: String,
}

/// One series of a counter. The name lacks the `cluster_autoscaler_` prefix.
#[derive(Clone, Debug, PartialEq)]
pub struct Counter {
    pub name: &'static str,
    pub help: &'static str,
    pub labels: Vec<(&'static str, String)>,
    pub value: u64,
}

/// What a provider's [`Provider::tend`] may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tending {
    /// It only starts machines that are paid for already, as other clouds do by themselves. No pause holds it back.
    StartsMachines,
    /// It finishes requests that were accepted, or cleans up after them. A pause of everything holds it back.
    Tidies,
    /// It asks the cloud anew to delete a machine. Any pause holds it back.
    Deletes,
}
