//! Classification in float32, for the rows whose error bounds leave no doubt about the winner.

use fearless_simd::prelude::*;

use super::expansion::{Expansion, Packed};
use super::predictor::IN_DOUBT;
use super::voting::tournament;
use super::{Coefficients, pair_index};
use crate::Result;
use crate::data::{Matrix, Size};
use crate::kernel::Estimate;
use crate::runtime::Context;
use crate::simd::{constant, lanes_at, load, vectorized};

pub struct Screen<'a> {
    pub expansion: &'a Expansion,
    pub packed: &'a Packed<f32>,
    pub coefficients: &'a Coefficients,
    pub intercepts: &'a [f64],
}

impl Screen<'_> {
    /// Writes each row's class, or [`IN_DOUBT`].
    pub fn classify(
        &self,
        context: &Context,
        x: &Matrix,
        rows: &[u32],
        classes: &mut [u32],
    ) -> Result<()> {
        let prepared = self.expansion.prepare::<f32>(x, rows)?;
        let prepared = Vec::from_iter(prepared.iter());
        if let [intercept] = *self.intercepts {
            let mut scores = vec![Estimate { value: intercept, error: 0.0 }; rows.len()];
            self.packed.columns.add_products(
                &prepared,
                &self.packed.weights[0],
                &[],
                &mut scores,
            )?;
            for (class, score) in classes.iter_mut().zip(scores) {
                *class = is_positive(score).map_or(IN_DOUBT, |positive| u32::from(!positive));
            }
            return Ok(());
        }
        self.packed.for_each_values(context, &self.expansion.layout, &prepared, |index, values| {
            let row = (prepared[index].size, values);
            let first_wins = |pair| vectorized!(simd => self.first_wins(simd, row, pair));
            classes[index] = tournament(self.coefficients.classes(), first_wins)
                .map_or(IN_DOUBT, |class| class as u32);
            Ok(())
        })
    }

    #[inline(always)]
    fn first_wins<S: Simd>(
        &self,
        simd: S,
        (size, values): (Size, &[f32]),
        pair: (usize, usize),
    ) -> Option<bool> {
        let mut score = Estimate {
            value: self.intercepts[pair_index(self.coefficients.classes(), pair)],
            error: 0.0,
        };
        let (lanes, relative) = (lanes_at::<f32, S>(simd), self.expansion.kernel.is_rbf());
        let (zero, one) = (constant::<f32, S>(simd, 0.0), constant::<f32, S>(simd, 1.0));
        let lane = S::f32s::from_fn(simd, |lane| lane as f32);
        for (columns, line) in self.coefficients.parts(pair) {
            let weights = &self.packed.weights[line];
            let (factors, masses) = (&weights.values[..], &weights.masses[..]);
            let (mut sum, mut mass) = (zero, zero);
            for at in columns.clone().step_by(lanes) {
                let inside = lane.simd_lt((columns.end - at) as f32);
                let value = inside.select(load(simd, values, at), zero);
                sum = value.mul_add(load(simd, factors, at), sum);
                mass = if relative { value } else { inside.select(one, zero) }
                    .mul_add(load(simd, masses, at), mass);
            }
            score += weights.estimate(size, sum.reduce_sum().into(), mass.reduce_sum().into());
        }
        is_positive(score)
    }
}

fn is_positive(score: Estimate) -> Option<bool> {
    (score.value.abs() > score.error).then_some(score.value > 0.0)
}
