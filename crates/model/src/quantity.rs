use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const NANO: i128 = 1_000_000_000;

/// Amounts are capped here, so that sums over any cluster fit an `i64`.
pub const MAX_AMOUNT: i64 = 1 << 56;

/// A Kubernetes quantity, exact to a billionth. Never negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(i128);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a quantity: {cause}")]
pub struct QuantityError {
    text: String,
    cause: &'static str,
}

impl Quantity {
    /// Whole units, rounded up as the scheduler rounds them.
    pub fn units(self) -> i64 {
        self.rounded_up(NANO)
    }

    /// Thousandths, rounded up.
    pub fn millis(self) -> i64 {
        self.rounded_up(NANO / 1000)
    }

    /// Billionths.
    pub fn nanos(self) -> i128 {
        self.0
    }

    fn rounded_up(self, unit: i128) -> i64 {
        (self.0.saturating_add(unit - 1) / unit).min(MAX_AMOUNT.into()) as i64
    }

    /// Rounded up to a thousandth, as the API server stores an amount of a resource.
    pub(crate) fn as_stored(self) -> Self {
        const MILLI: i128 = NANO / 1000;
        Self(self.0.saturating_add(MILLI - 1) / MILLI * MILLI)
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let error = |cause| QuantityError { text: text.to_owned(), cause };
        let unsigned = text.trim().strip_prefix(['+', '-']).unwrap_or(text.trim());
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return Err(error("write a number and an optional suffix, as in 500m or 2Gi"));
        }
        let (twos, tens) = scale(suffix).ok_or_else(|| error("the suffixes are m, k, M, G, T, Ki, Mi, Gi and Ti"))?;
        let fraction = &fraction[..fraction.len().min(18)];
        let digits = whole.bytes().chain(fraction.bytes());
        let mantissa = digits.fold(0i128, |sum, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into()));
        if mantissa > 0 && text.trim().starts_with('-') {
            return Err(error("it is negative"));
        }
        let mantissa = mantissa.saturating_mul(1 << twos);
        let exponent = tens.saturating_add(9 - fraction.len() as i32);
        let power = 10i128.saturating_pow(exponent.unsigned_abs().min(40));
        Ok(Self(if exponent >= 0 {
            mantissa.saturating_mul(power)
        } else {
            mantissa / power + i128::from(mantissa % power != 0)
        }))
    }
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    let position = |names: &[&str]| names.iter().position(|name| *name == suffix);
    if let Some(step) = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        return Some((10 * (step as u32 + 1), 0));
    }
    if let Some(step) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        return Some((0, 3 * (step as i32 - 3)));
    }
    Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            nanos if nanos % NANO == 0 => serializer.collect_str(&(nanos / NANO)),
            nanos if nanos % 1_000_000 == 0 => serializer.collect_str(&format_args!("{}m", nanos / 1_000_000)),
            nanos => serializer.collect_str(&format_args!("{nanos}n")),
        }
    }
}

/// Accepts text and bare numbers, as the API server does.
impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = Quantity;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a quantity such as 500m or 2Gi")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                text.parse().map_err(E::custom)
            }
            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }
            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }
            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn reads_every_suffix_exactly() {
        for (text, units) in
            [("1.5Gi", 3 << 29), ("129e6", 129_000_000), ("1E3", 1000), ("2k", 2000), ("+7", 7), ("-0", 0)]
        {
            assert_eq!(quantity(text).units(), units, "{text}");
        }
        assert_eq!(quantity("0.1").millis(), 100);
    }

    #[test]
    fn rounds_up_and_saturates() {
        assert_eq!(quantity("1100m").units(), 2);
        assert_eq!(quantity("1n").millis(), 1);
        assert_eq!(quantity("1e-2000000000").units(), 1);
        assert_eq!(quantity("9e2000000000").units(), MAX_AMOUNT);
    }

    #[test]
    fn refuses_malformed_text() {
        for text in ["", "Gi", "1GB", "1K", "1.2.3", "-1", "1 Gi", "1e", "1,5"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
