//! The active set, and the log of changes that the shrunk rows have missed.
//!
//! Rows that are shrunk together form a batch. Each batch logs the old value of every coefficient
//! that first changes while it is the newest. Read from the newest batch back, the logs give the
//! net change since any batch was shrunk, and one product over that brings the batch up to date.

use std::collections::BTreeMap;

use crate::Result;
use crate::data::{Nonzeros, indices};

#[derive(Clone)]
struct Batch {
    rows: Vec<u32>,
    /// Rows, and their coefficients at the time when this batch was shrunk.
    log: Vec<(u32, f64)>,
}

#[derive(Clone)]
pub struct ActiveSet {
    /// The active rows, ascending.
    rows: Vec<u32>,
    batches: Vec<Batch>,
    /// Whether each row is in the newest batch's log. Empty while there is no batch.
    logged: Vec<bool>,
}

impl ActiveSet {
    pub fn all(rows: usize) -> Self {
        Self { rows: indices(rows), batches: Vec::new(), logged: Vec::new() }
    }

    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    /// Makes a batch of the active rows that are chosen. They are offered in ascending order.
    pub fn shrink(&mut self, mut is_chosen: impl FnMut(u32) -> bool) {
        match self.batches.last() {
            Some(newest) => {
                newest.log.iter().for_each(|&(row, _)| self.logged[row as usize] = false)
            }
            None => self.logged = vec![false; self.rows.len()],
        }
        let rows = self.rows.extract_if(.., |row| is_chosen(*row)).collect();
        self.batches.push(Batch { rows, log: Vec::new() });
    }

    /// Notes that the coefficient of any row, active or not, is changing from `old`.
    pub fn log(&mut self, row: u32, old: f64) {
        if let Some(newest) = self.batches.last_mut()
            && !std::mem::replace(&mut self.logged[row as usize], true)
        {
            newest.log.push((row, old));
        }
    }

    /// Makes every row active. `catch_up` gets at most `part` rows at a time, with the change of
    /// the coefficients that they have missed. If it fails, the other rows stay shrunk.
    pub fn restore(
        &mut self,
        coefficients: &[f64],
        part: usize,
        mut catch_up: impl FnMut(&[u32], &Nonzeros) -> Result<()>,
    ) -> Result<()> {
        let mut then = BTreeMap::new();
        let restored = self.batches.iter_mut().rev().try_for_each(|batch| {
            then.extend(batch.log.iter().copied());
            let change = |(&row, old): (&u32, &f64)| (row, coefficients[row as usize] - old);
            let changes = then.iter().map(change).collect();
            while !batch.rows.is_empty() {
                let first = batch.rows.len().saturating_sub(part);
                catch_up(&batch.rows[first..], &changes)?;
                self.rows.extend(batch.rows.drain(first..));
            }
            Ok(())
        });
        if restored.is_ok() {
            *self = Self::all(coefficients.len());
        } else {
            self.rows.sort();
        }
        restored
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Error;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        /// With K all ones, every row's entry is the sum of the coefficients.
        #[test]
        fn no_change_is_lost_whatever_is_shrunk_moved_or_cut_short(
            events in prop::collection::vec((0..4, 0..12u32, -9..9), 0..80),
        ) {
            let (mut set, mut coefficients, mut sums) = (ActiveSet::all(12), [0.0; 12], [0.0; 12]);
            for (kind, row, value) in events.into_iter().chain([(3, u32::MAX, 0)]) {
                match kind {
                    0 => set.shrink(|other| other % 4 == row % 4),
                    1 | 2 => {
                        set.log(row, coefficients[row as usize]);
                        coefficients[row as usize] += f64::from(value);
                        set.rows().iter().for_each(|&row| sums[row as usize] += f64::from(value));
                    }
                    _ => {
                        let mut parts_left = row / 3;
                        let _ = set.restore(&coefficients, 2, |rows, changes| {
                            parts_left = parts_left.checked_sub(1).ok_or(Error::OutOfTime)?;
                            let change: f64 = changes.values.iter().sum();
                            rows.iter().for_each(|&row| sums[row as usize] += change);
                            Ok(())
                        });
                    }
                }
            }
            prop_assert_eq!(sums, [coefficients.iter().sum::<f64>(); 12]);
        }
    }
}
