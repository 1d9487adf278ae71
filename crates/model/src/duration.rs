//! Go's duration syntax, which flags, annotations and provider configs use.

use std::time::Duration;

const SECOND: u128 = 1_000_000_000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a duration: {cause}")]
pub struct DurationError {
    text: String,
    cause: &'static str,
}

/// Reads `1h30m`, `1.5h` or `0`. Negative durations are refused: no setting here has a use for one.
pub fn parse(text: &str) -> Result<Duration, DurationError> {
    let error = |cause| DurationError { text: text.to_owned(), cause };
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0u128;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).unwrap_or(rest.len()));
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return Err(error("write a number and a unit, as in 90s or 1h30m"));
        }
        let unit = nanos_in(unit).ok_or_else(|| error("the units are ns, us, ms, s, m and h"))?;
        let digits = |text: &str| {
            text.bytes().fold(0u128, |sum, digit| sum.saturating_mul(10).saturating_add(u128::from(digit - b'0')))
        };
        let fraction = &fraction[..fraction.len().min(18)];
        total = total
            .saturating_add(digits(whole).saturating_mul(unit))
            .saturating_add(digits(fraction) * unit / 10u128.pow(fraction.len() as u32));
        rest = tail;
        if rest.is_empty() {
            break;
        }
    }
    if text.starts_with('-') && total > 0 {
        return Err(error("it is negative"));
    }
    i64::try_from(total).map(|nanos| Duration::from_nanos(nanos as u64)).map_err(|_| error("it is over 292 years"))
}

fn nanos_in(unit: &str) -> Option<u128> {
    Some(match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => SECOND,
        "m" => 60 * SECOND,
        "h" => 3600 * SECOND,
        _ => return None,
    })
}

/// Writes a duration as Go does: `10m0s`, `1.5s`, `250ms`.
pub fn format(duration: Duration) -> String {
    let nanos = duration.as_nanos();
    let decimal = |nanos: u128, digits: usize| {
        let unit = 10u128.pow(digits as u32);
        let text = format!("{}.{:0digits$}", nanos / unit, nanos % unit);
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    };
    let (minutes, seconds) = (nanos / (60 * SECOND), decimal(nanos % (60 * SECOND), 9));
    match nanos {
        0 => "0s".to_owned(),
        1..1_000 => format!("{nanos}ns"),
        1_000..1_000_000 => format!("{}\u{b5}s", decimal(nanos, 3)),
        1_000_000..SECOND => format!("{}ms", decimal(nanos, 6)),
        _ if minutes == 0 => format!("{seconds}s"),
        _ if minutes < 60 => format!("{minutes}m{seconds}s"),
        _ => format!("{}h{}m{seconds}s", minutes / 60, minutes % 60),
    }
}

/// For `#[serde(with)]` on an optional duration that is written in this syntax.
pub mod optional {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    pub fn serialize<S: Serializer>(duration: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
        duration.map(super::format).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?;
        text.map(|text| super::parse(&text).map_err(Error::custom)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_go_reads() {
        for (text, millis) in
            [("0", 0), ("-0s", 0), ("1h30m", 5_400_000), ("1.5h", 5_400_000), (".5s", 500), ("+5.s", 5000)]
        {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn refuses_what_go_refuses() {
        for text in ["", "10", "1d", "s", ".s", "1.2.3s", "1 s", "-5s", "3000000h", "1h30"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn writes_what_go_writes() {
        for text in ["0s", "15ns", "1.5\u{b5}s", "250ms", "10s", "1.5s", "10m0s", "87600h0m0s"] {
            assert_eq!(format(parse(text).unwrap()), text);
        }
    }
}
