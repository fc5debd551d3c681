//! The program to which every estimator reduces:
//!
//! ```text
//! minimise ½ βᵀ(K + D)β − pᵀβ   with   lower ≤ β ≤ upper,   Σβ = total over each group
//! ```
//!
//! D is diagonal. A variable's *score* is its entry of the negative gradient, p − (K + D)β. At the
//! optimum each group has a *level*, the multiplier of its sum, such that variables which can rise
//! score at most the level, and those which can fall score at least the level. The *gap* is the
//! most by which a variable that can rise outscores one of its group that can fall.
//!
//! A program may have no sum at all. Its one group's level is then zero.

use std::ops::Range;

use crate::data::scattered;
use crate::simd::slices::ExactSum;

/// The ν forms have two groups; all others have one.
pub const MOST_GROUPS: usize = 2;
/// The drift of a group's sum, relative to its terms, that still counts as rounding.
const SUM_ERROR: f64 = 1e-9;

/// One variable's part of the program. Its box always holds zero.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Variable {
    /// Its entry of p.
    pub linear: f64,
    pub lower: f64,
    pub upper: f64,
    /// Its entry of D.
    pub ridge: f64,
    /// The sum to which it belongs.
    pub group: u8,
}

impl Variable {
    /// A variable of group 0 between zero and `bound`, which may be negative or infinite.
    pub fn reaching(bound: f64, linear: f64) -> Self {
        Self { linear, lower: bound.min(0.0), upper: bound.max(0.0), ridge: 0.0, group: 0 }
    }

    pub fn width(&self) -> f64 {
        self.upper - self.lower
    }

    /// Whether this value lies strictly between the bounds.
    #[inline(always)]
    pub fn is_free(&self, beta: f64) -> bool {
        self.lower < beta && beta < self.upper
    }
}

/// The program, but for its matrix.
#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    /// The variables, row by row.
    pub variables: Vec<Variable>,
    /// Whether each row of the kernel matrix has two variables, as in regression, or one.
    pub paired: bool,
    /// The sum of each group. Empty if there is no equality.
    pub totals: Vec<f64>,
}

/// The variables that may take up what a group's sum is missing, in the order of preference.
#[derive(Clone, Copy)]
enum Takers {
    Free,
    /// Those that can take it by moving toward zero.
    Nonzero,
    Any,
}

impl Problem {
    /// The variables of each row.
    #[inline(always)]
    pub fn per_row(&self) -> usize {
        1 + usize::from(self.paired)
    }

    pub fn rows(&self) -> usize {
        self.variables.len() / self.per_row()
    }

    /// The row of a variable.
    #[inline(always)]
    pub fn row(&self, variable: usize) -> usize {
        variable >> usize::from(self.paired)
    }

    /// The variables of a row.
    #[inline(always)]
    pub fn of_row(&self, row: u32) -> Range<usize> {
        row as usize * self.per_row()..(row as usize + 1) * self.per_row()
    }

    pub fn groups(&self) -> usize {
        self.totals.len().max(1)
    }

    pub fn has_equality(&self) -> bool {
        !self.totals.is_empty()
    }

    /// Each row's coefficient in the kernel expansion.
    pub fn coefficients(&self, beta: &[f64]) -> Vec<f64> {
        beta.chunks(self.per_row()).map(|row| row.iter().sum()).collect()
    }

    /// Whether any row has a coefficient.
    pub fn is_warm(&self, beta: &[f64]) -> bool {
        beta.chunks(self.per_row()).any(|row| row.iter().sum::<f64>() != 0.0)
    }

    pub fn count_free(&self, beta: &[f64]) -> usize {
        beta.iter().zip(&self.variables).filter(|(beta, v)| v.is_free(**beta)).count()
    }

    /// The highest price of slack, C times a weight: the width of a box, or the inverse of a ridge.
    pub fn highest_price(&self) -> f64 {
        self.variables.iter().fold(0.0, |most, v| v.width().min(v.ridge.recip()).max(most))
    }

    /// Whether every box is finite.
    pub fn is_bounded(&self) -> bool {
        self.variables.iter().all(|variable| variable.width() < f64::INFINITY)
    }

    /// Whether each variable has a finite box or a ridge, so that no semidefinite kernel can make
    /// the objective fall without end.
    pub fn is_coercive(&self) -> bool {
        self.variables.iter().all(|v| v.ridge > 0.0 || v.width() < f64::INFINITY)
    }

    /// Whether each group of `beta` has its sum, but for rounding.
    pub fn meets_totals(&self, beta: &[f64]) -> bool {
        (0..).zip(&self.totals).all(|(group, total)| {
            let members = beta.iter().zip(&self.variables).filter(|(_, v)| v.group == group);
            let terms = members.map(|(&beta, _)| beta);
            let mass: f64 = terms.clone().map(f64::abs).sum();
            (ExactSum::of(terms) - total).abs() <= SUM_ERROR * mass
        })
    }

    /// Makes `beta` feasible, and changes few variables to do so.
    pub fn make_feasible(&self, beta: &mut [f64]) {
        for (beta, variable) in beta.iter_mut().zip(&self.variables) {
            *beta = if beta.is_finite() { beta.clamp(variable.lower, variable.upper) } else { 0.0 };
        }
        for (group, &total) in (0..).zip(&self.totals) {
            // A large correction leaves a rounding error of its own size, which the next one
            // removes.
            while self.correct_sum(beta, group, total) {}
        }
    }

    /// Moves a group's sum to `total`. Returns whether the move was large beside what remains.
    fn correct_sum(&self, beta: &mut [f64], group: u8, total: f64) -> bool {
        let in_group = |v: &usize| self.variables[*v].group == group;
        let largest = |beta: &[f64]| {
            (0..beta.len()).filter(in_group).fold(total.abs(), |most, v| most.max(beta[v].abs()))
        };
        let mut missing = total - ExactSum::of((0..beta.len()).filter(in_group).map(|v| beta[v]));
        let rounding = f64::EPSILON * largest(beta);
        if missing.abs() <= rounding {
            return false;
        }
        // A remainder of a few roundings goes to a free variable, since moving one off its bound
        // would make it a support vector.
        let is_rounding = missing.abs() < 1e6 * rounding;
        for &takers in &[Takers::Free, Takers::Nonzero, Takers::Any][usize::from(!is_rounding)..] {
            for v in scattered(beta.len()).filter(in_group) {
                if missing.abs() <= rounding {
                    break;
                }
                let (old, variable) = (beta[v], self.variables[v]);
                let (lower, upper) = match takers {
                    Takers::Free if !variable.is_free(old) => continue,
                    Takers::Nonzero => (old.min(0.0), old.max(0.0)),
                    _ => (variable.lower, variable.upper),
                };
                beta[v] = (old + missing).clamp(lower, upper);
                missing -= beta[v] - old;
            }
        }
        largest(beta) < 1e12 * rounding
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_start_becomes_feasible(
            starts in prop::collection::vec((-1.0..1.0f64, -12..12), 2..60),
            bound in prop::sample::select(&[1e-6, 1.0, f64::INFINITY]),
        ) {
            let variable = |i: usize| Variable::reaching([bound, -bound][i % 2], 0.0);
            let variables = (0..starts.len()).map(variable).collect();
            let problem = Problem { variables, paired: false, totals: vec![0.0] };
            let mut beta: Vec<f64> = starts.iter().map(|&(x, power)| x * 10f64.powi(power)).collect();
            problem.make_feasible(&mut beta);
            prop_assert!(problem.meets_totals(&beta));
            prop_assert!(beta.iter().zip(&problem.variables).all(|(b, v)| (v.lower..=v.upper).contains(b)));
        }
    }
}
