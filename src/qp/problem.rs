//! The program to which every estimator reduces:
//!
//! ```text
//! minimise ½ βᵀ(K + D)β − pᵀβ   with   lower ≤ β ≤ upper,   Σβ = total over each group
//! ```
//!
//! D is diagonal. A variable's *score* is its entry of the negative gradient, p − (K + D)β. At the
//! optimum each group has a level such that variables which can rise score at most the level, and
//! those which can fall score at least the level. The *gap* is the most by which a variable that
//! can rise outscores one of its group that can fall.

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
    /// Its lower bound.
    pub lower: f64,
    /// Its upper bound.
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

    pub(crate) fn width(&self) -> f64 {
        self.upper - self.lower
    }
}

/// The program, but for its matrix.
#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    /// The variables, row by row.
    pub variables: Vec<Variable>,
    /// Whether each row of the kernel matrix has two variables, as in regression, or one.
    pub paired: bool,
    /// The sum of each group.
    pub totals: Vec<f64>,
}

impl Problem {
    /// The variables of each row.
    #[inline(always)]
    pub fn per_row(&self) -> usize {
        1 + usize::from(self.paired)
    }

    /// The row of a variable.
    #[inline(always)]
    pub fn row(&self, variable: usize) -> usize {
        variable >> usize::from(self.paired)
    }

    /// The variables of a row.
    #[inline(always)]
    pub fn of_row(&self, row: u32) -> std::ops::Range<usize> {
        row as usize * self.per_row()..(row as usize + 1) * self.per_row()
    }

    /// Each row's coefficient in the kernel expansion.
    pub fn coefficients(&self, beta: &[f64]) -> Vec<f64> {
        beta.chunks(self.per_row()).map(|row| row.iter().sum()).collect()
    }

    pub(crate) fn count_free(&self, beta: &[f64]) -> usize {
        beta.iter()
            .zip(&self.variables)
            .filter(|(beta, v)| v.lower < **beta && **beta < v.upper)
            .count()
    }

    pub(crate) fn has_open_box(&self) -> bool {
        self.variables.iter().any(|variable| variable.width() == f64::INFINITY)
    }

    /// Whether each group of `beta` has its sum, but for rounding.
    pub(crate) fn meets_totals(&self, beta: &[f64]) -> bool {
        (0..).zip(&self.totals).all(|(group, total)| {
            let members = beta.iter().zip(&self.variables).filter(|(_, v)| v.group == group);
            let terms = members.map(|(&beta, _)| beta);
            let mass: f64 = terms.clone().map(f64::abs).sum();
            (ExactSum::of(terms) - total).abs() <= SUM_ERROR * mass
        })
    }

    /// Makes `beta` feasible, and changes few variables to do so.
    pub(crate) fn make_feasible(&self, beta: &mut [f64]) {
        for (beta, variable) in beta.iter_mut().zip(&self.variables) {
            *beta = if beta.is_finite() { beta.clamp(variable.lower, variable.upper) } else { 0.0 };
        }
        for (group, total) in (0..).zip(&self.totals) {
            let in_group = |v: &usize| self.variables[*v].group == group;
            let terms = || (0..beta.len()).filter(in_group).map(|v| beta[v]);
            let mut missing = total - ExactSum::of(terms());
            let rounding =
                f64::EPSILON * terms().fold(total.abs(), |most, beta| most.max(beta.abs()));
            // A speck goes to a free variable. More is taken from variables in use, and then from
            // any.
            let speck = missing.abs() < 1e6 * rounding;
            for pass in usize::from(!speck)..3 {
                for v in scattered(beta.len()).filter(in_group) {
                    if missing.abs() <= rounding {
                        break;
                    }
                    let (old, Variable { lower, upper, .. }) = (beta[v], self.variables[v]);
                    let (lower, upper) = match pass {
                        0 if old == lower || old == upper => continue,
                        1 => (old.min(0.0), old.max(0.0)),
                        _ => (lower, upper),
                    };
                    beta[v] = (old + missing).clamp(lower, upper);
                    missing -= beta[v] - old;
                }
            }
        }
    }
}

/// A bijection of the integers that hides their order, for breaking ties on sorted data.
#[inline(always)]
pub fn scramble(index: u32) -> u32 {
    let mixed = index.wrapping_mul(0x9E37_79B1);
    (mixed ^ (mixed >> 15)).wrapping_mul(0x85EB_CA6B)
}

/// Every index under `count`, once, in an order that spreads evenly over them.
pub fn scattered(count: usize) -> impl Iterator<Item = usize> {
    let span = count.next_power_of_two();
    let stride = (span as f64 * 0.618_033_988_75) as usize | 1;
    (0..span)
        .map(move |step| step.wrapping_mul(stride) & (span - 1))
        .filter(move |&index| index < count)
}
