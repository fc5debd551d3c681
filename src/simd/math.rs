//! Elementary functions on vectors, each within a few roundings of the true value.

use fearless_simd::prelude::*;

use super::{Real, Vector, constant};

// `to_bits` and `from_bits` are not always inlined, which is ruinous here; `bitcast` is.
type Bits<T, S> = <Vector<T, S> as SimdFloat<S>>::Bits;

/// t = n + f with n an integer and |f| ≤ ½, for each of `N` vectors.
struct Reduced<T: Real, S: Simd, const N: usize> {
    /// 2ⁿ
    powers: [Vector<T, S>; N],
    fractions: [Vector<T, S>; N],
    /// (2ᶠ − 1)/f
    quotients: [Vector<T, S>; N],
}

/// The vectors go through the polynomial in step. One after another, their long chains of dependent
/// instructions would fill the CPU's queue and leave its units idle.
#[inline(always)]
fn reduce<T: Real, S: Simd, const N: usize>(simd: S, t: [Vector<T, S>; N]) -> Reduced<T, S, N> {
    // Adding 1.5·2^bits rounds t to an integer, and leaves that integer in the low bits. With the
    // bias added too, a shift turns those bits into 2ⁿ.
    let magic = constant::<T, S>(simd, 1.5 * (1u64 << T::FRACTION_BITS) as f64 + T::EXPONENT_BIAS);
    let (mut powers, mut fractions) = (t, t);
    for (power, fraction) in powers.iter_mut().zip(&mut fractions) {
        let rounded = *fraction + magic;
        *power = (rounded.bitcast::<Bits<T, S>>() << T::FRACTION_BITS).bitcast();
        *fraction -= rounded - magic;
    }
    let mut quotients = [constant::<T, S>(simd, T::EXP2_COEFFICIENTS[0]); N];
    for &coefficient in &T::EXP2_COEFFICIENTS[1..] {
        for (quotient, fraction) in quotients.iter_mut().zip(fractions) {
            *quotient = quotient.mul_add(fraction, constant::<T, S>(simd, coefficient));
        }
    }
    Reduced { powers, fractions, quotients }
}

/// 2ᵗ for t ≤ 0, less 2 to the power `T::LEAST_EXPONENT`. That makes it zero from there down.
#[inline(always)]
pub fn exp2<T: Real, S: Simd, const N: usize>(
    simd: S,
    mut t: [Vector<T, S>; N],
) -> [Vector<T, S>; N] {
    for t in &mut t {
        *t = t.max(constant::<T, S>(simd, T::LEAST_EXPONENT));
    }
    let Reduced { powers, fractions, quotients } = reduce::<T, S, N>(simd, t);
    for (i, t) in t.iter_mut().enumerate() {
        let significand = quotients[i].mul_add(fractions[i], constant::<T, S>(simd, 1.0));
        *t = significand.mul_add(powers[i], constant::<T, S>(simd, -T::LEAST_EXPONENT.exp2()));
    }
    t
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh<T: Real, S: Simd, const N: usize>(
    simd: S,
    mut x: [Vector<T, S>; N],
) -> [Vector<T, S>; N] {
    // tanh|x| = −m/(m + 2) with m = e^(−2|x|) − 1 = 2ⁿ(2ᶠ − 1) + (2ⁿ − 1), which does not cancel.
    let (one, mut t) = (constant::<T, S>(simd, 1.0), x);
    for t in &mut t {
        let exponent = t.abs() * constant::<T, S>(simd, -2.0 * std::f64::consts::LOG2_E);
        *t = exponent.max(constant::<T, S>(simd, T::LEAST_EXPONENT));
    }
    let Reduced { powers, fractions, quotients } = reduce::<T, S, N>(simd, t);
    for (i, x) in x.iter_mut().enumerate() {
        let m = powers[i].mul_add(quotients[i] * fractions[i], powers[i] - one);
        *x = (m / (m + one + one)).copysign(*x);
    }
    x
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
