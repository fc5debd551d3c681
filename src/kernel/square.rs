//! Square blocks, and the parts that the pairs of a class have in common.

use std::ops::Range;

use super::symmetry::{by_halves, mirror};
use super::{Gram, Precision};
use crate::Result;
use crate::memory::Buffer;
use crate::runtime::Context;
use crate::simd::Real;

/// From this cost of an entry, in multiply-adds, copying it is cheaper than computing it again.
const SHARED_COST: usize = 40;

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
    /// It does so only where those want all of their entries, as single blocks or
    /// `repeated` problems do, and `budget` allows. Returns the bytes taken.
    pub fn share_squares(
        &mut self,
        context: &Context,
        starts: &[u32],
        (repeated, budget): (bool, usize),
    ) -> Result<usize> {
        let runs = || starts.windows(2).map(|span| span[0]..span[1]).filter(|run| !run.is_empty());
        let bytes = runs().map(|run| run.len().pow(2) * size_of::<f64>()).sum();
        let serves = self.fastest() == Precision::Double || self.features().is_some();
        let pays = serves && self.entry_cost() >= SHARED_COST;
        let whole = (repeated && self.is_costly() && self.features().is_none())
            || runs().all(|run| self.suits_one_block(run.len()));
        if !pays || !whole || runs().count() < 3 || bytes > budget {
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
            precision < Precision::Exact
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
