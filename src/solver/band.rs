//! The rows worth keeping in play at first, given a decision function that is nearly right.

use super::Problem;
use crate::kernel::Estimate;

/// The band's size, in units of √(free × support vectors), as a sampling error scales.
const BAND_WIDTH: f64 = 3.0;
const FEWEST_FREE: usize = 16;

/// By how much each variable's score leads its group's level, under a guess of Kβ.
pub struct Leads<'a> {
    problem: &'a Problem,
    pub values: Vec<f64>,
    /// The rows within this of the level form the band.
    pub reach: f64,
}

impl<'a> Leads<'a> {
    /// `free` and `support` are the expected numbers of such vectors.
    pub fn new(
        problem: &'a Problem,
        fitted: &[Estimate],
        levels: &[f64],
        (free, support): (usize, usize),
    ) -> Self {
        let lead = |(v, variable): (usize, &super::Variable)| {
            variable.linear - fitted[problem.row(v)].value - levels[usize::from(variable.group)]
        };
        let values: Vec<f64> = problem.variables.iter().enumerate().map(lead).collect();
        let nearest =
            |leads: &[f64]| leads.iter().fold(f64::INFINITY, |least, lead| least.min(lead.abs()));
        let mut distances: Vec<f64> = values.chunks(problem.per_row()).map(nearest).collect();
        let size = (BAND_WIDTH * ((free.max(FEWEST_FREE) * support) as f64).sqrt()) as usize;
        let reach = *distances.select_nth_unstable_by(size.min(fitted.len() - 1), f64::total_cmp).1;
        Self { problem, values, reach }
    }

    /// Whether each row has a variable that is near the level, or not where its lead points.
    pub fn band(&self, beta: &[f64]) -> Vec<bool> {
        let unsettled = |v: usize| {
            let (lead, variable) = (self.values[v], &self.problem.variables[v]);
            (lead >= -self.reach && beta[v] < variable.upper)
                || (lead <= self.reach && beta[v] > variable.lower)
        };
        (0..(beta.len() / self.problem.per_row()) as u32)
            .map(|row| self.problem.of_row(row).any(unsettled))
            .collect()
    }
}
