//! A start from the solution of a subsample.
//!
//! Where most support vectors end on a bound, the rounds can bring only a few there at a time,
//! and each round costs a pass over all rows. The subsample's decision function tells at once
//! which rows those are. Only a band around its margin is left in play until the first check.

use super::band::Leads;
use super::meter::Meter;
use super::problem::scramble;
use super::projection::{Slice, Values};
use super::{Problem, Settings, Solver, Status, Variable, Workspace};
use crate::Result;
use crate::data::{gather, indices};
use crate::kernel::{Gram, Kernel};

/// Under this many rows, the rounds are few anyway.
const LEAST_ROWS: usize = 2500;
/// The subsample takes one row in so many.
const THINNING: u32 = 4;
/// The subsample is solved to so many `tol`s; its sampling error is larger still.
const LOOSENESS: f64 = 50.0;
/// The start pays if the subsample has fewer free support vectors than this for each bound one.
const FREE_ODDS: f64 = 1.1;
/// Those odds rise by about this with each further thinning.
const ODDS_GROWTH: f64 = 2.8;
/// The share of the band whose variables start between their bounds.
const SOFTNESS: f64 = 0.1;

/// Where a solve begins.
pub struct Start {
    pub beta: Vec<f64>,
    /// Whether each row is in play at first. None for all.
    pub band: Option<Vec<bool>>,
}

/// Whether a problem is of the kind that such a start can help.
pub fn suits(gram: &Gram, problem: &Problem, settings: &Settings) -> bool {
    // A costly kernel does better to keep its columns, a linear one has starts of its own, and a
    // subsample of a precomputed one misses the CPU's caches on every entry.
    let cheap = !matches!(gram.kernel(), Kernel::Linear | Kernel::Precomputed) && !gram.is_costly();
    let unconstrained = settings.shrinking && settings.block_size.is_none() && !settings.history;
    cheap
        && unconstrained
        && problem.variables.len() >= LEAST_ROWS * problem.per_row()
        && !problem.has_open_box()
}

/// The start, unless the subsample, or its own subsample, shows that it would not pay.
pub fn find(
    rows: (&Gram, &[u32]),
    problem: &Problem,
    settings: &Settings,
    meter: &mut Meter,
) -> Result<Option<Start>> {
    find_at_odds(rows, problem, settings, meter, FREE_ODDS)
}

fn find_at_odds(
    (gram, members): (&Gram, &[u32]),
    problem: &Problem,
    settings: &Settings,
    meter: &mut Meter,
    odds: f64,
) -> Result<Option<Start>> {
    let mut rows = indices(members.len());
    rows.retain(|&row| scramble(row ^ members.len() as u32) < u32::MAX / THINNING);
    let (sample, Some(coarse)) = (gather(members, &rows), thin(problem, &rows)) else {
        return Ok(None);
    };
    let start = match suits(gram, &coarse, settings) {
        true => find_at_odds((gram, &sample), &coarse, settings, meter, ODDS_GROWTH * odds)?,
        false => Some(Start { beta: vec![0.0; coarse.variables.len()], band: None }),
    };
    let Some(start) = start else { return Ok(None) };
    let max_steps = settings.max_steps.map(|most| (most - meter.steps) / 2);
    let settings =
        Settings { tol: LOOSENESS * settings.tol, max_steps, certify: false, ..*settings };
    let (mut workspace, own_meter) = (Workspace::default(), Meter::new(meter.context, &settings));
    let solution = Solver::new(gram, &sample, &settings, &mut workspace)?
        .solve_from(&coarse, start, &settings, own_meter)?;
    meter.steps += solution.steps;

    let coefficients = coarse.coefficients(&solution.beta);
    let support: Vec<u32> =
        indices(rows.len()).into_iter().filter(|&row| coefficients[row as usize] != 0.0).collect();
    let free = coarse.count_free(&solution.beta);
    // The ν forms must start with many variables on a bound, and any guidance beats none.
    let pays = (free as f64) < odds * support.len().saturating_sub(free) as f64
        || problem.totals[0] != 0.0;
    if solution.status != Status::Converged || !pays {
        return Ok(None);
    }
    let span = (members, &gather(&sample, &support)[..]);
    let fitted =
        gram.product(meter.context, gram.fastest(), span, &gather(&coefficients, &support))?;
    let levels: Vec<f64> = solution.levels.iter().map(|level| level.value).collect();
    let leads =
        Leads::new(problem, &fitted, &levels, (free, support.len() * members.len() / rows.len()));
    drop(fitted);
    let beta = saturate(problem, &leads.values, SOFTNESS * leads.reach.max(settings.tol), meter)?;
    Ok(Some(Start { band: Some(leads.band(&beta)), beta }))
}

/// The problem on fewer rows, whose boxes grow to give each group its old room. None if a group
/// vanishes.
fn thin(problem: &Problem, rows: &[u32]) -> Option<Problem> {
    let mut variables: Vec<Variable> =
        rows.iter().flat_map(|&row| &problem.variables[problem.of_row(row)]).copied().collect();
    for group in 0..problem.totals.len() as u8 {
        let room = |variables: &[Variable]| {
            variables.iter().filter(|v| v.group == group).map(Variable::width).sum::<f64>()
        };
        let growth = Some(room(&problem.variables) / room(&variables))
            .filter(|growth| growth.is_normal())?;
        for variable in variables.iter_mut().filter(|variable| variable.group == group) {
            (variable.lower, variable.upper) = (growth * variable.lower, growth * variable.upper);
        }
    }
    Some(Problem { variables, paired: problem.paired, totals: problem.totals.clone() })
}

/// The feasible point that sends each variable to the bound at which its lead points, but for
/// those within `softness` of the level.
fn saturate(problem: &Problem, leads: &[f64], softness: f64, meter: &Meter) -> Result<Vec<f64>> {
    let mut beta = vec![0.0; leads.len()];
    for (group, &total) in (0..).zip(&problem.totals) {
        let members = || (0..leads.len()).filter(|&v| problem.variables[v].group == group);
        let each = |value: &dyn Fn(usize, &Variable) -> f64| -> Vec<f64> {
            members().map(|v| value(v, &problem.variables[v])).collect()
        };
        let room: f64 = members().map(|v| problem.variables[v].width()).sum();
        let gain = room / members().count() as f64 / softness;
        let (mut point, lower, upper) =
            (each(&|v, _| gain * leads[v]), each(&|_, v| v.lower), each(&|_, v| v.upper));
        let slice = Slice {
            weights: Values::Constant(1.0),
            lower: Values::Each(&lower),
            upper: Values::Each(&upper),
            total,
        };
        slice.project(meter.context, &mut point, 0.0)?;
        members().zip(point).for_each(|(v, value)| beta[v] = value);
    }
    Ok(beta)
}
