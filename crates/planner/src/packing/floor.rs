//! A price that no packing can beat.

use model::Resources;

use super::Simplex;

/// A kind of machine.
#[derive(Clone, Debug, Default)]
pub struct Offer {
    /// What it leaves for pods.
    pub room: Resources,
    pub price: f64,
}

/// The least price of covering the amounts with fractions of machines. A resource that no machine has is left out.
pub fn least_price<'o>(wanted: &Resources, offers: impl IntoIterator<Item = &'o Offer>) -> f64 {
    let offers: Vec<&Offer> = offers.into_iter().collect();
    let dearest = offers.iter().map(|offer| offer.price).fold(f64::MIN_POSITIVE, f64::max);
    // The solver wants numbers near 1, so each resource is counted in the machines that have the most of it.
    let mut units = Vec::new();
    let mut covers = Vec::new();
    for (resource, amount) in wanted.iter() {
        if let Some(most @ 1..) = offers.iter().map(|offer| offer.room.get(resource)).max() {
            units.push((resource, most as f64));
            covers.push(amount as f64 / most as f64);
        }
    }
    let mut simplex = Simplex::new(&covers, &[]);
    for offer in &offers {
        let entries = units.iter().map(|(resource, unit)| offer.room.get(resource) as f64 / unit).enumerate();
        simplex.add(offer.price / dearest, entries.collect());
    }
    simplex.solve();
    simplex.amounts().into_iter().map(|(index, amount)| offers[index].price * amount).sum::<f64>() + 0.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_floor_mixes_machines_and_passes_over_what_none_has() {
        let amounts = |cpu: i64, memory: i64| Resources::from_iter([("cpu", cpu), ("memory", memory)]);
        let offers = [Offer { room: amounts(4, 1), price: 2.0 }, Offer { room: amounts(1, 4), price: 3.0 }];
        let mut wanted = amounts(9, 6);
        wanted.set("example.com/absent", 1);
        // Two of the first and one of the second hold exactly that.
        assert!((least_price(&wanted, &offers) - 7.0).abs() < 1e-4);
        assert!((least_price(&amounts(2, 0), &offers) - 1.0).abs() < 1e-4);
        assert_eq!(least_price(&Resources::default(), &offers), 0.0);
    }
}
