//! What expressions mean is tested against the real scheduler, in `testing/checker`. These are about the rest.

use model::{Attribute, Device};

use crate::DeviceSelector;

const DRIVER: &str = "gpu.example.com";

fn device(attributes: &[(&str, i64)]) -> Device {
    let attributes = attributes.iter().map(|&(name, value)| (name.into(), Attribute::Int(value))).collect();
    Device { attributes, ..Device::default() }
}

#[test]
fn devices_that_differ_only_in_what_is_not_read_are_evaluated_once() {
    let devices: Vec<Device> = (0..100).map(|serial| device(&[("serial", serial), ("size", serial % 2)])).collect();
    let mut selector = DeviceSelector::new("device.attributes[device.driver].size == 1");
    let selected = devices.iter().filter(|device| selector.selects(DRIVER, device).unwrap()).count();
    assert_eq!((selected, selector.verdicts.len()), (50, 2));
}

#[test]
fn a_remembered_verdict_is_the_one_that_evaluating_gives() {
    let values = [&[][..], &[("a", 1)], &[("a", 0), ("b", 1)], &[("a", 0), ("b", 0)], &[("x.io/a", 1)], &[("ab", 1)]];
    let devices = values.map(device);
    for expression in [
        "d.a == 1 || d.b == 1",
        "has(d.b)",
        "'b' in d",
        "d.?b.orValue(0) == 1",
        "d['a' + 'b'] == 1",
        "d.size() == 1",
        "d.exists(name, d[name] == 1)",
        "d == {'a': 1}",
        "'x.io' in device.attributes",
        "has(device.attributes['x.io'].a)",
    ] {
        let mut selector = DeviceSelector::new(&format!("cel.bind(d, device.attributes['{DRIVER}'], {expression})"));
        let verdicts: Vec<_> = devices.iter().map(|device| selector.evaluate(DRIVER, device)).collect();
        assert!(
            verdicts.contains(&Ok(true)) && verdicts.iter().any(|it| *it != Ok(true)),
            "{expression}: {verdicts:?}"
        );
        for (device, verdict) in devices.iter().zip(&verdicts).cycle().take(2 * devices.len()) {
            assert_eq!(selector.selects(DRIVER, device), *verdict, "{expression} of {device:?}");
        }
    }
}

#[test]
fn what_cannot_be_evaluated_says_why() {
    let digits = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";
    let endless = (0..9).fold("true".to_owned(), |inner, depth| format!("{digits}.all(x{depth}, {inner})"));
    for (expression, cause) in [
        ("", "no CEL expression"),
        ("device.driver ==", "Syntax error"),
        ("device.driver", "not true or false"),
        ("device.attributes['x.io'].model == 'a'", "No such key: model"),
        ("url('https://example.com').getHost() == ''", "Undeclared reference"),
        ("quantity('1 GB') == quantity('1')", "\"1 GB\" is not a quantity"),
        (&endless, "budget"),
        ("lists.range(1000000).size() > 0", "exceeds maximum"),
        (&format!("{}true{}", "(".repeat(4000), ")".repeat(4000)), "ecursion"),
        (&format!("0{} == 0", "+0".repeat(5000)), "ecursion"),
        (&format!("device{}", ".a".repeat(5000)), "ecursion"),
        (&format!("{}true", "true?true:".repeat(1000)), "ecursion"),
        (&"true || ".repeat(2000), "longer than 10 KiB"),
    ] {
        let error = DeviceSelector::new(expression).evaluate(DRIVER, &device(&[])).unwrap_err();
        assert!(error.contains(cause), "{expression:.80}: {error}");
    }
}

#[test]
fn the_deepest_and_longest_expressions_are_evaluated() {
    let nested = (0..15).fold("true".to_owned(), |inner, depth| format!("[1].all(x{depth}, {inner})"));
    for expression in [
        nested,
        format!("0{} == 0", "+0".repeat(30)),
        format!("{}true", "!".repeat(10_000)),
        format!("{}true", "false || ".repeat(1000)),
    ] {
        assert_eq!(DeviceSelector::new(&expression).evaluate(DRIVER, &device(&[])), Ok(true), "{expression:.80}");
    }
}
