//! Data and oracles that the unit tests share.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::Kernel;
use crate::data::scramble;

pub fn seeded() -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases: 24, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

pub fn kernels() -> impl Strategy<Value = Kernel> {
    prop::sample::select(&[
        Kernel::Linear,
        Kernel::Polynomial { gamma: 0.1, coef0: 1.0, degree: 3 },
        Kernel::Rbf { gamma: 0.1 },
        Kernel::Sigmoid { gamma: 0.1, coef0: -0.5 },
    ])
}

pub fn by_definition(kernel: Kernel, x: &[f64], z: &[f64]) -> f64 {
    let dot: f64 = x.iter().zip(z).map(|(x, z)| x * z).sum();
    let distance: f64 = x.iter().zip(z).map(|(x, z)| (x - z).powi(2)).sum();
    match kernel {
        Kernel::Polynomial { gamma, coef0, degree } => (gamma * dot + coef0).powi(degree as i32),
        Kernel::Rbf { gamma } => (-gamma * distance).exp(),
        Kernel::Sigmoid { gamma, coef0 } => (gamma * dot + coef0).tanh(),
        Kernel::Linear | Kernel::Precomputed => dot,
    }
}

/// (values, width): up to 200 rows, dense or mostly zero.
pub fn table() -> impl Strategy<Value = (Vec<f64>, usize)> {
    let (widths, zeros) =
        (prop::sample::select(&[1, 5, 40, 300]), prop::sample::select(&[0, 4, 100]));
    (4..200usize, widths, zeros).prop_flat_map(|(rows, width, zeros)| {
        let value = (0..=zeros, -2.0..2.0f64).prop_map(|(draw, x)| if draw == 0 { x } else { 0.0 });
        (prop::collection::vec(value, rows * width), Just(width))
    })
}

/// Values in (−1, 1).
pub fn noise(count: usize, seed: u32) -> Vec<f64> {
    let draw = |i: u32| scramble(scramble(i) ^ scramble(seed + 1));
    (0..count as u32).map(|i| f64::from(draw(i)) / 2f64.powi(31) - 1.0).collect()
}

/// Rows of `width` values, and signs that overlap along a curved boundary.
pub fn curved(rows: usize, width: usize) -> (Vec<f64>, Vec<f64>) {
    let values = noise(rows * width, 0);
    let sign = |(x, noise): (&[f64], f64)| (x[0] + x[0] * x[1] + 0.4 * noise).signum();
    let signs = values.chunks(width).zip(noise(rows, 1)).map(sign).collect();
    (values, signs)
}
