//! Solvers for a block: the program over a few variables, with the others fixed.
//!
//! [`Block::solve`] is a pure function from a block to a step, so several can run at once. It runs
//! a first-order method, and hands over to the active-set method once that would have been cheaper.
//! Where the plan has found blocks ill-conditioned, Newton steps come first.

mod active_set;
mod cholesky;
mod conjugate_gradient;
mod matrix;
mod multipliers;
mod newton;
mod projected_gradient;
mod smo;
mod tally;

pub use matrix::{Block, matrix_shape};
pub use tally::Record;
use tally::Tally;

use crate::Result;
use crate::plan::{Method, Work};
use crate::runtime::{Context, in_time};
use crate::simd::Real;
use crate::simd::slices::ExactSum;

/// The gap that counts as full precision, relative to the size of the scores' terms.
const FULL_PRECISION: f64 = 1e-14;

/// How a block is to be solved.
#[derive(Debug, Clone, Copy)]
pub struct Request {
    pub method: Method,
    /// If Newton steps are to come first, the most multipliers that they have memory for.
    pub newton: Option<usize>,
    /// The gap to reach.
    pub tolerance: f64,
    /// The multiple of the active-set method's cost that the first-order method may spend.
    pub patience: f64,
    pub max_steps: u64,
    /// Whether to go on to float64's full precision.
    pub full_precision: bool,
    pub history: bool,
}

/// How a block solver ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The gap is within the tolerance, or the steps or the time ran out.
    Done,
    /// The method has spent what it may, or can make no more progress.
    OverBudget,
    /// The objective falls without end along a feasible ray.
    Ray,
}

/// The result of a block's solve.
pub struct Step {
    /// The new values of the variables, feasible unless the ending is a ray.
    pub beta: Vec<f64>,
    pub ending: Ending,
    pub steps: u64,
    /// How far the objective fell.
    pub decrease: f64,
    /// Whether the first-order method had to hand over.
    pub used_active_set: bool,
    /// Whether Newton steps were asked for, and could not reach the tolerance.
    pub newton_failed: bool,
    pub work: Work,
    pub history: Vec<Record>,
}

impl<T: Real> Block<'_, T> {
    /// Lowers the block's gap. At the context's deadline, it returns the step so far.
    pub fn solve(mut self, context: &Context, request: Request) -> Result<Step> {
        let Request { method, tolerance, patience, max_steps, .. } = request;
        let history = request.history.then(Vec::new);
        let tally = &mut Tally { context, steps: 0, max_steps, decrease: 0.0, history };
        let (start, mut work) = (self.beta.clone(), Work::default());
        let finished = |ending| in_time(ending).map(|ending| ending.unwrap_or(Ending::Done));

        let mut newton_failed = false;
        if let Some(most_multipliers) = request.newton {
            let ending = finished(newton::solve(&mut self, tolerance, most_multipliers, tally))?;
            newton_failed = ending != Ending::Done;
            work.factorisations = 1;
        }
        let newton_steps = tally.steps;
        let (ending, count) = match method {
            Method::Auto | Method::Smo => {
                (smo::solve(&mut self, tolerance, patience, tally), &mut work.smo_steps)
            }
            Method::ProjectedGradient => {
                let ending = projected_gradient::accelerated(&mut self, tolerance, patience, tally);
                (ending, &mut work.gradient_steps)
            }
            Method::PlainGradient { lipschitz } => {
                let ending = projected_gradient::plain(&mut self, tolerance, lipschitz, tally);
                (ending, &mut work.gradient_steps)
            }
        };
        let (mut ending, first_order_steps) = (finished(ending)?, tally.steps);
        *count = first_order_steps - newton_steps;
        let textbook = matches!(method, Method::PlainGradient { .. });
        let used_active_set = ending == Ending::OverBudget && !textbook;
        if used_active_set {
            ending = finished(active_set::solve(&mut self, tolerance, tally))?;
        }
        if request.full_precision && ending == Ending::Done {
            let terms: f64 = (0..self.len()).map(|i| (self.beta[i] * self.entry(i, i)).abs()).sum();
            ending = finished(active_set::solve(&mut self, FULL_PRECISION * terms, tally))?;
        }
        work.active_set_steps = tally.steps - first_order_steps;

        if !self.beta.iter().all(|beta| beta.is_finite()) {
            ending = Ending::Ray;
        } else if !textbook {
            self.remove_rounding(&start);
        }
        self.beta.truncate(start.len() - usize::from(self.has_slack));
        let (steps, decrease) = (tally.steps, tally.decrease);
        let history = tally.history.take().unwrap_or_default();
        let beta = self.beta;
        Ok(Step { beta, ending, steps, decrease, used_active_set, newton_failed, work, history })
    }

    /// Puts values that are a few roundings from a bound onto it, and then gives the drift of each
    /// group's sum to the variable that moved and is farthest from its bounds.
    fn remove_rounding(&mut self, start: &[f64]) {
        let largest = self.beta.iter().chain(start).fold(0.0f64, |most, beta| most.max(beta.abs()));
        let term = |(i, start): (usize, &f64)| {
            self.beta[i].abs().max(start.abs()) * self.entry(i, i).abs()
        };
        let largest_term = start.iter().enumerate().map(term).fold(0.0, f64::max);
        for i in 0..start.len() {
            // An outlying row's kernel values are so large that even a tiny value of its own
            // counts.
            let scale = largest.min(largest_term / self.entry(i, i).abs());
            let (beta, lower, upper) = (self.beta[i], self.lower[i], self.upper[i]);
            let rounding = 4.0 * f64::EPSILON * scale.min(upper - lower);
            let near = [lower, upper].into_iter().find(|bound| (beta - bound).abs() <= rounding);
            self.beta[i] = near.unwrap_or(beta);
        }
        for group in self.groups.clone() {
            let drift = ExactSum::of(group.clone().flat_map(|i| [self.beta[i], -start[i]]));
            let moved = group.filter(|&i| self.beta[i] != start[i]);
            let roomiest = moved.max_by(|&i, &j| self.room(i).total_cmp(&self.room(j)));
            if let Some(index) = roomiest.filter(|&i| self.room(i) > 2.0 * drift.abs()) {
                self.beta[index] -= drift;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::qp::Variable;
    use crate::testing::noise;

    /// With H = I the optimum is a projection: β = clip(p − level).
    #[test]
    fn every_method_finds_the_projection_with_an_equality_and_without() -> Result<()> {
        let p = noise(50, 3);
        let variable =
            |&linear: &f64| Variable { linear, lower: -0.3, upper: 0.5, ridge: 1.0, group: 0 };
        let variables: Vec<_> = p.iter().map(variable).collect();
        let plain = Method::PlainGradient { lipschitz: 1.0 };
        for (method, patience, newton) in [
            (Method::Smo, 1e9, None),
            (Method::Smo, 0.0, None),
            (Method::Smo, 1e9, Some(50)),
            (Method::ProjectedGradient, 1e9, None),
            (plain, 1.0, None),
        ] {
            for equalities in [0, 1] {
                let (height, stride) = matrix_shape(50, equalities == 1);
                let mut matrix = vec![0.0f64; height * stride];
                let block =
                    Block::new(&mut matrix, &variables, vec![0.0; 50], p.clone(), equalities);
                let (tolerance, max_steps) = (1e-10, u64::MAX);
                let request = Request {
                    method,
                    newton,
                    tolerance,
                    patience,
                    max_steps,
                    full_precision: false,
                    history: false,
                };
                let Step { beta, work, .. } = block.solve(&Context::default(), request)?;
                assert!(newton.is_none() || work.smo_steps == 0);
                let free = (0..50).find(|&i| variables[i].is_free(beta[i])).unwrap();
                let level = p[free] - beta[free];
                assert!(
                    if equalities == 1 { beta.iter().sum::<f64>() } else { level }.abs() < 1e-9
                );
                assert!((0..50).all(|i| (beta[i] - (p[i] - level).clamp(-0.3, 0.5)).abs() < 1e-9));
            }
        }
        Ok(())
    }
}
