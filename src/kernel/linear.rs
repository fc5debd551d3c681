//! The linear kernel's products, through w = Σ βⱼ xⱼ: time in the nonzeros, not in rows × columns.

use super::rounding::FLOORS;
use super::{Estimate, Precision};
use crate::data::{Layout, Line, RowStore};
use crate::runtime::Context;
use crate::simd::slices::ExactSum;
use crate::simd::{Real, vectorized};
use crate::{Result, memory};

/// Rows in one task of a product.
const TASK_ROWS: usize = 1024;

/// The rows of a linear problem, shifted, as vectors over the layout's slots.
#[derive(Clone, Copy)]
pub struct Features<'a> {
    pub layout: &'a Layout,
    pub(super) store: &'a RowStore,
}

impl<'a> Features<'a> {
    #[inline(always)]
    pub fn line(&self, row: u32) -> Line<'a> {
        self.store.row::<f64>(row).line()
    }

    #[inline(always)]
    pub fn squared_norm(&self, row: u32) -> f64 {
        self.store.row::<f64>(row).size.squared_norm
    }

    /// w = Σⱼ weightsⱼ · rowⱼ, with compensated sums, because it cancels heavily.
    pub fn combine(&self, rows: &[u32], weights: &[f64]) -> Result<Vec<f64>> {
        let mut sums = memory::reserved(self.layout.slots)?;
        sums.resize(self.layout.slots, ExactSum::default());
        vectorized!(_ => for (&row, weight) in rows.iter().zip(weights) {
            match self.line(row) {
                Line::Dense(x) => sums.iter_mut().zip(x).for_each(|(sum, x)| sum.add(weight * x)),
                line => line.for_each(|slot, x| sums[slot as usize].add(weight * x)),
            }
        });
        Ok(sums.into_iter().map(ExactSum::value).collect())
    }

    pub(super) fn product(
        &self,
        context: &Context,
        precision: Precision,
        (rows, columns): (&[u32], &[u32]),
        weights: &[f64],
        out: &mut [Estimate],
    ) -> Result<()> {
        let w = self.combine(columns, weights)?;
        let norm = vectorized!(_ => Line::Dense(&w).dot(&w)).sqrt();
        let mass = self.mass(columns, weights);
        let tasks = rows.chunks(TASK_ROWS).zip(out.chunks_mut(TASK_ROWS));
        context.for_each(tasks, 16 * rows.len() * self.layout.row_terms, |(rows, out)| {
            vectorized!(_ => for (&row, out) in rows.iter().zip(out) {
                let line = self.line(row);
                let roundings = if precision == Precision::Exact { 1 } else { line.values().len() };
                let spread = FLOORS * mass + roundings as f64 * norm;
                let error = f64::ROUNDOFF * self.squared_norm(row).sqrt() * spread;
                *out = Estimate { value: line.dot(&w), error };
            });
            Ok(())
        })
    }

    /// Σⱼ |weightsⱼ|·‖xⱼ‖ at most, over the caller's own rows, along which a rounded weight moves
    /// w.
    fn mass(&self, rows: &[u32], weights: &[f64]) -> f64 {
        let shift = self.shift_norm();
        rows.iter()
            .zip(weights)
            .map(|(&row, weight)| weight.abs() * (self.squared_norm(row).sqrt() + shift))
            .sum()
    }

    fn shift_norm(&self) -> f64 {
        self.layout.shift().values().iter().map(|shift| shift * shift).sum::<f64>().sqrt()
    }

    /// The part of float64's floor that the shift hides: arithmetic on the caller's rows has it.
    pub fn hidden_floor(&self, rows: &[u32], weights: &[f64]) -> f64 {
        FLOORS * f64::ROUNDOFF * self.shift_norm() * self.mass(rows, weights)
    }

    /// What the shift adds to w·x: subtract it from an intercept found on the shifted rows.
    pub fn shift_score(&self, w: &[f64]) -> f64 {
        let mut score = 0.0;
        self.layout.shift().for_each(|feature, shift| {
            score += shift * w.get(self.layout.slot(feature) as usize).unwrap_or(&0.0);
        });
        score
    }

    /// The nonzeros of a vector over slots, by the caller's features, ascending.
    pub fn by_feature(&self, w: &[f64]) -> Result<Vec<(u32, f64)>> {
        let mut entries = memory::zeroed(w.iter().filter(|&&w| w != 0.0).count() + 1)?;
        // Every entry is written and only a nonzero is kept, which needs no branch.
        let mut kept = 0;
        for (slot, &w) in (0..).zip(w) {
            entries[kept] = (self.layout.feature(slot), w);
            kept += usize::from(w != 0.0);
        }
        entries.truncate(kept);
        // Frequent and rare features form two ascending runs, which this sort merges.
        entries.sort_by_key(|entry| entry.0);
        Ok(entries)
    }
}
