//! Chooses the variables of the next block: the worst violators, and the last block's free ones.

use super::iterate::{CASES, Extremes, Freedom, Iterate};
use super::problem::scramble;
use crate::Result;
use crate::runtime::Context;

/// Rows in one task of a scan.
const TASK_ROWS: usize = 8192;

/// The leading candidates of each group, to rise and to fall.
pub struct Survey {
    pub extremes: Vec<Extremes>,
    /// The error bounds of the two scores that make the gap.
    pub error: f64,
    /// `sides[2 * group]` rise and `sides[2 * group + 1]` fall; the most eager comes first.
    sides: Vec<Vec<u32>>,
}

impl Survey {
    /// Scans the variables of `rows` for the `depth` most eager on each side.
    pub fn take(context: &Context, iterate: &Iterate, rows: &[u32], depth: usize) -> Result<Self> {
        let groups = iterate.problem.totals.len();
        let scans = context.map(rows.chunks(TASK_ROWS), 128 * rows.len(), |rows| {
            Ok((0..groups).flat_map(|group| scan(iterate, rows, group, depth)).collect::<Vec<_>>())
        })?;
        let merge = |side: usize| {
            let mut leaders = Leaders::new(depth);
            leaders.keys = scans.iter().flat_map(|scan| &scan[side].keys).copied().collect();
            leaders.cut();
            leaders.keys.sort_unstable_by(|a, b| b.cmp(a));
            leaders.keys.into_iter().map(|key| key as u32).collect::<Vec<u32>>()
        };
        let sides: Vec<_> = (0..2 * groups).map(merge).collect();
        let first =
            |side: &[u32], none: f64| side.first().map_or(none, |&v| iterate.score(v as usize));
        let extremes = |pair: &[Vec<u32>]| Extremes {
            top: first(&pair[0], Extremes::NONE.top),
            bottom: first(&pair[1], Extremes::NONE.bottom),
        };
        let errors =
            sides.iter().filter_map(|side| side.first()).map(|&v| iterate.error(v as usize));
        let error = 2.0 * errors.fold(0.0, f64::max);
        Ok(Self { extremes: sides.chunks(2).map(extremes).collect(), error, sides })
    }

    pub fn gap(&self) -> f64 {
        Extremes::gap(&self.extremes)
    }

    /// Makes the next block from the last, whose variables are listed newest first. It takes
    /// `fresh` violators at most, and has `size` variables at most.
    pub fn renew(
        &self,
        iterate: &Iterate,
        block: &mut Vec<u32>,
        marks: &mut [bool],
        (fresh, size): (usize, usize),
    ) {
        let mut kept = std::mem::take(block);
        kept.retain(|&v| iterate.freedom[v as usize].is_free());
        let violates = |side: usize, v: u32| {
            let (score, Extremes { top, bottom }) =
                (iterate.score(v as usize), self.extremes[side / 2]);
            if side.is_multiple_of(2) { score > bottom } else { score < top }
        };
        let ranks = 0..self.sides.iter().map(Vec::len).max().unwrap_or(0);
        let turns = ranks.flat_map(|rank| (0..self.sides.len()).map(move |side| (side, rank)));
        let violators = turns
            .filter_map(|(side, rank)| self.sides[side].get(rank).filter(|&&v| violates(side, v)));
        let mut unmarked = |v: &&u32| !std::mem::replace(&mut marks[**v as usize], true);
        block.extend(violators.filter(&mut unmarked).take(fresh));
        block.extend(kept.iter().filter(unmarked).take(size - block.len()));
        block.iter().for_each(|&v| marks[v as usize] = false);
    }
}

fn scan(iterate: &Iterate, rows: &[u32], group: usize, depth: usize) -> [Leaders; 2] {
    // NaN fails every comparison, which bars a variable without a branch of its own.
    let barrier = |open: fn(Freedom) -> bool| -> [f64; CASES] {
        Freedom::all().map(|case| if case.group() == group && open(case) { 0.0 } else { f64::NAN })
    };
    let (rise, fall) = (barrier(Freedom::rises), barrier(Freedom::falls));
    let [mut rising, mut falling] = [Leaders::new(depth), Leaders::new(depth)];
    for &row in rows {
        for v in iterate.problem.of_row(row) {
            let (score, case) = (iterate.score(v), iterate.freedom[v].case());
            rising.offer(rise[case] + score, v as u32);
            falling.offer(fall[case] - score, v as u32);
        }
    }
    rising.cut();
    falling.cut();
    [rising, falling]
}

/// The variables with the greatest values so far. A key is the value, a tie-breaker, the variable.
struct Leaders {
    keys: Vec<u128>,
    depth: usize,
    threshold: f64,
}

impl Leaders {
    fn new(depth: usize) -> Self {
        Self { keys: Vec::with_capacity(3 * depth), depth, threshold: f64::NEG_INFINITY }
    }

    #[inline(always)]
    fn offer(&mut self, value: f64, v: u32) {
        if value >= self.threshold {
            let bits = value.to_bits();
            let ordered = if bits >> 63 == 0 { bits | 1 << 63 } else { !bits };
            self.keys
                .push(u128::from(ordered) << 64 | u128::from(scramble(v)) << 32 | u128::from(v));
            if self.keys.len() == 3 * self.depth {
                self.cut();
            }
        }
    }

    fn cut(&mut self) {
        if self.keys.len() > self.depth {
            let ordered =
                (*self.keys.select_nth_unstable_by(self.depth - 1, |a, b| b.cmp(a)).1 >> 64) as u64;
            self.threshold =
                f64::from_bits(if ordered >> 63 == 1 { ordered ^ 1 << 63 } else { !ordered });
            self.keys.truncate(self.depth);
        }
    }
}
