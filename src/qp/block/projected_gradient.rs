//! Projected gradient, "dual on dual": β ← Π(β + s/L), where s holds the scores and the
//! projection Π is itself solved through its dual, by one bisection for each group.
//!
//! The accelerated form steps from an extrapolated point (Nesterov), drops its momentum when that
//! points uphill (O'Donoghue and Candès, 2015), and lets L follow the curvature that it meets.

use super::{Block, Ending, Tally, conjugate_gradient};
use crate::Result;
use crate::plan::cost;
use crate::qp::projection::{Slice, Values};
use crate::simd::slices::{ExactSum, dot};
use crate::simd::{Real, vectorized};

/// L shrinks by this after each step. Lower tries longer steps, and has more of them rejected.
const RELAXATION: f64 = 0.9;
/// After so many steps on nearly the same face, conjugate gradients take over for a while.
const STEADY_STEPS: usize = 6;
/// A gap that grows by this factor is running away.
const RUNAWAY: f64 = 1e12;

/// The textbook method, with the fixed step 1/`lipschitz`.
pub fn plain<T: Real>(
    block: &mut Block<T>,
    tolerance: f64,
    lipschitz: f64,
    tally: &mut Tally,
) -> Result<Ending> {
    let mut step = Trial::new(block);
    loop {
        let gap = block.gap();
        tally.observe(gap);
        if gap <= tolerance || tally.is_out_of_steps() {
            return Ok(Ending::Done);
        }
        step.propose(block, 0.0, lipschitz, tally)?;
        if step.moves.is_empty() || gap > RUNAWAY * step.first_gap {
            return Ok(Ending::OverBudget);
        }
        step.accept(block, tally);
    }
}

/// Runs until the gap is within `tolerance`, or the work reaches `patience` times what the
/// active-set method would take.
pub fn accelerated<T: Real>(
    block: &mut Block<T>,
    tolerance: f64,
    patience: f64,
    tally: &mut Tally,
) -> Result<Ending> {
    let mut step = Trial::new(block);
    let height = (0..block.len()).fold(0.0f64, |most, i| most.max(block.entry(i, i).abs()));
    let mut lipschitz = if height > 0.0 { height } else { 1.0 };
    let (mut streak, mut steady, mut cycles, mut budget) = (0.0f64, 0, 0.0, 0.0);
    loop {
        let gap = block.gap();
        tally.observe(gap);
        if gap <= tolerance || tally.is_out_of_steps() {
            return Ok(Ending::Done);
        }
        if cycles > budget {
            budget = patience * cost::active_set(block.len(), block.free_count());
        }
        if cycles > budget || gap > RUNAWAY * step.first_gap || lipschitz < T::ROUNDOFF * height {
            return Ok(Ending::OverBudget);
        }
        let momentum = streak / (streak + 3.0);
        step.propose(block, momentum, lipschitz, tally)?;
        cycles += cost::gradient_step(block.len(), step.moves.len());
        let Products { squared_length, curvature, along_motion } = step.products(momentum);
        if !(curvature + squared_length).is_finite() {
            return Ok(Ending::OverBudget);
        }
        if curvature > lipschitz * squared_length {
            lipschitz = (1.5 * lipschitz).max(curvature / squared_length);
        } else if streak > 0.0 && step.decrease(block) < 0.0 {
            streak = 0.0;
        } else {
            let crossings = step.crossings(block);
            step.accept(block, tally);
            streak = if along_motion < 0.0 { 0.0 } else { streak + 1.0 };
            lipschitz *= RELAXATION;
            steady = if crossings <= 1 { steady + 1 } else { 0 };
            if steady >= STEADY_STEPS {
                let rows_read = conjugate_gradient::descend_on_face(block, tolerance, tally)?;
                cycles += cost::block_product(block.len(), rows_read);
                (streak, steady) = (0.0, 0);
            }
        }
    }
}

/// A trial step d, and the accepted one before it.
struct Trial {
    point: Vec<f64>,
    change: Vec<f64>,
    /// H·d
    product: Vec<f64>,
    last_change: Vec<f64>,
    last_product: Vec<f64>,
    moves: Vec<(usize, f64)>,
    totals: Vec<f64>,
    /// Each group's last multiplier, times L.
    levels: Vec<f64>,
    first_gap: f64,
}

/// Products of e, the trial step as taken from the extrapolated point.
struct Products {
    /// eᵀe
    squared_length: f64,
    /// eᵀHe
    curvature: f64,
    /// eᵀd
    along_motion: f64,
}

impl Trial {
    fn new<T: Real>(block: &Block<T>) -> Self {
        let zeros = || vec![0.0; block.len()];
        let total = |group: &std::ops::Range<usize>| {
            ExactSum::of(block.beta[group.clone()].iter().copied())
        };
        Self {
            point: zeros(),
            change: zeros(),
            product: zeros(),
            last_change: zeros(),
            last_product: zeros(),
            moves: Vec::new(),
            totals: block.groups.iter().map(total).collect(),
            levels: vec![0.0; block.groups.len()],
            first_gap: block.gap(),
        }
    }

    fn propose<T: Real>(
        &mut self,
        block: &Block<T>,
        momentum: f64,
        lipschitz: f64,
        tally: &mut Tally,
    ) -> Result<()> {
        tally.context.check_interrupt()?;
        let (len, length) = (block.len(), 1.0 / lipschitz);
        let (point, beta, scores) =
            (&mut self.point[..len], &block.beta[..len], &block.scores[..len]);
        let (last_change, last_product) = (&self.last_change[..len], &self.last_product[..len]);
        vectorized!(_ => for i in 0..len {
            // Scores are linear in β, so the extrapolated point needs no product of its own.
            let score = scores[i] - momentum * last_product[i];
            point[i] = beta[i] + momentum * last_change[i] + length * score;
        });
        for ((group, &total), level) in block.groups.iter().zip(&self.totals).zip(&mut self.levels)
        {
            let (lower, upper) = (
                Values::Each(&block.lower[group.clone()]),
                Values::Each(&block.upper[group.clone()]),
            );
            let slice = Slice { weights: Values::Constant(1.0), lower, upper, total };
            *level = lipschitz
                * slice.project(tally.context, &mut point[group.clone()], *level * length)?;
        }
        self.moves.resize(len + 1, (0, 0.0));
        let mut count = 0;
        for (i, change) in self.change.iter_mut().enumerate() {
            *change = point[i] - beta[i];
            self.moves[count] = (i, *change);
            count += usize::from(*change != 0.0);
        }
        self.moves.truncate(count);
        block.multiply(tally.context, &self.moves, &mut self.product)
    }

    fn products(&self, momentum: f64) -> Products {
        let beyond = |now: &[f64], last: &[f64]| -> Vec<f64> {
            let pairs = now.iter().zip(last);
            vectorized!(_ => pairs.map(|(now, last)| now - momentum * last).collect())
        };
        let (step, product) =
            (beyond(&self.change, &self.last_change), beyond(&self.product, &self.last_product));
        vectorized!(_ => Products {
            squared_length: dot(&step, &step),
            curvature: dot(&step, &product),
            along_motion: dot(&step, &self.change),
        })
    }

    /// How many variables the trial step takes onto a bound or off one.
    fn crossings<T: Real>(&self, block: &Block<T>) -> usize {
        let (points, bounds) =
            (self.point.iter().zip(&block.beta), block.lower.iter().zip(&block.upper));
        let is_free =
            |value: f64, (lower, upper): (&f64, &f64)| (*lower < value) & (value < *upper);
        let crosses = |((&new, &old), bounds)| is_free(new, bounds) != is_free(old, bounds);
        vectorized!(_ => points.zip(bounds).filter(|&entry| crosses(entry)).count())
    }

    /// sᵀd − ½ dᵀHd
    fn decrease<T: Real>(&self, block: &Block<T>) -> f64 {
        vectorized!(_ => dot(&self.change, &block.scores) - 0.5 * dot(&self.change, &self.product))
    }

    fn accept<T: Real>(&mut self, block: &mut Block<T>, tally: &mut Tally) {
        tally.step(self.decrease(block));
        // Keeping each group's level at zero spares the next projection a cancellation.
        for (group, level) in block.groups.iter().zip(&mut self.levels) {
            let (scores, level) = (&mut block.scores[group.clone()], std::mem::take(level));
            vectorized!(_ => for (score, product) in scores.iter_mut().zip(&self.product[group.clone()]) {
                *score -= product + level;
            });
        }
        std::mem::swap(&mut block.beta, &mut self.point);
        std::mem::swap(&mut self.change, &mut self.last_change);
        std::mem::swap(&mut self.product, &mut self.last_product);
    }
}
