//! Programs solved for their own sake rather than for a model.

use super::{Formulation, Loss};
use crate::Result;
use crate::data::{Matrix, indices};
use crate::error::require;
use crate::kernel::{Gram, Kernel, Purpose};
use crate::runtime::Context;
use crate::solver::{Problem, Settings, Solution, Solver, Variable, Workspace};

/// The accuracy of a squared radius, relative to the largest k(x, x).
const RADIUS_TOLERANCE: f64 = 1e-6;

/// Solves the classifier's dual for a kernel matrix and signs ±1. The solution's β is y∘α.
pub fn solve_dual(
    context: &Context,
    kernel: &Matrix,
    signs: &[f64],
    (c, loss): (f64, Loss),
    settings: &Settings,
) -> Result<Solution> {
    let formulation = Formulation::Classifier { c, loss };
    formulation.validate()?;
    require!(
        signs.len() == kernel.rows(),
        "K has {} rows but y has {}",
        kernel.rows(),
        signs.len()
    );
    require!(signs.iter().all(|sign| sign.abs() == 1.0), "y must hold only -1 and +1");
    require!(signs.contains(&1.0) && signs.contains(&-1.0), "y must hold both -1 and +1");
    let gram = Gram::new(
        context,
        Kernel::Precomputed,
        kernel,
        indices(signs.len()),
        Purpose { balanced: true, variables: signs.len(), repeated: false },
    )?;
    solve(context, &gram, &formulation.pose(signs, &vec![1.0; signs.len()]).problem, settings)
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
    // A ball's radius, like a balanced expansion, does not depend on the origin.
    let purpose = Purpose { balanced: true, variables: rows.len(), repeated: false };
    let gram = Gram::new(context, kernel, x, rows, purpose)?;
    let diagonal = gram.diagonal();
    let largest = diagonal.iter().fold(f64::MIN_POSITIVE, |most, entry| most.max(entry.abs()));
    let variables =
        diagonal.into_iter().map(|entry| Variable::reaching(1.0, 0.5 * entry)).collect();
    let problem = Problem { variables, paired: false, totals: vec![1.0] };
    let settings = Settings { tol: RADIUS_TOLERANCE * largest, ..Settings::default() };
    Ok((-2.0 * solve(context, &gram, &problem, &settings)?.objective).max(0.0))
}

fn solve(
    context: &Context,
    gram: &Gram,
    problem: &Problem,
    settings: &Settings,
) -> Result<Solution> {
    let (members, mut workspace) = (indices(gram.rows().len()), Workspace::default());
    Solver::new(gram, &members, settings, &mut workspace)?.solve(context, problem, None, settings)
}
