//! What the policy knows of clients beyond their requests.

#[derive(Debug, Default)]
pub struct Sources {}
