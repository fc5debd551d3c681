//! A Cholesky factor that grows and shrinks by one row at a time, which general libraries, made
//! for fixed and positive definite matrices, do not offer together with a floor on the pivots.

use crate::simd::slices::{add_scaled, dot};
use crate::simd::vectorized;

/// L with LLᵀ = A. Column j holds the entries from its diagonal down.
#[derive(Default)]
pub struct UpdatableCholesky {
    columns: Vec<Vec<f64>>,
}

impl UpdatableCholesky {
    /// Adds a last row to A: `row`, then `diagonal`. A pivot under `floor` is raised to it.
    /// Returns whether the pivot was sound.
    pub fn push(&mut self, mut row: Vec<f64>, diagonal: f64, floor: f64) -> bool {
        self.forward(&mut row);
        let pivot = diagonal - vectorized!(_ => dot(&row, &row));
        self.columns.iter_mut().zip(row).for_each(|(column, entry)| column.push(entry));
        self.columns.push(vec![pivot.max(floor).sqrt()]);
        pivot > floor
    }

    /// Deletes a row of A, and its column.
    pub fn remove(&mut self, index: usize) {
        let mut spill = self.columns.remove(index);
        let (before, after) = self.columns.split_at_mut(index);
        for (j, column) in before.iter_mut().enumerate() {
            column.remove(index - j);
        }
        // The trailing factor takes in the deleted column by plane rotations.
        vectorized!(_ => for (j, column) in after.iter_mut().enumerate() {
            let spill = &mut spill[j + 1..];
            let length = (column[0] * column[0] + spill[0] * spill[0]).sqrt();
            let (cosine, sine) = (column[0] / length, spill[0] / length);
            for (entry, other) in column.iter_mut().zip(spill) {
                let (a, b) = (*entry, *other);
                (*entry, *other) = (cosine * a + sine * b, cosine * b - sine * a);
            }
        });
    }

    /// Replaces b by A⁻¹b.
    pub fn solve(&self, b: &mut [f64]) {
        self.forward(b);
        vectorized!(_ => for (j, column) in self.columns.iter().enumerate().rev() {
            b[j] = (b[j] - dot(&column[1..], &b[j + 1..])) / column[0];
        });
    }

    fn forward(&self, b: &mut [f64]) {
        vectorized!(_ => for (j, column) in self.columns.iter().enumerate() {
            b[j] /= column[0];
            let solved = b[j];
            add_scaled(&mut b[j + 1..], -solved, &column[1..]);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_factor_with_a_row_removed_solves_the_smaller_system() {
        let entry = |i: usize, j: usize| 1.0 / (1 + i.abs_diff(j)) as f64;
        let mut factor = UpdatableCholesky::default();
        (0..6).for_each(|i| assert!(factor.push((0..i).map(|j| entry(i, j)).collect(), 1.0, 0.0)));
        factor.remove(2);
        let kept = [0, 1, 3, 4, 5];
        let mut b = kept.map(|i| kept.iter().map(|&j| entry(i, j) * j as f64).sum());
        factor.solve(&mut b);
        assert!(b.iter().zip(kept).all(|(x, j): (&f64, usize)| (x - j as f64).abs() < 1e-12));
    }
}
