//! Elementary functions on vectors, each within a few roundings of the true value.

use fearless_simd::prelude::*;

use super::{Real, Vector, constant};

// `to_bits` and `from_bits` are not always inlined, which is ruinous here; `bitcast` is.
type Bits<T, S> = <Vector<T, S> as SimdFloat<S>>::Bits;

/// t = n + f with n an integer and |f| ≤ ½.
struct Reduced<T: Real, S: Simd> {
    /// n, placed in the exponent's field.
    exponent: Bits<T, S>,
    fraction: Vector<T, S>,
    /// (2ᶠ − 1)/f
    quotient: Vector<T, S>,
}

#[inline(always)]
fn reduce<T: Real, S: Simd>(simd: S, t: Vector<T, S>) -> Reduced<T, S> {
    // Adding 1.5·2^bits rounds t to an integer, and leaves that integer in the low bits.
    let magic = constant::<T, S>(simd, 1.5 * (1u64 << T::FRACTION_BITS) as f64);
    let rounded = t + magic;
    let fraction = t - (rounded - magic);
    let mut quotient = constant::<T, S>(simd, T::EXP2_COEFFICIENTS[0]);
    for &coefficient in &T::EXP2_COEFFICIENTS[1..] {
        quotient = quotient.mul_add(fraction, constant::<T, S>(simd, coefficient));
    }
    Reduced { exponent: rounded.bitcast::<Bits<T, S>>() << T::FRACTION_BITS, fraction, quotient }
}

/// 2ᵗ for t ≤ 0; zero under `T::LEAST_EXPONENT`.
#[inline(always)]
pub fn exp2<T: Real, S: Simd>(simd: S, t: Vector<T, S>) -> Vector<T, S> {
    let Reduced { exponent, fraction, quotient } = reduce::<T, S>(simd, t);
    let significand = quotient.mul_add(fraction, constant::<T, S>(simd, 1.0));
    let power = (significand.bitcast::<Bits<T, S>>() + exponent).bitcast::<Vector<T, S>>();
    let representable = t.simd_ge(constant::<T, S>(simd, T::LEAST_EXPONENT));
    representable.select(power, constant::<T, S>(simd, 0.0))
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    // tanh|x| = −m/(m + 2) with m = e^(−2|x|) − 1 = 2ⁿ(2ᶠ − 1) + (2ⁿ − 1), which does not cancel.
    let one = constant::<T, S>(simd, 1.0);
    let t = x.abs() * constant::<T, S>(simd, -2.0 * std::f64::consts::LOG2_E);
    let t = t.max(constant::<T, S>(simd, T::LEAST_EXPONENT));
    let Reduced { exponent, fraction, quotient } = reduce::<T, S>(simd, t);
    let power = (one.bitcast::<Bits<T, S>>() + exponent).bitcast::<Vector<T, S>>();
    let m = power.mul_add(quotient * fraction, power - one);
    (m / (m + one + one)).copysign(x)
}

/// Raises each vector to the power `degree`, by repeated squaring.
#[inline(always)]
pub fn power<T: Real, S: Simd, const N: usize>(
    simd: S,
    bases: [Vector<T, S>; N],
    degree: u32,
) -> [Vector<T, S>; N] {
    let Some(top) = degree.checked_ilog2() else {
        return [constant::<T, S>(simd, 1.0); N];
    };
    let mut powers = bases;
    for bit in (0..top).rev() {
        for power in &mut powers {
            *power = *power * *power;
        }
        if degree >> bit & 1 == 1 {
            for (power, base) in powers.iter_mut().zip(bases) {
                *power *= base;
            }
        }
    }
    powers
}
