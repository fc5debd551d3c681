//! Classification in float32, for the rows whose error bounds leave no doubt about the winner.

use fearless_simd::prelude::*;

use super::expansion::{Expansion, Packed};
use super::{Coefficients, pair_index, pairs};
use crate::Result;
use crate::data::{Matrix, Size};
use crate::kernel::Estimate;
use crate::simd::{constant, lanes_at, load, vectorized};

/// The class of a row that must be scored in float64.
pub const IN_DOUBT: u32 = u32::MAX;

pub struct Screen<'a> {
    pub expansion: &'a Expansion,
    pub packed: &'a Packed<f32>,
    pub coefficients: &'a Coefficients,
    pub intercepts: &'a [f64],
}

impl Screen<'_> {
    /// Writes each row's class, or [`IN_DOUBT`].
    pub fn classify(&self, x: &Matrix, rows: &[u32], classes: &mut [u32]) -> Result<()> {
        let prepared = self.expansion.prepare::<f32>(x, rows)?;
        let prepared = prepared.all();
        if let [intercept] = *self.intercepts {
            let mut scores = vec![Estimate { value: intercept, error: 0.0 }; rows.len()];
            self.packed.columns.add_products(
                &prepared,
                (&self.packed.weights[0], &[]),
                &mut scores,
            )?;
            for (class, score) in classes.iter_mut().zip(scores) {
                *class = is_positive(score).map_or(IN_DOUBT, |positive| u32::from(!positive));
            }
            return Ok(());
        }
        self.packed.for_each_values(self.expansion.layout(), &prepared, |index, values| {
            let row = (prepared[index].size, values);
            let winner = |pair| vectorized!(simd => self.pair_winner(simd, row, pair));
            classes[index] = tournament(self.coefficients.classes(), winner)
                .map_or(IN_DOUBT, |class| class as u32);
            Ok(())
        })
    }

    #[inline(always)]
    fn pair_winner<S: Simd>(
        &self,
        simd: S,
        (size, values): (Size, &[f32]),
        pair: (usize, usize),
    ) -> Option<usize> {
        let mut score = Estimate {
            value: self.intercepts[pair_index(self.coefficients.classes(), pair)],
            error: 0.0,
        };
        let (lanes, relative) = (lanes_at::<f32, S>(simd), self.expansion.kernel().is_rbf());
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
        is_positive(score).map(|positive| if positive { pair.0 } else { pair.1 })
    }
}

fn is_positive(score: Estimate) -> Option<bool> {
    (score.value.abs() > score.error).then_some(score.value > 0.0)
}

/// The class with the most votes, if that is sure. A class that beats all others shows itself in
/// 2k pairs, so the rest are scored only where there is none.
fn tournament(classes: usize, winner: impl Fn((usize, usize)) -> Option<usize>) -> Option<usize> {
    let (mut champion, mut sure) = (0, true);
    for challenger in 1..classes {
        match winner((champion, challenger)) {
            Some(class) if class == challenger => (champion, sure) = (challenger, true),
            Some(_) => {}
            None => sure = false,
        }
    }
    if sure && (0..champion).all(|other| winner((other, champion)) == Some(champion)) {
        return Some(champion);
    }
    let (mut least, mut most) = (vec![0; classes], vec![classes - 1; classes]);
    for pair in pairs(classes) {
        if let Some(class) = winner(pair) {
            least[class] += 1;
            most[pair.0 + pair.1 - class] -= 1;
        }
    }
    let leader = first_maximum(&least);
    most[leader] = least[leader];
    (first_maximum(&most) == leader).then_some(leader)
}

/// Ties go to the earliest class, as in LIBSVM.
pub fn first_maximum(votes: &[usize]) -> usize {
    (0..votes.len()).rev().max_by_key(|&class| votes[class]).unwrap_or(0)
}
