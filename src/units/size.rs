//! Sizes: `64KiB`, `10MB`.

use std::fmt;
use std::str::FromStr;

use super::number::Decimal;
use super::{Fault, UnitError};

/// A number of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

/// Largest first.
const UNITS: [(&str, u64); 7] = [
    ("GiB", 1 << 30),
    ("GB", 1_000_000_000),
    ("MiB", 1 << 20),
    ("MB", 1_000_000),
    ("KiB", 1 << 10),
    ("kB", 1_000),
    ("B", 1),
];

impl FromStr for Size {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        super::parse(text, "write a size like 512B, 64KiB, 10MB or 1GiB", |text| {
            let (number, unit) = Decimal::take(text)?;
            match UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit)) {
                Some(&(_, bytes)) => number.times(bytes)?.whole().map(Self),
                None if unit.is_empty() => Err(Fault::NoUnit),
                None => Err(Fault::UnknownUnit),
            }
        })
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(_, bytes)| self.0 > 0 && self.0.is_multiple_of(*bytes)) {
            Some((name, bytes)) => write!(f, "{}{name}", self.0 / bytes),
            None => f.write_str("0B"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_a_unit() {
        for (text, bytes, printed) in
            [("64KiB", 65_536, "64KiB"), ("10 mb", 10_000_000, "10MB"), ("0.5kib", 512, "512B")]
        {
            assert_eq!(text.parse(), Ok(Size(bytes)));
            assert_eq!(Size(bytes).to_string(), printed);
        }
        assert_eq!("64".parse::<Size>().unwrap_err().fault, Fault::NoUnit);
    }
}
