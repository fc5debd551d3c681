//! The linear problem, by its dual variables and by its weights.
//!
//! The variables are those of [`crate::qp`], with K = XXᵀ. Each belongs to a *unit*, which is a
//! hyperplane w and a level b, and has the score p − Dβ − (wᵀx + b). At the optimum a variable that
//! can rise scores at most zero, one that can fall scores at least zero, and
//!
//! ```text
//! L2 penalty:  w = Xᵀβ          L1 penalty:  (Xᵀβ)ⱼ = sign(wⱼ), or lies in [−1, 1] where wⱼ = 0
//! ```
//!
//! There are two kinds of program. In a *separable* one the units are the groups, which share one
//! hyperplane. In a *coupled* one, Crammer and Singer's, each row has a variable for each class and
//! the units are the classes. A row's variables then sum to zero, and have a level of their own.
//!
//! A *point* holds each hyperplane's weights in turn, and then the levels.

use std::ops::Range;

use crate::Result;
use crate::data::{Nonzeros, ranges};
use crate::kernel::Features;
use crate::plan::cost::LinearSize;
use crate::plan::tuning::EQUALITY_PENALTY;
use crate::qp::{Problem, Variable};
use crate::runtime::Context;
use crate::simd::slices::ExactSum;
use crate::simd::vectorized;

/// Stored values in one task of a pass over the rows.
const TASK_VALUES: usize = 1 << 16;

/// The price of the weights.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Penalty {
    /// Σ|wⱼ|, which makes many weights exactly zero.
    L1,
    /// ½Σwⱼ²
    L2,
}

/// How a linear model's constant is treated.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Intercept {
    /// It is zero.
    Absent,
    /// It is the term of a feature with this constant value, and so is penalised like a weight.
    Penalised(f64),
    /// It costs nothing. The dual variables then have a fixed sum.
    Free,
}

pub struct Program<'a> {
    pub features: Features<'a>,
    /// The index among the features of each row.
    pub members: &'a [u32],
    pub variables: &'a [Variable],
    pub per_row: usize,
    pub coupled: bool,
    /// The sum of each unit's variables, which holds if the intercept is free.
    pub totals: Vec<f64>,
    pub intercept: Intercept,
    pub penalty: Penalty,
}

impl<'a> Program<'a> {
    /// The program of [`crate::qp`] itself, under the linear kernel.
    pub fn separable(features: Features<'a>, members: &'a [u32], problem: &'a Problem) -> Self {
        Self {
            features,
            members,
            variables: &problem.variables,
            per_row: problem.per_row(),
            coupled: false,
            totals: if problem.has_equality() { problem.totals.clone() } else { vec![0.0] },
            intercept: if problem.has_equality() { Intercept::Free } else { Intercept::Absent },
            penalty: Penalty::L2,
        }
    }

    /// The number of hyperplanes.
    #[inline(always)]
    pub fn outputs(&self) -> usize {
        if self.coupled { self.per_row } else { 1 }
    }

    /// The weights of one hyperplane.
    #[inline(always)]
    pub fn slots(&self) -> usize {
        self.features.layout().slots
    }

    /// The place in a point of the first level.
    #[inline(always)]
    pub fn first_level(&self) -> usize {
        self.outputs() * self.slots()
    }

    /// The length of a point.
    pub fn len(&self) -> usize {
        self.first_level() + if self.intercept == Intercept::Absent { 0 } else { self.totals.len() }
    }

    #[inline(always)]
    pub fn of_row(&self, row: usize) -> Range<usize> {
        row * self.per_row..(row + 1) * self.per_row
    }

    #[inline(always)]
    pub fn row(&self, v: u32) -> usize {
        if self.per_row == 1 { v as usize } else { (v / self.per_row as u32) as usize }
    }

    /// The unit of a variable of this row.
    #[inline(always)]
    pub fn unit(&self, row: usize, v: usize) -> usize {
        match self.totals.len() {
            1 => 0,
            _ if self.coupled => v - row * self.per_row,
            _ => self.variables[v].group.into(),
        }
    }

    /// The places in a point of a unit's weights.
    #[inline(always)]
    pub fn weights_of(&self, unit: usize) -> Range<usize> {
        let first = if self.coupled { unit * self.slots() } else { 0 };
        first..first + self.slots()
    }

    #[inline(always)]
    pub fn level(&self, point: &[f64], unit: usize) -> f64 {
        point.get(self.first_level() + unit).copied().unwrap_or(0.0)
    }

    /// Starts loading the rows that a loop will soon reach. `ahead` gives the one so many steps on.
    #[inline(always)]
    pub fn prefetch(&self, ahead: impl Fn(usize) -> Option<usize>) {
        self.features.prepared.prefetch(|steps| Some(self.members[ahead(steps)?]));
    }

    /// wᵀx of a unit, without its level.
    #[inline(always)]
    pub fn dot(&self, row: usize, unit: usize, point: &[f64]) -> f64 {
        self.features.dot(self.members[row], &point[self.weights_of(unit)])
    }

    /// Visits the entries of a point that a unit's prediction for a row reads, each with its
    /// factor: the row's value for a weight, and one for the level.
    #[inline(always)]
    pub fn for_each_in<E>(
        &self,
        row: usize,
        unit: usize,
        point: &mut [E],
        visit: impl Fn(&mut E, f64),
    ) {
        self.features.for_each_in(self.members[row], &mut point[self.weights_of(unit)], &visit);
        if let Some(level) = point.get_mut(self.first_level() + unit) {
            visit(level, 1.0);
        }
    }

    #[inline(always)]
    pub fn squared_norm(&self, row: usize) -> f64 {
        self.features.size(self.members[row]).squared_norm
    }

    pub fn largest_squared_norm(&self) -> f64 {
        (0..self.members.len()).fold(0.0, |most, row| self.squared_norm(row).max(most))
    }

    /// How far coordinate descent moves a level for each unit of its Σβ: the scaling's square, or
    /// for a free intercept the weight ρ of the augmented Lagrangian.
    pub fn level_gain(&self) -> f64 {
        let rows = self.members.len();
        match self.intercept {
            Intercept::Absent => 0.0,
            Intercept::Penalised(scaling) => scaling * scaling,
            Intercept::Free => {
                let sum: f64 = (0..rows).map(|row| self.squared_norm(row)).sum();
                (EQUALITY_PENALTY * sum / rows as f64).max(1e-300)
            }
        }
    }

    /// The size of the scores at the start.
    pub fn score_scale(&self) -> f64 {
        let total: f64 = self.totals.iter().map(|total| total.abs()).sum();
        let by_totals = if total > 0.0 { total * self.largest_squared_norm() } else { 0.0 };
        let linear = self.variables.iter().map(|variable| variable.linear.abs());
        linear.fold(by_totals, f64::max).max(f64::MIN_POSITIVE)
    }

    /// Whether every loss is differentiable.
    pub fn is_smooth(&self) -> bool {
        self.variables.iter().all(|v| v.width().is_infinite() || v.width() == 0.0)
    }

    /// Whether every loss is finite. A hard margin's is not.
    pub fn is_coercive(&self) -> bool {
        self.variables.iter().all(|v| v.ridge > 0.0 || v.width().is_finite())
    }

    pub fn size(&self) -> LinearSize {
        let is_boxed = || self.variables.iter().all(|v| v.width().is_finite() && v.ridge == 0.0);
        LinearSize {
            rows: self.members.len(),
            variables: self.variables.len(),
            outputs: self.outputs(),
            smooth: self.is_smooth(),
            allows_interior_point: self.penalty == Penalty::L2 && !self.coupled && is_boxed(),
        }
    }

    /// The curvature of a level's L2 penalty. That penalty is ½‖w‖² + Σ(total·b + ½·stiffness·b²).
    pub fn level_stiffness(&self) -> f64 {
        if let Intercept::Penalised(scaling) = self.intercept { scaling.powi(-2) } else { 0.0 }
    }

    /// The gradient of that penalty at a point.
    pub fn penalty_gradient(&self, point: &[f64]) -> Vec<f64> {
        let (weights, levels) = point.split_at(self.first_level());
        let by_level = |(level, total): (&f64, &f64)| total + self.level_stiffness() * level;
        weights.iter().copied().chain(levels.iter().zip(&self.totals).map(by_level)).collect()
    }

    /// Shifts a coupled program's direction so that the hyperplanes at its end sum to zero, as the
    /// optimum's do. No loss depends on that sum, so the Newton equation finds it only within
    /// rounding.
    pub fn balance(&self, point: &[f64], direction: &mut [f64]) {
        let (classes, slots) = (self.per_row, self.slots());
        let weights = (0..slots).map(|slot| (slot, slots));
        for (first, stride) in
            weights.chain((self.len() > self.first_level()).then_some((self.first_level(), 1)))
        {
            let places = (0..classes).map(|class| first + class * stride);
            let mean = places.clone().map(|i| direction[i]).sum::<f64>() / classes as f64
                + places.clone().map(|i| point[i]).sum::<f64>() / classes as f64;
            places.for_each(|i| direction[i] -= mean);
        }
    }

    /// The rows, cut into tasks.
    pub fn tasks(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        let row_values = self.outputs() * (self.features.layout().row_terms + 16);
        ranges(self.members.len(), TASK_VALUES.div_ceil(row_values))
    }

    /// The multiply-adds of a pass over the rows, in the tile's terms.
    pub fn pass_work(&self) -> usize {
        16 * self.members.len() * self.outputs() * (self.features.layout().row_terms + 8)
    }

    /// wᵀx + b for each variable.
    pub fn predict(&self, context: &Context, point: &[f64]) -> Result<Vec<f64>> {
        let mut predictions = crate::memory::zeroed(self.variables.len())?;
        let task_len = self.tasks().next().map_or(1, |rows| rows.len() * self.per_row);
        let tasks = self.tasks().zip(predictions.chunks_mut(task_len));
        context.for_each(tasks, self.pass_work(), |(rows, out)| {
            if self.per_row == 1 && self.totals.len() == 1 {
                self.features.dots(&self.members[rows], &point[self.weights_of(0)], out);
                let level = self.level(point, 0);
                out.iter_mut().for_each(|out| *out += level);
                return Ok(());
            }
            vectorized!(_ => for (row, out) in rows.zip(out.chunks_mut(self.per_row)) {
                let shared = if self.coupled { 0.0 } else { self.dot(row, 0, point) };
                for (v, out) in self.of_row(row).zip(out) {
                    let unit = self.unit(row, v);
                    let dot = if self.coupled { self.dot(row, unit, point) } else { shared };
                    *out = dot + self.level(point, unit);
                }
            });
            Ok(())
        })?;
        Ok(predictions)
    }

    /// p − wᵀx − b for each variable: its score but for the term Dβ.
    pub fn scores(&self, context: &Context, point: &[f64]) -> Result<Vec<f64>> {
        let mut scores = self.predict(context, point)?;
        scores.iter_mut().zip(self.variables).for_each(|(score, v)| *score = v.linear - *score);
        Ok(scores)
    }

    /// Sums `add(entry, β·x)` over all variables with β ≠ 0, into the layout of a point. With
    /// addition, that gives Xᵀβ and each unit's Σβ.
    pub fn accumulate<E: Copy + Default + Send>(
        &self,
        context: &Context,
        beta: &Nonzeros,
        add: impl Fn(&mut E, f64) + Sync,
        merge: impl Fn(&mut E, E),
    ) -> Result<Vec<E>> {
        let add_terms = |terms: Range<usize>, sums: &mut [E]| {
            vectorized!(_ => for term in terms {
                self.prefetch(|steps| Some(self.row(*beta.indices.get(term + steps)?)));
                let (v, beta) = (beta.indices[term], beta.values[term]);
                let row = self.row(v);
                self.for_each_in(row, self.unit(row, v as usize), sums, |sum, x| add(sum, beta * x));
            });
            Ok(())
        };
        self.features.sum_rows(context, beta.len(), self.len(), add_terms, merge)
    }

    /// Xᵀβ and each unit's Σβ, with compensated sums.
    pub fn combine(&self, context: &Context, beta: &Nonzeros) -> Result<Vec<ExactSum>> {
        self.accumulate(context, beta, ExactSum::add, ExactSum::merge)
    }
}
