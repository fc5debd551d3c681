//! Euclidean projections, each solved through its dual by the code that trains the machines.

use crate::data::{Matrix, indices};
use crate::error::require;
use crate::kernel::Kernel;
use crate::plan::{Method, Settings};
pub use crate::qp::projection::{Slice, Values};
use crate::qp::{Problem, Variable};
use crate::runtime::Context;
use crate::simd::slices::{self, ExactSum, add_scaled, clip, dot};
use crate::simd::vectorized;
use crate::solver::Setup;
use crate::{Error, Result, memory};

/// Entries in one task of a pass.
const TASK_ENTRIES: usize = 1 << 15;
/// The simplex's first guess samples one entry in so many.
const SAMPLE_STEP: usize = 31;
/// The room in a polyhedron's block beyond two constraints for each coordinate.
const BLOCK_ROOM: usize = 320;
/// The accuracy sought for a polyhedron, relative to the point's worst violation.
const SOUGHT: f64 = 1e-11;
/// A point that float64 cannot bring nearer than this, on the same scale, is not in the set.
const ACCEPTED: f64 = 1e-6;

/// Writes the projection of `point` onto {x : x ≥ 0, Σx = total}.
pub fn simplex(context: &Context, point: &[f64], total: f64, out: &mut [f64]) -> Result<()> {
    require!(total.is_finite(), "total must be finite; got {total}");
    require!(
        total >= 0.0 && !point.is_empty(),
        "the simplex is empty: it needs an entry and a total >= 0"
    );
    require!(out.len() == point.len(), "the output must have the length of the point");
    let work = 8 * point.len();
    let peaks = context.map(point.chunks(TASK_ENTRIES), work, |part| {
        check_point(part).map(|()| vectorized!(_ => slices::maximum(part)))
    })?;
    // λ lies within `total` below the largest entry, so nothing lower matters, and nothing cancels.
    let largest = slices::maximum(&peaks);
    let parts = point.chunks(TASK_ENTRIES).zip(out.chunks_mut(TASK_ENTRIES));
    context.for_each(parts, work, |(part, out)| {
        vectorized!(_ => for (out, v) in out.iter_mut().zip(part) {
            *out = clip(v - largest, -total, 0.0);
        });
        Ok(())
    })?;
    let (lower, upper) = (Values::Constant(0.0), Values::Constant(f64::INFINITY));
    let slice = |total| Slice { weights: Values::Constant(1.0), lower, upper, total };
    // The λ of a sample, with its share of the total, spares most passes over a long vector.
    let mut sample: Vec<f64> = out.iter().step_by(SAMPLE_STEP).copied().collect();
    let guess = slice(total / SAMPLE_STEP as f64).project(context, &mut sample, -total)?;
    slice(total).project(context, out, guess.max(-total)).map(drop)
}

/// Projects `point` onto a box cut by a hyperplane.
pub fn box_hyperplane(context: &Context, point: &mut [f64], set: Slice) -> Result<()> {
    check_point(point)?;
    for values in [set.weights, set.lower, set.upper] {
        let fits = !matches!(values, Values::Each(values) if values.len() != point.len());
        require!(fits, "a, lower and upper must be scalars or have the length of v");
    }
    require!(set.total.is_finite(), "total must be finite; got {}", set.total);
    let (mut least, mut most, mut mass, mut unit) = (0.0, 0.0, 0.0, 0.0f64);
    for index in 0..point.len() {
        let (weight, lower, upper) =
            (set.weights.at(index), set.lower.at(index), set.upper.at(index));
        require!(weight.is_finite(), "a must be finite");
        require!(!lower.is_nan() && !upper.is_nan(), "lower and upper must not be NaN");
        let holds = lower <= upper && lower < f64::INFINITY && upper > f64::NEG_INFINITY;
        require!(holds, "the feasible set is empty: entry {index} has bounds {lower} and {upper}");
        if weight != 0.0 {
            let ends = [weight * lower, weight * upper];
            (least, most) = (least + ends[0].min(ends[1]), most + ends[0].max(ends[1]));
            mass += ends.iter().filter(|end| end.is_finite()).map(|end| end.abs()).sum::<f64>();
            unit = unit.max(weight.abs());
        }
    }
    let slack = f64::EPSILON * mass * (point.len() as f64).sqrt();
    require!(
        least - slack <= set.total && set.total <= most + slack,
        "the feasible set is empty: within the box, a·x ranges from {least} to {most}, not {}",
        set.total
    );
    // Weights near one keep their squares in range.
    let unit = if unit > 0.0 { unit.log2().floor().exp2() } else { 1.0 };
    let mut weights = memory::reserved(point.len())?;
    weights.extend((0..point.len()).map(|index| set.weights.at(index) / unit));
    Slice { weights: Values::Each(&weights), total: set.total / unit, ..set }
        .project(context, point, 0.0)?;
    require!(point.iter().all(|x| x.is_finite()), "the projection overflows float64");
    Ok(())
}

/// Projects `point` onto {x : Ax ≤ b}, with A given by rows.
///
/// The result is v − Aᵀλ, where λ ≥ 0 minimises ½‖Aᵀλ‖² − λᵀ(Av − b). That is the machines'
/// own program, with a linear kernel and no equality.
pub fn polyhedron(context: &Context, point: &mut [f64], a: &[f64], b: &[f64]) -> Result<()> {
    let empty = || Error::Invalid("the feasible set is empty: no x has A x <= b".into());
    check_point(point)?;
    let (count, width) = (b.len(), point.len());
    require!(
        width > 0 && a.len() == count * width,
        "A must have a row for each entry of b and a column for each of v"
    );
    require!(
        a.iter().all(|a| a.is_finite()) && !b.iter().any(|b| b.is_nan()),
        "A must be finite, and b not NaN"
    );
    let (mut normals, mut variables) = (memory::reserved(a.len())?, Vec::new());
    for (row, &bound) in a.chunks(width).zip(b).filter(|(_, bound)| **bound < f64::INFINITY) {
        let unit = row.iter().fold(0.0f64, |most, a| most.max(a.abs()));
        if bound == f64::NEG_INFINITY || (unit == 0.0 && bound < 0.0) {
            return Err(empty());
        } else if unit > 0.0 {
            let norm = unit * ExactSum::of(row.iter().map(|a| (a / unit).powi(2))).sqrt();
            normals.extend(row.iter().map(|a| a / norm));
            let along = dot(&normals[normals.len() - width..], point);
            // The margin keeps rounding from emptying a set that has no interior.
            let margin = 4.0 * f64::EPSILON * (dot(point, point).sqrt() + (bound / norm).abs());
            variables.push(Variable::reaching(f64::INFINITY, along - bound / norm - margin));
        }
    }
    let worst = variables.iter().fold(0.0f64, |most, variable| most.max(variable.linear));
    if worst == 0.0 {
        return Ok(());
    }
    variables
        .iter_mut()
        .for_each(|variable| variable.linear = (variable.linear / worst).max(-1e100));

    // At most as many constraints as there are coordinates hold with equality at the optimum, and
    // they can depend on one another along a chain. So one block has room for all of them.
    let block_size = Some(BLOCK_ROOM + 2 * width);
    let settings = Settings {
        method: Method::ProjectedGradient,
        tol: SOUGHT,
        block_size,
        ..Settings::default()
    };
    let matrix = Matrix::dense(&normals, variables.len(), width)?;
    let setup = Setup::single(
        context,
        Kernel::Linear,
        &matrix,
        indices(variables.len()),
        &settings,
        false,
    )?;
    match setup.solve(
        context,
        &Problem { variables, paired: false, totals: Vec::new() },
        settings.goal(),
    ) {
        Ok(solution) if solution.certificate.gap <= ACCEPTED => {
            for (normal, multiplier) in normals.chunks(width).zip(solution.beta) {
                add_scaled(point, -worst * multiplier, normal);
            }
            Ok(())
        }
        Ok(_) | Err(Error::Unbounded(_)) => Err(empty()),
        Err(error) => Err(error),
    }
}

fn check_point(point: &[f64]) -> Result<()> {
    require!(crate::data::Line::Dense(point).check_finite().is_ok(), "v contains NaN or infinity");
    Ok(())
}
