//! The limits on the whole cluster: nodes, cores, memory, GPUs and CapacityQuotas.

use std::rc::Rc;

use model::Node;

use crate::{Limit, Limits, Span, quotas::QuotaLimit, reconcile::NodeState, view::View};

/// What some nodes count for against the limits.
#[derive(Clone, Debug, Default)]
pub(crate) struct Totals {
    nodes: i64,
    millicores: i64,
    memory_bytes: i64,
    /// One amount for each model in [`Limits::gpus`].
    gpus: Vec<i64>,
    /// One amount for each of `quotas`.
    quota_amounts: Vec<i64>,
    quotas: Rc<[QuotaLimit]>,
}

impl Totals {
    fn none(view: &View) -> Self {
        Self {
            gpus: vec![0; view.config.limits.gpus.len()],
            quota_amounts: vec![0; view.quotas.len()],
            quotas: view.quotas.clone(),
            ..Self::default()
        }
    }

    pub(crate) fn of(view: &View, node: &Node) -> Self {
        let mut totals = Self { nodes: 1, ..Self::none(view) };
        // A virtual kubelet's capacity is made up.
        if node.labels.get("type") == Some("virtual-kubelet") {
            return totals;
        }
        totals.millicores = node.capacity.cpu();
        totals.memory_bytes = node.capacity.memory();
        totals.quota_amounts = view.quotas.iter().map(|quota| quota.amount(node)).collect();
        for (total, (model, _)) in totals.gpus.iter_mut().zip(&view.config.limits.gpus) {
            if view.cloud.gpu_model(node) == Some(model) {
                *total = node.allocatable.gpus().max(view.devices.gpus(node));
            }
        }
        totals
    }

    /// The totals of the nodes that pass `counts`. The leftovers of deleted machines never count.
    pub(crate) fn of_nodes(view: &View, counts: impl Fn(&Node) -> bool) -> Self {
        let mut totals = Self::none(view);
        for node in &view.nodes {
            let is_leftover = node.state == NodeState::Going || (node.group.is_none() && !node.node.ready);
            if !is_leftover && counts(node.node) {
                totals.add(&Self::of(view, node.stand_in.as_ref().unwrap_or(node.node)), 1);
            }
        }
        totals
    }

    /// Adds `times` nodes that count for `each`, or takes them away if that is negative.
    pub(crate) fn add(&mut self, each: &Totals, times: i64) {
        self.nodes = plus(self.nodes, each.nodes, times);
        self.millicores = plus(self.millicores, each.millicores, times);
        self.memory_bytes = plus(self.memory_bytes, each.memory_bytes, times);
        for (total, each) in
            self.gpus.iter_mut().zip(&each.gpus).chain(self.quota_amounts.iter_mut().zip(&each.quota_amounts))
        {
            *total = plus(*total, *each, times);
        }
    }

    /// The limits that adding `times` such nodes would pass: maximums, or minimums if `times` is negative. A limit on
    /// something that the node does not have is never passed.
    pub(crate) fn passed(&self, limits: &Limits, each: &Totals, times: i64) -> Vec<Limit> {
        let passed_value = |total: i64, each: i64, span: Span, unit: i64| {
            let after = plus(total, each, times);
            if each > 0 && times > 0 && after > span.max.saturating_mul(unit) {
                Some(span.max)
            } else if each > 0 && times < 0 && after < span.min.saturating_mul(unit) {
                Some(span.min)
            } else {
                None
            }
        };
        let mut passed = Vec::new();
        let node_span = Span { min: 0, max: limits.max_nodes.map_or(i64::MAX, i64::from) };
        if let Some(value) = passed_value(self.nodes, each.nodes, node_span, 1) {
            passed.push(Limit::Nodes { value });
        }
        if let Some(value) = passed_value(self.millicores, each.millicores, limits.cores, 1000) {
            passed.push(Limit::Cores { value });
        }
        if let Some(value) = passed_value(self.memory_bytes, each.memory_bytes, limits.memory_gib, 1 << 30) {
            passed.push(Limit::MemoryGib { value });
        }
        for ((total, each), (model, span)) in self.gpus.iter().zip(&each.gpus).zip(&limits.gpus) {
            if let Some(value) = passed_value(*total, *each, *span, 1) {
                passed.push(Limit::Gpus { model: model.clone(), value });
            }
        }
        for ((total, each), quota) in self.quota_amounts.iter().zip(&each.quota_amounts).zip(&*self.quotas) {
            if times > 0 && passed_value(*total, *each, Span { min: 0, max: quota.max }, 1).is_some() {
                passed.push(quota.as_limit());
            }
        }
        passed
    }
}

impl Limit {
    /// Whether such a node counts against it.
    pub(crate) fn counts(&self, view: &View, node: &Node) -> bool {
        match self {
            Self::Nodes { .. } | Self::Cores { .. } | Self::MemoryGib { .. } => true,
            Self::Gpus { model, .. } => view.cloud.gpu_model(node) == Some(model),
            Self::Quota { .. } => view.quotas.iter().any(|quota| quota.as_limit() == *self && quota.amount(node) > 0),
        }
    }
}

fn plus(total: i64, each: i64, times: i64) -> i64 {
    total.saturating_add(each.saturating_mul(times))
}
