//! The point that the outer loop improves, with all that selection reads of it.

use super::Problem;
use super::problem::MOST_GROUPS;
use crate::kernel::Estimate;
use crate::simd::Real;

/// A variable's group, and the ways in which its box lets it move.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Freedom(u8);

impl Freedom {
    #[inline(always)]
    pub fn rises(self) -> bool {
        self.0 & 1 != 0
    }

    #[inline(always)]
    pub fn falls(self) -> bool {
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

    /// A small number that tells all cases apart.
    #[inline(always)]
    pub fn case(self) -> usize {
        usize::from(self.0) % CASES
    }

    pub fn all() -> [Self; CASES] {
        std::array::from_fn(|case| Self(case as u8))
    }
}

/// The number of distinct [`Freedom`]s.
pub const CASES: usize = 4 * MOST_GROUPS;

/// The top score among a group's variables that can rise, and the bottom among those that can fall.
#[derive(Debug, Clone, Copy)]
pub struct Extremes {
    pub top: f64,
    pub bottom: f64,
}

impl Extremes {
    pub const NONE: Self = Self { top: f64::NEG_INFINITY, bottom: f64::INFINITY };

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

pub struct Iterate<'a> {
    pub problem: &'a Problem,
    pub beta: Vec<f64>,
    /// Kβ for each row. It lags for rows that shrinking has set aside.
    pub fitted: &'a mut [Estimate],
    pub freedom: Vec<Freedom>,
    /// The number of free variables.
    pub free: usize,
    /// p − Dβ
    base: Vec<f64>,
}

impl<'a> Iterate<'a> {
    pub fn new(problem: &'a Problem, beta: Vec<f64>, fitted: &'a mut [Estimate]) -> Self {
        let count = beta.len();
        let mut iterate = Self {
            problem,
            beta,
            fitted,
            freedom: vec![Freedom(0); count],
            free: 0,
            base: vec![0.0; count],
        };
        (0..count).for_each(|v| iterate.set(v, iterate.beta[v]));
        iterate
    }

    /// Sets a variable. The caller owes `fitted` the change.
    #[inline]
    pub fn set(&mut self, v: usize, beta: f64) {
        let variable = &self.problem.variables[v];
        self.beta[v] = beta;
        self.base[v] = variable.linear - variable.ridge * beta;
        let moves = u8::from(beta < variable.upper) | u8::from(beta > variable.lower) << 1;
        self.free -= usize::from(self.freedom[v].is_free());
        self.freedom[v] = Freedom(moves | variable.group << 2);
        self.free += usize::from(self.freedom[v].is_free());
    }

    #[inline(always)]
    pub fn score(&self, v: usize) -> f64 {
        self.base[v] - self.fitted[self.problem.row(v)].value
    }

    /// A bound on the error of [`Self::score`].
    #[inline(always)]
    pub fn error(&self, v: usize) -> f64 {
        self.fitted[self.problem.row(v)].error + f64::ROUNDOFF * self.base[v].abs()
    }

    #[inline(always)]
    pub fn coefficient(&self, row: u32) -> f64 {
        self.beta[self.problem.of_row(row)].iter().sum()
    }

    #[inline(always)]
    pub fn has_free(&self, row: u32) -> bool {
        self.freedom[self.problem.of_row(row)].iter().any(|freedom| freedom.is_free())
    }

    /// The rows with a coefficient, and those coefficients.
    pub fn support(&self, rows: impl Iterator<Item = u32>) -> (Vec<u32>, Vec<f64>) {
        rows.map(|row| (row, self.coefficient(row)))
            .filter(|&(_, coefficient)| coefficient != 0.0)
            .unzip()
    }

    /// Adds a change of Kβ to the given rows.
    pub fn add(&mut self, rows: &[u32], changes: Vec<Estimate>) {
        rows.iter().zip(changes).for_each(|(&row, change)| self.fitted[row as usize] += change);
    }

    /// ½βᵀ(K + D)β − pᵀβ = −½ Σ β(s + p), with a bound on its error.
    pub fn objective(&self) -> Estimate {
        let mut objective = Estimate::default();
        for (v, &beta) in self.beta.iter().enumerate().filter(|(_, beta)| **beta != 0.0) {
            let value = -0.5 * beta * (self.score(v) + self.problem.variables[v].linear);
            objective += Estimate { value, error: beta.abs() * self.error(v) };
        }
        objective
    }
}
