//! Weighted sums of a strip's values, each beside its [mass](crate::kernel::rounding).

use fearless_simd::prelude::*;

use super::Strip;
use crate::kernel::Weights;
use crate::simd::{Real, constant, lanes_at, load, splat, store, vectorized};

/// Partial sums kept side by side, which do not wait for one another's additions.
const STRANDS: usize = 4;

/// The longest chain of additions in a row's sum over so many strips of so many vectors.
pub fn depth(strips: usize, vectors: usize) -> usize {
    strips + vectors / STRANDS + STRANDS + 1
}

/// Adds to `totals`, which has two vectors for each row: its weighted values, and their mass.
pub fn add_by_row<T: Real>(strip: &Strip<T>, weights: &Weights<T>, totals: &mut [T]) {
    let factors = &weights.values[strip.columns.clone()];
    let parts = &weights.masses[strip.columns.clone()];
    vectorized!(simd => {
        let (lanes, zero) = (lanes_at::<T, _>(simd), constant::<T, _>(simd, 0.0));
        let step = STRANDS * lanes;
        for (row, line) in strip.lines() {
            let (mut sums, mut masses) = ([zero; STRANDS], [zero; STRANDS]);
            let weights = factors.chunks_exact(step).zip(parts.chunks_exact(step));
            for (values, (factors, parts)) in line.chunks_exact(step).zip(weights) {
                for strand in 0..STRANDS {
                    let (at, value) = (strand * lanes, load(simd, values, strand * lanes));
                    sums[strand] = value.mul_add(load(simd, factors, at), sums[strand]);
                    masses[strand] = value.mul_add(load(simd, parts, at), masses[strand]);
                }
            }
            let [mut sum, mut mass] = [
                (sums[0] + sums[1]) + (sums[2] + sums[3]),
                (masses[0] + masses[1]) + (masses[2] + masses[3]),
            ];
            let mut at = line.len() - line.len() % step;
            while at < line.len() {
                let value = load(simd, line, at);
                sum = value.mul_add(load(simd, factors, at), sum);
                mass = value.mul_add(load(simd, parts, at), mass);
                at += lanes;
            }
            let totals = &mut totals[2 * lanes * row..][..2 * lanes];
            store::<T, _>(sum + load(simd, totals, 0), totals, 0);
            store::<T, _>(mass + load(simd, totals, lanes), totals, lanes);
        }
    });
}

/// The same for the transposed product, in which the rows have the weights. There is a sum and a
/// mass for each column.
pub fn add_by_column<T: Real>(strip: &Strip<T>, weights: &Weights<T>, totals: [&mut [T]; 2]) {
    let [sums, masses] = totals.map(|totals| &mut totals[strip.columns.clone()]);
    vectorized!(simd => for (row, line) in strip.lines() {
        let lanes = lanes_at::<T, _>(simd);
        let (weight, part) = (splat(simd, weights.values[row]), splat(simd, weights.masses[row]));
        let totals = sums.chunks_exact_mut(lanes).zip(masses.chunks_exact_mut(lanes));
        for (values, (sums, masses)) in line.chunks_exact(lanes).zip(totals) {
            let value = load(simd, values, 0);
            store::<T, _>(value.mul_add(weight, load(simd, sums, 0)), sums, 0);
            store::<T, _>(value.mul_add(part, load(simd, masses, 0)), masses, 0);
        }
    });
}
