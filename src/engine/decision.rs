//! What the engine answers.

use std::sync::Arc;

use crate::clock::Span;
use crate::limit::{Charge, Charges, Verdict, Verdicts};

/// A request's charges, each with its verdict.
#[derive(Clone, Debug, Default)]
pub struct Decision {
    charges: Charges,
    verdicts: Verdicts,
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
        self.iter().filter(|(charge, verdict)| verdict.stops(charge))
    }

    /// The refusing limit with the longest wait. The longest of all is where waiting cannot help.
    pub fn decisive(&self) -> Option<(&Charge, &Verdict)> {
        let wait = |verdict: &Verdict| verdict.retry.unwrap_or(Span::micros(u64::MAX));
        self.refusing().min_by_key(|(_, verdict)| std::cmp::Reverse(wait(verdict)))
    }

    /// In an admitted request's decision, the flag and shadow limits that it is over.
    pub fn overrun(&self) -> impl Iterator<Item = (&Charge, &Verdict)> {
        self.iter().filter(|(charge, verdict)| !verdict.allows() && !charge.terms.binds())
    }

    /// In an admitted request's decision, what it was charged.
    pub(super) fn taken(&self) -> impl Iterator<Item = (&Charge, &Verdict)> {
        self.iter().filter(|(_, verdict)| verdict.allows())
    }

    /// Puts `charge` in the place of its limit's, with a changed verdict.
    pub(super) fn revise(&mut self, charge: &Charge, change: impl FnOnce(Verdict) -> Verdict) {
        let mut all = self.charges.iter_mut().zip(&mut self.verdicts);
        if let Some((own, verdict)) = all.find(|(own, _)| Arc::ptr_eq(&own.terms, &charge.terms)) {
            (*own, *verdict) = (charge.clone(), change(*verdict));
        }
    }
}
