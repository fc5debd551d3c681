//! Blocks of neighbours, for an RBF problem with more free variables than a block holds.
//!
//! What slows such a problem is the coupling between nearby rows. A block of scattered violators
//! holds almost none of it, so each round undoes part of the last. A block that surrounds one
//! violator settles it at once. Blocks around distant violators barely interact, so several can be
//! solved side by side.

use std::cmp::Reverse;

use super::Iterate;
use crate::Result;
use crate::kernel::{Precision, Strided};
use crate::runtime::Context;
use crate::simd::Real;

/// Active rows in one task.
const TASK_ROWS: usize = 2048;

/// How near a variable is to a centre: by the bits of their kernel value, which ascend with it.
/// Where a narrow kernel underflows, the order of the rows still tells what is near.
type Nearness = (u64, Reverse<u32>);

/// For each centre, the `count` nearest of the active variables that violate their level and have
/// no nearer centre.
pub fn nearest(
    context: &Context,
    iterate: &Iterate,
    precision: Precision,
    levels: &[f64],
    centres: &[u32],
    count: usize,
) -> Result<Vec<Vec<u32>>> {
    let active = iterate.scores.active();
    let assign = if precision == Precision::Single { assign::<f32> } else { assign::<f64> };
    let parts = context.map(active.chunks(TASK_ROWS), 256 * active.len(), |rows| {
        assign(iterate, precision, &violators(iterate, rows, levels), centres)
    })?;
    context.map(0..centres.len(), 128 * active.len(), |centre| {
        let mut ranked = Vec::from_iter(parts.iter().flat_map(|part| &part[centre]).copied());
        if ranked.len() > count {
            ranked.select_nth_unstable_by(count, |a, b| b.cmp(a));
        }
        Ok(ranked.into_iter().take(count).map(|(_, v)| v).collect())
    })
}

fn violators(iterate: &Iterate, rows: &[u32], levels: &[f64]) -> Vec<u32> {
    let violates = |&v: &usize| {
        let freedom = iterate.freedom(v);
        let excess = iterate.score(v) - levels[freedom.group()];
        (freedom.can_rise() & (excess > 0.0)) | (freedom.can_fall() & (excess < 0.0))
    };
    let variables = rows.iter().flat_map(|&row| iterate.problem.of_row(row));
    variables.filter(violates).map(|v| v as u32).collect()
}

/// The variables, sorted by their nearest centre.
fn assign<T: Real>(
    Iterate { problem, scores, .. }: &Iterate,
    precision: Precision,
    variables: &[u32],
    centres: &[u32],
) -> Result<Vec<Vec<(Nearness, u32)>>> {
    let member = |&v: &u32| scores.members()[problem.row(v as usize)];
    let [rows, columns] = [variables, centres].map(|of| Vec::from_iter(of.iter().map(member)));
    let mut values = vec![T::default(); rows.len() * columns.len()];
    let out = Strided::new(&mut values, columns.len());
    scores.gram().block(&Context::default(), precision, &rows, &columns, out)?;

    let mut by_centre = vec![Vec::new(); centres.len()];
    for (&v, values) in variables.iter().zip(values.chunks(centres.len())) {
        let nearness = |k: usize| (values[k].to_f64().to_bits(), Reverse(v.abs_diff(centres[k])));
        let centre = (0..centres.len()).max_by_key(|&k| nearness(k)).unwrap_or(0);
        by_centre[centre].push((nearness(centre), v));
    }
    Ok(by_centre)
}
