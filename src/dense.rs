//! Dense symmetric matrices: Gram products and Cholesky factors, on faer's routines.
//!
//! faer runs serially on strips that are cut here. The strips depend on the size alone, so results
//! have the same bits on any number of threads, and an interrupt is seen between two of them.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{self, LltRegularization};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::prelude::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par};

use crate::runtime::Context;
use crate::{Error, Result};

/// Columns in a strip.
const STRIP: usize = 128;
/// A pivot under this share of its diagonal entry is rounding, and is raised to it.
const LEAST_PIVOT: f64 = 64.0 * f64::EPSILON;

/// A symmetric matrix, of which the entries on and below the diagonal are held, column by column.
pub struct Symmetric {
    size: usize,
    values: Vec<f64>,
}

impl Symmetric {
    /// From values that hold entry (i, j), with i ≥ j, at `j * size + i`.
    pub fn from_lower(values: Vec<f64>, size: usize) -> Self {
        assert_eq!(values.len(), size * size);
        Self { size, values }
    }

    #[inline(always)]
    pub fn entry(&self, i: usize, j: usize) -> f64 {
        self.values[i.min(j) * self.size + i.max(j)]
    }

    #[inline(always)]
    pub fn entry_mut(&mut self, i: usize, j: usize) -> &mut f64 {
        &mut self.values[i.min(j) * self.size + i.max(j)]
    }

    /// Factors a matrix whose diagonal is positive. Pivots lost to rounding are raised.
    pub fn factor(mut self, context: &Context) -> Result<Cholesky> {
        // With a unit diagonal, one floor suits all pivots however the features are scaled.
        let size = self.size;
        let scales: Vec<f64> = (0..size).map(|i| self.entry(i, i).sqrt().recip()).collect();
        for (j, column) in self.values.chunks_mut(size.max(1)).enumerate() {
            column[j..].iter_mut().zip(&scales[j..]).for_each(|(x, scale)| *x *= scale * scales[j]);
            column[j] += LEAST_PIVOT;
        }
        let mut rest = MatMut::from_column_major_slice_mut(&mut self.values, size, size);
        while rest.nrows() > 0 {
            let width = STRIP.min(rest.nrows());
            let (mut corner, _, mut below, trailing) = rest.split_at_mut(width, width);
            factor_corner(corner.rb_mut())?;
            // L₂₁ = A₂₁L₁₁⁻ᵀ, and what remains to be factored is A₂₂ − L₂₁L₂₁ᵀ.
            let work = below.nrows() * width * width;
            context.for_each(strips(below.rb_mut().transpose_mut()), work, |(_, strip)| {
                solve_lower_triangular_in_place(corner.rb(), strip, Par::Seq);
                Ok(())
            })?;
            rest = trailing;
            add_gram(context, rest.rb_mut(), below.rb(), -1.0)?;
        }
        Ok(Cholesky { lower: self, scales })
    }
}

/// L with LLᵀ = SAS, where the diagonal matrix S gives A a unit diagonal.
pub struct Cholesky {
    lower: Symmetric,
    scales: Vec<f64>,
}

impl Cholesky {
    pub fn size(&self) -> usize {
        self.lower.size
    }

    /// Replaces b by A⁻¹b.
    pub fn solve(&self, b: &mut [f64]) {
        let size = self.lower.size;
        let lower = MatRef::from_column_major_slice(&self.lower.values, size, size);
        b.iter_mut().zip(&self.scales).for_each(|(b, scale)| *b *= scale);
        let mut column = MatMut::from_column_major_slice_mut(b, size, 1);
        solve_lower_triangular_in_place(lower, column.rb_mut(), Par::Seq);
        solve_upper_triangular_in_place(lower.transpose(), column, Par::Seq);
        b.iter_mut().zip(&self.scales).for_each(|(b, scale)| *b *= scale);
    }
}

/// Adds aaᵀ to the `lower` half of a matrix for each vector a, of which `vectors` holds one after
/// another.
pub fn add_outer_products(
    context: &Context,
    lower: &mut [f64],
    size: usize,
    vectors: &[f64],
) -> Result<()> {
    if vectors.is_empty() {
        return Ok(());
    }
    let factor = MatRef::from_column_major_slice(vectors, size, vectors.len() / size);
    add_gram(context, MatMut::from_column_major_slice_mut(lower, size, size), factor, 1.0)
}

fn factor_corner(corner: MatMut<f64>) -> Result<()> {
    let (size, parameters) = (corner.nrows(), Default::default);
    let floor = LltRegularization {
        dynamic_regularization_delta: LEAST_PIVOT,
        dynamic_regularization_epsilon: LEAST_PIVOT,
    };
    let mut scratch =
        MemBuffer::new(factor::cholesky_in_place_scratch::<f64>(size, Par::Seq, parameters()));
    let stack = MemStack::new(&mut scratch);
    let factored = factor::cholesky_in_place(corner, floor, Par::Seq, stack, parameters());
    factored.map(drop).map_err(|_| Error::Overflow)
}

/// lower += sign · FFᵀ, on and below the diagonal.
fn add_gram(context: &Context, lower: MatMut<f64>, factor: MatRef<f64>, sign: f64) -> Result<()> {
    let size = lower.nrows();
    context.for_each(strips(lower), size * size * factor.ncols(), |(first, strip)| {
        let (left, right) = (factor.get(first.., ..), factor.subrows(first, strip.ncols()));
        matmul(strip.get_mut(first.., ..), Accum::Add, left, right.transpose(), sign, Par::Seq);
        Ok(())
    })
}

/// The matrix cut into strips of columns, each with the number of its first.
fn strips(mut matrix: MatMut<f64>) -> Vec<(usize, MatMut<f64>)> {
    let mut strips = Vec::new();
    while matrix.ncols() > 0 {
        let width = STRIP.min(matrix.ncols());
        let strip;
        (strip, matrix) = matrix.split_at_col_mut(width);
        strips.push((strips.len() * STRIP, strip));
    }
    strips
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_factor_of_several_strips_solves_a_badly_scaled_system() -> Result<()> {
        let (context, size) = (Context::default(), 2 * STRIP + 9);
        let scale = |i: usize| 10f64.powi(i as i32 % 9);
        let entry = |k: usize| scale(k % size) * ((k * k) as f64).sin();
        let (mut lower, vectors) =
            (vec![0.0; size * size], Vec::from_iter((0..3 * size * size).map(entry)));
        add_outer_products(&context, &mut lower, size, &vectors)?;
        let matrix = Symmetric::from_lower(lower, size);
        let row_sum = |i| (0..size).map(|j| matrix.entry(i, j) / scale(j)).sum();
        let mut b: Vec<f64> = (0..size).map(row_sum).collect();
        matrix.factor(&context)?.solve(&mut b);
        assert!((0..size).all(|i| (b[i] * scale(i) - 1.0).abs() < 1e-9));
        Ok(())
    }
}
