//! Programs solved for their own sake rather than for a model.

use super::{Formulation, Loss};
use crate::Result;
use crate::data::{Matrix, indices};
use crate::error::require;
use crate::kernel::Kernel;
use crate::plan::Settings;
use crate::qp::{Problem, Variable};
use crate::runtime::Context;
use crate::solver::{Setup, Solution};

/// The accuracy of a squared radius, relative to the largest k(x, x).
const RADIUS_TOLERANCE: f64 = 1e-6;

/// Solves the classifier's dual for a kernel matrix and signs ±1. The solution's β is y∘α.
pub fn solve_dual(
    context: &Context,
    kernel: &Matrix,
    signs: &[f64],
    c: f64,
    loss: Loss,
    settings: &Settings,
) -> Result<Solution> {
    let (formulation, rows) = (Formulation::Classifier { c, loss }, kernel.rows());
    formulation.validate()?;
    require!(signs.len() == rows, "K has {rows} rows but y has {}", signs.len());
    require!(signs.iter().all(|sign| sign.abs() == 1.0), "y must hold only -1 and +1");
    require!(signs.contains(&1.0) && signs.contains(&-1.0), "y must hold both -1 and +1");
    let mut setup =
        Setup::single(context, Kernel::Precomputed, kernel, indices(rows), settings, true)?;
    // Its callers study the method, and want to see it stop at `tol`.
    setup.plan.full_precision = false;
    setup.solve(
        context,
        &formulation.pose(context, signs, &vec![1.0; rows], true)?.problem,
        settings.goal(),
    )
}

/// R², where R is the radius of the smallest ball around the given rows in feature space.
///
/// R² is the maximum of Σβᵢ Kᵢᵢ − βᵀKβ over the simplex.
pub fn enclosing_radius_squared(
    context: &Context,
    kernel: Kernel,
    x: &Matrix,
    rows: Vec<u32>,
) -> Result<f64> {
    require!(!rows.is_empty(), "a ball needs a row to enclose");
    require!(rows.iter().all(|&row| (row as usize) < x.rows()), "a chosen row is out of range");
    // A ball's radius, like a balanced expansion, does not depend on the origin.
    let (count, settings) = (rows.len() as u32, Settings::default());
    let setup = Setup::single(context, kernel, x, rows, &settings, true)?;
    let diagonal = || (0..count).map(|index| setup.gram.diagonal(index));
    let largest = diagonal().fold(f64::MIN_POSITIVE, |most, entry| most.max(entry.abs()));
    let variables = diagonal().map(|entry| Variable::reaching(1.0, 0.5 * entry)).collect();
    let problem = Problem { variables, paired: false, totals: vec![1.0] };
    let goal = Settings { tol: RADIUS_TOLERANCE * largest, ..settings }.goal();
    Ok((-2.0 * setup.solve(context, &problem, goal)?.certificate.objective.value).max(0.0))
}
