//! The usage that this gateway admitted on its own, and that Redis has yet to hear of.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::id;
use crate::clock::{Micros, Span};
use crate::limit::Charge;
use crate::store::{Receipt, StoreSettings};

/// As many as the local store holds.
const MAX_BUDGETS: usize = StoreSettings::DEFAULT_MAX_BUDGETS;
/// Uses within one such part of a period are joined, under the first one's time.
const SLICES: u64 = 32;
/// Beyond this, a budget's oldest uses are joined too.
const MAX_USES: usize = 2 * SLICES as usize;

#[derive(Debug, Default)]
pub(super) struct Journal {
    pages: Mutex<IndexMap<u128, Page>>,
    /// Read by every request, which the lock would slow down.
    has_pages: AtomicBool,
}

/// One budget's uses, oldest first.
#[derive(Debug)]
pub(super) struct Page {
    pub charge: Charge,
    pub uses: VecDeque<Use>,
}

#[derive(Debug)]
pub(super) struct Use {
    pub at: Micros,
    pub units: u64,
    /// Set if the request's call to Redis went unanswered, and may have charged it already.
    pub doubt: Option<Receipt>,
}

impl Journal {
    pub fn is_empty(&self) -> bool {
        !self.has_pages.load(Ordering::Acquire)
    }

    pub fn add(&self, charge: &Charge, at: Micros, doubt: Option<&Receipt>) {
        let mut pages = self.pages.lock();
        if charge.cost == 0 || (pages.len() >= MAX_BUDGETS && !pages.contains_key(&id(charge))) {
            return;
        }
        let blank = || Page { charge: charge.clone(), uses: VecDeque::with_capacity(1) };
        let uses = &mut pages.entry(id(charge)).or_insert_with(blank).uses;
        let slice = Span::micros(charge.terms.rule().rate().period.as_micros() / SLICES);
        match uses.back_mut() {
            Some(last) if last.doubt.as_ref() == doubt && at < last.at + slice => {
                last.units = last.units.saturating_add(charge.cost);
            }
            _ => uses.push_back(Use { at, units: charge.cost, doubt: doubt.cloned() }),
        }
        if uses.len() > MAX_USES
            && let (Some(oldest), Some(next)) = (uses.pop_front(), uses.front_mut())
        {
            next.units = next.units.saturating_add(oldest.units);
        }
        self.has_pages.store(true, Ordering::Release);
    }

    pub fn forget(&self, id: u128) {
        self.pages.lock().swap_remove(&id);
    }

    /// Hands over this budget's page, or any page. `send` runs under the lock, so that no request
    /// finds the page gone and overtakes it.
    pub fn take(&self, charge: Option<&Charge>, send: impl FnOnce(Page)) {
        let mut pages = self.pages.lock();
        let page = match charge {
            Some(charge) => pages.swap_remove(&id(charge)),
            None => pages.pop().map(|(_, page)| page),
        };
        if let Some(page) = page {
            send(page);
        }
        if pages.is_empty() {
            *pages = IndexMap::new();
            self.has_pages.store(false, Ordering::Release);
        }
    }
}
