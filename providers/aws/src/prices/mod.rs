//! What a group's machine costs: from AWS where the role allows, and else estimated.

pub mod estimate;
mod listed;

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use listed::SpotPrices;
use provider::{ErrorKind, Result, support::Warnings};
use scaling_group::{Record, Status};

use crate::{
    api::{Client, Service, is_forbidden},
    catalog::{Blueprint, InstanceType, Lookups},
};

/// Short, since a private cluster may have no route to the price list, and an estimate will do.
const PATIENCE: Duration = Duration::from_secs(3);
const ON_DEMAND_LIFETIME: Duration = Duration::from_secs(12 * 3600);
const SPOT_LIFETIME: Duration = Duration::from_secs(3600);
/// Of the hundreds of types that attributes may admit, AWS favours the cheap ones. This many are priced.
const PRICED_CANDIDATES: usize = 5;
/// Roughly. It keeps estimates comparable with the prices of the Chinese regions, which are in yuan.
const YUAN_PER_DOLLAR: f64 = 7.0;

#[derive(Clone, Copy)]
pub struct Price {
    pub per_hour: f64,
    pub is_estimate: bool,
}

pub struct Prices {
    client: Arc<Client>,
    on_demand: Lookups<Option<f64>>,
    spot: Lookups<SpotPrices>,
    warnings: Warnings,
}

impl Prices {
    pub fn new(client: Arc<Client>) -> Self {
        Self { client, on_demand: Lookups::new(PATIENCE), spot: Lookups::new(PATIENCE), warnings: Warnings::default() }
    }

    /// The average for one of the group's machines. `None` if its types are not known.
    pub async fn of_group(&self, status: &Status, blueprint: &Blueprint) -> Option<Price> {
        let distribution = status.record.child("MixedInstancesPolicy").child("InstancesDistribution");
        let mut types: Vec<&InstanceType> = blueprint.types.iter().collect();
        if blueprint.by_attributes {
            types.sort_by(|a, b| estimate::on_demand(a).total_cmp(&estimate::on_demand(b)));
            types.truncate(PRICED_CANDIDATES);
        }
        let spot_share = spot_share(&distribution, status.max, blueprint);
        let mut price = Price { per_hour: 0.0, is_estimate: false };
        let mut add = |part: Price, share: f64| {
            price.per_hour += part.per_hour * share;
            price.is_estimate |= part.is_estimate;
        };

        if spot_share < 1.0 {
            // AWS takes the first type, unless it is told to take the cheapest.
            let takes_cheapest =
                blueprint.by_attributes || distribution.is("OnDemandAllocationStrategy", "lowest-price");
            let candidates = types.iter().take(if takes_cheapest { usize::MAX } else { 1 });
            let prices = join_all(candidates.map(|machine| self.on_demand(machine))).await;
            add(prices.into_iter().min_by(|a, b| a.per_hour.total_cmp(&b.per_hour))?, 1.0 - spot_share);
        }
        if spot_share > 0.0 {
            let zones = status.record.texts("AvailabilityZones");
            for part in join_all(types.iter().map(|machine| self.spot(machine, &zones))).await {
                add(part, spot_share / types.len() as f64);
            }
        }
        (price.per_hour > 0.0).then_some(price)
    }

    async fn on_demand(&self, machine: &InstanceType) -> Price {
        if self.client.wire.reaches(Service::Pricing) {
            let client = self.client.clone();
            let name = machine.name.clone();
            let fetch = || async move { listed::on_demand(&client, &name).await };
            let answer = self.on_demand.get(&machine.name, ON_DEMAND_LIFETIME, fetch).await;
            if let Some(per_hour) = self.or_warn("on-demand prices", answer).flatten() {
                return Price { per_hour, is_estimate: false };
            }
        }
        let rate = if self.client.region.starts_with("cn-") { YUAN_PER_DOLLAR } else { 1.0 };
        Price { per_hour: estimate::on_demand(machine) * rate, is_estimate: true }
    }

    /// The mean over those of the zones that offer the type.
    async fn spot(&self, machine: &InstanceType, zones: &[String]) -> Price {
        let client = self.client.clone();
        let name = machine.name.clone();
        let answer = self.spot.get(&machine.name, SPOT_LIFETIME, || async move { listed::spot(&client, &name).await });
        let by_zone = self.or_warn("spot prices", answer.await).unwrap_or_default();
        let prices: Vec<f64> = zones.iter().filter_map(|zone| by_zone.get(zone).copied()).collect();
        if prices.is_empty() {
            return Price {
                per_hour: self.on_demand(machine).await.per_hour * estimate::SPOT_SHARE,
                is_estimate: true,
            };
        }
        Price { per_hour: prices.iter().sum::<f64>() / prices.len() as f64, is_estimate: false }
    }

    fn or_warn<T>(&self, subject: &str, answer: Result<T>) -> Option<T> {
        if let Err(error) = &answer
            && error.kind != ErrorKind::Throttled
            && !is_forbidden(error)
        {
            self.warnings.warn(subject, "cannot read them, so they are estimated", error);
        }
        answer.ok()
    }
}

/// The share of spot machines in the group when it is full. A price that changed with the group's size would have
/// consolidation go back and forth.
fn spot_share(distribution: &Record, max: u32, blueprint: &Blueprint) -> f64 {
    if blueprint.launch.is_spot || blueprint.node_group.is("capacityType", "SPOT") {
        return 1.0;
    }
    let size = f64::from(max.max(1));
    let above_base = (size - distribution.number("OnDemandBaseCapacity").unwrap_or(0.0)).clamp(0.0, size);
    let on_demand_percent = distribution.number("OnDemandPercentageAboveBaseCapacity").unwrap_or(100.0);
    above_base / size * (1.0 - on_demand_percent / 100.0).clamp(0.0, 1.0)
}
