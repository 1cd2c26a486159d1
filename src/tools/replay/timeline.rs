//! Counts requests over time, in steps that widen as the log goes on.

use super::Series;
use crate::clock::Micros;

/// In seconds. Each divides the next, and after the last they double.
const STEPS: [u64; 12] = [1, 5, 10, 30, 60, 300, 600, 1_800, 3_600, 10_800, 21_600, 86_400];

#[derive(Clone, Copy, Default)]
pub(super) struct Point {
    pub admitted: u64,
    pub refused: u64,
}

pub(super) struct Timeline {
    /// In seconds. The start is a multiple of the step.
    start: u64,
    step: u64,
    /// The latest point, and when it ends.
    last: usize,
    ends: Micros,
    /// Each is as long as its last request needs.
    rows: Vec<Vec<Point>>,
}

impl Timeline {
    pub fn new(rows: usize) -> Self {
        Self { start: 0, step: 1, last: 0, ends: Micros(0), rows: vec![Vec::new(); rows] }
    }

    /// Makes `now` the present.
    pub fn reach(&mut self, now: Micros) {
        if now < self.ends {
            return;
        }
        if self.ends == Micros(0) {
            self.start = seconds(now);
        }
        while self.place(now) >= Series::MAX_POINTS {
            self.widen();
        }
        self.last = self.place(now);
        self.ends =
            Micros((self.start + (self.last as u64 + 1) * self.step).saturating_mul(1_000_000));
    }

    pub fn present(&mut self, row: usize) -> &mut Point {
        point(&mut self.rows[row], self.last)
    }

    /// For a time that has been reached.
    pub fn past(&mut self, row: usize, at: Micros) -> &mut Point {
        let place = self.place(at);
        point(&mut self.rows[row], place)
    }

    pub fn series(&self, row: usize) -> Series {
        let length = if self.ends == Micros(0) { 0 } else { self.last + 1 };
        let points =
            (0..length).map(|place| self.rows[row].get(place).copied().unwrap_or_default());
        let (admitted, refused) = points.map(|point| (point.admitted, point.refused)).unzip();
        Series { start: self.start, step: self.step, admitted, refused }
    }

    fn place(&self, at: Micros) -> usize {
        usize::try_from(seconds(at).saturating_sub(self.start) / self.step).unwrap_or(usize::MAX)
    }

    fn widen(&mut self) {
        let step = STEPS.into_iter().find(|step| *step > self.step).unwrap_or(self.step * 2);
        let start = self.start - self.start % step;
        for row in &mut self.rows {
            for (old, place) in std::mem::take(row).into_iter().zip(0..) {
                let new = point(row, ((self.start - start + place * self.step) / step) as usize);
                new.admitted += old.admitted;
                new.refused += old.refused;
            }
        }
        (self.start, self.step) = (start, step);
    }
}

fn point(row: &mut Vec<Point>, place: usize) -> &mut Point {
    if row.len() <= place {
        row.resize(place + 1, Point::default());
    }
    &mut row[place]
}

pub(super) fn seconds(at: Micros) -> u64 {
    at.0 / 1_000_000
}
