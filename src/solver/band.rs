//! The band of rows around a guessed margin. Given a decision function that is nearly right, only
//! these are likely to move, and the others can be shrunk before the first round.

use crate::kernel::Estimate;
use crate::plan::Plan;
use crate::qp::{Problem, Variable};
use crate::scores::Scores;

/// By how much each variable's score exceeds its group's level, under a guess of Kβ.
pub struct Band<'a> {
    problem: &'a Problem,
    pub excess: Vec<f64>,
    /// The rows with a variable within this of the level form the band.
    pub half_width: f64,
}

impl<'a> Band<'a> {
    /// The band of about so many rows.
    pub fn new(problem: &'a Problem, fitted: &[Estimate], levels: &[f64], rows: usize) -> Self {
        let excess = |(v, variable): (usize, &Variable)| {
            variable.linear - fitted[problem.row(v)].value - levels[usize::from(variable.group)]
        };
        let excess: Vec<f64> = problem.variables.iter().enumerate().map(excess).collect();
        let nearest = |row: &[f64]| row.iter().fold(f64::INFINITY, |least, x| least.min(x.abs()));
        let mut distances: Vec<f64> = excess.chunks(problem.per_row()).map(nearest).collect();
        let half_width =
            *distances.select_nth_unstable_by(rows.min(fitted.len() - 1), f64::total_cmp).1;
        Self { problem, excess, half_width }
    }

    /// The rows outside the band whose variables all lie on the bound that their scores point to.
    pub fn outside(&self, beta: &[f64]) -> Vec<u32> {
        let may_move = |v: usize| {
            let (excess, variable) = (self.excess[v], &self.problem.variables[v]);
            (excess >= -self.half_width && beta[v] < variable.upper)
                || (excess <= self.half_width && beta[v] > variable.lower)
        };
        (0..self.problem.rows() as u32)
            .filter(|&row| !self.problem.of_row(row).any(may_move))
            .collect()
    }
}

/// The rows to shrink for a start at `beta`, judged by the last solution's scores and levels.
pub fn around_last_solution(
    problem: &Problem,
    beta: &[f64],
    scores: &Scores,
    levels: &[f64],
) -> Vec<u32> {
    let support = beta.iter().filter(|&&beta| beta != 0.0).count();
    let rows = Plan::band_rows(problem.count_free(beta), support);
    Band::new(problem, scores.values(), levels, rows).outside(beta)
}
