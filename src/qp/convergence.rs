//! The outer loop: descend, restore the rows set aside, certify, and go on in a finer precision
//! wherever the present one makes no progress.

use super::Status;
use super::certificate::Certificate;
use super::descent::{Descent, Pause};
use super::working_set::{Quest, Survey};
use crate::data::gather;
use crate::kernel::{Gram, Precision};
use crate::{Error, Result};

/// The share of `tol` at which the rounds aim, leaving the rest for their rounding errors.
const AIM: f64 = 0.9;
/// Certificates without progress, in the finest precision, before a solve counts as stalled.
const STRIKES: usize = 3;
/// The gap, in `tol`s, at which the rows outside a starting band are first looked at.
const BAND_CHECK: f64 = 400.0;

/// Alternates rounds and certificates until one of them settles how the solve ends.
pub fn converge(descent: &mut Descent, rows: (&Gram, &[u32])) -> Result<(Certificate, Status)> {
    let (context, tol) = (descent.meter.context, descent.settings.tol);
    let mut target = if descent.whole { 0.999 * tol } else { AIM * tol };
    let (mut last_gap, mut last_objective, mut strikes) = (None, f64::INFINITY, 0);
    // A band is a guess, and is checked before much is spent on it.
    let mut first_target = (!descent.rota.is_whole()).then_some(BAND_CHECK * tol);
    loop {
        let pause = descent.descend(first_target.take().unwrap_or(target))?;
        if !descent.rota.is_whole() {
            descent.rota.restore(context, rows, descent.precision, &mut descent.iterate)?;
            let (iterate, all) = (&descent.iterate, &descent.rota.active);
            descent.gap = Survey::take(context, iterate, all, Quest::default())?.gap();
            if pause == Pause::Reached && descent.gap > target {
                continue;
            }
        }
        if pause == Pause::Reached && !descent.settings.certify {
            return Ok((Certificate::read(&descent.iterate)?, Status::Converged));
        }
        let hidden = rows.0.features().map_or(0.0, |features| {
            let (support, coefficients) = descent.iterate.support(0..rows.1.len() as u32);
            2.0 * features.hidden_floor(&gather(rows.1, &support), &coefficients)
        });
        // Where that floor swamps `tol`, the shifted problem is still solved, but nothing is
        // claimed.
        let (tol, verdict) = if hidden < 0.9 * tol {
            (tol - hidden, Status::Converged)
        } else {
            (tol, Status::Stalled)
        };
        let certificate =
            Certificate::issue(context, rows, &mut descent.iterate, descent.precision, tol)?;
        let Certificate { gap, bound, objective, .. } = certificate;
        if bound <= tol {
            // The gap proves nothing about a point that is not feasible.
            let feasible = descent.iterate.problem.meets_totals(&descent.iterate.beta);
            return Ok((certificate, if feasible { verdict } else { Status::Stalled }));
        }
        let error = bound - gap;
        let improved = objective.value + objective.error < last_objective;
        let progress = match pause {
            Pause::Limit(status) => return Ok((certificate, status)),
            Pause::Ray => false,
            Pause::Stuck => improved,
            // Either the rounding did no harm, or correcting it still gains well each time.
            Pause::Reached | Pause::Noisy => {
                (improved && gap < 2.0 * descent.gap)
                    || gap < 0.25 * last_gap.or(descent.first_gap).unwrap_or(0.0)
            }
        };
        // Exact arithmetic is slow, and helps only where float64's errors matter.
        let needless = descent.precision == Precision::Double
            && pause != Pause::Ray
            && error < 1e-3 * gap
            && strikes < STRIKES;
        (last_gap, last_objective) = (Some(gap), last_objective.min(objective.value));
        target = AIM * target.min((tol - error).max(0.5 * tol));
        let hopeless = error >= tol && gap <= error;
        match descent.precision.finer() {
            _ if hopeless && pause != Pause::Ray => return stalled(descent, certificate, rows.0),
            _ if progress => {}
            _ if needless => strikes += 1,
            Some(finer) => (descent.precision, strikes) = (finer, 0),
            None if pause == Pause::Ray => return endless(descent, certificate, rows.0),
            None if strikes == STRIKES => return stalled(descent, certificate, rows.0),
            None => strikes += 1,
        }
    }
}

/// A hard margin that stalls with rows on the wrong side has met float64's idea of a ray.
fn stalled(
    descent: &Descent,
    certificate: Certificate,
    gram: &Gram,
) -> Result<(Certificate, Status)> {
    if certificate.bound >= 1.0 && descent.iterate.problem.has_open_box() {
        return endless(descent, certificate, gram);
    }
    Ok((certificate, Status::Stalled))
}

fn endless(
    descent: &Descent,
    certificate: Certificate,
    gram: &Gram,
) -> Result<(Certificate, Status)> {
    let ridged = descent.iterate.problem.variables.iter().any(|variable| variable.ridge > 0.0);
    match (gram.kernel().is_semidefinite(), ridged) {
        // Strictly convex: the ridge is merely lost in the rounding of the diagonal.
        (true, true) => Ok((certificate, Status::Stalled)),
        (true, false) => Err(Error::NotSeparable),
        (false, _) => Err(Error::Unbounded(gram.kernel().name())),
    }
}
