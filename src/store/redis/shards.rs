//! Spreads clients over several hash tags, for loads beyond one Redis.
//!
//! A request whose limits fall on different tags is charged tag by tag, and handed back its charges
//! if a later one refuses. For that moment a budget looks smaller than it is, and never larger.

use std::sync::Arc;

use super::link::{Answer, Link, Ticket};
use crate::limit::{Charge, Op, Verb, Verdict, Verdicts};

/// Lua unpacks about 8,000 keys at most. No request meets this many limits, but a client's whole
/// usage can have more, and is asked for in parts.
const MAX_CHARGES: usize = 500;

/// At least one link.
#[derive(Clone, Debug)]
pub(super) struct Shards(Arc<[Link]>);

/// The charges of an op that fall on one tag, and their places in it.
struct Portion<'a> {
    link: &'a Link,
    places: Vec<usize>,
    op: Op,
}

impl Shards {
    pub fn new(links: Vec<Link>) -> Self {
        Self(links.into())
    }

    pub fn all(&self) -> &[Link] {
        &self.0
    }

    pub fn of(&self, charge: &Charge) -> &Link {
        &self.0[self.number(charge)]
    }

    pub fn submit(&self, op: Op) -> Ticket {
        if let Some(link) = self.only_link(&op) {
            return link.submit(op);
        }
        let ((reply, ticket), shards) = (Ticket::new(), self.clone());
        // A task of its own, so that a hang-up cannot stop it halfway.
        tokio::spawn(async move { reply.send(shards.run_in_turn(&op).await) });
        ticket
    }

    pub fn enqueue(&self, op: Op) {
        match self.only_link(&op) {
            Some(link) => link.enqueue(op),
            None => self.split(&op).into_iter().for_each(|part| part.link.enqueue(part.op)),
        }
    }

    /// Stored format. By client alone, so that limits which count alike stay atomic together.
    fn number(&self, charge: &Charge) -> usize {
        let [first, second, ..] = charge.client.0;
        (usize::from(u16::from_be_bytes([first, second])) * self.0.len()) >> 16
    }

    fn only_link(&self, op: &Op) -> Option<&Link> {
        let mut numbers = op.charges.iter().map(|charge| self.number(charge));
        let first = numbers.next().unwrap_or_default();
        let is_whole = op.charges.len() <= MAX_CHARGES && numbers.all(|other| other == first);
        self.0.get(first).filter(|_| is_whole)
    }

    /// In the order of the tags, so that two requests cannot each hold what the other needs.
    fn split(&self, op: &Op) -> Vec<Portion<'_>> {
        let mut numbered: Vec<_> = (op.charges.iter().enumerate())
            .map(|(place, charge)| (self.number(charge), place, charge))
            .collect();
        numbered.sort_by_key(|(number, ..)| *number);
        let portion = |same: &[(usize, usize, &Charge)]| Portion {
            link: &self.0[same[0].0],
            places: same.iter().map(|(_, place, _)| *place).collect(),
            op: Op { charges: same.iter().map(|(.., charge)| (*charge).clone()).collect(), ..*op },
        };
        let by_tag = numbered.chunk_by(|one, other| one.0 == other.0);
        by_tag.flat_map(|same| same.chunks(MAX_CHARGES)).map(portion).collect()
    }

    async fn run_in_turn(&self, op: &Op) -> Answer {
        let mut done: Vec<(Portion<'_>, Verdicts)> = Vec::new();
        let mut verb = op.verb;
        for portion in self.split(op) {
            let answer = portion.link.submit(Op { verb, ..portion.op.clone() }).await;
            let stops = answer.as_ref().map_or(true, |verdicts| portion.op.is_refused_by(verdicts));
            if stops && verb == Verb::Admit {
                done.iter_mut().for_each(|(portion, verdicts)| portion.hand_back(verdicts));
                // The other tags are still asked, for their headers and their waits.
                verb = Verb::Peek;
            }
            done.push((portion, answer?));
        }
        let mut placed: Vec<(usize, Verdict)> = (done.into_iter())
            .flat_map(|(portion, verdicts)| portion.places.into_iter().zip(verdicts))
            .collect();
        placed.sort_by_key(|(place, _)| *place);
        Ok(placed.into_iter().map(|(_, verdict)| verdict).collect())
    }
}

impl Portion<'_> {
    fn hand_back(&self, verdicts: &mut Verdicts) {
        for (charge, verdict) in self.op.charges.iter().zip(verdicts) {
            if verdict.allows() && charge.cost > 0 {
                let refund = Op::of(Verb::Refund, charge.clone());
                self.link.enqueue(refund.by(self.op.owner).at(verdict.at));
                verdict.remaining += charge.cost;
            }
        }
    }
}
