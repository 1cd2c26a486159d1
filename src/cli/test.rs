//! `tollgate test`: a line for each test, and for one that failed, the step where it did.

use std::path::PathBuf;

use super::args::DEFAULT_POLICY;
use super::{Failure, print};
use crate::tools::test::{self, TestError};

#[derive(clap::Args)]
pub(super) struct TestArgs {
    /// The policy file
    #[arg(default_value = DEFAULT_POLICY)]
    policy: PathBuf,

    /// The test file [default: the policy's name, ending in .test.yaml]
    tests: Option<PathBuf>,
}

pub(super) fn run(TestArgs { policy, tests }: TestArgs) -> Result<(), Failure> {
    if tests.is_none() && policy.to_string_lossy().ends_with(".test.yaml") {
        let message = format!("{} is a test file; name its policy first", policy.display());
        return Err(Failure::Other(message));
    }
    let tests = tests.unwrap_or_else(|| policy.with_extension("test.yaml"));
    let outcomes = test::run(&policy, &tests).map_err(|error| match error {
        TestError::Mistakes(errors) => Failure::Policy(errors),
        TestError::System(error) => Failure::System(error),
    })?;
    for outcome in &outcomes {
        print(&match &outcome.failure {
            None => format!("ok      {}\n", outcome.name),
            Some(failure) => format!("FAILED  {}\n\n{failure}\n\n", outcome.name),
        })?;
    }
    let failed = outcomes.iter().filter(|outcome| outcome.failure.is_some()).count();
    match (failed, outcomes.len()) {
        (0, all) => Ok(print(&format!("\n{all} passed\n"))?),
        (_, all) => Err(Failure::Other(format!("{failed} failed, {} passed", all - failed))),
    }
}
