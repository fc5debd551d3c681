//! Blocks of neighbours, for an RBF problem with more free variables than a block holds.
//!
//! What slows such a problem is the coupling between nearby rows. A block of scattered violators
//! holds almost none of it, so each round undoes part of the last. A block that surrounds one
//! violator settles it at once.

use super::Iterate;
use crate::Result;
use crate::kernel::Precision;
use crate::runtime::Context;

/// The `count` active variables nearest to `centre` among those that violate their level.
pub fn nearest(
    context: &Context,
    iterate: &Iterate,
    precision: Precision,
    levels: &[f64],
    centre: u32,
    count: usize,
) -> Result<Vec<u32>> {
    let Iterate { problem, scores, .. } = iterate;
    let violates = |&v: &usize| {
        let freedom = iterate.freedom(v);
        let excess = iterate.score(v) - levels[freedom.group()];
        (freedom.can_rise() & (excess > 0.0)) | (freedom.can_fall() & (excess < 0.0))
    };
    let variables = scores.active().iter().flat_map(|&row| problem.of_row(row));
    let candidates: Vec<u32> = variables.filter(violates).map(|v| v as u32).collect();
    if candidates.len() <= count {
        return Ok(candidates);
    }
    let member = |&v: &u32| scores.members()[problem.row(v as usize)];
    let rows: Vec<u32> = candidates.iter().map(member).collect();
    let likeness = scores.gram().product(context, precision, &rows, &[member(&centre)], &[1.0])?;
    let mut ranked: Vec<_> = likeness.iter().map(|kernel| kernel.value).zip(candidates).collect();
    // Where a narrow kernel underflows, the order of the rows still tells what is near.
    ranked.select_nth_unstable_by(count, |a, b| {
        b.0.total_cmp(&a.0).then(a.1.abs_diff(centre).cmp(&b.1.abs_diff(centre)))
    });
    Ok(ranked[..count].iter().map(|&(_, v)| v).collect())
}
