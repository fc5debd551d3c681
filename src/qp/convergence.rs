//! The outer loop: run rounds, restore the shrunk rows, certify, and decide how to go on.

use super::rounds::{Pause, Rounds};
use super::{Certificate, Iterate};
use crate::kernel::{Estimate, Precision};
use crate::plan::tuning::{AIM, BAND_CHECK_TOLS, ONE_BLOCK_AIM};
use crate::plan::{Goal, Status};
use crate::runtime::Context;
use crate::{Error, Result};

/// Certificates without progress, in one precision, before that precision is given up.
const MOST_STALLS: usize = 3;

/// Alternates rounds and certificates until one of them settles how the solve ends.
///
/// It returns `None` after [`Pause::Slow`], and fails with [`Error::OutOfTime`] at the context's
/// deadline. The iterate is always left feasible.
pub fn converge(
    context: &Context,
    rounds: &mut Rounds,
    goal: Goal,
) -> Result<Option<(Certificate, Status)>> {
    let aim = if rounds.is_one_block() { ONE_BLOCK_AIM } else { AIM };
    let mut course = Course::new(aim * goal.tol, rounds.precision);
    let mut early_target =
        (!rounds.iterate.scores.all_active()).then_some(BAND_CHECK_TOLS * goal.tol);
    loop {
        let pause =
            rounds.run(context, early_target.take().unwrap_or(course.target), goal.max_steps)?;
        if pause == Pause::Slow {
            return Ok(None);
        }
        let gap = rounds.restore(context)?;
        course.precision = rounds.precision;
        if pause == Pause::Reached && gap > course.target {
            continue;
        }
        if pause == Pause::Reached && !goal.certify {
            return Ok(Some((Certificate::read(&rounds.iterate)?, Status::Converged)));
        }
        let failed_audits = rounds.iterate.scores.work.failed_audits;
        let (certificate, tol) = certify(context, &mut rounds.iterate, course.precision, goal.tol)?;
        let check = Check {
            pause,
            tol,
            gap: certificate.gap,
            bound: certificate.bound,
            objective: certificate.objective,
            running_gap: gap,
            first_gap: rounds.first_gap(),
            audit_failed: rounds.iterate.scores.work.failed_audits > failed_audits,
        };
        match course.decide(&check) {
            Decision::Continue(next) => (course, rounds.precision) = (next, next.precision),
            Decision::Stop(status) => {
                return conclude(&rounds.iterate, certificate, status, goal.tol).map(Some);
            }
            Decision::Unbounded => return unbounded(&rounds.iterate, certificate).map(Some),
        }
    }
}

/// The certificate of an iterate as it stands, such as one that a deadline has stopped.
pub fn measure(
    context: &Context,
    iterate: &mut Iterate,
    precision: Precision,
    tol: f64,
) -> Result<Certificate> {
    iterate.scores.restore(context, precision)?;
    Ok(certify(context, iterate, precision, tol)?.0)
}

/// The certificate, and the `tol` against which its bound is to be held.
///
/// A linear kernel is solved on shifted rows, but is checked on the caller's, where rounding errors
/// are larger. The bound includes that excess. If it alone uses up `tol`, nothing can be claimed,
/// but the shifted problem is still solved to `tol`.
fn certify(
    context: &Context,
    iterate: &mut Iterate,
    precision: Precision,
    tol: f64,
) -> Result<(Certificate, f64)> {
    let features = iterate.scores.gram().features();
    let excess = features.map_or(0.0, |rows| 2.0 * rows.shift_error(&iterate.scores.support()));
    let tol = if excess < 0.9 * tol { tol } else { tol + excess };
    let certificate = Certificate::issue(context, iterate, precision, tol - excess)?;
    Ok((Certificate { bound: certificate.bound + excess, ..certificate }, tol))
}

fn conclude(
    iterate: &Iterate,
    certificate: Certificate,
    status: Status,
    tol: f64,
) -> Result<(Certificate, Status)> {
    let Iterate { problem, .. } = iterate;
    match status {
        // The gap proves nothing about a point that is not feasible.
        Status::Converged if certificate.bound > tol || !problem.meets_totals(iterate.beta()) => {
            Ok((certificate, Status::Stalled))
        }
        // In an open box, β grows along a ray until its rounding errors drown the scores. A stall
        // with errors that large is how float64 shows that there is no minimum.
        Status::Stalled if certificate.bound >= 1.0 && !problem.is_bounded() => {
            unbounded(iterate, certificate)
        }
        _ => Ok((certificate, status)),
    }
}

fn unbounded(iterate: &Iterate, certificate: Certificate) -> Result<(Certificate, Status)> {
    let kernel = iterate.scores.gram().kernel();
    // This problem has a minimum, and its ridge is only lost in the rounding of the diagonal.
    if kernel.is_semidefinite() && iterate.problem.is_coercive() {
        return Ok((certificate, Status::Stalled));
    }
    Err(Error::Unbounded(kernel.name()))
}

/// What the rounds and the certificate after them have found.
#[derive(Debug, Clone, Copy)]
struct Check {
    pause: Pause,
    tol: f64,
    /// The certified gap, its bound and the objective.
    gap: f64,
    bound: f64,
    objective: Estimate,
    /// The gap that the running scores showed, now and at the start.
    running_gap: f64,
    first_gap: f64,
    audit_failed: bool,
}

/// What the outer loop carries from one certificate to the next.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Course {
    /// The gap at which the rounds pause.
    target: f64,
    precision: Precision,
    last_gap: Option<f64>,
    least_objective: f64,
    /// The certificates without progress in this precision.
    stalls: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Decision {
    Continue(Course),
    Stop(Status),
    Unbounded,
}

impl Course {
    fn new(target: f64, precision: Precision) -> Self {
        Self { target, precision, last_gap: None, least_objective: f64::INFINITY, stalls: 0 }
    }

    fn decide(self, check: &Check) -> Decision {
        let Check { pause, tol, gap, bound, objective, .. } = *check;
        let error = bound - gap;
        if bound <= tol {
            return Decision::Stop(Status::Converged);
        } else if pause == Pause::OutOfSteps {
            return Decision::Stop(Status::OutOfSteps);
        } else if pause != Pause::Ray && error >= tol && gap <= error {
            return Decision::Stop(Status::Stalled);
        }
        let next = Self {
            target: AIM * self.target.min((tol - error).max(0.5 * tol)),
            last_gap: Some(gap),
            least_objective: self.least_objective.min(objective.value),
            ..self
        };
        // Exact arithmetic is slow, and can help only where float64's errors matter.
        let errors_matter =
            self.precision == Precision::Single || pause == Pause::Ray || error >= 1e-3 * gap;
        let may_retry = self.stalls < MOST_STALLS;
        let retry = Decision::Continue(Self { stalls: self.stalls + 1, ..next });
        match self.precision {
            _ if self.has_progressed(check) => Decision::Continue(next),
            _ if may_retry && check.audit_failed => retry,
            Precision::Exact if pause == Pause::Ray => Decision::Unbounded,
            Precision::Exact if may_retry => retry,
            Precision::Exact => Decision::Stop(Status::Stalled),
            _ if may_retry && !errors_matter => retry,
            coarse => Decision::Continue(Self { precision: coarse.finer(), stalls: 0, ..next }),
        }
    }

    fn has_progressed(&self, check: &Check) -> bool {
        let improved = check.objective.value + check.objective.error < self.least_objective;
        match check.pause {
            Pause::Ray | Pause::Slow | Pause::OutOfSteps => false,
            Pause::Stuck => improved,
            // Either the rounding did no harm, or correcting it still gains well each time.
            Pause::Reached | Pause::Noisy => {
                (improved && check.gap < 2.0 * check.running_gap)
                    || check.gap < 0.25 * self.last_gap.unwrap_or(check.first_gap)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use Pause::*;
    use Precision::*;

    use super::*;

    /// The decision in words, at tol = 1 and after a gap of 10, with no gain in the objective.
    fn decide(precision: Precision, stalls: usize, pause: Pause, gap: f64, error: f64) -> String {
        let course =
            Course { target: 0.9, precision, last_gap: Some(10.0), least_objective: 0.0, stalls };
        let check = Check {
            pause,
            tol: 1.0,
            gap,
            bound: gap + error,
            objective: Estimate::default(),
            running_gap: 0.9,
            first_gap: 100.0,
            audit_failed: false,
        };
        match course.decide(&check) {
            Decision::Continue(next) => format!("{:?}, {} stalls", next.precision, next.stalls),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn each_finding_leads_to_its_decision() {
        let table = [
            (Single, 0, Reached, 0.9, 0.1, "Stop(Converged)"),
            (Single, 0, OutOfSteps, 0.9, 0.1, "Stop(Converged)"),
            (Single, 0, OutOfSteps, 5.0, 0.0, "Stop(OutOfSteps)"),
            // The gap is within tol, but its bound is not.
            (Double, 0, Reached, 0.9, 0.2, "Double, 0 stalls"),
            (Double, 0, Reached, 0.9, 1.5, "Stop(Stalled)"),
            // Correcting float32's errors gained well, and then it did not.
            (Single, 0, Noisy, 2.0, 0.0, "Single, 0 stalls"),
            (Single, 0, Noisy, 9.0, 0.0, "Double, 0 stalls"),
            // Exact arithmetic waits until float64's errors matter, or nothing else has helped.
            (Double, 0, Stuck, 9.0, 1e-9, "Double, 1 stalls"),
            (Double, 0, Stuck, 9.0, 0.5, "Exact, 0 stalls"),
            (Double, 3, Stuck, 9.0, 1e-9, "Exact, 0 stalls"),
            (Exact, 2, Stuck, 9.0, 0.5, "Exact, 3 stalls"),
            (Exact, 3, Stuck, 9.0, 0.5, "Stop(Stalled)"),
            // A ray counts only in the finest precision.
            (Double, 0, Ray, 9.0, 1e-9, "Exact, 0 stalls"),
            (Exact, 0, Ray, 9.0, 20.0, "Unbounded"),
        ];
        for (precision, stalls, pause, gap, error, expected) in table {
            let found = decide(precision, stalls, pause, gap, error);
            assert_eq!(found, expected, "{precision:?}, {stalls}, {pause:?}, {gap}, {error}");
        }
    }
}
