//! Methods for linear models that keep the weights w, and never form the kernel matrix.
//!
//! [`Program`] states the problem. [`solve`] starts with [dual coordinate
//! descent](coordinate_descent), which is fastest on well-conditioned data, and changes to
//! [Newton's method](stages) once the plan finds that cheaper. For a hinge on many features, an
//! [interior-point method](interior_point) brings it close first. The result has a [`Certificate`].

mod certificate;
mod coordinate_descent;
mod coordinate_steps;
mod face;
mod interior_point;
mod lasso;
mod newton;
mod newton_system;
mod program;
mod smoothing;
mod stages;

pub use certificate::Certificate;
pub use program::{Intercept, Penalty, Program};

use self::stages::Stage;
use crate::Result;
use crate::plan::{Goal, Plan, Status, Work};
use crate::qp::Variable;
use crate::runtime::{Context, in_time};

/// All that a solve needs in order to go on where it stopped.
#[derive(Debug, Clone)]
pub struct State {
    /// The dual variables. Their sums need not be right yet.
    pub beta: Vec<f64>,
    /// The weights and the levels, as [`Program`] lays them out. Empty until a solve has begun.
    pub point: Vec<f64>,
    phase: Phase,
}

#[derive(Debug, Clone)]
enum Phase {
    Coordinates(coordinate_descent::Race),
    /// A second-order method is yet to be chosen, for a point with this gap and so many free
    /// variables.
    Switching {
        gap: f64,
        free: usize,
    },
    Interior(interior_point::Path),
    Newton(Stage),
}

impl Phase {
    /// The start of Newton's method, from a point whose gap is about `width`.
    fn newton(width: f64) -> Self {
        Self::Newton(Stage::bold(width))
    }
}

impl State {
    /// A start from these dual variables.
    pub fn new(beta: Vec<f64>) -> Self {
        Self { beta, point: Vec::new(), phase: Phase::Coordinates(Default::default()) }
    }

    /// A start at zero that skips coordinate descent.
    pub fn for_newton(program: &Program) -> Self {
        let (beta, point) = (vec![0.0; program.variables.len()], vec![0.0; program.len()]);
        Self { beta, point, phase: Phase::newton(f64::INFINITY) }
    }

    pub fn with_beta(self, beta: Vec<f64>) -> Self {
        Self { beta, ..self }
    }

    /// A start for a program of the same shape as the one that this state is of. It keeps to the
    /// method that won there.
    pub fn carried_over_to(mut self, program: &Program) -> Self {
        for (beta, variable) in self.beta.iter_mut().zip(program.variables) {
            *beta = if beta.is_finite() { beta.clamp(variable.lower, variable.upper) } else { 0.0 };
        }
        if program.coupled {
            // Clipping may have broken a row's sum, which shrinking its larger side restores.
            for row in self.beta.chunks_mut(program.per_row) {
                let [above, below] =
                    [1.0, -1.0].map(|side| row.iter().map(|b| (side * b).max(0.0)).sum::<f64>());
                let shrunk =
                    |beta: f64| beta * (above.min(below) / if beta > 0.0 { above } else { below });
                row.iter_mut().filter(|beta| **beta != 0.0).for_each(|beta| *beta = shrunk(*beta));
            }
        }
        let phase = match self.phase {
            Phase::Coordinates(_) => Phase::Coordinates(Default::default()),
            _ => {
                let is_free = |(v, beta): &(&Variable, &f64)| v.is_free(**beta);
                let free = program.variables.iter().zip(&self.beta).filter(is_free).count();
                Phase::Switching { gap: f64::INFINITY, free }
            }
        };
        Self { phase, ..self }
    }
}

/// How a solve ended.
pub struct Outcome {
    pub status: Status,
    /// The passes of coordinate descent, and the Newton steps.
    pub steps: u64,
    /// Present unless a limit stopped the solve, or neither method suits the program.
    pub certificate: Option<Certificate>,
}

/// Counts the steps against their limit, and the other work.
struct Counter<'a> {
    steps: u64,
    goal: Goal,
    work: &'a mut Work,
}

impl Counter<'_> {
    fn is_out_of_steps(&self) -> bool {
        self.steps >= self.goal.max_steps
    }
}

/// Improves `state` until it is certified, or a limit or float64's precision stops it.
pub fn solve(
    context: &Context,
    program: &Program,
    plan: &Plan,
    state: &mut State,
    goal: Goal,
    work: &mut Work,
) -> Result<Outcome> {
    let counter = &mut Counter { steps: 0, goal, work };
    if state.point.is_empty() {
        state.point = vec![0.0; program.len()];
    }
    let ended = in_time(race(context, program, plan, state, counter))?;
    let status = match &ended {
        None => Status::OutOfTime,
        Some(Some(certificate)) if certificate.bound <= goal.tol => Status::Converged,
        Some(None) if counter.is_out_of_steps() => Status::OutOfSteps,
        Some(_) => Status::Stalled,
    };
    Ok(Outcome { status, steps: counter.steps, certificate: ended.flatten() })
}

fn race(
    context: &Context,
    program: &Program,
    plan: &Plan,
    state: &mut State,
    counter: &mut Counter,
) -> Result<Option<Certificate>> {
    // The dual of an L1 penalty has a constraint for each feature, so no coordinate can move.
    let skips_coordinates = || {
        program.penalty == Penalty::L1
            || (program.is_coercive() && plan.starts_with_newton(program.size()))
    };
    if matches!(state.phase, Phase::Coordinates(_)) && skips_coordinates() {
        state.phase = Phase::newton(f64::INFINITY);
    }
    context.check_interrupt_only()?;
    let certified = coordinate_descent::solve(context, program, plan, state, counter)?;
    if certified.is_some() || !program.is_coercive() {
        return Ok(certified);
    }
    if let Phase::Switching { gap, free } = state.phase {
        state.phase = match plan.prefers_interior_point(program.size(), free) {
            true => Phase::Interior(interior_point::Path::start(program, &mut state.beta)),
            false => Phase::newton(gap),
        };
    }
    interior_point::solve(context, program, plan, state, counter)?;
    stages::solve(context, program, plan, state, counter)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Layout, Matrix, PreparedRows, Storage, indices};
    use crate::kernel::{Features, Kernel};
    use crate::plan::{Profile, Settings, Shape};
    use crate::qp::{Problem, Variable};
    use crate::testing::curved;

    const ROWS: usize = 400;

    /// Runs `check` on a hinge classifier's program.
    fn with_program(
        penalty: Penalty,
        check: impl FnOnce(&Program, &Plan) -> Result<()>,
    ) -> Result<()> {
        let ((values, signs), members) = (curved(ROWS, 5), indices(ROWS));
        let (x, context) = (Matrix::dense(&values, ROWS, 5)?, Context::default());
        let layout = Layout::choose(&context, &x, &members, false)?;
        let profile = Profile::of(Kernel::Linear, Shape::single(ROWS), &layout, &x, &members)?;
        let rows = PreparedRows::new(&context, &x, indices(ROWS), layout, 1.0, Storage::Double)?;
        let variables = signs.iter().map(|&y| Variable::reaching(y, y)).collect();
        let problem = Problem { variables, paired: false, totals: vec![0.0] };
        let program = Program::separable(Features::new(&rows), &members, &problem);
        check(
            &Program { penalty, ..program },
            &Plan::for_linear_methods(profile, &Settings::default()),
        )
    }

    fn solved(program: &Program, plan: &Plan, mut state: State) -> Result<State> {
        let goal = Goal { tol: 1e-9, max_steps: u64::MAX, certify: true };
        let work = &mut Work::default();
        let outcome = solve(&Context::default(), program, plan, &mut state, goal, work)?;
        assert_eq!(outcome.status, Status::Converged);
        Ok(state)
    }

    #[test]
    fn both_methods_reach_the_same_weights() -> Result<()> {
        with_program(Penalty::L2, |program, plan| {
            let raced = solved(program, plan, State::new(vec![0.0; ROWS]))?.point;
            let newton = solved(program, plan, State::for_newton(program))?.point;
            assert!(raced.iter().zip(newton).all(|(a, b)| (a - b).abs() < 1e-6));
            Ok(())
        })
    }

    #[test]
    fn the_certificate_sees_a_variable_moved_off_the_optimum() -> Result<()> {
        for penalty in [Penalty::L1, Penalty::L2] {
            with_program(penalty, |program, plan| {
                let State { mut beta, point, .. } =
                    solved(program, plan, State::new(vec![0.0; ROWS]))?;
                *beta.iter_mut().find(|beta| beta.abs() == 1.0).unwrap() *= 0.9;
                let certificate =
                    Certificate::issue(&Context::default(), program, &point, &beta, 1e-9)?;
                assert!(certificate.violation > 1e-3);
                Ok(())
            })?;
        }
        Ok(())
    }
}
