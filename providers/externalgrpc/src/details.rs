//! What changes seldom, and a server need not offer: a group's template, price and options.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use model::{GroupOptions, Node, Quantity, Resources, Taint, Template, Time, well_known::HOSTNAME};
use prost::Message;
use provider::{Error, Result};
use tokio::time::Instant;

use crate::{
    ExternalGrpc,
    wire::{self, GroupId, NodeRef, call},
};

const TEMPLATES_LAST: Duration = Duration::from_secs(15);
/// Also for prices.
const OPTIONS_LAST: Duration = Duration::from_mins(1);
/// For the GPU label, and the word that a call is not offered.
pub const ANSWERS_LAST: Duration = Duration::from_mins(5);
const RETRY_AFTER: Duration = Duration::from_secs(30);

/// The latest answer to a call. A failure leaves the answer before it.
#[derive(Clone)]
pub struct Remembered<T> {
    /// `None` also where the server has declined.
    pub value: Option<T>,
    answered: bool,
    due: Option<Instant>,
}

impl<T> Default for Remembered<T> {
    fn default() -> Self {
        Self { value: None, answered: false, due: None }
    }
}

impl<T> Remembered<T> {
    /// Awaits `ask` only if the answer is due. Until there has been one, it is due every time.
    pub async fn renew(&mut self, lasts: Duration, ask: impl Future<Output = Result<Option<T>>>) -> Option<Result<()>> {
        if self.due.is_some_and(|due| Instant::now() < due) {
            return None;
        }
        let outcome = ask.await.map(|value| (self.value, self.answered) = (value, true));
        self.due = match outcome {
            Ok(()) => Some(Instant::now() + if self.value.is_some() { lasts } else { ANSWERS_LAST }),
            Err(_) => self.answered.then(|| Instant::now() + RETRY_AFTER),
        };
        Some(outcome)
    }

    /// After a failure, waits even for a first answer.
    pub fn postpone(&mut self) {
        self.due.get_or_insert_with(|| Instant::now() + RETRY_AFTER);
    }
}

#[derive(Clone, Default)]
pub struct Details {
    /// With the template's node as it is sent for a price.
    template: Remembered<(Option<Template>, NodeRef)>,
    price: Remembered<f64>,
    options: Remembered<GroupOptions>,
}

impl Details {
    pub fn template(&self) -> Option<&Template> {
        self.template.value.as_ref()?.0.as_ref()
    }

    pub fn price(&self) -> Option<f64> {
        self.price.value
    }

    /// `None` while the server has neither given nor declined them.
    pub fn options(&self) -> Option<GroupOptions> {
        self.options.answered.then(|| self.options.value.clone().unwrap_or_default())
    }
}

impl ExternalGrpc {
    /// An empty group's template is all that is known of its nodes, so it is read every time.
    pub(crate) async fn renew_details(&self, group: &str, details: &mut Details, empty: bool, sample: Option<&Node>) {
        let report = |what: &str, outcome: Option<Result<()>>| {
            if let Some(outcome) = outcome {
                let message = outcome.err().map(|error| format!("cannot read the {what} of group {group}: {error}"));
                self.warnings.on_change(&format!("{what} {group}"), message);
            }
        };
        let before = details.template().cloned();
        if empty && details.template.value.is_some() {
            details.template.due = None;
        }
        report("template", details.template.renew(TEMPLATES_LAST, self.read_template(group)).await);
        if !empty {
            details.template.postpone();
        }
        if details.template() != before.as_ref() && details.price.value.is_some() {
            details.price.due = None;
        }

        let of_template = details.template.value.iter().filter(|(template, _)| template.is_some());
        let priced: Vec<_> = of_template.map(|(_, node)| node.clone()).chain(sample.map(NodeRef::from)).collect();
        if !priced.is_empty() {
            report("price", details.price.renew(OPTIONS_LAST, self.read_price(priced)).await);
            details.price.postpone();
        }
        report("options", details.options.renew(OPTIONS_LAST, self.read_options(group)).await);
    }

    async fn read_template(&self, group: &str) -> Result<Option<(Option<Template>, NodeRef)>> {
        let reply: Option<wire::Template> = self.client.call_optional(call::TEMPLATE, GroupId::from(group)).await?;
        let decode = |reply: wire::Template| match if reply.node.is_empty() { reply.old_node } else { reply.node } {
            bytes if bytes.is_empty() => Ok(Default::default()),
            bytes => decode_template(&bytes).map(|(template, node)| (Some(template), node)).map_err(Error::other),
        };
        reply.map(decode).transpose()
    }

    /// For the next hour, of the first of these nodes that the server can put a price on.
    async fn read_price(&self, nodes: Vec<NodeRef>) -> Result<Option<f64>> {
        let now = Time::from(SystemTime::now()).seconds();
        let [start, end] = [now, now + 3600].map(|seconds| Some(wire::Seconds { seconds, nanos: 0 }));
        let hour = wire::PriceRequest { node: None, old_start: start.clone(), old_end: end.clone(), start, end };
        let mut outcome = Ok(None);
        for node in nodes {
            let request = wire::PriceRequest { node: Some(node), ..hour.clone() };
            match self.client.call_optional(call::PRICE, request).await {
                Ok(Some(wire::Price { price })) if price.is_finite() && price > 0.0 => return Ok(Some(price)),
                Ok(None) => return Ok(None),
                other => outcome = other.map(|_| None),
            }
        }
        outcome
    }

    async fn read_options(&self, group: &str) -> Result<Option<GroupOptions>> {
        let request = wire::OptionsRequest { id: group.to_owned(), defaults: Some(self.defaults.request()) };
        let reply: Option<wire::OptionsReply> = self.client.call_optional(call::OPTIONS, request).await?;
        Ok(reply.map(|reply| {
            let (options, ignored) = self.defaults.overrides(&reply.options.unwrap_or_default());
            let fields = ignored.join(", ");
            let warning = format!("group {group} has a zero or invalid {fields}: the flag's value is used instead");
            self.warnings.on_change(&format!("ignored options {group}"), (!ignored.is_empty()).then_some(warning));
            options
        }))
    }
}

fn decode_template(bytes: &[u8]) -> std::result::Result<(Template, NodeRef), String> {
    let node = wire::Node::decode(bytes).map_err(|error| error.to_string())?;
    let wire::Metadata { name, labels, annotations } = node.metadata.unwrap_or_default();
    let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
    let taint = |taint: &wire::Taint| match taint.effect.parse() {
        Ok(effect) => Ok(Taint::new(&*taint.key, &*taint.value, effect)),
        Err(cause) => Err(format!("taint {}: {cause}", taint.key)),
    };
    let template = Template {
        // The hostname is often made up afresh for each reply.
        labels: labels.iter().filter(|(key, _)| *key != HOSTNAME).map(|(key, value)| (&**key, &**value)).collect(),
        taints: spec.taints.iter().map(taint).collect::<std::result::Result<_, _>>()?,
        capacity: resources(&status.capacity).map_err(|cause| format!("capacity.{cause}"))?,
        allocatable: resources(&status.allocatable).map_err(|cause| format!("allocatable.{cause}"))?,
        unschedulable: spec.unschedulable,
        ..Template::default()
    };
    Ok((template, NodeRef { provider_id: spec.provider_id, name, labels, annotations }))
}

fn resources(quantities: &BTreeMap<String, wire::Quantity>) -> std::result::Result<Resources, String> {
    let given = quantities.iter().filter(|(_, quantity)| !quantity.text.is_empty());
    given
        .map(|(name, quantity)| match quantity.text.parse::<Quantity>() {
            Ok(quantity) => Ok((&**name, quantity)),
            Err(cause) => Err(format!("{name}: {cause}")),
        })
        .collect()
}
