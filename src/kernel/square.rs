//! Square blocks, and the parts that the pairs of a class have in common.
//!
//! The matrix of a class pair holds each class's block with itself. Those two quarters are the
//! same in every pair of that class, so they can be computed once and copied.

use std::ops::Range;

use super::symmetry::{by_halves, mirror};
use super::{Gram, Precision, Strided, entry_cost};
use crate::Result;
use crate::data::ranges;
use crate::memory::Buffer;
use crate::runtime::Context;
use crate::simd::Real;

/// The cost of an entry that the tile does not compute, in multiply-adds.
const UNTILED_COST: usize = 128;
/// From this cost, an entry is mirrored sooner than the tile computes it.
const MIRRORED_COST: usize = 256;
/// Such a square has up to so many bands, each a multiple of so many columns.
const BANDS: usize = 8;
const BAND_COLUMNS: usize = 32;

/// The float64 block of one class with itself.
pub struct Square {
    class: Range<u32>,
    values: Buffer<f64>,
}

impl Square {
    /// Copies the block to the top left of `out`.
    fn copy_to<T: Real>(&self, out: &mut [T], stride: usize) {
        for (out, row) in out.chunks_mut(stride).zip(self.values.chunks(self.class.len())) {
            out.iter_mut().zip(row).for_each(|(out, &value)| *out = T::from_f64(value));
        }
    }
}

impl Gram<'_> {
    /// Computes each class's block with itself, for [`Self::square`] to copy.
    pub fn share_squares(&mut self, context: &Context, class_starts: &[u32]) -> Result<()> {
        let classes = class_starts.windows(2).map(|span| span[0]..span[1]);
        self.shared =
            context.map(classes.filter(|rows| !rows.is_empty()), usize::MAX, |class| {
                let members = Vec::from_iter(class.clone());
                let mut values = Buffer::zeroed(members.len().pow(2))?;
                let out = Strided::new(&mut values, members.len());
                self.tiled_square(context, Precision::Double, &members, out)?;
                Ok(Square { class, values })
            })?;
        Ok(())
    }

    /// [`Self::block`] with `members` for both rows and columns.
    pub fn square<T: Real>(
        &self,
        context: &Context,
        precision: Precision,
        members: &[u32],
        out: Strided<T>,
    ) -> Result<()> {
        if !self.evaluator().is_some_and(|evaluator| evaluator.has_tile(precision)) {
            return by_halves(context, out, members.len(), UNTILED_COST, |band, out| {
                self.block(context, precision, &members[band.clone()], &members[..band.end], out)
            });
        }
        let Some([upper, lower]) = self.shared_pair(members) else {
            return self.tiled_square(context, precision, members, out);
        };
        let (split, stride) = (upper.class.len(), out.stride);
        let out = &mut out.values[..members.len() * stride];
        upper.copy_to(out, stride);
        lower.copy_to(&mut out[split * stride + split..], stride);
        let between = Strided::new(&mut out[split * stride..], stride);
        self.block(context, precision, &members[split..], &members[..split], between)?;
        mirror(context, Strided::new(out, stride), 0..split)
    }

    /// Where an entry costs more than its copy, computes bands of columns from the diagonal down,
    /// and mirrors them.
    fn tiled_square<T: Real>(
        &self,
        context: &Context,
        precision: Precision,
        members: &[u32],
        Strided { values, stride }: Strided<T>,
    ) -> Result<()> {
        let cost = self.evaluator().map_or(0, |evaluator| entry_cost(&evaluator.prepared.layout));
        let bands = if cost >= MIRRORED_COST { BANDS } else { 1 };
        let width = members.len().div_ceil(bands).next_multiple_of(BAND_COLUMNS).max(1);
        for band in ranges(members.len(), width) {
            let end = values.len().min(members.len() * stride);
            let lines = &mut values[band.start * stride..end];
            let (rows, out) =
                (&members[band.start..], Strided::new(&mut lines[band.start..], stride));
            self.block(context, precision, rows, &members[band.clone()], out)?;
            if band.end < members.len() {
                mirror(context, Strided::new(lines, stride), band)?;
            }
        }
        Ok(())
    }

    /// The squares of two classes, if `members` are exactly the rows of one and then of the other.
    fn shared_pair(&self, members: &[u32]) -> Option<[&Square; 2]> {
        let holding = |index: &u32| {
            self.shared.get(self.shared.partition_point(|square| square.class.end <= *index))
        };
        let (upper, lower) = (holding(members.first()?)?, holding(members.last()?)?);
        let joined = upper.class.clone().chain(lower.class.clone());
        joined.eq(members.iter().copied()).then_some([upper, lower])
    }
}
