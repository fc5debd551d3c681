//! Sets settled rows aside, and brings them up to date later with one product over the net change.

use super::iterate::{Extremes, Freedom, Iterate};
use crate::Result;
use crate::data::{gather, indices};
use crate::kernel::{Gram, Precision};
use crate::runtime::Context;

/// The least share of the active rows that is worth a shelf, and the product that each shelf costs.
const LEAST_SHARE: f64 = 0.1;

/// Rows set aside together.
struct Shelf {
    rows: Vec<u32>,
    /// The nonzero coefficients, at that time, of the rows that stayed active.
    then: (Vec<u32>, Vec<f64>),
}

/// Which rows are in play.
pub struct Rota {
    /// The rows whose scores are up to date, ascending.
    pub active: Vec<u32>,
    shelves: Vec<Shelf>,
}

impl Rota {
    pub fn new(rows: usize) -> Self {
        Self { active: indices(rows), shelves: Vec::new() }
    }

    pub fn is_whole(&self) -> bool {
        self.shelves.is_empty()
    }

    /// Sets aside the rows whose variables all rest on a bound and violate nothing. The rows of
    /// `block` stay, since they are about to move.
    pub fn shrink(&mut self, iterate: &Iterate, extremes: &[Extremes], block: &[u32]) {
        let mut in_block = vec![false; iterate.fitted.len()];
        block.iter().for_each(|&v| in_block[iterate.problem.row(v as usize)] = true);
        let settled_scores = Freedom::all().map(|case| {
            let Extremes { top, bottom } =
                extremes.get(case.group()).copied().unwrap_or(Extremes::NONE);
            let above = if case.falls() { top } else { f64::NEG_INFINITY };
            (above, if case.rises() { bottom } else { f64::INFINITY })
        });
        let is_settled = |row: u32| {
            iterate.problem.of_row(row).fold(!in_block[row as usize], |settled, v| {
                let (score, (above, below)) =
                    (iterate.score(v), settled_scores[iterate.freedom[v].case()]);
                settled & (above < score) & (score < below)
            })
        };
        let settled = self.active.iter().filter(|&&row| is_settled(row)).count();
        if settled as f64 >= LEAST_SHARE * self.active.len() as f64 {
            self.shelve(iterate, is_settled);
        }
    }

    pub fn shelve(&mut self, iterate: &Iterate, is_settled: impl Fn(u32) -> bool) {
        let rows = self.active.extract_if(.., |row| is_settled(*row)).collect();
        self.shelves.push(Shelf { rows, then: iterate.support(self.active.iter().copied()) });
    }

    /// Makes every row active again.
    pub fn restore(
        &mut self,
        context: &Context,
        (gram, members): (&Gram, &[u32]),
        precision: Precision,
        iterate: &mut Iterate,
    ) -> Result<()> {
        let mut change = vec![0.0; if self.is_whole() { 0 } else { members.len() }];
        // Only rows that outlasted a shelf can have changed since it was made.
        while let Some(Shelf { rows, then }) = self.shelves.pop() {
            self.active.iter().for_each(|&row| change[row as usize] = iterate.coefficient(row));
            then.0.iter().zip(then.1).for_each(|(&row, old)| change[row as usize] -= old);
            let mut changed: Vec<u32> =
                self.active.iter().copied().filter(|&row| change[row as usize] != 0.0).collect();
            changed.sort();
            let span = (&gather(members, &rows)[..], &gather(members, &changed)[..]);
            iterate.add(&rows, gram.product(context, precision, span, &gather(&change, &changed))?);
            self.active.extend(rows);
        }
        self.active = indices(members.len());
        Ok(())
    }
}
