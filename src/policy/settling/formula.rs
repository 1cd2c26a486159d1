//! The value of `settle`: sums of terms, of which the first that a response supplies is its cost.

use std::str::FromStr;
use std::sync::Arc;

use http::HeaderName;

use super::json::{MAX_KEY, MAX_PATHS, Path};
use crate::units::Rate;

const MAX_TERMS: usize = MAX_PATHS;

#[derive(Debug)]
pub struct Formula {
    sums: Vec<Vec<Term>>,
    pub(super) headers: Vec<HeaderName>,
    pub(super) paths: Arc<[Path]>,
}

/// With its place among the formula's headers or paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Term {
    Header(usize),
    Json(usize),
    Bytes,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormulaError {
    #[error("a term is missing")]
    MissingTerm,
    #[error("two terms have no `+` or `or` between them")]
    MissingOperator,
    #[error("it has a term that a response does not supply")]
    UnknownTerm,
    #[error("`header.` is not followed by a header's name")]
    BadHeader,
    #[error(
        "`json.` takes keys of 1 to {MAX_KEY} bytes with dots between them, as in `json.a.0.b`"
    )]
    BadPath,
    #[error("`bytes` is always known, so what follows `or` would never be used")]
    Unreachable,
    #[error("it has more than {MAX_TERMS} terms")]
    TooLong,
}

impl Formula {
    /// Whether it reads nothing but `bytes`.
    pub fn is_size_alone(&self) -> bool {
        !self.reads_json() && self.headers.is_empty()
    }

    pub(super) fn reads_json(&self) -> bool {
        !self.paths.is_empty()
    }

    /// The terms that decide if the response has them all.
    pub(super) fn first_sum(&self) -> &[Term] {
        self.sums.first().map_or(&[], Vec::as_slice)
    }

    /// The first sum that has all of its terms, or else the first that has any.
    pub(super) fn evaluate(&self, figure: impl Fn(Term) -> Option<u64>) -> Option<u64> {
        let is_known = |&term: &Term| figure(term).is_some();
        let whole = self.sums.iter().find(|sum| sum.iter().all(is_known));
        let sum = whole.or_else(|| self.sums.iter().find(|sum| sum.iter().any(is_known)))?;
        let total = sum.iter().filter_map(|&term| figure(term)).fold(0, u64::saturating_add);
        Some(total.min(Rate::MAX_AMOUNT))
    }
}

impl FromStr for Formula {
    type Err = FormulaError;

    fn from_str(text: &str) -> Result<Self, FormulaError> {
        let spaced = text.replace('+', " + ");
        let words: Vec<_> = spaced.split_whitespace().take(2 * MAX_TERMS).collect();
        if words.len() == 2 * MAX_TERMS {
            return Err(FormulaError::TooLong);
        }
        let (mut headers, mut paths) = (Vec::new(), Vec::new());
        let mut term = |words: &[&str]| match words {
            [] => Err(FormulaError::MissingTerm),
            ["bytes"] => Ok(Term::Bytes),
            [word] => match word.split_once('.') {
                Some(("header", name)) => {
                    headers.push(name.parse().map_err(|_| FormulaError::BadHeader)?);
                    Ok(Term::Header(headers.len() - 1))
                }
                Some(("json", keys)) => {
                    paths.push(path(keys)?);
                    Ok(Term::Json(paths.len() - 1))
                }
                _ => Err(FormulaError::UnknownTerm),
            },
            _ => Err(FormulaError::MissingOperator),
        };
        let sums: Vec<Vec<Term>> = (words.split(|&word| word == "or"))
            .map(|sum| sum.split(|&word| word == "+").map(&mut term).collect())
            .collect::<Result<_, _>>()?;
        if sums.iter().rev().skip(1).any(|sum| sum == &[Term::Bytes]) {
            return Err(FormulaError::Unreachable);
        }
        Ok(Self { sums, headers, paths: paths.into() })
    }
}

fn path(keys: &str) -> Result<Path, FormulaError> {
    // `choices[0]` would load, and then never match.
    let is_key = |key: &str| (1..=MAX_KEY).contains(&key.len()) && !key.contains(['[', ']', '*']);
    keys.split('.')
        .map(|key| is_key(key).then(|| key.into()).ok_or(FormulaError::BadPath))
        .collect()
}
