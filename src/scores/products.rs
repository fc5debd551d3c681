//! Products with the kernel matrix over a problem's rows, counted as work.

use crate::Result;
use crate::data::{Nonzeros, gather};
use crate::kernel::{Estimate, Gram, Precision};
use crate::plan::Work;
use crate::runtime::Context;

/// K over a list of the Gram matrix's indices, in one precision. A *row* is a place in that list.
pub struct Products<'a> {
    pub gram: &'a Gram<'a>,
    pub members: &'a [u32],
    pub precision: Precision,
    pub work: &'a mut Work,
}

impl Products<'_> {
    /// Σⱼ weightsⱼ K(row, j) for each of `rows`.
    pub fn of(
        &mut self,
        context: &Context,
        rows: &[u32],
        weights: &Nonzeros,
    ) -> Result<Vec<Estimate>> {
        let Self { gram, members, precision, .. } = *self;
        let (rows, columns) = (gather(members, rows), gather(members, &weights.indices));
        if gram.features().is_none() {
            let is_halved = gram.halves_square(precision, rows.len()) && rows == columns;
            self.count(rows.len() * columns.len() / if is_halved { 2 } else { 1 });
        }
        gram.product(context, precision, &rows, &columns, &weights.values)
    }

    /// [`Self::of`], in which the rows that have a weight of their own form a symmetric square. The
    /// Gram matrix computes only half of such a square.
    pub fn symmetric(
        &mut self,
        context: &Context,
        rows: &[u32],
        weights: &Nonzeros,
    ) -> Result<Vec<Estimate>> {
        let mut is_wanted = vec![false; self.members.len()];
        rows.iter().for_each(|&row| is_wanted[row as usize] = true);
        let square: Nonzeros = weights.iter().filter(|term| is_wanted[term.0 as usize]).collect();
        if !self.gram.halves_square(self.precision, square.len()) {
            return self.of(context, rows, weights);
        }
        let beside: Nonzeros = weights.iter().filter(|term| !is_wanted[term.0 as usize]).collect();
        let mut sums = self.of(context, &square.indices, &square)?;
        let more = self.of(context, &square.indices, &beside)?;
        sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);

        let place = |row: &u32| square.indices.binary_search(row).ok();
        let others: Vec<u32> = rows.iter().copied().filter(|row| place(row).is_none()).collect();
        let mut other_sums = self.of(context, &others, weights)?.into_iter();
        let sum = |row| place(row).map(|at| sums[at]).or_else(|| other_sums.next());
        Ok(rows.iter().filter_map(sum).collect())
    }

    /// Counts so many computed entries.
    pub fn count(&mut self, entries: usize) {
        *match self.precision {
            Precision::Single => &mut self.work.single_entries,
            Precision::Double => &mut self.work.double_entries,
            Precision::Exact => &mut self.work.exact_entries,
        } += entries as u64;
    }
}
