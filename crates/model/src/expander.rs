//! What a server that picks groups, the `grpc` expander, is asked.

use std::collections::BTreeMap;

use crate::{Name, Node, Pod};

#[derive(Clone, Debug, PartialEq)]
pub struct ExpanderQuestion {
    pub options: Vec<ExpanderOption>,
    /// The next node of every group that has a template.
    pub templates: BTreeMap<Name, Node>,
}

/// What growing one group alone would do.
#[derive(Clone, Debug, PartialEq)]
pub struct ExpanderOption {
    pub group: Name,
    pub machines: u32,
    /// The pods that would get those machines, or the first of very many.
    pub pods: Vec<Pod>,
}
