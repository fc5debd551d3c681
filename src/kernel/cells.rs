//! Cells of nearby rows, for an RBF kernel so narrow that most of its values are negligible.
//!
//! The rows are split as in a k-d tree. The gap between two cells' bounding boxes bounds every
//! kernel value between them, so a product can pass over distant cells and add that bound to its
//! error instead.

use super::{Features, Precision};
use crate::Result;
use crate::data::{PreparedRows, indices};
use crate::runtime::Context;

const MOST_CELLS: usize = 256;
/// Rows sampled to decide where to split.
const SAMPLE_ROWS: usize = 8192;
/// Cells are built if at least this many of so many sampled pairs of rows are distant.
const DISTANT_PAIRS: usize = 80;
const SAMPLE_PAIRS: usize = 128;
/// Values under two to these powers are passed over, in float32 and in float64.
const NEGLIGIBLE_EXPONENTS: [f64; 2] = [-44.0, -80.0];

/// A set of cells.
#[derive(Clone, Copy, Default)]
pub struct CellSet([u64; MOST_CELLS / 64]);

impl CellSet {
    fn of(cells: impl Iterator<Item = usize>) -> Self {
        let mut set = Self::default();
        cells.for_each(|cell| set.0[cell / 64] |= 1 << (cell % 64));
        set
    }

    pub fn meets(self, other: Self) -> bool {
        self.0.iter().zip(other.0).any(|(mine, theirs)| mine & theirs != 0)
    }
}

pub struct Cells {
    /// Each row's cell. Cells with near numbers tend to lie near each other.
    pub of_row: Vec<u8>,
    /// For each precision, the cells that each cell can reach.
    reach: [Vec<CellSet>; 2],
}

impl Cells {
    /// The cells of the rows, unless too few pairs of them are distant.
    pub fn find(context: &Context, prepared: &PreparedRows) -> Result<Option<Self>> {
        let (count, slots) = (prepared.rows.len(), prepared.layout.slots);
        let point = |row: u32| {
            let mut point = vec![0.0; slots];
            Features::new(prepared).add_to(row, &mut point, 1.0);
            point
        };
        // On prepared rows, the kernel is two to the power of −½ the squared distance.
        let is_distant = |&pair: &usize| {
            let [a, b] =
                [pair * 7919, pair * 104_729 + count / 2].map(|row| point((row % count) as u32));
            -0.5 * a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>()
                < NEGLIGIBLE_EXPONENTS[0]
        };
        if (0..SAMPLE_PAIRS).filter(is_distant).count() < DISTANT_PAIRS {
            return Ok(None);
        }
        let sample: Vec<Vec<f64>> =
            (0..count as u32).step_by((count / SAMPLE_ROWS).max(1)).map(point).collect();
        let tree = Node::grow(&sample.iter().collect::<Vec<_>>(), 0..MOST_CELLS);

        let empty = || vec![[f64::INFINITY, f64::NEG_INFINITY]; MOST_CELLS * slots];
        let parts = context.map(
            indices(count).chunks(count.div_ceil(16).min(1 << 16)),
            usize::MAX,
            |rows| {
                let mut boxes = empty();
                let place = |&row: &u32| {
                    let point = point(row);
                    let cell = tree.cell(&point);
                    for (side, x) in boxes[cell * slots..].iter_mut().zip(point) {
                        // The row may have been kept in float32.
                        let rounding = f64::from(f32::EPSILON) * x.abs();
                        widen(side, [x - rounding, x + rounding]);
                    }
                    cell as u8
                };
                Ok((rows.iter().map(place).collect::<Vec<u8>>(), boxes))
            },
        )?;
        let (mut of_row, mut boxes) = (Vec::with_capacity(count), empty());
        for (cells, part) in parts {
            of_row.extend(cells);
            boxes.iter_mut().zip(part).for_each(|(side, other)| widen(side, other));
        }
        let exponent = |a: &[[f64; 2]], b: &[[f64; 2]]| {
            -0.5 * a
                .iter()
                .zip(b)
                .map(|(a, b)| (a[0] - b[1]).max(b[0] - a[1]).max(0.0).powi(2))
                .sum::<f64>()
        };
        let exponents: Vec<Vec<f64>> = boxes
            .chunks(slots)
            .map(|a| boxes.chunks(slots).map(|b| exponent(a, b)).collect())
            .collect();
        let reach = NEGLIGIBLE_EXPONENTS.map(|least| {
            exponents
                .iter()
                .map(|to| CellSet::of((0..MOST_CELLS).filter(|&cell| to[cell] >= least)))
                .collect()
        });
        Ok(Some(Self { of_row, reach }))
    }

    /// The cells of these rows.
    pub fn holding(&self, rows: &[u32]) -> CellSet {
        CellSet::of(rows.iter().map(|&row| self.of_row[row as usize].into()))
    }

    /// The cells in which some kernel value with one of these rows may not be negligible.
    pub fn reached(&self, rows: &[u32], precision: Precision) -> CellSet {
        let (reach, mut set) =
            (&self.reach[usize::from(precision > Precision::Single)], CellSet::default());
        let cell = |row: &u32| usize::from(self.of_row[*row as usize]);
        for same in rows.chunk_by(|a, b| cell(a) == cell(b)) {
            set.0.iter_mut().zip(reach[cell(&same[0])].0).for_each(|(all, one)| *all |= one);
        }
        set
    }

    /// A bound on each value that is passed over, with room for the rounding of the rows.
    pub fn negligible(precision: Precision) -> f64 {
        2.0 * NEGLIGIBLE_EXPONENTS[usize::from(precision > Precision::Single)].exp2()
    }
}

fn widen(side: &mut [f64; 2], other: [f64; 2]) {
    *side = [side[0].min(other[0]), side[1].max(other[1])];
}

enum Node {
    Leaf(usize),
    Split { slot: usize, at: f64, sides: Box<[Node; 2]> },
}

impl Node {
    /// Splits at the mean of the widest feature, which parts an indicator's two values cleanly.
    /// Each side gets its share of the numbers in `cells`.
    fn grow(points: &[&Vec<f64>], cells: std::ops::Range<usize>) -> Self {
        let count = points.len() as f64;
        let moments = |slot: usize| {
            let mean = points.iter().map(|point| point[slot]).sum::<f64>() / count;
            // The fourth moment favours a rare but distant value over a broad spread.
            (points.iter().map(|point| (point[slot] - mean).powi(4)).sum::<f64>(), slot, mean)
        };
        let slots = if cells.len() > 1 { points.first().map_or(0, |point| point.len()) } else { 0 };
        let Some((_, slot, at)) = (0..slots).map(moments).max_by(|a, b| a.0.total_cmp(&b.0)) else {
            return Self::Leaf(cells.start);
        };
        let (low, high): (Vec<&Vec<f64>>, Vec<_>) =
            points.iter().partition(|point| point[slot] <= at);
        let middle =
            cells.start + (cells.len() * low.len() / points.len()).clamp(1, cells.len() - 1);
        Self::Split {
            slot,
            at,
            sides: Box::new([
                Self::grow(&low, cells.start..middle),
                Self::grow(&high, middle..cells.end),
            ]),
        }
    }

    fn cell(&self, point: &[f64]) -> usize {
        match self {
            Self::Leaf(cell) => *cell,
            Self::Split { slot, at, sides } => sides[usize::from(point[*slot] > *at)].cell(point),
        }
    }
}
