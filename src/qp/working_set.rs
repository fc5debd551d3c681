//! Chooses the variables of the next block, starting with the violators.
//!
//! The very worst violators tend to be neighbours, of which one move cures all. So each
//! violation is multiplied by a pseudo-random factor before the greatest are taken.

use super::iterate::{CASES, Extremes, Freedom, Iterate};
use super::problem::{MOST_GROUPS, scramble};
use crate::Result;
use crate::runtime::Context;

/// Rows in one task of a scan.
const TASK_ROWS: usize = 4096;
/// A long scan first samples one row in so many, to learn what it can pass over.
const SAMPLE_STEP: usize = 16;
/// The share of a violation that chance may take away. More spreads a block over the data.
const CHANCE: f64 = 0.5;
/// Side 2g holds the variables of group g that should rise, and side 2g + 1 those that should fall.
const SIDES: usize = 2 * MOST_GROUPS;

/// What to look for beside the extremes.
#[derive(Clone, Copy, Default)]
pub struct Quest<'a> {
    /// Each group's present level, from which violations count. Empty to seek no violators.
    pub levels: &'a [f64],
    /// The violators wanted.
    pub count: usize,
    /// Varies the random factors.
    pub round: u32,
}

/// The state of the active rows.
pub struct Survey {
    pub extremes: Vec<Extremes>,
    /// A bound on the error of the gap.
    pub error: f64,
    /// The variables at the extremes, and then the other violators chosen.
    violators: Vec<u32>,
}

impl Survey {
    pub fn take(context: &Context, iterate: &Iterate, rows: &[u32], quest: Quest) -> Result<Self> {
        let sides = 2 * iterate.problem.totals.len();
        let quota = quest.count / sides;
        let mut thresholds = [if quest.levels.is_empty() { f64::INFINITY } else { 0.0 }; SIDES];
        if !quest.levels.is_empty() && rows.len() > 2 * quest.count {
            let sample = scan(iterate, rows.iter().step_by(SAMPLE_STEP), quest, thresholds);
            for (threshold, mut keys) in thresholds.iter_mut().zip(sample.keys) {
                let least = keep_greatest(&mut keys, 2 + 3 * quota / (2 * SAMPLE_STEP));
                *threshold = least.map_or(0.0, |key| f64::from_bits(key >> 32 << 32));
            }
        }
        let task = |rows: &[u32]| Ok(scan(iterate, rows.iter(), quest, thresholds));
        let scans = context.map(rows.chunks(TASK_ROWS), 128 * rows.len(), task)?;

        let lead = |side: usize| {
            scans.iter().map(|scan| scan.leads[side]).max_by(|a, b| a.0.total_cmp(&b.0))
        };
        let leads: Vec<_> = (0..sides).map(|side| lead(side).unwrap_or(NO_LEAD)).collect();
        let mut violators: Vec<u32> =
            leads.iter().filter(|lead| **lead != NO_LEAD).map(|lead| lead.1).collect();
        let error = 2.0 * violators.iter().map(|&v| iterate.error(v as usize)).fold(0.0, f64::max);
        for side in 0..sides {
            let mut keys: Vec<u64> =
                scans.iter().flat_map(|scan| &scan.keys[side]).copied().collect();
            keep_greatest(&mut keys, quota);
            violators.extend(keys.into_iter().map(|key| key as u32));
        }
        let extremes = leads.chunks(2).map(|pair| Extremes { top: pair[0].0, bottom: -pair[1].0 });
        Ok(Self { extremes: extremes.collect(), error, violators })
    }

    pub fn gap(&self) -> f64 {
        Extremes::gap(&self.extremes)
    }

    /// A variable at one of the extremes, which take turns. The gap must be positive.
    pub fn worst(&self, turn: usize) -> u32 {
        self.violators[turn % self.violators.len().min(2 * self.extremes.len())]
    }

    /// The violators and then the `others`, each once, up to `size`. `marks` are clear, and stay so.
    pub fn block(&self, others: &[u32], marks: &mut [bool], size: usize) -> Vec<u32> {
        let unmarked = |v: &u32| !std::mem::replace(&mut marks[*v as usize], true);
        let variables = self.violators.iter().chain(others).copied();
        let block: Vec<u32> = variables.filter(unmarked).take(size).collect();
        block.iter().for_each(|&v| marks[v as usize] = false);
        block
    }
}

/// Each group's mean score over the free variables of `block`, if each has any.
pub fn levels(iterate: &Iterate, block: &[u32]) -> Option<Vec<f64>> {
    let mut sums = vec![(0.0, 0.0); iterate.problem.totals.len()];
    for &v in block.iter().filter(|&&v| iterate.freedom[v as usize].is_free()) {
        let sum = &mut sums[iterate.freedom[v as usize].group()];
        *sum = (sum.0 + iterate.score(v as usize), sum.1 + 1.0);
    }
    sums.into_iter().map(|(sum, count)| (count > 0.0).then(|| sum / count)).collect()
}

const NO_LEAD: (f64, u32) = (f64::NEG_INFINITY, 0);

struct Scan {
    /// Each side's greatest score, negated for falling, and its variable.
    leads: [(f64, u32); SIDES],
    /// Each side's violators: the upper bits of the weighted violation, then the variable.
    keys: [Vec<u64>; SIDES],
}

fn scan<'a>(
    iterate: &Iterate,
    rows: impl Iterator<Item = &'a u32>,
    quest: Quest,
    thresholds: [f64; SIDES],
) -> Scan {
    // NaN fails every comparison, which bars a variable without a branch of its own.
    let barrier = |open: bool| if open { 0.0 } else { f64::NAN };
    let barriers: [[f64; 2]; CASES] =
        Freedom::all().map(|case| [barrier(case.rises()), barrier(case.falls())]);
    let levels: [f64; MOST_GROUPS] =
        std::array::from_fn(|group| quest.levels.get(group).copied().unwrap_or(0.0));
    let (salt, chance) = (scramble(quest.round), CHANCE / f64::from(u32::MAX));
    let mut scan = Scan { leads: [NO_LEAD; SIDES], keys: Default::default() };
    for &row in rows {
        for v in iterate.problem.of_row(row) {
            let (score, freedom) = (iterate.score(v), iterate.freedom[v]);
            let (barriers, rising) = (barriers[freedom.case()], 2 * freedom.group());
            for (side, value) in [(rising, barriers[0] + score), (rising + 1, barriers[1] - score)]
            {
                if value > scan.leads[side].0 {
                    scan.leads[side] = (value, v as u32);
                }
            }
            let lead = score - levels[freedom.group()];
            let falling = usize::from(lead < 0.0);
            let factor = 1.0 - chance * f64::from(scramble(v as u32 ^ salt));
            let key = (barriers[falling] + lead.abs()) * factor;
            if key > thresholds[rising + falling] {
                scan.keys[rising + falling].push(key.to_bits() >> 32 << 32 | v as u64);
            }
        }
    }
    scan
}

/// Drops all but the `count` greatest keys, and returns the greatest that it dropped.
fn keep_greatest(keys: &mut Vec<u64>, count: usize) -> Option<u64> {
    let dropped =
        (keys.len() > count).then(|| *keys.select_nth_unstable_by(count, |a, b| b.cmp(a)).1);
    keys.truncate(count);
    dropped
}
