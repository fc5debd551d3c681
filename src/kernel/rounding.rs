//! Bounds on the rounding error of Σⱼ wⱼ k(x, zⱼ) as the tile computes it.
//!
//! With u the roundoff, m the longest chain of additions in a row's products, and N the row's
//! squared norm after scaling:
//!
//! - An RBF value has relative error at most u·(e(x) + e(z)) with e = (κm + 6)·N·ln 2, from the
//!   expanded form of the distance. κ is ½, or 1 where the norm is summed in the same precision.
//! - Any other value has absolute error at most u·d·(m + 6)·s(x)·s(z), where d is the degree and
//!   s is [`Kernel::magnitude`].
//!
//! The function's own evaluation and the summation add a count of roundings to either factor.
//! Each bound splits into a factor of the row and a sum over the columns, the *mass*, which the
//! tile accumulates beside the value.

use std::f64::consts::LN_2;
use std::ops::AddAssign;

use super::Kernel;
use crate::Result;
use crate::data::Size;
use crate::memory::Buffer;
use crate::simd::slices::{ExactSum, STRANDS, dot, sum_pairs};
use crate::simd::{MOST_LANES, Real, vectorized};

/// Roundings in an exponential or a power, a weight's conversion and a sum across lanes.
const FIXED_ROUNDINGS: f64 = 12.0;
/// The roundings that any float64 evaluation of a term may make, the caller's own check included.
pub const FLOORS: f64 = 4.0;
/// Float32 adds a dense row's terms in runs of this many, and then adds the runs.
pub(super) const RUN_TERMS: usize = 96;
/// The bounds are first-order. They hold, with [`SECOND_ORDER`], up to this relative error.
const FIRST_ORDER_LIMIT: f64 = 0.04;
const SECOND_ORDER: f64 = 1.1;
/// A row is fit for a precision if its values are surely this good. The bound is far above the
/// usual error, and the certificate corrects what is left.
const FIT_ERROR: f64 = 0.02;
/// float32 is used where kernel values stay within this factor of one.
const SINGLE_RANGE: f64 = 1e18;

/// The arithmetic in which kernel values are computed, from fastest to most exact.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precision {
    /// The SIMD tile in float32.
    Single,
    /// The SIMD tile in float64.
    Double,
    /// The kernel's definition in float64, on the caller's rows, with compensated sums.
    Exact,
}

impl Precision {
    /// The precision of the tile in `T`.
    pub fn of<T: Real>() -> Self {
        if T::IS_SINGLE { Self::Single } else { Self::Double }
    }

    /// The coarsest precision whose range holds kernel values of this size, and their sums.
    pub fn holding(largest: f64) -> Self {
        if (1.0 / SINGLE_RANGE..SINGLE_RANGE).contains(&largest) {
            Self::Single
        } else {
            Self::Double
        }
    }

    /// Whether a row's values have a relative error under `error` at this precision.
    #[inline]
    pub fn suffices(self, kernel: Kernel, row: Size, error: f64) -> bool {
        match self {
            Self::Single => roundings::<f32>(kernel, row) * f32::ROUNDOFF < error,
            Self::Double => roundings::<f64>(kernel, row) * f64::ROUNDOFF < error,
            Self::Exact => true,
        }
    }

    /// The coarsest precision in which a solver can use a row's values.
    #[inline]
    pub fn fit_for(kernel: Kernel, row: Size) -> Self {
        let suffices = |precision: &Self| precision.suffices(kernel, row, FIT_ERROR);
        [Self::Single, Self::Double].into_iter().find(suffices).unwrap_or(Self::Exact)
    }

    /// The next more exact precision, if there is one.
    pub fn finer(self) -> Self {
        if self == Self::Single { Self::Double } else { Self::Exact }
    }
}

/// A computed number, and a bound on its distance from the true one.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Estimate {
    /// The number.
    pub value: f64,
    /// The bound. It is infinite where the precision was unfit for the data.
    pub error: f64,
}

impl AddAssign for Estimate {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.value += other.value;
        self.error += other.error + f64::ROUNDOFF * self.value.abs();
    }
}

/// Σ valuesᵢ·weightsᵢ. At [`Precision::Exact`] the sum is compensated, and its error is a multiple
/// of float64's floor: what one rounding of each term can move it.
pub fn weighted_sum(precision: Precision, values: &[f64], weights: &[f64]) -> Estimate {
    let mass = vectorized!(_ => sum_pairs(values, weights, |value, weight| (value * weight).abs()));
    let (value, roundings) = match precision {
        Precision::Exact => {
            (ExactSum::of(values.iter().zip(weights).map(|(value, weight)| value * weight)), 0)
        }
        _ => (vectorized!(_ => dot(values, weights)), values.len() / STRANDS + 2 * STRANDS),
    };
    Estimate { value, error: (FLOORS + roundings as f64) * f64::ROUNDOFF * mass }
}

/// A row's part in the error of a kernel value, in roundings.
#[inline(always)]
fn roundings<T: Real>(kernel: Kernel, size: Size) -> f64 {
    let terms = f64::from(match T::IS_SINGLE && size.dense {
        true => size.terms.min(RUN_TERMS as u32 + size.terms.div_ceil(RUN_TERMS as u32)),
        false => size.terms,
    });
    match kernel {
        Kernel::Rbf { .. } => {
            let share = if T::IS_SINGLE { 0.5 } else { 1.0 };
            LN_2 * (share * terms + 6.0) * size.squared_norm
        }
        Kernel::Polynomial { degree, .. } => f64::from(degree) * (terms + 6.0),
        _ => terms + 6.0,
    }
}

/// The weights of a product, ready for the tile.
pub struct Weights<T> {
    /// wⱼ in units of the largest, then zeros.
    pub values: Buffer<T>,
    /// Each column's part in the mass. For RBF the tile multiplies it by the kernel value.
    pub masses: Buffer<T>,
    kernel: Kernel,
    unit: f64,
    /// Σ|wⱼ| in that unit.
    total: f64,
    /// The sum of the masses.
    total_mass: f64,
    /// Roundings that do not depend on the rows.
    fixed: f64,
    /// `fixed` plus the columns' usual roundings; infinite if any column is past the limit.
    typical: f64,
}

impl<T: Real> Weights<T> {
    /// `depth` is the longest chain of additions that the caller's sum makes in `T`.
    pub fn new(kernel: Kernel, sizes: &[Size], weights: &[f64], depth: usize) -> Result<Self> {
        let unit = weights.iter().fold(f64::MIN_POSITIVE, |unit, weight| unit.max(weight.abs()));
        let fixed = FIXED_ROUNDINGS + depth as f64;
        let most = sizes.iter().fold(0.0f64, |most, &size| most.max(roundings::<T>(kernel, size)));
        // A median, so that an outlying column widens only the bounds of the rows near it.
        let mut sample: [f64; 9] = std::array::from_fn(|i| {
            sizes.get(i * sizes.len() / 9).map_or(0.0, |&size| roundings::<T>(kernel, size))
        });
        let typical = fixed + *sample.select_nth_unstable_by(4, f64::total_cmp).1;
        let padded = sizes.len() + 8 * MOST_LANES;
        let (mut values, mut masses) = (Buffer::zeroed(padded)?, Buffer::zeroed(padded)?);
        let slots = values.iter_mut().zip(masses.iter_mut());
        for ((value, mass), (&size, weight)) in slots.zip(sizes.iter().zip(weights)) {
            let factor = match kernel.is_rbf() {
                true => typical + roundings::<T>(kernel, size),
                false => kernel.magnitude(size.squared_norm),
            };
            (*value, *mass) =
                (T::from_f64(weight / unit), T::from_f64(weight.abs() / unit * factor));
        }
        let typical = if most * T::ROUNDOFF < FIRST_ORDER_LIMIT { typical } else { f64::INFINITY };
        let total = weights.iter().map(|weight| weight.abs() / unit).sum();
        let total_mass = masses.iter().map(|mass| mass.to_f64()).sum();
        Ok(Self { values, masses, kernel, unit, total, total_mass, fixed, typical })
    }

    /// [`Self::estimate`] for a sum over all the columns, given Σ mass × kernel value. Only RBF
    /// needs that.
    #[inline(always)]
    pub fn estimate_of_all(&self, row: Size, sum: f64, weighted_mass: f64) -> Estimate {
        self.estimate(row, sum, if self.kernel.is_rbf() { weighted_mass } else { self.total_mass })
    }

    /// The product for a row, from the tile's two sums.
    #[inline(always)]
    pub fn estimate(&self, row: Size, sum: f64, mass: f64) -> Estimate {
        let own = self.fixed + roundings::<T>(self.kernel, row);
        // RBF: e(x) + e(z) ≤ max(1, e(x)/e₀)·(e₀ + e(z)) for any e₀. For an outlying row it is
        // tighter to count e(x) once for each weight, since no kernel value is over one.
        let roundings = match self.kernel.is_rbf() {
            true => ((own / self.typical).max(1.0) * mass).min(mass + own * self.total),
            false => own * self.kernel.magnitude(row.squared_norm) * mass,
        };
        let flushed = self.values.len() as f64 * (T::LEAST_EXPONENT + 1.0).exp2();
        let error = self.unit * (SECOND_ORDER * T::ROUNDOFF * roundings + flushed);
        let bounded =
            own.max(self.typical) * T::ROUNDOFF < FIRST_ORDER_LIMIT && (error + sum).is_finite();
        Estimate { value: self.unit * sum, error: if bounded { error } else { f64::INFINITY } }
    }
}
