//! A start from the solution in a smaller box, as for a smaller C.
//!
//! A round with Newton steps is costly, and brings only a few hundred variables to their bounds.
//! In a smaller box the problem is better conditioned, and most of the same variables end on a
//! bound. That problem may start from a smaller box of its own, and so on.

use super::{Solution, Solver};
use crate::Result;
use crate::plan::Goal;
use crate::plan::tuning::CONTINUATION_FACTOR;
use crate::qp::Problem;
use crate::runtime::Context;

/// Whether a smaller box makes an easier problem. Without p it makes the same one, scaled.
pub fn suits(problem: &Problem) -> bool {
    problem.is_bounded() && problem.variables.iter().any(|variable| variable.linear != 0.0)
}

/// Replaces the solution's β by the solution in the smaller box, scaled to fit the problem's own.
/// If a limit stops that solve, its point is left as it is.
pub fn start(
    context: &Context,
    solver: &mut Solver,
    problem: &Problem,
    solution: &mut Solution,
    goal: Goal,
) -> Result<()> {
    let mut smaller = problem.clone();
    smaller.totals.iter_mut().for_each(|total| *total /= CONTINUATION_FACTOR);
    for variable in &mut smaller.variables {
        variable.lower /= CONTINUATION_FACTOR;
        variable.upper /= CONTINUATION_FACTOR;
    }
    solver.scores.work.continuations += 1;
    solution.beta.iter_mut().for_each(|beta| *beta /= CONTINUATION_FACTOR);
    solver.improve(context, &smaller, solution, goal.as_guide())?;
    if !solution.status.is_early() {
        solution.beta.iter_mut().for_each(|beta| *beta *= CONTINUATION_FACTOR);
    }
    Ok(())
}
