//! Numbers as spreadsheets write them: with either decimal mark, with grouped digits, and with a unit on either side.

/// Spaces and apostrophes that group digits.
const GAPS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];

/// How one file writes numbers.
#[derive(Clone, Copy)]
pub(super) struct Numbers {
    /// `None` if no number shows it, or they disagree.
    decimal_mark: Option<char>,
    may_group_with_points: bool,
}

impl Numbers {
    pub fn like<'t>(cells: impl Iterator<Item = &'t str>, may_group_with_points: bool) -> Self {
        let marks: Vec<char> = cells.filter_map(|cell| certain_mark(split(cell)?.digits)).collect();
        let decimal_mark = marks.first().copied().filter(|first| marks.iter().all(|mark| mark == first));
        Self { decimal_mark, may_group_with_points: may_group_with_points || marks.contains(&',') }
    }

    /// The number, and what stands around it in lower case.
    pub fn read(self, cell: &str) -> Result<(f64, String), &'static str> {
        const NO_NUMBER: &str = "it is not a number";
        let Split { before, digits, after } = split(cell).ok_or(NO_NUMBER)?;
        let mark = match certain_mark(digits).or(self.decimal_mark) {
            Some(mark) => mark,
            None if digits.contains(',') || digits.contains('.') && self.may_group_with_points => {
                return Err("it may be a fraction or thousands: write it without grouping, or with a fourth decimal");
            }
            None => '.',
        };
        let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, "0"));
        let groups: Vec<&str> = whole.split(|sign: char| !sign.is_ascii_digit()).collect();
        if groups[1..].iter().any(|group| group.len() != 3) {
            return Err(NO_NUMBER);
        }
        let exponent = exponent(after);
        let number = format!("{}.{fraction}{exponent}", groups.concat()).parse().map_err(|_| NO_NUMBER)?;
        Ok((number, format!("{before} {}", &after[exponent.len()..]).replace(GAPS, " ").trim().to_lowercase()))
    }
}

struct Split<'t> {
    before: &'t str,
    digits: &'t str,
    after: &'t str,
}

fn split(cell: &str) -> Option<Split<'_>> {
    let is_numeric = |sign: char| sign.is_ascii_digit() || sign == '.' || sign == ',';
    let (before, rest) = cell.split_at(cell.find(is_numeric)?);
    let end = rest.find(|sign: char| !is_numeric(sign) && !GAPS.contains(&sign)).unwrap_or(rest.len());
    let digits = rest[..end].trim_end_matches(GAPS);
    Some(Split { before, digits, after: &rest[digits.len()..] })
}

/// The `E-03` at the beginning of a text, or nothing.
fn exponent(text: &str) -> &str {
    let Some(signed) = text.strip_prefix(['e', 'E']) else { return "" };
    let digits = signed.strip_prefix(['+', '-']).unwrap_or(signed);
    let rest = digits.trim_start_matches(|sign: char| sign.is_ascii_digit());
    if rest.len() < digits.len() { &text[..text.len() - rest.len()] } else { "" }
}

/// The decimal mark, if these digits alone show it. `1,234` does not.
fn certain_mark(digits: &str) -> Option<char> {
    let (whole, fraction) = digits.rsplit_once(['.', ','])?;
    let mark = if digits[whole.len()..].starts_with('.') { '.' } else { ',' };
    if whole.contains(mark) {
        return Some(if mark == '.' { ',' } else { '.' });
    }
    let may_be_thousands = fraction.len() == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0');
    (!may_be_thousands).then_some(mark)
}
