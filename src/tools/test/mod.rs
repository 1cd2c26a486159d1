//! Runs a policy's tests: timelines of made-up requests, each on a gateway of its own.

mod call;
mod expect;
mod file;
mod stage;

use std::io;
use std::path::Path;
use std::sync::Arc;

pub use call::{Call, Header, RequestLine};
pub(super) use stage::{Answer, Reach, Stage};

use crate::clock::Micros;
use crate::config::{self, Document, Errors, Overrides, Place};
use crate::units::Size;
use file::{Action, Sending, Step, Test};
use stage::PATIENCE;

const MAX_FILE: Size = Size(8 << 20);
/// 2024-01-01T00:00:00Z, a Monday: in UTC every calendar period begins with the test.
const START: Micros = Micros(1_704_067_200_000_000);

#[derive(Debug, thiserror::Error)]
pub enum TestError {
    #[error(transparent)]
    Mistakes(#[from] Errors),
    #[error(transparent)]
    System(#[from] io::Error),
}

#[derive(Debug)]
pub struct Outcome {
    pub name: String,
    /// The first step that failed, ready to print.
    pub failure: Option<String>,
}

/// Runs the tests in the file `tests` against the file `policy`.
pub fn run(policy: &Path, tests: &Path) -> Result<Vec<Outcome>, TestError> {
    let load = || config::load(policy, &Overrides::default());
    let config = load()?;
    let (document, tests) =
        Document::read(tests, "test file", MAX_FILE, |root| file::read(root, &config.policy))?;
    let mut unused = Some(config);
    let outcome = |test: Test| {
        let mut stage = Stage::new(unused.take().map_or_else(load, Ok)?, START)?;
        let played = test.steps.iter().try_for_each(|step| play(step, &mut stage));
        let failure = played.err().map(|(place, fault)| document.point_at(place, fault));
        Ok(Outcome { name: test.name, failure })
    };
    tests.into_iter().map(outcome).collect()
}

/// A step, and which of its `times` this is.
type Turn = (Arc<Sending>, u64);
type Failure = (Place, String);

fn play(step: &Step, stage: &mut Stage<Turn>) -> Result<(), Failure> {
    let send = |stage: &mut Stage<Turn>, sending: &Arc<Sending>, number| {
        stage.send((Arc::clone(sending), number), &sending.call, &sending.script);
    };
    match step {
        Step::Alone(Action::Sleep(span)) => stage.sleep(*span),
        Step::Alone(Action::Send(sending)) => {
            for number in 1..=sending.times {
                send(stage, sending, number);
                check(stage, sending.place)?;
            }
        }
        Step::Together(place, actions) => {
            for action in actions {
                match action {
                    Action::Sleep(span) => stage.sleep(*span),
                    Action::Send(own) => {
                        (1..=own.times).for_each(|number| send(stage, own, number))
                    }
                }
            }
            check(stage, *place)?;
        }
    }
    Ok(())
}

/// Waits for all answers. Of those that fall short, the first in the file is the failure.
fn check(stage: &mut Stage<Turn>, place: Place) -> Result<(), Failure> {
    let late = || (place, format!("a request had no answer after {PATIENCE}"));
    let mut answers = stage.answers().ok_or_else(late)?;
    answers.sort_by_key(|((sending, number), _)| (sending.place, *number));
    for ((sending, number), answer) in answers {
        if let Some(fault) = sending.checks.iter().find_map(|check| check.fault(&answer)) {
            let which = match sending.times {
                1 => String::new(),
                times => format!("request {number} of {times}: "),
            };
            return Err((sending.place, which + &fault));
        }
    }
    Ok(())
}
