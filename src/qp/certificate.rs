//! The proof, in float64, of how near a point is to optimal.
//!
//! Every score carries a bound on its error. Only rows whose bound lets them reach their group's
//! extremes can affect the gap, so only those, and the free rows that fix the level, are
//! recomputed. The bounds of the other rows are trusted only after an audit: see
//! [`Scores::recompute`](crate::scores::Scores::recompute).

use super::iterate::{Extremes, Freedom, Iterate};
use super::{MOST_GROUPS, Problem};
use crate::kernel::{Estimate, Precision};
use crate::plan::tuning::BOUND_EXCESS;
use crate::runtime::Context;
use crate::{Error, Result};

/// An error under this share of `tol` is not worth removing.
const NEGLIGIBLE: f64 = 1e-6;
/// The error that may remain in the score of a free row, as a share of `tol`.
const FREE_ERROR: f64 = 0.01;
/// Up to this many support vectors, all are recomputed, which makes the objective exact too.
/// Past that, those are whose real error is likely to exceed `tol`.
const FEW_SUPPORT_VECTORS: usize = 512;

/// A group's multiplier, and the scores that enclose it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Level {
    /// The mean score of the free variables; with none free, the middle of what is allowed.
    pub value: f64,
    pub extremes: Extremes,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Certificate {
    pub levels: Vec<Level>,
    /// The gap over all rows; zero if it is negative.
    pub gap: f64,
    /// The true gap is no larger than this.
    pub bound: f64,
    pub objective: Estimate,
}

impl Certificate {
    /// Recomputes the scores in doubt, in float64 or at `least` that precision, and reads the
    /// result. All rows must be active.
    pub fn issue(
        context: &Context,
        iterate: &mut Iterate,
        least: Precision,
        tol: f64,
    ) -> Result<Self> {
        iterate.scores.work.certificates += 1;
        let support = iterate.scores.coefficients().iter().filter(|&&c| c != 0.0).count();
        let mut precision = least.max(Precision::Double);
        let mut is_fresh = vec![false; iterate.problem.rows()];
        let (mut certificate, mut audited) = (Self::read(iterate)?, false);
        loop {
            let rows =
                certificate.doubtful(iterate, &is_fresh, tol, support <= FEW_SUPPORT_VECTORS);
            if !rows.is_empty() || !audited {
                match iterate.scores.recompute(context, precision, &rows, !audited)? {
                    true => rows.iter().for_each(|&row| is_fresh[row as usize] = true),
                    false => is_fresh.fill(true),
                }
                (certificate, audited) = (Self::read(iterate)?, true);
            } else if precision < Precision::Exact && certificate.is_blurred(tol) {
                precision = Precision::Exact;
                is_fresh.fill(false);
            } else {
                return Ok(certificate);
            }
        }
    }

    /// The certificate of a point that has not been measured.
    pub fn unknown(problem: &Problem) -> Self {
        let levels = vec![Level { value: 0.0, extremes: Extremes::NONE }; problem.groups()];
        let objective = Estimate { value: 0.0, error: f64::INFINITY };
        Self { levels, gap: f64::INFINITY, bound: f64::INFINITY, objective }
    }

    /// Whether rounding errors are a good part of what keeps the bound over `tol`.
    fn is_blurred(&self, tol: f64) -> bool {
        self.bound > tol && self.bound - self.gap > 0.1 * self.gap.max(tol)
    }

    /// What the running scores say as they stand.
    pub fn read(iterate: &Iterate) -> Result<Self> {
        let score = |v| (iterate.freedom(v), iterate.score(v), iterate.error(v));
        Self::from_scores(
            iterate.problem,
            (0..iterate.beta().len()).map(score),
            iterate.objective(),
        )
    }

    /// An estimate from Kβ on some of the rows, each of which stands for `multiplicity` rows.
    pub fn estimate(
        problem: &Problem,
        beta: &[f64],
        rows: &[u32],
        multiplicity: &[f64],
        fitted: &[f64],
    ) -> Result<Self> {
        let (mut objective, mut scores) = (0.0, Vec::new());
        for ((&row, count), fitted) in rows.iter().zip(multiplicity).zip(fitted) {
            for v in problem.of_row(row) {
                let variable = &problem.variables[v];
                let score = variable.linear - variable.ridge * beta[v] - fitted;
                objective -= 0.5 * count * beta[v] * (score + variable.linear);
                scores.push((Freedom::of(variable, beta[v]), score, 0.0));
            }
        }
        let objective = Estimate { value: objective, error: f64::INFINITY };
        let sampled = Self::from_scores(problem, scores.into_iter(), objective)?;
        Ok(Self { bound: f64::INFINITY, ..sampled })
    }

    /// From each variable's freedom, its score and the bound on that score's error.
    fn from_scores(
        problem: &Problem,
        scores: impl Iterator<Item = (Freedom, f64, f64)>,
        objective: Estimate,
    ) -> Result<Self> {
        let [mut extremes, mut widest] = [[Extremes::initial(problem); MOST_GROUPS]; 2];
        let (mut free, mut finite) = ([(0.0, 0.0); MOST_GROUPS], true);
        for (freedom, score, error) in scores {
            let group = freedom.group();
            finite &= score.is_finite();
            if freedom.can_rise() && score + error > extremes[group].top {
                extremes[group].top = extremes[group].top.max(score);
                widest[group].top = widest[group].top.max(score + error);
            }
            if freedom.can_fall() && score - error < extremes[group].bottom {
                extremes[group].bottom = extremes[group].bottom.min(score);
                widest[group].bottom = widest[group].bottom.min(score - error);
            }
            if freedom.is_free() {
                free[group] = (free[group].0 + score, free[group].1 + 1.0);
            }
        }
        if !finite {
            return Err(Error::Overflow);
        }
        let level = |(&extremes, (sum, count)): (&Extremes, (f64, f64))| {
            let mean = if count > 0.0 { sum / count } else { extremes.middle() };
            Level { value: if problem.has_equality() { mean } else { 0.0 }, extremes }
        };
        let groups = problem.groups();
        let levels: Vec<Level> = extremes[..groups].iter().zip(free).map(level).collect();
        // The level is part of the model, so the bound covers its distance from the scores too.
        widest
            .iter_mut()
            .zip(&levels)
            .for_each(|(wide, level)| *wide = wide.including(level.value));
        let (gap, bound) = (Extremes::gap(&extremes[..groups]), Extremes::gap(&widest[..groups]));
        Ok(Self { levels, gap: gap.max(0.0), bound, objective })
    }

    pub fn level_values(&self) -> Vec<f64> {
        self.levels.iter().map(|level| level.value).collect()
    }

    /// The rows, not yet fresh, whose errors could matter.
    fn doubtful(
        &self,
        iterate: &Iterate,
        is_fresh: &[bool],
        tol: f64,
        all_support: bool,
    ) -> Vec<u32> {
        let in_doubt = |v: usize| {
            let (score, error, freedom) = (iterate.score(v), iterate.error(v), iterate.freedom(v));
            let Extremes { top, bottom } = self.levels[freedom.group()].extremes;
            let may_be_extreme = (freedom.can_rise() & (score + error >= top))
                | (freedom.can_fall() & (score - error <= bottom));
            let affects_level = freedom.is_free() & (error > FREE_ERROR * tol);
            let is_coarse = error > BOUND_EXCESS * tol;
            let affects_objective = (all_support | is_coarse) & (iterate.beta()[v] != 0.0);
            (may_be_extreme | affects_level | affects_objective) & (error > NEGLIGIBLE * tol)
        };
        let stale = (0..is_fresh.len() as u32).filter(|&row| !is_fresh[row as usize]);
        stale.filter(|&row| iterate.problem.of_row(row).any(in_doubt)).collect()
    }
}
