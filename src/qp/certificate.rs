//! The proof, in float64, of how near a point is to optimal.
//!
//! Every score carries a bound on its error. Only rows whose bound lets them reach their group's
//! extremes can affect the gap, so only those, and the free rows that fix the level, are
//! recomputed.

use super::iterate::{Extremes, Iterate};
use crate::data::gather;
use crate::kernel::{Estimate, Gram, Precision};
use crate::runtime::Context;
use crate::{Error, Result};

/// An error under this share of `tol` is not worth removing.
const NEGLIGIBLE: f64 = 1e-6;
/// The error that may remain in the score of a free row, as a share of `tol`.
const FREE_ERROR: f64 = 0.01;
/// Up to this many support vectors, all are recomputed, which makes the objective exact too.
const FEW_SUPPORT_VECTORS: usize = 512;

/// A group's multiplier, and the scores that enclose it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Level {
    /// The mean score of the free variables; with none free, the middle of what is allowed.
    pub value: f64,
    /// The top score among the variables that can rise.
    pub top: f64,
    /// The bottom score among the variables that can fall.
    pub bottom: f64,
}

pub struct Certificate {
    pub levels: Vec<Level>,
    pub gap: f64,
    /// The true gap is no larger than this.
    pub bound: f64,
    pub objective: Estimate,
}

impl Certificate {
    /// Recomputes the scores in doubt, at `least` this precision. No row may be set aside.
    pub fn issue(
        context: &Context,
        (gram, members): (&Gram, &[u32]),
        iterate: &mut Iterate,
        least: Precision,
        tol: f64,
    ) -> Result<Self> {
        let (support, coefficients) = iterate.support(0..members.len() as u32);
        let columns = gather(members, &support);
        let mut precision = least.max(Precision::Double);
        let mut fresh = vec![false; members.len()];
        loop {
            let mut certificate = Self::read(iterate)?;
            loop {
                let exhaustive = support.len() <= FEW_SUPPORT_VECTORS;
                let rows = certificate.doubtful(iterate, &fresh, tol, exhaustive);
                if rows.is_empty() {
                    break;
                }
                let span = (&gather(members, &rows)[..], &columns[..]);
                for (row, value) in
                    rows.into_iter().zip(gram.product(context, precision, span, &coefficients)?)
                {
                    (iterate.fitted[row as usize], fresh[row as usize]) = (value, true);
                }
                certificate = Self::read(iterate)?;
            }
            let Self { gap, bound, .. } = certificate;
            match precision.finer() {
                Some(finer) if bound > tol && bound - gap > 0.1 * gap.max(tol) => precision = finer,
                _ => return Ok(certificate),
            }
            fresh.fill(false);
        }
    }

    /// What the scores say as they stand.
    pub fn read(iterate: &Iterate) -> Result<Self> {
        let groups = iterate.problem.totals.len();
        let (mut extremes, mut widest) =
            (vec![Extremes::NONE; groups], vec![Extremes::NONE; groups]);
        let mut free = vec![(0.0, 0.0); groups];
        let mut zero = 0.0;
        for (v, freedom) in iterate.freedom.iter().enumerate() {
            let (score, error, group) = (iterate.score(v), iterate.error(v), freedom.group());
            zero += 0.0 * score;
            if freedom.rises() && score + error > extremes[group].top {
                extremes[group].top = extremes[group].top.max(score);
                widest[group].top = widest[group].top.max(score + error);
            }
            if freedom.falls() && score - error < extremes[group].bottom {
                extremes[group].bottom = extremes[group].bottom.min(score);
                widest[group].bottom = widest[group].bottom.min(score - error);
            }
            if freedom.is_free() {
                free[group] = (free[group].0 + score, free[group].1 + 1.0);
            }
        }
        if zero != 0.0 {
            return Err(Error::Overflow);
        }
        let level = |(group, (sum, count)): (&Extremes, (f64, f64))| {
            let value = if count > 0.0 { sum / count } else { group.middle() };
            Level { value, top: group.top, bottom: group.bottom }
        };
        // The level is part of the model, so the bound covers its distance from the scores too.
        let levels: Vec<Level> = extremes.iter().zip(free).map(level).collect();
        for (widest, level) in widest.iter_mut().zip(&levels) {
            *widest = Extremes {
                top: widest.top.max(level.value),
                bottom: widest.bottom.min(level.value),
            };
        }
        let (gap, bound) = (Extremes::gap(&extremes).max(0.0), Extremes::gap(&widest));
        Ok(Self { levels, gap, bound, objective: iterate.objective() })
    }

    fn doubtful(&self, iterate: &Iterate, fresh: &[bool], tol: f64, exhaustive: bool) -> Vec<u32> {
        let in_doubt = |v: usize| {
            let (score, error, freedom) = (iterate.score(v), iterate.error(v), iterate.freedom[v]);
            let Level { top, bottom, .. } = self.levels[freedom.group()];
            let extreme = (freedom.rises() & (score + error >= top))
                | (freedom.falls() & (score - error <= bottom));
            let weighty = (freedom.is_free() & (error > FREE_ERROR * tol))
                | (exhaustive & (iterate.beta[v] != 0.0));
            (extreme | weighty) & (error > NEGLIGIBLE * tol)
        };
        let stale = (0..fresh.len() as u32).filter(|&row| !fresh[row as usize]);
        stale.filter(|&row| iterate.problem.of_row(row).any(in_doubt)).collect()
    }
}
