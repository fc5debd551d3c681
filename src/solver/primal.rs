//! What a solve takes from the [linear methods](crate::linear), if its kernel is linear: its start, and
//! a stand-in for a dual that rounding has stalled.

use super::{Setup, Solution, Solver};
use crate::kernel::Precision;
use crate::linear::{self, Program};
use crate::plan::tuning::WARM_TOLS;
use crate::plan::{Goal, Status};
use crate::qp::{Certificate, Iterate, Problem};
use crate::runtime::Context;
use crate::{Error, Result};

/// The accuracy, relative to the scores, of a primal solution that stands in for a stalled dual.
const STAND_IN_TOL: f64 = 1e-8;
/// A gap on that scale from which a dual point is far from the optimum.
const FAR_GAP: f64 = 0.02;

impl Solver<'_> {
    /// Runs the linear methods, unless a `warm` start is already near the goal.
    pub(super) fn start_linear(
        &mut self,
        context: &Context,
        problem: &Problem,
        solution: &mut Solution,
        warm: bool,
        goal: Goal,
    ) -> Result<()> {
        let Some(features) = self.setup.gram.features() else { return Ok(()) };
        if warm && solution.linear.is_none() {
            self.move_to(context, problem, &mut solution.beta, &[])?;
            self.scores.restore(context, Precision::Double)?;
            let iterate = Iterate::new(problem, solution.beta.clone(), &mut self.scores);
            if Certificate::read(&iterate)?.gap <= WARM_TOLS * goal.tol {
                return Ok(());
            }
        }
        context.check_interrupt_only()?;
        let program = Program::separable(features, self.scores.members(), problem);
        let mut state = solution.linear.take().unwrap_or_else(|| {
            let beta = std::mem::take(&mut solution.beta);
            match self.linear.take().filter(|last| last.point.len() == program.len()) {
                Some(last) => last.with_beta(beta).carried_over_to(&program),
                None => linear::State::new(beta).carried_over_to(&program),
            }
        });
        // Making the sums exact, and Xᵀβ in place of w, both add a little to the gap.
        let aim = Goal { tol: 0.9 * goal.tol, ..goal };
        let outcome = linear::solve(
            context,
            &program,
            &self.setup.plan,
            &mut state,
            aim,
            &mut self.scores.work,
        )?;
        solution.steps += outcome.steps;
        solution.beta.clone_from(&state.beta);
        solution.primal =
            Some(state.point.clone()).filter(|point| point.iter().all(|x| x.is_finite()));
        *(if outcome.status.is_early() { &mut solution.linear } else { &mut self.linear }) =
            Some(state);
        if outcome.status == Status::OutOfTime { Err(Error::OutOfTime) } else { Ok(()) }
    }

    /// Replaces a stalled dual by the solution of the primal, if the kernel is linear, the dual is
    /// less accurate than that, and a factor is affordable.
    pub(super) fn solve_primal_instead(
        &mut self,
        context: &Context,
        problem: &Problem,
        solution: &mut Solution,
        tol: f64,
    ) -> Result<()> {
        let Setup { gram, plan } = self.setup;
        let Some(features) = gram.features() else { return Ok(()) };
        let program = Program::separable(features, self.scores.members(), problem);
        let scale = problem.variables.iter().fold(0.0f64, |most, v| most.max(v.linear.abs()));
        let goal = Goal { tol: STAND_IN_TOL * scale, max_steps: u64::MAX, certify: true };
        if solution.certificate.bound <= goal.tol {
            solution.primal = None;
            return Ok(());
        } else if scale == 0.0 || !program.is_coercive() || program.len() > plan.largest_factor() {
            return Ok(());
        }
        let mut state = linear::State::for_newton(&program);
        let outcome =
            linear::solve(context, &program, plan, &mut state, goal, &mut self.scores.work)?;
        let Some(certificate) = outcome.certificate else { return Ok(()) };
        if certificate.bound > FAR_GAP * scale {
            // Rounding has defeated the primal too.
            solution.primal = None;
            return Ok(());
        }
        solution.primal = Some(state.point);
        // The dual variables that go with it show the support vectors better than any that the
        // rounds have left far from the optimum.
        if solution.certificate.gap > FAR_GAP * scale {
            problem.make_feasible(&mut state.beta);
            if let Some(certificate) = self.measure(context, problem, &state.beta, tol)? {
                (solution.beta, solution.certificate) = (state.beta, certificate);
            }
        }
        Ok(())
    }
}
