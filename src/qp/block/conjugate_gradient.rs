//! Conjugate gradients on the free variables, for projected gradient's slow tail.
//!
//! A kernel matrix has a few large eigenvalues, which hold a gradient step short. Once the set of
//! free variables has settled, conjugate directions remove those one by one. A variable that meets
//! its bound leaves the set, and the direction is projected onto what remains.

use super::{Block, Tally};
use crate::Result;
use crate::simd::slices::{add_scaled, clip, dot};
use crate::simd::{Real, vectorized};

/// Steps end once the free scores agree this much better than the whole block's, since a bound
/// variable then has more to gain by moving.
const SETTLED: f64 = 0.3;

/// Takes steps while they pay, and returns the rows of the matrix that they read.
pub fn descend_on_face<T: Real>(
    block: &mut Block<T>,
    tolerance: f64,
    tally: &mut Tally,
) -> Result<usize> {
    let len = block.len();
    let mut free: Vec<f64> = (0..len).map(|i| f64::from(block.room(i) > 0.0)).collect();
    let (mut direction, mut product, mut residual) =
        (vec![0.0; len], vec![0.0; len], vec![0.0; len]);
    let (mut curvature, mut rows_read) = (0.0, 0);
    for _ in 0..len {
        tally.context.check_interrupt()?;
        residual.copy_from_slice(&block.scores);
        onto_face(block, &free, &mut residual);
        let (spread, gap) = (
            2.0 * residual.iter().fold(0.0, |most, r| clip(r.abs(), most, f64::INFINITY)),
            block.gap(),
        );
        tally.observe(gap);
        if gap <= tolerance || spread < SETTLED * gap || tally.is_out_of_steps() {
            break;
        }
        // Hestenes and Stiefel's factor makes the new direction conjugate to the last.
        let factor = if curvature > 0.0 {
            -vectorized!(_ => dot(&residual, &product)) / curvature
        } else {
            0.0
        };
        vectorized!(_ => for (direction, residual) in direction.iter_mut().zip(&residual) {
            *direction = residual + factor * *direction;
        });
        onto_face(block, &free, &mut direction);
        let moves: Vec<(usize, f64)> =
            direction.iter().copied().enumerate().filter(|step| step.1 != 0.0).collect();
        block.multiply(tally.context, &moves, &mut product)?;
        rows_read += moves.len();
        let slope;
        (slope, curvature) =
            vectorized!(_ => (dot(&direction, &residual), dot(&direction, &product)));
        if !(slope > 0.0 && curvature > 0.0 && (slope / curvature).is_finite()) {
            break;
        }
        let (length, blocker) = block.advance(&moves, slope / curvature);
        vectorized!(_ => add_scaled(&mut block.scores, -length, &product));
        tally.step(length * (slope - 0.5 * length * curvature));
        if let Some(index) = blocker {
            free[index] = 0.0;
        }
    }
    Ok(rows_read)
}

/// Zeroes the bound entries, and centres each group's free ones.
fn onto_face<T: Real>(block: &Block<T>, free: &[f64], vector: &mut [f64]) {
    for group in &block.groups {
        let (free, vector) = (&free[group.clone()], &mut vector[group.clone()]);
        vectorized!(_ => {
            let mean = dot(free, vector) / dot(free, free).max(1.0);
            vector.iter_mut().zip(free).for_each(|(value, free)| *value = free * (*value - mean));
        });
    }
}
