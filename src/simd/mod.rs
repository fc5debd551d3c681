//! SIMD, written once for every width and both precisions, and chosen at run time.
//!
//! A function that takes a `simd` token must be `#[inline(always)]`: only then is it compiled
//! with the instruction set of the [`vectorized!`] block that calls it.

pub mod math;
mod real;
pub mod slices;

use std::sync::LazyLock;

use fearless_simd::{Level, prelude::*};

pub use real::Real;

use crate::{Error, Result};

/// The widest vector of `T` at level `S`.
pub type Vector<T, S> = <T as SimdFloatElement>::Native<S>;

/// A multiple of every vector's length.
pub const MOST_LANES: usize = 16;
/// Past so many bytes of a slice, the CPU's own prefetcher has taken up the stream.
const PREFETCHED_BYTES: usize = 8192;

/// Evaluates an expression compiled for the level in use.
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!($crate::simd::level(), $simd => $body)
    };
}
pub(crate) use vectorized;

static CHOICE: LazyLock<Result<(&'static str, Level)>> = LazyLock::new(|| {
    let cap = std::env::var("MARGRAVE_SIMD").unwrap_or_default().to_lowercase();
    let levels = [
        ("avx512", avx512()),
        ("avx2", avx2()),
        ("neon", cfg!(target_arch = "aarch64").then(Level::baseline)),
        ("portable", Some(Level::baseline())),
    ];
    let allowed = levels.into_iter().skip_while(|(name, _)| !cap.is_empty() && *name != cap);
    allowed.filter_map(|(name, level)| Some((name, level?))).next().ok_or_else(|| {
        Error::Invalid(format!("MARGRAVE_SIMD must be avx512, avx2, neon or portable; got {cap:?}"))
    })
});

/// The name of the level in use: the best that the CPU has and `MARGRAVE_SIMD` allows.
///
/// Fails if that variable names no level, in which case the portable level runs.
pub fn simd_level() -> Result<&'static str> {
    CHOICE.clone().map(|(name, _)| name)
}

#[inline]
pub fn level() -> Level {
    CHOICE.as_ref().map_or(Level::baseline(), |(_, level)| *level)
}

fn avx512() -> Option<Level> {
    #[cfg(target_arch = "x86_64")]
    return Level::new().as_avx512().map(Level::Avx512);
    #[cfg(not(target_arch = "x86_64"))]
    None
}

fn avx2() -> Option<Level> {
    #[cfg(target_arch = "x86_64")]
    return Level::new().as_avx2().map(Level::Avx2);
    #[cfg(not(target_arch = "x86_64"))]
    None
}

/// The length of a vector of `T` at the level in use.
pub fn lanes<T: Real>() -> usize {
    vectorized!(simd => lanes_at::<T, _>(simd))
}

#[inline(always)]
pub const fn lanes_at<T: Real, S: Simd>(_: S) -> usize {
    Vector::<T, S>::LEN
}

#[inline(always)]
pub fn splat<T: Real, S: Simd>(simd: S, value: T) -> Vector<T, S> {
    Vector::<T, S>::splat(simd, value)
}

#[inline(always)]
pub fn constant<T: Real, S: Simd>(simd: S, value: f64) -> Vector<T, S> {
    splat(simd, T::from_f64(value))
}

/// The vector that starts at `values[at]`.
#[inline(always)]
pub fn load<T: Real, S: Simd>(simd: S, values: &[T], at: usize) -> Vector<T, S> {
    Vector::<T, S>::from_slice(simd, &values[at..at + Vector::<T, S>::LEN])
}

/// The `N` vectors with which `values` begins.
#[inline(always)]
pub fn load_all<T: Real, S: Simd, const N: usize>(simd: S, values: &[T]) -> [Vector<T, S>; N] {
    let lanes = lanes_at::<T, S>(simd);
    let (values, mut vectors) = (&values[..N * lanes], [constant::<T, S>(simd, 0.0); N]);
    for (index, vector) in vectors.iter_mut().enumerate() {
        *vector = load(simd, values, index * lanes);
    }
    vectors
}

/// Like [`load`], with zeros past the end of `values`.
#[inline(always)]
pub fn load_padded<T: Real, S: Simd>(simd: S, values: &[T], at: usize) -> Vector<T, S> {
    if at + Vector::<T, S>::LEN <= values.len() {
        return load(simd, values, at);
    }
    let mut padded = [T::default(); MOST_LANES];
    padded[..values.len() - at].copy_from_slice(&values[at..]);
    load(simd, &padded, 0)
}

#[inline(always)]
pub fn store<T: Real, S: Simd>(vector: Vector<T, S>, values: &mut [T], at: usize) {
    vector.store_slice(&mut values[at..at + Vector::<T, S>::LEN]);
}

/// Stores as many lanes as `part`, which is no longer than a vector, has room for.
#[inline(always)]
pub fn store_part<T: Real, S: Simd>(vector: Vector<T, S>, part: &mut [T]) {
    if part.len() == Vector::<T, S>::LEN {
        vector.store_slice(part);
    } else {
        part.copy_from_slice(&vector.as_slice()[..part.len()]);
    }
}

/// Starts loading these values into the CPU's cache, for a read that its own prefetcher cannot
/// foresee. Stable Rust has the instruction only on x86-64.
#[inline(always)]
#[allow(unsafe_code)]
pub fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of_val(values).min(PREFETCHED_BYTES)).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 CPU has the instruction, and it never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(values.as_ptr().cast::<i8>().wrapping_add(offset)) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (values, PREFETCHED_BYTES);
}
