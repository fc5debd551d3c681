//! A start from the solution of a subsample.
//!
//! Where most support vectors end on a bound, the rounds can bring only a few there at a time,
//! and each round costs a pass over all rows. The subsample's decision function tells at once
//! which rows those are. The subsample starts from a subsample of its own, and so on.

use super::band::Band;
use super::{Solution, Solver, Workspace};
use crate::data::{Nonzeros, gather, indices, scramble};
use crate::plan::tuning::{BAND_INTERIOR, TELLING_DEPTH, THINNING};
use crate::plan::{self, Goal, Plan, Status};
use crate::qp::projection::{Slice, Values};
use crate::qp::{Problem, Variable};
use crate::runtime::Context;
use crate::{Error, Result};

/// A decision function for the whole problem, though its coefficients do not fit that one's box.
pub struct Approximation {
    /// The coefficients, by the Gram matrix's indices.
    pub support: Nonzeros,
    pub levels: Vec<f64>,
}

/// Sets the solution's β from a subsample, unless that shows that it would not pay. Returns the
/// rows outside the band.
pub fn start(
    context: &Context,
    solver: &mut Solver,
    problem: &Problem,
    solution: &mut Solution,
    goal: Goal,
) -> Result<Vec<u32>> {
    Ok(start_at_depth(context, solver, problem, solution, goal, 0)?.unwrap_or_default())
}

fn start_at_depth(
    context: &Context,
    solver: &mut Solver,
    problem: &Problem,
    solution: &mut Solution,
    goal: Goal,
    depth: i32,
) -> Result<Option<Vec<u32>>> {
    context.check_interrupt_only()?;
    let members = solver.scores.members();
    let mut rows = indices(members.len());
    rows.retain(|&row| scramble(row ^ members.len() as u32) < u32::MAX / THINNING);
    let (sample, Some(thinned)) = (gather(members, &rows), thin(context, problem, &rows)?) else {
        return Ok(None);
    };

    let (mut workspace, mut coarse) = (Workspace::default(), Solution::at(&thinned, None));
    let mut coarse_solver = Solver::within(solver.room, solver.setup, &sample, &mut workspace)?;
    let coarse_goal = Goal { max_steps: goal.after(solution.steps).max_steps / 2, ..goal };
    let solved =
        solve_thinned(context, &mut coarse_solver, &thinned, &mut coarse, coarse_goal, depth);
    solver.scores.work += coarse_solver.scores.work;
    solution.steps += coarse.steps;
    solution.subsample = coarse.subsample.take();
    if let Err(Error::OutOfTime) = solved {
        // A later solve can go on from these values, once they have been clipped to the box.
        let variables = rows.iter().flat_map(|&row| problem.of_row(row));
        solution.beta.fill(0.0);
        variables.zip(&coarse.beta).for_each(|(v, &beta)| solution.beta[v] = beta);
    }
    if !solved? {
        return Ok(None);
    }

    let (support, levels) = (coarse_solver.scores.support(), coarse.certificate.level_values());
    let free = thinned.count_free(&coarse.beta);
    let bound = support.len().saturating_sub(free);
    let band_rows = Plan::band_rows(free, support.len() * members.len() / rows.len());
    let Approximation { support, levels } =
        solution.subsample.insert(Approximation { support, levels });
    // A program whose sums are not zero must start with many variables on a bound, and any guidance
    // for that beats none.
    let is_needed = problem.totals.iter().any(|&total| total != 0.0);
    if !is_needed && !Plan::subsample_pays(free, bound, depth) {
        return Ok(None);
    }
    let (gram, precision) = (&solver.setup.gram, solver.precision(problem));
    let fitted = gram.product(context, precision, members, &support.indices, &support.values)?;
    let band = Band::new(problem, &fitted, levels, band_rows);
    drop(fitted);
    context.check_interrupt_only()?;
    solution.beta =
        saturate(context, problem, &band.excess, BAND_INTERIOR * band.half_width.max(goal.tol))?;
    solver.scores.work.subsample_starts += 1;
    Ok(Some(band.outside(&solution.beta)))
}

/// Solves a subsample's problem. Returns false if it was given up, or its steps ran out.
fn solve_thinned(
    context: &Context,
    solver: &mut Solver,
    problem: &Problem,
    solution: &mut Solution,
    goal: Goal,
    depth: i32,
) -> Result<bool> {
    let mut outside_band = Some(Vec::new());
    if solver.setup.plan.start(problem.rows(), false, true) == plan::Initialisation::Subsample {
        outside_band = start_at_depth(context, solver, problem, solution, goal, depth + 1)?;
    }
    // Where a smaller subsample does not pay, this one will not either.
    if outside_band.is_none() && depth < TELLING_DEPTH {
        return Ok(false);
    }
    let outside_band = outside_band.unwrap_or_default();
    solver.finish(context, problem, solution, &outside_band, goal.as_guide())?;
    Ok(solution.status == Status::Converged)
}

/// The problem on fewer rows, whose boxes grow to give each group its old room. None if a group
/// vanishes.
fn thin(context: &Context, problem: &Problem, rows: &[u32]) -> Result<Option<Problem>> {
    let kept = rows.iter().flat_map(|&row| &problem.variables[problem.of_row(row)]);
    let mut variables = context.collect(rows.len() * problem.per_row(), kept.copied())?;
    for group in 0..problem.groups() as u8 {
        context.check_interrupt_only()?;
        let room = |variables: &[Variable]| {
            variables.iter().filter(|v| v.group == group).map(Variable::width).sum::<f64>()
        };
        let growth = room(&problem.variables) / room(&variables);
        if !growth.is_normal() {
            return Ok(None);
        }
        for variable in variables.iter_mut().filter(|variable| variable.group == group) {
            (variable.lower, variable.upper) = (growth * variable.lower, growth * variable.upper);
        }
    }
    Ok(Some(Problem { variables, paired: problem.paired, totals: problem.totals.clone() }))
}

/// The point that sends each variable to the bound toward which its score's `excess` points, but
/// for those within `interior` of the level, and that meets the sums.
fn saturate(
    context: &Context,
    problem: &Problem,
    excess: &[f64],
    interior: f64,
) -> Result<Vec<f64>> {
    let mut beta = vec![0.0; excess.len()];
    for (group, &total) in (0..).zip(&problem.totals) {
        let members = || (0..excess.len()).filter(|&v| problem.variables[v].group == group);
        let (lower, upper): (Vec<f64>, Vec<f64>) =
            members().map(|v| (problem.variables[v].lower, problem.variables[v].upper)).unzip();
        context.check_interrupt_only()?;
        let mean_width =
            members().map(|v| problem.variables[v].width()).sum::<f64>() / lower.len() as f64;
        let mut point: Vec<f64> = members().map(|v| mean_width / interior * excess[v]).collect();
        let (lower, upper) = (Values::Each(&lower), Values::Each(&upper));
        Slice { weights: Values::Constant(1.0), lower, upper, total }
            .project(context, &mut point, 0.0)?;
        members().zip(point).for_each(|(v, value)| beta[v] = value);
    }
    Ok(beta)
}
