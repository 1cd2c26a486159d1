//! The answers on one route, by status.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Debug)]
pub struct RouteMeter {
    name: Box<str>,
    /// By a status's first digit, then by its other two. Most classes never occur, and take no room.
    classes: [OnceLock<Box<[AtomicU64; 100]>>; 10],
}

impl RouteMeter {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.into(), classes: Default::default() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn count(&self, status: u16) {
        if let Some(class) = self.classes.get(usize::from(status / 100)) {
            let counts = class.get_or_init(|| Box::new([const { AtomicU64::new(0) }; 100]));
            counts[usize::from(status % 100)].fetch_add(1, Relaxed);
        }
    }

    /// Each status that has occurred, and how often.
    pub fn counts(&self) -> impl Iterator<Item = (u16, u64)> {
        let classes = self.classes.iter().zip((0..).step_by(100));
        classes
            .filter_map(|(class, first): (_, u16)| Some((first..).zip(class.get()?.iter())))
            .flatten()
            .map(|(status, count)| (status, count.load(Relaxed)))
            .filter(|&(_, count)| count > 0)
    }
}
