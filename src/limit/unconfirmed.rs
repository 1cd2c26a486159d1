//! Under `count`: usage that no counted response has confirmed.
//!
//! It is mostly the reserves of requests in flight, which may come back at any moment. But it is
//! also what was used before `count` was added, or at a gateway whose policy has none, and that
//! stays. Only time tells the two apart, so a note says since when a used-up budget has waited.

use super::verbs::Step;
use super::{Budget, Charge, Ledger, Part, Rule};
use crate::clock::{Micros, Span};

/// For so long without a response, clients are told to try again in a second.
const IN_FLIGHT: Span = Span::secs(10);
/// After so long it counts towards a ban. An upstream's default time-out has passed by then.
const OVERDUE: Span = Span::secs(60);
const DAY: Span = Span::secs(86_400);

#[derive(Clone, Copy, Debug)]
pub(super) struct Unconfirmed {
    /// In whole milliseconds, as in Redis.
    since: Micros,
    /// Whether a counted response left the budget used up, and so may have earned a ban.
    follows_count: bool,
}

impl Unconfirmed {
    pub fn expires(self, rule: &Rule) -> Micros {
        self.since + rule.rate().period
    }
}

impl<L: Ledger> Step<'_, L> {
    /// For a charge that only unconfirmed usage keeps out. Starts the ban that has waited for this.
    pub fn may_be_in_flight(&mut self, charge: &Charge) -> bool {
        let (rule, now) = (charge.terms.rule(), self.now.steady);
        let (ban_end, note) =
            self.ledger.with(charge, Part::Ban, |ban| (ban.ban_end(), ban.unconfirmed()));
        // A whole day's quota is hardly ever in flight at once.
        if ban_end > now || (rule.rate().period >= DAY && self.used(charge, Part::Counted) == 0) {
            return false;
        }
        let Some(note) = note.filter(|note| note.expires(rule) > now) else {
            self.note_unconfirmed(charge, false);
            return true;
        };
        let end = note.since + charge.terms.ban.unwrap_or_default();
        if note.follows_count && note.since + OVERDUE <= now && end > now {
            self.ledger.with(charge, Part::Ban, |ban| ban.ban_until(end));
        }
        note.since + IN_FLIGHT > now
    }

    pub fn note_unconfirmed(&mut self, charge: &Charge, follows_count: bool) {
        let (rule, now) = (charge.terms.rule(), self.now.steady);
        let note = Unconfirmed { since: Micros(now.0 - now.0 % 1_000), follows_count };
        self.ledger.with(charge, Part::Ban, |ban| {
            if rule.rate().period > IN_FLIGHT && ban.ban_end() <= now {
                ban.note_unconfirmed(note, rule);
            }
        });
    }

    /// A response has come, so the wait for the others starts anew.
    pub fn forget_unconfirmed(&mut self, charge: &Charge) {
        self.ledger.with(charge, Part::Ban, |ban| {
            if ban.unconfirmed().is_some() {
                *ban = Budget::default();
            }
        });
    }
}
