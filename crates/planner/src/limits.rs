//! The limits on the whole cluster: nodes, cores, memory and GPUs.

use model::Node;

use crate::{
    Limit, Span,
    view::{NodeState, NodeView, View},
};

/// An amount for each limit: nodes, millicores, bytes, then each GPU model.
#[derive(Clone, Debug, Default)]
pub(crate) struct Totals(Vec<i64>);

impl Totals {
    pub(crate) fn of(view: &View, node: &Node) -> Self {
        let mut totals = Self(vec![0; 3 + view.config.limits.gpus.len()]);
        totals.count(view, node);
        totals
    }

    /// Of the nodes that pass `counts`, without those of deleted machines.
    pub(crate) fn of_nodes(view: &View, counts: impl Fn(&Node) -> bool) -> Self {
        let mut totals = Self(vec![0; 3 + view.config.limits.gpus.len()]);
        let is_leftover =
            |node: &NodeView| node.state == NodeState::Going || (node.group.is_none() && !node.node.ready);
        for node in view.nodes.iter().filter(|node| !is_leftover(node) && counts(node.node)) {
            totals.count(view, node.stand_in.as_ref().unwrap_or(node.node));
        }
        totals
    }

    fn count(&mut self, view: &View, node: &Node) {
        self.0[0] += 1;
        if node.labels.get("type") != Some("virtual-kubelet") {
            let gpus = |model: &str| if view.gpu_model(node) == Some(model) { node.allocatable.gpus() } else { 0 };
            let gpus = view.config.limits.gpus.iter().map(|(model, _)| gpus(model));
            let amounts = [node.capacity.cpu(), node.capacity.memory()].into_iter().chain(gpus);
            self.0[1..].iter_mut().zip(amounts).for_each(|(total, amount)| *total = total.saturating_add(amount));
        }
    }

    pub(crate) fn add(&mut self, each: &Totals, times: i64) {
        self.0
            .iter_mut()
            .zip(&each.0)
            .for_each(|(total, each)| *total = total.saturating_add(each.saturating_mul(times)));
    }

    /// The limits that `times` more such nodes would pass. For fewer nodes those are the minimums.
    pub(crate) fn passed<'s>(
        &'s self,
        view: &'s View,
        each: &'s Totals,
        times: i64,
    ) -> impl Iterator<Item = Limit> + 's {
        let limits = &view.config.limits;
        (0..self.0.len()).filter(|at| each.0[*at] > 0).filter_map(move |at| {
            let (span, unit) = match at {
                0 => (Span { min: 0, max: limits.max_nodes.map_or(i64::MAX, i64::from) }, 1),
                1 => (limits.cores, 1000),
                2 => (limits.memory_gib, 1 << 30),
                _ => (limits.gpus[at - 3].1, 1),
            };
            let after = self.0[at].saturating_add(each.0[at].saturating_mul(times));
            let value = if times > 0 { span.max } else { span.min };
            let passes =
                if times > 0 { after > value.saturating_mul(unit) } else { after < value.saturating_mul(unit) };
            passes.then(|| match at {
                0 => Limit::Nodes { value },
                1 => Limit::Cores { value },
                2 => Limit::MemoryGib { value },
                _ => Limit::Gpus { model: limits.gpus[at - 3].0.clone(), value },
            })
        })
    }
}
