//! Working-set selection: one scan of the active rows finds the gap and the next violators.
//!
//! The very worst violators tend to be neighbours, of which one move cures all. So each
//! violation is multiplied by a pseudo-random factor before the greatest are taken.

use super::MOST_GROUPS;
use super::iterate::{CASES, Extremes, Freedom, Iterate};
use crate::Result;
use crate::data::scramble;
use crate::plan::tuning::{FEWEST_VIOLATORS, SELECTION_CHANCE};
use crate::runtime::Context;

/// Rows in one task of a scan.
const TASK_ROWS: usize = 4096;
/// A long scan first samples one row in so many, to learn which violations are too small to keep.
const SAMPLE_STEP: usize = 16;
/// Side 2g holds the variables of group g that should rise, and side 2g + 1 those that should fall.
const SIDES: usize = 2 * MOST_GROUPS;

/// The violators that a scan is to find.
pub struct Wanted {
    /// Each group's present level, from which violations count.
    pub levels: Vec<f64>,
    pub count: usize,
    /// Varies the random factors.
    pub round: u32,
}

/// The state of the active rows.
pub struct Violations {
    pub extremes: Vec<Extremes>,
    /// A bound on the error of the gap.
    pub error: f64,
    pub wanted: Option<Wanted>,
    /// The variables at the extremes, and then the other violators chosen.
    pub violators: Vec<u32>,
}

impl Violations {
    pub fn find(context: &Context, iterate: &Iterate, wanted: Option<Wanted>) -> Result<Self> {
        let (rows, sides) = (iterate.scores.active(), 2 * iterate.problem.groups());
        let quota = wanted.as_ref().map_or(0, |wanted| wanted.count / sides);
        let mut filter = Filter::new(wanted.as_ref());
        if wanted.as_ref().is_some_and(|wanted| rows.len() > 2 * wanted.count) {
            let sample = scan(iterate, rows.iter().step_by(SAMPLE_STEP), &filter);
            for (least, mut keys) in filter.least_violations.iter_mut().zip(sample.violators) {
                let dropped = keep_greatest(&mut keys, 2 + 3 * quota / (2 * SAMPLE_STEP));
                *least = dropped.map_or(0.0, Key::violation);
            }
        }
        let task = |rows: &[u32]| Ok(scan(iterate, rows.iter(), &filter));
        let scans = context.map(rows.chunks(TASK_ROWS), 128 * rows.len(), task)?;

        let peak_of = |side: usize| {
            let peaks = scans.iter().map(|scan| scan.peaks[side]);
            peaks.max_by(|a, b| a.value.total_cmp(&b.value)).unwrap_or(Peak::NONE)
        };
        let peaks: Vec<Peak> = (0..sides).map(peak_of).collect();
        let found = peaks.iter().filter(|peak| peak.value > f64::NEG_INFINITY);
        let mut violators: Vec<u32> = found.map(|peak| peak.variable).collect();
        let error = 2.0 * violators.iter().map(|&v| iterate.error(v as usize)).fold(0.0, f64::max);
        for side in 0..sides {
            let mut keys: Vec<Key> =
                scans.iter().flat_map(|scan| &scan.violators[side]).copied().collect();
            keep_greatest(&mut keys, quota);
            violators.extend(keys.into_iter().map(Key::variable));
        }
        let Extremes { top, bottom } = Extremes::initial(iterate.problem);
        let extremes = peaks.chunks(2).map(|peaks| Extremes {
            top: top.max(peaks[0].value),
            bottom: bottom.min(-peaks[1].value),
        });
        Ok(Self { extremes: extremes.collect(), error, wanted, violators })
    }

    pub fn gap(&self) -> f64 {
        Extremes::gap(&self.extremes)
    }

    /// A guess at each group's level.
    pub fn middles(&self) -> Vec<f64> {
        self.extremes.iter().map(|group| group.middle()).collect()
    }

    /// The violators dealt out to at most so many blocks. The first has all those at the extremes.
    pub fn dealt(&self, blocks: usize) -> Vec<Vec<u32>> {
        let (extreme, others) = self.violators.split_at(self.at_extremes());
        let mut hands = vec![Vec::new(); blocks.min(others.len()).max(1)];
        hands[0].extend(extreme);
        (0..hands.len()).cycle().zip(others).for_each(|(hand, &v)| hands[hand].push(v));
        hands
    }

    fn at_extremes(&self) -> usize {
        self.violators.len().min(2 * self.extremes.len())
    }

    /// A variable at one of the extremes, which take turns. The gap must be positive.
    pub fn worst(&self, turn: u32) -> u32 {
        self.violators[turn as usize % self.at_extremes()]
    }
}

/// Each group's level as the free ones among `variables` show it, if each group has any.
pub fn free_levels(iterate: &Iterate, variables: impl Iterator<Item = u32>) -> Option<Vec<f64>> {
    if !iterate.problem.has_equality() {
        return Some(vec![0.0]);
    }
    let mut sums = vec![(0.0, 0.0); iterate.problem.groups()];
    for v in variables.map(|v| v as usize).filter(|&v| iterate.freedom(v).is_free()) {
        let (sum, count) = &mut sums[iterate.freedom(v).group()];
        (*sum, *count) = (*sum + iterate.score(v), *count + 1.0);
    }
    sums.into_iter().map(|(sum, count)| (count > 0.0).then(|| sum / count)).collect()
}

/// At most `count` active variables: the free ones, then the violators, worst first, and then as
/// many again of those nearest to violating.
pub fn near_margin(iterate: &Iterate, levels: &[f64], count: usize) -> Vec<u32> {
    let violation = |v: usize| {
        let freedom = iterate.freedom(v);
        let excess = iterate.score(v) - levels[freedom.group()];
        match (freedom.can_rise(), freedom.can_fall()) {
            (true, true) => Some((f64::INFINITY, v as u32)),
            (false, false) => None,
            (rises, _) => Some((if rises { excess } else { -excess }, v as u32)),
        }
    };
    let variables = iterate.scores.active().iter().flat_map(|&row| iterate.problem.of_row(row));
    let mut ranked: Vec<(f64, u32)> = variables.filter_map(violation).collect();
    let violators = ranked.iter().filter(|entry| entry.0 > 0.0 && entry.0.is_finite()).count();
    let count = count.min(iterate.free() + 2 * violators + FEWEST_VIOLATORS);
    let worst_first = |a: &(f64, u32), b: &(f64, u32)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    if count < ranked.len() {
        ranked.select_nth_unstable_by(count, worst_first);
        ranked.truncate(count);
    }
    ranked.sort_unstable_by(worst_first);
    ranked.into_iter().map(|entry| entry.1).collect()
}

/// A side's greatest score, negated on a falling side.
#[derive(Clone, Copy)]
struct Peak {
    value: f64,
    variable: u32,
}

impl Peak {
    const NONE: Self = Self { value: f64::NEG_INFINITY, variable: 0 };
}

/// A violator in one integer that sorts by violation: the upper half of a positive float64's bits,
/// and then the variable.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key(u64);

impl Key {
    #[inline(always)]
    fn new(violation: f64, variable: usize) -> Self {
        Self(violation.to_bits() >> 32 << 32 | variable as u64)
    }

    fn violation(self) -> f64 {
        f64::from_bits(self.0 >> 32 << 32)
    }

    fn variable(self) -> u32 {
        self.0 as u32
    }
}

/// Which violators a scan keeps.
struct Filter {
    levels: [f64; MOST_GROUPS],
    salt: u32,
    least_violations: [f64; SIDES],
}

impl Filter {
    fn new(wanted: Option<&Wanted>) -> Self {
        let level = |group| wanted.and_then(|wanted| wanted.levels.get(group)).copied();
        Self {
            levels: std::array::from_fn(|group| level(group).unwrap_or(0.0)),
            salt: wanted.map_or(0, |wanted| scramble(wanted.round)),
            least_violations: [if wanted.is_some() { 0.0 } else { f64::INFINITY }; SIDES],
        }
    }
}

struct Scan {
    peaks: [Peak; SIDES],
    violators: [Vec<Key>; SIDES],
}

fn scan<'a>(iterate: &Iterate, rows: impl Iterator<Item = &'a u32>, filter: &Filter) -> Scan {
    // Adding NaN makes every comparison fail, which bars a variable without a branch of its own.
    let barrier = |open: bool| if open { 0.0 } else { f64::NAN };
    let barriers: [[f64; 2]; CASES] =
        Freedom::all().map(|case| [barrier(case.can_rise()), barrier(case.can_fall())]);
    let chance = SELECTION_CHANCE / f64::from(u32::MAX);
    let mut scan = Scan { peaks: [Peak::NONE; SIDES], violators: Default::default() };
    for &row in rows {
        for v in iterate.problem.of_row(row) {
            let (score, freedom) = (iterate.score(v), iterate.freedom(v));
            let (barriers, rising) = (barriers[freedom.case()], 2 * freedom.group());
            for (side, value) in [(rising, barriers[0] + score), (rising + 1, barriers[1] - score)]
            {
                if value > scan.peaks[side].value {
                    scan.peaks[side] = Peak { value, variable: v as u32 };
                }
            }
            let excess = score - filter.levels[freedom.group()];
            let falling = usize::from(excess < 0.0);
            let factor = 1.0 - chance * f64::from(scramble(v as u32 ^ filter.salt));
            let violation = (barriers[falling] + excess.abs()) * factor;
            if violation > filter.least_violations[rising + falling] {
                scan.violators[rising + falling].push(Key::new(violation, v));
            }
        }
    }
    scan
}

/// Drops all but the `count` greatest keys, and returns the greatest that it dropped.
fn keep_greatest(keys: &mut Vec<Key>, count: usize) -> Option<Key> {
    let dropped =
        (keys.len() > count).then(|| *keys.select_nth_unstable_by(count, |a, b| b.cmp(a)).1);
    keys.truncate(count);
    dropped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_greatest_violations_are_kept_with_their_variables() {
        let mut keys = Vec::from_iter((0..9).map(|v| Key::new(f64::from(v * 4 % 9), v as usize)));
        assert_eq!(keep_greatest(&mut keys, 2).map(Key::violation), Some(6.0));
        keys.sort();
        assert_eq!(Vec::from_iter(keys.into_iter().map(Key::variable)), [4, 2]);
    }
}
