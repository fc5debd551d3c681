//! The Newton equation under an L2 penalty, (M + AᵀA)d = g.
//!
//! M is one for each weight and 1/κ for each level, and A is the [`Face`]. Conjugate gradients
//! solve it, preconditioned by the diagonal or by the last Cholesky factor. Once they have spent
//! what a new factor costs, one is made.

use super::face::Face;
use super::{Intercept, Program};
use crate::Result;
use crate::dense::{Cholesky, Symmetric};
use crate::plan::cost::Factor;
use crate::plan::{Plan, Work};
use crate::runtime::Context;
use crate::simd::slices::{add_scaled, dot};
use crate::simd::vectorized;

/// The most steps where no factor fits in memory, and where a new one needs its rounding refined.
const MOST_STEPS: usize = 2000;
const REFINING_STEPS: usize = 8;
/// Fewer steps than this are not worth trying.
const FEWEST_STEPS: usize = 4;
/// A free level is damped by this share of the least curvature that one free variable gives it.
const LEVEL_DAMPING: f64 = 1e-3;

pub struct NewtonSystem<'a> {
    program: &'a Program<'a>,
    plan: &'a Plan,
    largest_squared_norm: f64,
    /// κ
    level_scale: f64,
    /// The largest gain·‖x‖², which stands for the condition number.
    condition: f64,
    factor: Option<Preconditioner>,
    /// The solves for which conjugate gradients are not tried, and that number after their next
    /// failure. It doubles with each failure in a row.
    skipped: u32,
    next_skipped: u32,
}

enum Preconditioner {
    Diagonal(Vec<f64>),
    OverWeights(Cholesky),
    /// The rows of A, and the factor of I + AM⁻¹Aᵀ.
    OverVariables(Vec<(usize, Vec<(usize, f64)>)>, Cholesky),
}

impl<'a> NewtonSystem<'a> {
    pub fn new(program: &'a Program, plan: &'a Plan) -> Self {
        Self {
            program,
            plan,
            largest_squared_norm: program.largest_squared_norm(),
            level_scale: 1.0,
            condition: 1.0,
            factor: None,
            skipped: 0,
            next_skipped: 1,
        }
    }

    /// Sets κ and the estimate of the condition number, for a face whose largest gain is this.
    pub fn rescale(&mut self, gain: f64) {
        self.level_scale = match self.program.intercept {
            Intercept::Penalised(scaling) => scaling * scaling,
            _ => (self.largest_squared_norm + gain.recip()) / LEVEL_DAMPING,
        };
        self.condition = gain * self.largest_squared_norm.max(self.level_scale);
    }

    /// d, with a residual within `accuracy` of g, or as near as the steps allow.
    pub fn solve(
        &mut self,
        context: &Context,
        face: &Face,
        g: &[f64],
        accuracy: f64,
        work: &mut Work,
    ) -> Result<Vec<f64>> {
        let (outputs, rank) = (self.program.outputs(), face.rank());
        let cheapest = self.plan.factor(outputs, rank, self.condition);
        let step_cycles = self.plan.conjugate_step(outputs, rank)
            + self.factor.as_ref().map_or(0.0, |factor| factor.cycles(self.plan));
        let steps = cheapest.map_or(MOST_STEPS, |(_, cycles)| (cycles / step_cycles) as usize);
        if cheapest.is_none() || (steps >= FEWEST_STEPS && self.skipped == 0) {
            let diagonal;
            let preconditioner = match self.factor.as_ref().filter(|_| cheapest.is_some()) {
                Some(factor) => factor,
                None => {
                    diagonal = self.diagonal(context, face)?;
                    &diagonal
                }
            };
            let (d, converged) =
                self.iterate(context, face, preconditioner, g, (accuracy, steps), work)?;
            if converged || cheapest.is_none() {
                self.next_skipped = 1;
                return Ok(d);
            }
            (self.skipped, self.next_skipped) = (self.next_skipped + 1, 2 * self.next_skipped);
        }
        self.skipped = self.skipped.saturating_sub(1);
        self.refactor(context, face, work)?;
        self.solve_by_factor(context, face, g, accuracy, work)
    }

    /// Makes the cheaper factor of this face's matrix. One must fit in memory.
    pub fn refactor(&mut self, context: &Context, face: &Face, work: &mut Work) -> Result<()> {
        self.factor = None;
        work.factorisations += 1;
        let cheapest = self.plan.factor(self.program.outputs(), face.rank(), self.condition);
        self.factor = Some(match cheapest {
            Some((Factor::OverWeights, _)) => self.over_weights(context, face)?,
            _ => self.over_variables(context, face)?,
        });
        Ok(())
    }

    /// d, from the factor that [`Self::refactor`] has made for this face.
    pub fn solve_by_factor(
        &self,
        context: &Context,
        face: &Face,
        g: &[f64],
        accuracy: f64,
        work: &mut Work,
    ) -> Result<Vec<f64>> {
        match self.factor.as_ref().expect("a factor has been made") {
            factor @ Preconditioner::OverWeights(_) => self.precondition(context, factor, g),
            factor => {
                let limits = (1e-3 * accuracy, REFINING_STEPS);
                Ok(self.iterate(context, face, factor, g, limits, work)?.0)
            }
        }
    }

    /// The entry of M at a place in a point.
    #[inline(always)]
    fn metric(&self, place: usize) -> f64 {
        if place < self.program.first_level() { 1.0 } else { self.level_scale.recip() }
    }

    fn diagonal(&self, context: &Context, face: &Face) -> Result<Preconditioner> {
        let curvatures = face.diagonal(context)?.into_iter().enumerate();
        Ok(Preconditioner::Diagonal(
            curvatures.map(|(i, a)| (a + self.metric(i)).recip()).collect(),
        ))
    }

    fn over_weights(&self, context: &Context, face: &Face) -> Result<Preconditioner> {
        let mut matrix = face.matrix(context, self.program.len(), None)?;
        (0..self.program.len()).for_each(|i| *matrix.entry_mut(i, i) += self.metric(i));
        Ok(Preconditioner::OverWeights(matrix.factor(context)?))
    }

    fn over_variables(&self, context: &Context, face: &Face) -> Result<Preconditioner> {
        let (program, mut rows) = (self.program, Vec::new());
        face.for_each(|row, factors| rows.push((row, factors.to_vec())));
        let indices: Vec<u32> = rows.iter().map(|(row, _)| program.members[*row]).collect();
        let mut lower = program.features.inner_products(context, &indices)?;
        let level_scale =
            if program.len() > program.first_level() { self.level_scale } else { 0.0 };
        let columns = lower.chunks_mut(rows.len().max(1)).enumerate();
        context.for_each(columns, 16 * rows.len() * rows.len(), |(j, column)| {
            for (entry, (_, factors)) in column.iter_mut().zip(&rows).skip(j) {
                let inner_product = std::mem::take(entry);
                for (&(unit, a), &(other, b)) in
                    factors.iter().flat_map(|f| rows[j].1.iter().map(move |g| (f, g)))
                {
                    let by_weights =
                        if unit == other || !program.coupled { inner_product } else { 0.0 };
                    *entry += a * b * (by_weights + if unit == other { level_scale } else { 0.0 });
                }
            }
            column[j] += 1.0;
            Ok(())
        })?;
        let factor = Symmetric::from_lower(lower, rows.len()).factor(context)?;
        Ok(Preconditioner::OverVariables(rows, factor))
    }

    fn precondition(
        &self,
        context: &Context,
        preconditioner: &Preconditioner,
        residual: &[f64],
    ) -> Result<Vec<f64>> {
        let (program, mut z) = (self.program, residual.to_vec());
        let divide_by_metric = |z: &mut [f64]| {
            z[program.first_level()..].iter_mut().for_each(|z| *z *= self.level_scale);
        };
        match preconditioner {
            Preconditioner::Diagonal(inverse) => {
                z.iter_mut().zip(inverse).for_each(|(z, a)| *z *= a)
            }
            Preconditioner::OverWeights(factor) => factor.solve(context, &mut z)?,
            // Woodbury's identity: z = M⁻¹(r − Aᵀt), where (I + AM⁻¹Aᵀ)t = AM⁻¹r.
            Preconditioner::OverVariables(rows, factor) => {
                divide_by_metric(&mut z);
                let mut t = vec![0.0; rows.len()];
                vectorized!(_ => for (t, (row, factors)) in t.iter_mut().zip(rows) {
                    for &(unit, a) in factors {
                        *t += a * (program.dot(*row, unit, &z) + program.level(&z, unit));
                    }
                });
                factor.solve(context, &mut t)?;
                z.copy_from_slice(residual);
                vectorized!(_ => for (t, (row, factors)) in t.iter().zip(rows) {
                    for &(unit, a) in factors {
                        program.for_each_in(*row, unit, &mut z, |z, x| *z -= t * a * x);
                    }
                });
                divide_by_metric(&mut z);
            }
        }
        Ok(z)
    }

    /// Preconditioned conjugate gradients. Returns d, and whether it has the accuracy.
    fn iterate(
        &self,
        context: &Context,
        face: &Face,
        preconditioner: &Preconditioner,
        g: &[f64],
        (accuracy, steps): (f64, usize),
        work: &mut Work,
    ) -> Result<(Vec<f64>, bool)> {
        let (mut d, mut residual) = (vec![0.0; g.len()], g.to_vec());
        let mut direction = self.precondition(context, preconditioner, g)?;
        let mut size = vectorized!(_ => dot(&residual, &direction));
        let target = accuracy * accuracy * size;
        for _ in 0..steps {
            work.conjugate_steps += 1;
            let mut product = face.multiply(context, &direction)?;
            (0..)
                .zip(product.iter_mut().zip(&direction))
                .for_each(|(i, (p, d))| *p += self.metric(i) * d);
            let length = size / vectorized!(_ => dot(&direction, &product));
            if !length.is_finite() {
                return Ok((d, size == 0.0));
            }
            vectorized!(_ => {
                add_scaled(&mut d, length, &direction);
                add_scaled(&mut residual, -length, &product);
            });
            let mut next = self.precondition(context, preconditioner, &residual)?;
            let last_size = std::mem::replace(&mut size, vectorized!(_ => dot(&residual, &next)));
            if size.abs() <= target {
                return Ok((d, true));
            }
            vectorized!(_ => add_scaled(&mut next, size / last_size, &direction));
            direction = next;
        }
        Ok((d, false))
    }
}

impl Preconditioner {
    /// The cost of applying it once.
    fn cycles(&self, plan: &Plan) -> f64 {
        match self {
            Self::Diagonal(_) => 0.0,
            Self::OverWeights(factor) => plan.triangular_solves(factor.size(), 0),
            Self::OverVariables(rows, _) => plan.triangular_solves(rows.len(), rows.len()),
        }
    }
}
