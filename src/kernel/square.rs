//! Square blocks: their symmetry, and the parts that the pairs of a class have in common.

use std::ops::Range;

use super::{Gram, Precision};
use crate::Result;
use crate::memory::Buffer;
use crate::runtime::Context;
use crate::simd::Real;

/// Rows mirrored together, which makes each read a whole cache line or two.
const MIRRORED_ROWS: usize = 16;

/// The float64 block of a run of indices with itself.
pub struct Square {
    run: Range<u32>,
    values: Buffer<f64>,
}

impl Square {
    /// Copies the block to the top left of `out`.
    fn copy_to<T: Real>(&self, out: &mut [T], stride: usize) {
        for (out, row) in out.chunks_mut(stride).zip(self.values.chunks(self.run.len())) {
            out.iter_mut().zip(row).for_each(|(out, &value)| *out = T::from_f64(value));
        }
    }
}

impl Gram<'_> {
    /// Computes the square of each run of indices once, for all the problems that join two runs.
    /// It does so only where those want all of their costly entries, as single blocks or
    /// `repeated` problems do, and `budget` allows. Returns the bytes taken.
    pub fn share_squares(
        &mut self,
        context: &Context,
        starts: &[u32],
        (repeated, budget): (bool, usize),
    ) -> Result<usize> {
        let runs = || starts.windows(2).map(|span| span[0]..span[1]).filter(|run| !run.is_empty());
        let bytes = runs().map(|run| run.len().pow(2) * size_of::<f64>()).sum();
        let costly = self.fastest() == Precision::Double && self.is_costly();
        let whole = (repeated && self.features().is_none())
            || runs().all(|run| self.suits_one_block(run.len()));
        if !costly || !whole || runs().count() < 3 || bytes > budget {
            return Ok(0);
        }
        self.shared = context.map(runs(), usize::MAX, |run| {
            let (members, mut values) =
                (Vec::from_iter(run.clone()), Buffer::zeroed(run.len().pow(2))?);
            self.block(context, Precision::Double, (&members, &members), &mut values, run.len())?;
            Ok(Square { run, values })
        })?;
        Ok(bytes)
    }

    /// Whether a problem on so many rows does best to compute its whole matrix at once.
    pub(crate) fn suits_whole_matrix(&self, rows: usize) -> bool {
        self.suits_one_block(rows) || !self.shared.is_empty()
    }

    /// [`Self::block`] with `members` for both rows and columns.
    pub(super) fn square<T: Real>(
        &self,
        context: &Context,
        precision: Precision,
        members: &[u32],
        (out, stride): (&mut [T], usize),
    ) -> Result<()> {
        if self.tiled(precision).is_none() {
            let shape = (members.len(), stride, self.entry_cost());
            return by_halves(context, out, shape, |band, out| {
                let span = (&members[band.clone()], &members[..band.end]);
                self.block(context, precision, span, out, stride)
            });
        }
        let holding = |index: Option<&u32>| {
            self.shared.iter().find(|square| index.is_some_and(|i| square.run.contains(i)))
        };
        let joined = |(upper, lower): &(&Square, &Square)| {
            precision == Precision::Double
                && upper.run.clone().chain(lower.run.clone()).eq(members.iter().copied())
        };
        let Some((upper, lower)) =
            holding(members.first()).zip(holding(members.last())).filter(joined)
        else {
            return self.block(context, precision, (members, members), out, stride);
        };
        let (split, out) = (upper.run.len(), &mut out[..members.len() * stride]);
        upper.copy_to(out, stride);
        lower.copy_to(&mut out[split * stride + split..], stride);
        self.block(
            context,
            precision,
            (&members[split..], &members[..split]),
            &mut out[split * stride..],
            stride,
        )?;
        mirror(context, out, stride, 0..split)
    }
}

/// Fills a symmetric matrix of `count` rows, each entry of which has that `cost`. `fill` gets a band
/// of rows, and owes them their columns up to the band's end. The rest is mirrored.
pub fn by_halves<T: Real>(
    context: &Context,
    out: &mut [T],
    (count, stride, cost): (usize, usize, usize),
    fill: impl Fn(Range<usize>, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let out = &mut out[..count * stride];
    let bands = (0..count).step_by(MIRRORED_ROWS).map(|top| top..count.min(top + MIRRORED_ROWS));
    let tasks = bands.zip(out.chunks_mut(MIRRORED_ROWS * stride));
    context.for_each(tasks, count * count * cost, |(band, out)| fill(band, out))?;
    mirror_triangle(context, out, stride, 0..count)
}

/// Mirrors all that lies under the diagonal bands of these rows, with which `out` begins.
fn mirror_triangle<T: Real>(
    context: &Context,
    out: &mut [T],
    stride: usize,
    rows: Range<usize>,
) -> Result<()> {
    if rows.len() <= MIRRORED_ROWS {
        return Ok(());
    }
    let middle = rows.start + (rows.len() / 2).next_multiple_of(MIRRORED_ROWS);
    mirror(context, out, stride, rows.start..middle)?;
    let (upper, lower) = out.split_at_mut((middle - rows.start) * stride);
    let halves = [(upper, rows.start..middle), (lower, middle..rows.end)];
    context.for_each(halves, 16 * rows.len() * rows.len(), |(out, rows)| {
        mirror_triangle(context, out, stride, rows)
    })
}

/// `out` holds a symmetric matrix from row `band.start` on, and the band's columns are filled
/// below the band. This fills the band's rows to the right of it.
pub fn mirror<T: Real>(
    context: &Context,
    out: &mut [T],
    stride: usize,
    band: Range<usize>,
) -> Result<()> {
    let (top, below) = out.split_at_mut(band.len() * stride);
    let work = 32 * band.len() * (below.len() / stride);
    context.for_each(top.chunks_mut(MIRRORED_ROWS * stride).enumerate(), work, |(part, rows)| {
        let (first, height) = (band.start + part * MIRRORED_ROWS, rows.len() / stride);
        // A small tile in between keeps both the reads and the writes contiguous.
        let mut tile = [[T::default(); MIRRORED_ROWS]; MIRRORED_ROWS];
        for (column, sources) in
            (band.end..).step_by(MIRRORED_ROWS).zip(below.chunks(MIRRORED_ROWS * stride))
        {
            for (index, source) in sources.chunks(stride).enumerate() {
                tile.iter_mut()
                    .zip(&source[first..first + height])
                    .for_each(|(line, &value)| line[index] = value);
            }
            let width = sources.len() / stride;
            rows.chunks_mut(stride).zip(&tile).for_each(|(row, line)| {
                row[column..column + width].copy_from_slice(&line[..width])
            });
        }
        Ok(())
    })
}
