//! Blocks of neighbours, for an RBF problem with more free variables than a block holds.
//!
//! What slows such a problem is the coupling between nearby rows. A block of scattered violators
//! holds almost none of it, so each round undoes part of the last. A block that surrounds one
//! violator settles it at once.

use super::iterate::Iterate;
use crate::Result;
use crate::kernel::{Gram, Precision};
use crate::runtime::Context;

/// Such blocks begin once the free variables have each moved so often, and so often again for each
/// digit that the gap has gained. A well-conditioned problem is faster, and would gain nothing.
const SCATTERED_SWEEPS: f64 = 2.0;
const SWEEPS_PER_DIGIT: f64 = 3.0;
/// From then on one round in so many still takes scattered violators, which even out the level.
const SCATTERED_EVERY: u32 = 3;

/// The course of the *crowded* rounds, after which no block could hold all free variables.
#[derive(Default)]
pub struct Crowding {
    /// How often each free variable has moved in them.
    sweeps: f64,
    widest_gap: f64,
    /// How many of the latest rounds were crowded.
    streak: u32,
    crawling: bool,
}

impl Crowding {
    pub fn wants_neighbours(&self) -> bool {
        self.crawling && !self.streak.is_multiple_of(SCATTERED_EVERY)
    }

    /// Notes a round: if it was crowded, the share of the free variables that moved, and its gap.
    pub fn record(&mut self, crowded: Option<(f64, f64)>) {
        let Some((share, gap)) = crowded else {
            self.streak = 0;
            return;
        };
        self.streak += 1;
        self.sweeps += share;
        self.widest_gap = self.widest_gap.max(gap);
        let digits = (self.widest_gap / gap).log10();
        self.crawling |= self.sweeps > SCATTERED_SWEEPS + SWEEPS_PER_DIGIT * digits;
    }
}

/// The `count` variables nearest to `centre` among those that can move toward their level.
pub fn nearest(
    context: &Context,
    (gram, members, precision): (&Gram, &[u32], Precision),
    (iterate, active, levels): (&Iterate, &[u32], &[f64]),
    centre: u32,
    count: usize,
) -> Result<Vec<u32>> {
    let can_move = |&v: &usize| {
        let freedom = iterate.freedom[v];
        let lead = iterate.score(v) - levels[freedom.group()];
        (freedom.rises() & (lead > 0.0)) | (freedom.falls() & (lead < 0.0))
    };
    let variables = active.iter().flat_map(|&row| iterate.problem.of_row(row));
    let candidates: Vec<u32> = variables.filter(can_move).map(|v| v as u32).collect();
    if candidates.len() <= count {
        return Ok(candidates);
    }
    let member = |&v: &u32| members[iterate.problem.row(v as usize)];
    let rows: Vec<u32> = candidates.iter().map(member).collect();
    let likeness = gram.product(context, precision, (&rows, &[member(&centre)]), &[1.0])?;
    let mut ranked: Vec<_> = likeness.iter().map(|kernel| kernel.value).zip(candidates).collect();
    // Where a narrow kernel underflows, the order of the rows still tells what is near.
    ranked.select_nth_unstable_by(count, |a, b| {
        b.0.total_cmp(&a.0).then(a.1.abs_diff(centre).cmp(&b.1.abs_diff(centre)))
    });
    Ok(ranked[..count].iter().map(|&(_, v)| v).collect())
}
