//! The point that the outer loop improves, with all that selection reads of it.

use super::{MOST_GROUPS, Problem, Variable};
use crate::Result;
use crate::kernel::{Estimate, Precision};
use crate::runtime::Context;
use crate::scores::Scores;
use crate::simd::Real;

/// A variable's group, and the directions in which its box lets it move, in one byte.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Freedom(u8);

/// The number of distinct [`Freedom`]s.
pub const CASES: usize = 4 * MOST_GROUPS;

impl Freedom {
    #[inline(always)]
    pub fn of(variable: &Variable, beta: f64) -> Self {
        let (rises, falls) = (u8::from(beta < variable.upper), u8::from(beta > variable.lower));
        Self(rises | falls << 1 | variable.group << 2)
    }

    #[inline(always)]
    pub fn can_rise(self) -> bool {
        self.0 & 1 != 0
    }

    #[inline(always)]
    pub fn can_fall(self) -> bool {
        self.0 & 2 != 0
    }

    #[inline(always)]
    pub fn is_free(self) -> bool {
        self.0 & 3 == 3
    }

    #[inline(always)]
    pub fn group(self) -> usize {
        usize::from(self.0 >> 2) % MOST_GROUPS
    }

    /// This one's place in [`Self::all`], for tables that spare a loop its branches.
    #[inline(always)]
    pub fn case(self) -> usize {
        usize::from(self.0) % CASES
    }

    pub fn all() -> [Self; CASES] {
        std::array::from_fn(|case| Self(case as u8))
    }
}

/// The top score among a group's variables that can rise, and the bottom among those that can fall.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Extremes {
    pub top: f64,
    pub bottom: f64,
}

impl Extremes {
    pub const NONE: Self = Self { top: f64::NEG_INFINITY, bottom: f64::INFINITY };

    /// The extremes of no variables. Without an equality the level is zero, and counts as both.
    pub fn initial(problem: &Problem) -> Self {
        if problem.has_equality() { Self::NONE } else { Self::NONE.including(0.0) }
    }

    #[inline(always)]
    pub fn including(self, score: f64) -> Self {
        Self { top: self.top.max(score), bottom: self.bottom.min(score) }
    }

    /// The largest gap of any group.
    pub fn gap(groups: &[Self]) -> f64 {
        groups.iter().map(|group| group.top - group.bottom).fold(f64::NEG_INFINITY, f64::max)
    }

    /// The middle of the two, or the one that is finite.
    pub fn middle(self) -> f64 {
        match (self.top.is_finite(), self.bottom.is_finite()) {
            (true, true) => 0.5 * (self.top + self.bottom),
            (true, false) => self.top,
            (false, true) => self.bottom,
            (false, false) => 0.0,
        }
    }
}

/// A feasible β, tied to the scores that hold its Kβ.
pub struct Iterate<'a, 'gram> {
    pub problem: &'a Problem,
    pub scores: &'a mut Scores<'gram>,
    beta: Vec<f64>,
    freedom: Vec<Freedom>,
    free: usize,
    support: usize,
    /// p − Dβ
    base: Vec<f64>,
}

impl<'a, 'gram> Iterate<'a, 'gram> {
    /// `scores` must hold the coefficients of `beta`.
    pub fn new(problem: &'a Problem, beta: Vec<f64>, scores: &'a mut Scores<'gram>) -> Self {
        debug_assert_eq!(problem.coefficients(&beta), scores.coefficients());
        let parts = || problem.variables.iter().zip(&beta);
        let freedom: Vec<_> =
            parts().map(|(variable, &beta)| Freedom::of(variable, beta)).collect();
        let base =
            parts().map(|(variable, beta)| variable.linear - variable.ridge * beta).collect();
        let free = freedom.iter().filter(|freedom| freedom.is_free()).count();
        let support = beta.iter().filter(|&&beta| beta != 0.0).count();
        Self { problem, scores, beta, freedom, free, support, base }
    }

    pub fn beta(&self) -> &[f64] {
        &self.beta
    }

    pub fn into_beta(self) -> Vec<f64> {
        self.beta
    }

    #[inline(always)]
    pub fn freedom(&self, v: usize) -> Freedom {
        self.freedom[v]
    }

    /// The number of free variables.
    pub fn free(&self) -> usize {
        self.free
    }

    /// The number of variables that are not zero.
    pub fn support(&self) -> usize {
        self.support
    }

    #[inline(always)]
    pub fn score(&self, v: usize) -> f64 {
        self.base[v] - self.scores.values()[self.problem.row(v)].value
    }

    /// A bound on the error of [`Self::score`].
    #[inline(always)]
    pub fn error(&self, v: usize) -> f64 {
        self.scores.values()[self.problem.row(v)].error + f64::ROUNDOFF * self.base[v].abs()
    }

    /// Gives some variables new values, and updates the scores. Returns how many rows changed.
    pub fn apply(
        &mut self,
        context: &Context,
        precision: Precision,
        values: impl IntoIterator<Item = (u32, f64)>,
    ) -> Result<usize> {
        let Self { problem, scores, beta, freedom, free, support, base } = self;
        let mut rows = Vec::new();
        for (v, value) in values.into_iter().map(|(v, value)| (v as usize, value)) {
            let last = std::mem::replace(&mut beta[v], value);
            if last != value {
                *support = *support + usize::from(value != 0.0) - usize::from(last != 0.0);
                let variable = &problem.variables[v];
                let old = std::mem::replace(&mut freedom[v], Freedom::of(variable, value));
                *free = *free + usize::from(freedom[v].is_free()) - usize::from(old.is_free());
                base[v] = variable.linear - variable.ridge * value;
                rows.push(problem.row(v) as u32);
            }
        }
        rows.sort();
        rows.dedup();
        let coefficients = rows.iter().map(|&row| (row, beta[problem.of_row(row)].iter().sum()));
        let has_free = |row| freedom[problem.of_row(row)].iter().any(|freedom| freedom.is_free());
        scores.update(context, precision, coefficients, has_free)?;
        Ok(rows.len())
    }

    /// ½βᵀ(K + D)β − pᵀβ = −½ Σ β(score + p), with a bound on its error.
    pub fn objective(&self) -> Estimate {
        let mut objective = Estimate::default();
        for (v, &beta) in self.beta.iter().enumerate().filter(|(_, beta)| **beta != 0.0) {
            let value = -0.5 * beta * (self.score(v) + self.problem.variables[v].linear);
            objective += Estimate { value, error: beta.abs() * self.error(v) };
        }
        objective
    }
}
