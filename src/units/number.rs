//! The numbers inside every quantity, read exactly.

use std::fmt;
use std::str::FromStr;

use super::{Fault, UnitError};

/// A whole number of things: `250`, `1_000`, `10k`, `1.5M`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Count(pub u64);

impl FromStr for Count {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        super::parse(text, "write a count like 250, 1_000, 10k or 1M", |text| {
            match Decimal::take_scaled(text)? {
                (number, "") => number.whole().map(Self),
                _ => Err(Fault::UnknownUnit),
            }
        })
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            n @ 1.. if n.is_multiple_of(1_000_000) => write!(f, "{}M", n / 1_000_000),
            n @ 1.. if n.is_multiple_of(1_000) => write!(f, "{}k", n / 1_000),
            n => write!(f, "{n}"),
        }
    }
}

/// A written number as a fraction in lowest terms. Floats would turn `0.1/s` into nearly `1/10s`.
#[derive(Clone, Copy)]
pub(super) struct Decimal {
    pub numerator: u64,
    pub denominator: u64,
}

impl Decimal {
    /// Splits `text` into its leading number and what follows the spaces after it.
    pub fn take(text: &str) -> Result<(Self, &str), Fault> {
        let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || "_.,".contains(c));
        let written = text.strip_suffix(rest).unwrap_or_default().replace('_', "");
        let (whole, fraction) = written.split_once('.').unwrap_or((&written, ""));
        // Much of the world writes a thousand as 1.000.
        let grouped = fraction.len() == 3 && !whole.trim_start_matches('0').is_empty();
        if text.starts_with('-') {
            return Err(Fault::Negative);
        } else if !written.contains(|c: char| c.is_ascii_digit()) {
            return Err(Fault::NoNumber);
        } else if grouped || written.contains(',') || fraction.contains('.') {
            return Err(Fault::Separator);
        }
        let numerator = format!("{whole}{fraction}").parse().map_err(|_| Fault::TooLarge)?;
        let denominator = fraction.bytes().try_fold(1_u64, |power, _| power.checked_mul(10));
        let number = Self { numerator, denominator: denominator.ok_or(Fault::TooLarge)? };
        Ok((number.times(1)?, rest.trim_start()))
    }

    /// As `take`, with an optional `k` or `m` after the digits.
    pub fn take_scaled(text: &str) -> Result<(Self, &str), Fault> {
        let (number, rest) = Self::take(text)?;
        let (factor, rest) = match rest.split_at_checked(1) {
            Some(("k", rest)) => (1_000, rest),
            Some(("m", rest)) => (1_000_000, rest),
            _ => (1, rest),
        };
        Ok((number.times(factor)?, rest.trim_start()))
    }

    pub fn times(self, factor: u64) -> Result<Self, Fault> {
        let numerator = self.numerator.checked_mul(factor).ok_or(Fault::TooLarge)?;
        let common = greatest_common_divisor(numerator, self.denominator);
        Ok(Self { numerator: numerator / common, denominator: self.denominator / common })
    }

    pub fn whole(self) -> Result<u64, Fault> {
        if self.denominator == 1 { Ok(self.numerator) } else { Err(Fault::Fraction) }
    }
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_read_exactly_or_not_at_all() {
        for (text, expected) in [
            ("007", Ok(7)),
            ("1_000", Ok(1_000)),
            ("10K", Ok(10_000)),
            ("1.5M", Ok(1_500_000)),
            ("10.0", Ok(10)),
            ("1.5", Err(Fault::Fraction)),
            ("1,000", Err(Fault::Separator)),
            ("1.000", Err(Fault::Separator)),
            ("12e3", Err(Fault::UnknownUnit)),
            ("-1", Err(Fault::Negative)),
            ("", Err(Fault::NoNumber)),
            ("99999999999999999999999", Err(Fault::TooLarge)),
        ] {
            assert_eq!(text.parse::<Count>().map(|c| c.0).map_err(|e| e.fault), expected, "{text}");
        }
        assert_eq!([0, 1_500, 10_000].map(|n| Count(n).to_string()), ["0", "1500", "10k"]);
    }
}
