//! The parsers on random and damaged input.

use std::{sync::LazyLock, time::Duration};

use manifests::Inventory;
use model::{
    Interner, Kind, Quantity, Resources,
    decode::{decode, reduce},
    duration, format_amount,
};
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::apply;

const SCENARIOS: [&str; 3] = [
    include_str!("../../../../examples/scenarios/shop.yaml"),
    include_str!("../../../../examples/scenarios/zones.yaml"),
    include_str!("../../../../examples/scenarios/consolidation.yaml"),
];

/// The scenarios' documents, and the objects that they come to.
static OBJECTS: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let mut inventory = Inventory::keeping_objects();
    let mut objects = Vec::new();
    for scenario in SCENARIOS {
        objects.extend(serde_saphyr::from_multiple::<Value>(scenario).unwrap());
        apply(&mut inventory, scenario).unwrap();
    }
    let capture = serde_json::to_value(inventory.capture()).unwrap();
    objects.extend(capture["objects"].as_object().unwrap().values().flat_map(|list| list.as_array().unwrap().clone()));
    objects
});

fn pointers(value: &Value, at: String, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| pointers(field, format!("{at}/{}", key.replace('/', "~1")), found));
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(n, item)| pointers(item, format!("{at}/{n}"), found))
        }
        _ => {}
    }
    found.push(at);
}

/// A real object with up to three of its parts replaced.
fn damaged_object() -> impl Strategy<Value = Value> {
    let odd = json!([null, true, -1, 0, 2, 1.5, 1e300, u64::MAX, "", "x", "1e999", "200%", [], [null], [[]], {}, {"name": 1}]);
    let edits = prop::collection::vec((any::<Index>(), prop::sample::select(odd.as_array().unwrap().clone())), 1..4);
    (any::<Index>(), edits).prop_map(|(which, edits)| {
        let mut object = which.get(&OBJECTS).clone();
        for (place, value) in edits {
            let mut places = Vec::new();
            pointers(&object, String::new(), &mut places);
            *object.pointer_mut(place.get::<String>(&places)).unwrap() = value;
        }
        object
    })
}

/// A scenario with a piece of its text replaced.
fn damaged_text() -> impl Strategy<Value = String> {
    (prop::sample::select(&SCENARIOS[..]), any::<Index>(), 0..40usize, "[-:#&*!|>%'\"{}\\[\\], \t\r\n\u{e9}a]{0,4}")
        .prop_map(|(text, at, length, insert)| {
            let start = at.index(text.len());
            format!("{}{insert}{}", &text[..start], &text[text.len().min(start + length)..])
        })
}

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(cases) }
}

fn is_read_or_refused_by_name(text: &str) -> Result<(), TestCaseError> {
    let refusal = apply(&mut Inventory::default(), text).err();
    prop_assert!(
        refusal.as_ref().is_none_or(|message| message.starts_with("file: ") && !message.contains('\n')),
        "{refusal:?}"
    );
    Ok(())
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn damaged_text_is_read_or_refused(text in damaged_text()) {
        is_read_or_refused_by_name(&text)?;
    }
}

proptest! {
    #![proptest_config(config(1000))]

    #[test]
    fn a_damaged_manifest_is_read_or_refused(object in damaged_object()) {
        is_read_or_refused_by_name(&object.to_string())?;
    }

    #[test]
    fn an_object_has_a_flaw_or_decodes_like_its_reduced_form(object in damaged_object()) {
        let own = Kind::ALL.iter().find(|kind| object["kind"] == kind.name());
        let (kind, json, interner) = (*own.unwrap_or(&Kind::Pod), object.to_string(), &mut Interner::default());
        let whole = decode(kind, &json, interner);
        match reduce(kind, &json) {
            Ok(reduced) => prop_assert_eq!(format!("{whole:?}"), format!("{:?}", decode(kind, &reduced.to_string(), interner))),
            Err(cause) => prop_assert_eq!(whole.flaw, Some(cause)),
        }
    }

    #[test]
    fn a_quantity_is_refused_or_written_back_exactly(text in "[-+ ]?[0-9.]{0,42}([numkMGTPE]|[KMGTPE]i|[eE][-+]?[0-9]{1,11}|\\PC)?") {
        if let Ok(quantity) = text.parse::<Quantity>() {
            prop_assert!((0..=quantity.millis()).contains(&quantity.units()));
            prop_assert_eq!(serde_json::from_value::<Quantity>(json!(quantity)).unwrap(), quantity);
        }
    }

    #[test]
    fn an_amount_reads_back(resource in "cpu|memory|pods", base in 1..1_000_000i64, shift in 0..36u32) {
        let text = format_amount(&resource, base << shift);
        let read: Resources = [(&*resource, text.parse::<Quantity>().unwrap())].into_iter().collect();
        prop_assert_eq!(read.get(&resource), base << shift);
    }

    #[test]
    fn a_duration_is_the_sum_of_its_parts(hours in 0..100_000u64, seconds in 0..100_000u64, millis in 0..1000u64) {
        let expected = Duration::from_millis((hours * 3600 + seconds) * 1000 + millis);
        prop_assert_eq!(duration::parse(&format!("{hours}h{seconds}.{millis:03}s")), Ok(expected));
    }

    #[test]
    fn a_duration_is_refused_or_written_back_exactly(text in "[-+]?([0-9.]{0,25}(ns|us|\u{b5}s|ms|s|m|h|\\PC)){0,3}") {
        if let Ok(parsed) = duration::parse(&text) {
            prop_assert_eq!(duration::parse(&duration::format(parsed)), Ok(parsed));
        }
    }
}
