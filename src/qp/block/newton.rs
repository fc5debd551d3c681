//! Proximal Newton steps, for large blocks on which first-order methods crawl.
//!
//! A step d minimises ½dᵀ(H + R)d − sᵀd over the box and the sums. The small diagonal R makes the
//! matrix definite, and leaves the free variables with scores Rd, which are within the tolerance.
//! One Cholesky factor serves all steps, and nearly all the work is parallel. The box is met
//! through its [multipliers](super::multipliers).

use super::multipliers::{Inverse, Multipliers};
use super::{Block, Ending, Tally};
use crate::dense::Cholesky;
use crate::qp::projection::{Slice, Values};
use crate::runtime::Context;
use crate::simd::slices::{ExactSum, add_scaled, dot, largest_magnitude, maximum};
use crate::simd::{Real, vectorized};
use crate::{Error, Result};

/// The share of the tolerance that R leaves in the score of a variable that crosses its whole box.
const PROXIMAL_SHARE: f64 = 0.5;
/// The share that clipping one variable to the box may add to a score.
const CLIPPING_SHARE: f64 = 0.03;
const MOST_STEPS: usize = 4;

/// Lowers the gap to `tolerance`, with multipliers for at most so many variables.
pub fn solve<T: Real>(
    block: &mut Block<T>,
    tolerance: f64,
    most_multipliers: usize,
    tally: &mut Tally,
) -> Result<Ending> {
    let context = tally.context;
    // Those likely to need a multiplier come last, where that is cheapest.
    let mut order: Vec<usize> = (0..block.len()).collect();
    order.retain(|&i| block.lower[i] < block.upper[i]);
    order.sort_by(|&i, &j| block.room(j).total_cmp(&block.room(i)));
    let height = maximum(&Vec::from_iter(order.iter().map(|&i| block.entry(i, i))));
    let factor = match factor(context, block, &order, tolerance, height) {
        Err(Error::Overflow) => return Ok(Ending::OverBudget),
        other => other?,
    };
    let group_of = |i: &usize| block.groups.partition_point(|group| group.end <= *i);
    let inverse = Inverse::new(context, factor, &Vec::from_iter(order.iter().map(group_of)))?;
    let mut multipliers = Multipliers::new(inverse, most_multipliers);

    for _ in 0..MOST_STEPS {
        let in_order =
            |value: &dyn Fn(usize) -> f64| Vec::from_iter(order.iter().map(|&i| value(i)));
        let scores = in_order(&|i| block.scores[i]);
        let [lower, upper] =
            [&block.lower, &block.upper].map(|bounds| in_order(&|i| bounds[i] - block.beta[i]));
        let accuracy = CLIPPING_SHARE * tolerance / height;
        let Some(step) = multipliers.step(context, &scores, [&lower, &upper], accuracy)? else {
            break;
        };
        let beta = feasible_point(context, block, &order, &step, multipliers.values())?;
        if !take_if_better(block, beta, tally)? {
            break;
        } else if block.gap() <= tolerance || tally.is_out_of_steps() {
            return Ok(Ending::Done);
        }
    }
    Ok(Ending::OverBudget)
}

/// The factor of H + R over these variables. `height` is the largest diagonal entry.
fn factor<T: Real>(
    context: &Context,
    block: &Block<T>,
    order: &[usize],
    tolerance: f64,
    height: f64,
) -> Result<Cholesky> {
    // Rounding the entries moves the eigenvalues by about this share of the diagonal.
    let rounding = 16.0 * T::ROUNDOFF * (order.len() as f64).sqrt();
    let longest_move = largest_magnitude(&block.beta).max(block.gap() / height);
    let entry = |&i: &usize| {
        let reach = longest_move.min(block.upper[i] - block.lower[i]);
        block.entry(i, i) * (1.0 + rounding) + PROXIMAL_SHARE * tolerance / reach
    };
    Cholesky::new(context, &Vec::from_iter(order.iter().map(entry)), &|j, rows, out| {
        let line = block.row(order[j]);
        out.iter_mut().zip(&order[rows]).for_each(|(out, &i)| *out = line[i].to_f64());
    })
}

/// β + d, with each variable that has a multiplier on its bound, and the others projected.
fn feasible_point<T: Real>(
    context: &Context,
    block: &Block<T>,
    order: &[usize],
    step: &[f64],
    multipliers: &[f64],
) -> Result<Vec<f64>> {
    let (mut beta, mut lower, mut upper) =
        (block.beta.clone(), block.lower.clone(), block.upper.clone());
    for ((&i, change), &multiplier) in order.iter().zip(step).zip(multipliers) {
        beta[i] += change;
        if multiplier != 0.0 {
            [lower[i], upper[i]] = [block.bound_toward(i, multiplier); 2];
        }
    }
    for group in block.groups.iter().filter(|group| !group.is_empty()) {
        let [lower, upper] = [&lower, &upper].map(|bounds| Values::Each(&bounds[group.clone()]));
        let total = ExactSum::of(block.beta[group.clone()].iter().copied());
        let slice = Slice { weights: Values::Constant(1.0), lower, upper, total };
        slice.project(context, &mut beta[group.clone()], 0.0)?;
    }
    Ok(beta)
}

/// Moves to `beta` if that keeps the sums and lowers the objective. It counts as a step for each
/// variable that moves.
fn take_if_better<T: Real>(
    block: &mut Block<T>,
    beta: Vec<f64>,
    tally: &mut Tally,
) -> Result<bool> {
    let change: Vec<f64> = beta.iter().zip(&block.beta).map(|(new, old)| new - old).collect();
    let moves: Vec<_> = change.iter().copied().enumerate().filter(|step| step.1 != 0.0).collect();
    let mut product = vec![0.0; block.len()];
    block.multiply(tally.context, &moves, &mut product)?;
    let decrease = vectorized!(_ => dot(&change, &block.scores) - 0.5 * dot(&change, &product));
    let keeps_sums = block.groups.iter().all(|group| {
        let mass: f64 = beta[group.clone()].iter().map(|beta| beta.abs()).sum();
        ExactSum::of(change[group.clone()].iter().copied()).abs() <= 64.0 * f64::EPSILON * mass
    });
    let is_better = keeps_sums && decrease > 0.0 && decrease.is_finite();
    if is_better {
        add_scaled(&mut block.scores, -1.0, &product);
        block.beta = beta;
        tally.decrease += decrease;
        tally.steps = tally.max_steps.min(tally.steps + moves.len() as u64);
    }
    Ok(is_better)
}
