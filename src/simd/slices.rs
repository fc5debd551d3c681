//! Sums over slices, in an order that the source fixes, so that the compiler may vectorise them.
//!
//! Call these inside a `vectorized!` block.

use super::Real;

/// Partial sums kept side by side: enough to hide the latency of an addition.
pub const STRANDS: usize = 16;

/// Σ term(aᵢ, bᵢ)
#[inline(always)]
pub fn sum_pairs<T: Real>(a: &[T], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let mut strands = [0.0; STRANDS];
    let (a_chunks, a_rest) = a.as_chunks::<STRANDS>();
    let (b_chunks, b_rest) = b[..a.len()].as_chunks::<STRANDS>();
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..STRANDS {
            strands[lane] += term(a[lane].to_f64(), b[lane]);
        }
    }
    // Short rows are all remainder, so that is summed four at a time too.
    let (mut sums, a_rest, b_rest) = ([0.0; 4], a_rest.as_chunks::<4>(), b_rest.as_chunks::<4>());
    for (a, b) in a_rest.0.iter().zip(b_rest.0) {
        for lane in 0..4 {
            sums[lane] += term(a[lane].to_f64(), b[lane]);
        }
    }
    let mut sum = if a_chunks.is_empty() { 0.0 } else { fold(strands) };
    for (&a, &b) in a_rest.1.iter().zip(b_rest.1) {
        sum += term(a.to_f64(), b);
    }
    sum + ((sums[0] + sums[2]) + (sums[1] + sums[3]))
}

/// The sum of the strands, pairwise.
#[inline(always)]
pub fn fold(mut strands: [f64; STRANDS]) -> f64 {
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            strands[lane] += strands[lane + half];
        }
    }
    strands[0]
}

#[inline(always)]
pub fn dot<T: Real>(a: &[T], b: &[f64]) -> f64 {
    sum_pairs(a, b, |a, b| a * b)
}

/// A dot product in float32. Its longest chain has len/[`STRANDS`] + 8·[`STRANDS`] roundings at
/// most.
#[inline(always)]
pub fn dot_single(a: &[f32], b: &[f32]) -> f32 {
    let mut strands = [[0.0; STRANDS]; 4];
    let (a, b) = (a.as_chunks::<{ 4 * STRANDS }>(), b.as_chunks::<{ 4 * STRANDS }>());
    for (a, b) in a.0.iter().zip(b.0) {
        for (sum, (a, b)) in strands.as_flattened_mut().iter_mut().zip(a.iter().zip(b)) {
            *sum += a * b;
        }
    }
    strands
        .as_flattened_mut()
        .iter_mut()
        .zip(a.1.iter().zip(b.1))
        .for_each(|(sum, (a, b))| *sum += a * b);
    let lanes = (0..STRANDS)
        .map(|lane| (strands[0][lane] + strands[1][lane]) + (strands[2][lane] + strands[3][lane]));
    lanes.sum()
}

/// The greatest of values that are not NaN.
#[inline(always)]
pub fn maximum(values: &[f64]) -> f64 {
    maximum_of(values, |value| value)
}

/// The same of their absolute values.
#[inline(always)]
pub fn largest_magnitude(values: &[f64]) -> f64 {
    maximum_of(values, f64::abs).max(0.0)
}

#[inline(always)]
fn maximum_of(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let mut strands = [f64::NEG_INFINITY; STRANDS];
    let (chunks, rest) = values.as_chunks::<STRANDS>();
    for chunk in chunks {
        for lane in 0..STRANDS {
            let value = term(chunk[lane]);
            strands[lane] = if value > strands[lane] { value } else { strands[lane] };
        }
    }
    strands
        .into_iter()
        .chain(rest.iter().map(|&value| term(value)))
        .fold(f64::NEG_INFINITY, f64::max)
}

/// sum += factor · values
#[inline(always)]
pub fn add_scaled(sum: &mut [f64], factor: f64, values: &[f64]) {
    for (sum, value) in sum.iter_mut().zip(values) {
        *sum += factor * value;
    }
}

/// `f64::clamp` without its panic, which would keep a loop from vectorising.
#[inline(always)]
pub fn clip(value: f64, lower: f64, upper: f64) -> f64 {
    let raised = if value > lower { value } else { lower };
    if raised < upper { raised } else { upper }
}

/// A sum that carries its own rounding errors along (Knuth's two-sum).
#[derive(Debug, Clone, Copy, Default)]
pub struct ExactSum {
    sum: f64,
    lost: f64,
}

impl ExactSum {
    #[inline(always)]
    pub fn add(&mut self, term: f64) {
        let sum = self.sum + term;
        let taken = sum - self.sum;
        self.lost += (self.sum - (sum - taken)) + (term - taken);
        self.sum = sum;
    }

    pub fn merge(&mut self, other: Self) {
        self.add(other.sum);
        self.lost += other.lost;
    }

    #[inline(always)]
    pub fn value(self) -> f64 {
        self.sum + self.lost
    }

    pub fn of(terms: impl IntoIterator<Item = f64>) -> f64 {
        let mut sum = Self::default();
        terms.into_iter().for_each(|term| sum.add(term));
        sum.value()
    }
}
