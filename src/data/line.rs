//! One row of a matrix, dense or sparse, and the arithmetic on it.

use crate::simd::slices::{self, STRANDS};
use crate::simd::{Real, vectorized};
use crate::{Error, Result};

/// One row. A sparse one lists its features, then their values.
#[derive(Debug, Clone, Copy)]
pub enum Line<'a, T = f64> {
    Dense(&'a [T]),
    Sparse(&'a [u32], &'a [T]),
}

impl<'a, T: Real> Line<'a, T> {
    #[inline(always)]
    pub fn values(self) -> &'a [T] {
        let (Self::Dense(values) | Self::Sparse(_, values)) = self;
        values
    }

    /// Visits the stored entries in order.
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(u32, f64)) {
        match self {
            Self::Dense(values) => (0..).zip(values).for_each(|(k, x)| visit(k, x.to_f64())),
            Self::Sparse(features, values) => {
                features.iter().zip(values).for_each(|(&k, x)| visit(k, x.to_f64()));
            }
        }
    }

    /// The product with a dense vector.
    #[inline(always)]
    pub fn dot(self, vector: &[f64]) -> f64 {
        match self {
            Self::Dense(values) => slices::dot(values, vector),
            Self::Sparse(features, values) => {
                // Separate sums do not wait for one another's additions.
                let mut sums = [0.0; 4];
                let (features, values) = (features.as_chunks::<4>(), values.as_chunks::<4>());
                for (k, x) in features.0.iter().zip(values.0) {
                    for strand in 0..4 {
                        sums[strand] += x[strand].to_f64() * vector[k[strand] as usize];
                    }
                }
                for (&k, x) in features.1.iter().zip(values.1) {
                    sums[0] += x.to_f64() * vector[k as usize];
                }
                (sums[0] + sums[1]) + (sums[2] + sums[3])
            }
        }
    }

    /// vector += factor · row
    #[inline(always)]
    pub fn add_to(self, vector: &mut [f64], factor: f64) {
        self.for_each_in(vector, |entry, value| *entry += factor * value);
    }

    /// Visits each stored value together with its feature's entry of `vector`.
    #[inline(always)]
    pub fn for_each_in<E>(self, vector: &mut [E], mut visit: impl FnMut(&mut E, f64)) {
        match self {
            Self::Dense(values) => {
                vector.iter_mut().zip(values).for_each(|(entry, x)| visit(entry, x.to_f64()));
            }
            Self::Sparse(..) => self.for_each(|k, value| visit(&mut vector[k as usize], value)),
        }
    }
}

/// These need the features of a sparse row to ascend, as those of a [`Matrix`](super::Matrix) do.
impl Line<'_> {
    /// The value of a feature, stored or not.
    #[inline(always)]
    pub fn value(self, feature: u32) -> f64 {
        match self {
            Self::Dense(values) => values[feature as usize],
            Self::Sparse(held, values) => held.binary_search(&feature).map_or(0.0, |k| values[k]),
        }
    }

    /// Fails if any value is NaN or infinite.
    pub fn check_finite(self) -> Result<()> {
        let values = self.values();
        let zero = vectorized!(_ => slices::sum_pairs(values, values, |value, _| 0.0 * value));
        if zero == 0.0 { Ok(()) } else { Err(Error::NotFinite) }
    }

    /// Visits, in order, each feature that either row stores, with both rows' values.
    #[inline(always)]
    pub fn for_each_with(self, other: Line, mut visit: impl FnMut(u32, f64, f64)) {
        if let (Self::Dense(a), Line::Dense(b)) = (self, other) {
            return (0..).zip(a.iter().zip(b)).for_each(|(k, (&a, &b))| visit(k, a, b));
        }
        let (mut i, mut j) = (0, 0);
        loop {
            let (mine, theirs) = (self.feature_at(i), other.feature_at(j));
            let feature = mine.min(theirs);
            if feature == u32::MAX {
                return;
            }
            let a = if mine == feature { self.values()[i] } else { 0.0 };
            let b = if theirs == feature { other.values()[j] } else { 0.0 };
            visit(feature, a, b);
            i += usize::from(mine == feature);
            j += usize::from(theirs == feature);
        }
    }

    /// Σ term(xₖ, zₖ) over the features, where term(0, 0) is zero. Feature k always adds to
    /// partial sum k mod [`STRANDS`], so dense and sparse rows give the same bits.
    #[inline(always)]
    pub fn sum_with(self, other: Line, term: impl Fn(f64, f64) -> f64) -> f64 {
        let mut strands = [0.0; STRANDS];
        if let (Self::Dense(a), Line::Dense(b)) = (self, other) {
            let (a, b) = (a.as_chunks::<STRANDS>(), b.as_chunks::<STRANDS>());
            let mut sums = [0.0; STRANDS];
            for (a, b) in a.0.iter().zip(b.0) {
                for lane in 0..STRANDS {
                    sums[lane] += term(a[lane], b[lane]);
                }
            }
            strands = sums;
            strands.iter_mut().zip(a.1.iter().zip(b.1)).for_each(|(s, (&a, &b))| *s += term(a, b));
        } else {
            self.for_each_with(other, |k, a, b| strands[k as usize % STRANDS] += term(a, b));
        }
        slices::fold(strands)
    }

    /// Σ term(xₖ) in the order of [`Self::sum_with`], where term(0) is zero.
    #[inline(always)]
    pub fn sum(self, term: impl Fn(f64) -> f64) -> f64 {
        if let Self::Dense(_) = self {
            return self.sum_with(self, |value, _| term(value));
        }
        let mut strands = [0.0; STRANDS];
        self.for_each(|k, value| strands[k as usize % STRANDS] += term(value));
        slices::fold(strands)
    }

    /// The feature of a stored entry; `u32::MAX` past the last.
    #[inline(always)]
    fn feature_at(self, entry: usize) -> u32 {
        match self {
            Self::Dense(values) if entry < values.len() => entry as u32,
            Self::Sparse(features, _) if entry < features.len() => features[entry],
            _ => u32::MAX,
        }
    }
}
