//! What the engine answers.

use crate::clock::Span;
use crate::limit::{Charge, Charges, Verdict, Verdicts};

/// A request's charges, each with its verdict.
#[derive(Clone, Debug, Default)]
pub struct Decision {
    charges: Charges,
    verdicts: Verdicts,
}

/// The request may go ahead, and has been charged.
#[derive(Debug)]
pub struct Permit {
    pub decision: Decision,
}

/// The request may not go ahead, and has been charged nothing.
#[derive(Debug)]
pub enum Refusal {
    Limited(Decision),
    /// A limit will not decide without its store.
    StoreAway,
}

impl Decision {
    pub fn new(charges: Charges, verdicts: Verdicts) -> Self {
        Self { charges, verdicts }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Charge, &Verdict)> + Clone {
        self.charges.iter().zip(&self.verdicts)
    }

    /// The limits that stop the request.
    pub fn refusing(&self) -> impl Iterator<Item = (&Charge, &Verdict)> {
        self.iter().filter(|(charge, verdict)| !verdict.allows() && charge.terms.binds())
    }

    /// The refusing limit with the longest wait. The longest of all is where waiting cannot help.
    pub fn decisive(&self) -> Option<(&Charge, &Verdict)> {
        let wait = |verdict: &Verdict| verdict.retry.unwrap_or(Span::micros(u64::MAX));
        self.refusing().min_by_key(|(_, verdict)| std::cmp::Reverse(wait(verdict)))
    }

    #[expect(clippy::result_large_err, reason = "both sides hold a decision")]
    pub(super) fn conclude(self) -> Result<Permit, Refusal> {
        if self.refusing().next().is_some() {
            return Err(Refusal::Limited(self));
        }
        Ok(Permit { decision: self })
    }
}
