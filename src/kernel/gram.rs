//! The kernel matrix of a training set, computed piece by piece and never held whole.

use super::square::Square;
use super::{Estimate, Evaluator, Features, Kernel, Precision, Precomputed, Strided};
use crate::runtime::Context;
use crate::simd::Real;
use crate::{Result, memory};

/// The matrix K of a kernel over chosen rows of the data. An *index* counts those chosen rows.
pub struct Gram<'a> {
    source: Source<'a>,
    /// See [`Self::share_squares`].
    pub(super) shared: Vec<Square>,
}

enum Source<'a> {
    Function(Box<Evaluator<'a>>),
    Precomputed(Precomputed<'a>),
}

impl<'a> From<Evaluator<'a>> for Gram<'a> {
    fn from(evaluator: Evaluator<'a>) -> Self {
        Self { source: Source::Function(Box::new(evaluator)), shared: Vec::new() }
    }
}

impl<'a> From<Precomputed<'a>> for Gram<'a> {
    fn from(matrix: Precomputed<'a>) -> Self {
        Self { source: Source::Precomputed(matrix), shared: Vec::new() }
    }
}

impl<'a> Gram<'a> {
    pub fn kernel(&self) -> Kernel {
        self.evaluator().map_or(Kernel::Precomputed, Evaluator::kernel)
    }

    /// The row of the data that each index stands for.
    pub fn rows(&self) -> &[u32] {
        match &self.source {
            Source::Function(evaluator) => &evaluator.prepared.rows,
            Source::Precomputed(matrix) => &matrix.rows,
        }
    }

    /// What computes the values, unless the caller did.
    pub fn evaluator(&self) -> Option<&Evaluator<'a>> {
        match &self.source {
            Source::Function(evaluator) => Some(evaluator),
            Source::Precomputed(_) => None,
        }
    }

    /// The rows themselves, if the kernel is linear.
    pub fn features(&self) -> Option<Features<'_>> {
        let linear = self.evaluator().filter(|evaluator| evaluator.kernel() == Kernel::Linear);
        linear.map(|evaluator| Features::new(&evaluator.prepared))
    }

    /// The coarsest precision whose range holds the values.
    pub fn least_precision(&self) -> Precision {
        match &self.source {
            Source::Function(evaluator) => evaluator.least_precision,
            Source::Precomputed(matrix) => matrix.least_precision,
        }
    }

    /// Puts indices in the order in which products over them are fastest.
    pub fn arrange(&self, indices: &mut [u32]) {
        match &self.source {
            Source::Function(evaluator) => evaluator.arrange(indices),
            Source::Precomputed(matrix) => indices.sort_by_key(|&i| matrix.rows[i as usize]),
        }
    }

    /// K(index, index)
    pub fn diagonal(&self, index: u32) -> f64 {
        match &self.source {
            Source::Function(evaluator) => evaluator.diagonal(index),
            Source::Precomputed(matrix) => matrix.entry(index, index),
        }
    }

    /// out(i, j) = K(rowsᵢ, columnsⱼ). `T` is `f32` only at [`Precision::Single`].
    pub fn block<T: Real>(
        &self,
        context: &Context,
        precision: Precision,
        rows: &[u32],
        columns: &[u32],
        out: Strided<T>,
    ) -> Result<()> {
        match &self.source {
            _ if rows.is_empty() || columns.is_empty() => Ok(()),
            Source::Function(evaluator) => evaluator.block(context, precision, rows, columns, out),
            Source::Precomputed(matrix) => matrix.block(context, rows, columns, out),
        }
    }

    /// Whether a product whose rows are its columns, so many, takes only half their entries.
    pub fn halves_square(&self, precision: Precision, count: usize) -> bool {
        self.evaluator().is_some_and(|evaluator| evaluator.halves_square(precision, count))
    }

    /// Σⱼ weightsⱼ K(rowᵢ, columnsⱼ) for each of `rows`.
    pub fn product(
        &self,
        context: &Context,
        precision: Precision,
        rows: &[u32],
        columns: &[u32],
        weights: &[f64],
    ) -> Result<Vec<Estimate>> {
        let mut out = memory::filled(rows.len(), Estimate::default())?;
        let product = Product { precision, rows, columns, weights };
        match (self.features(), &self.source) {
            _ if columns.is_empty() || rows.is_empty() => {}
            (Some(features), _) => features.product(context, product, &mut out)?,
            (_, Source::Function(evaluator)) => {
                evaluator.add_product(context, product, &mut out)?
            }
            (_, Source::Precomputed(matrix)) => matrix.product(context, product, &mut out)?,
        }
        Ok(out)
    }
}

/// The arguments of [`Gram::product`].
#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub precision: Precision,
    pub rows: &'a [u32],
    pub columns: &'a [u32],
    pub weights: &'a [f64],
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::data::{Layout, Matrix, PreparedRows, Storage, indices};
    use crate::simd::slices::dot;
    use crate::testing::{by_definition, kernels, noise, seeded, table};

    fn gram<'a>(kernel: Kernel, x: &'a Matrix, storage: Storage) -> Result<Gram<'a>> {
        let (context, rows) = (Context::default(), indices(x.rows()));
        let layout = Layout::choose(&context, x, &rows, kernel.is_rbf())?;
        let prepared = PreparedRows::new(&context, x, rows, layout, kernel.scale(), storage)?;
        Ok(Evaluator::new(kernel, prepared)?.into())
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_products_error_lies_within_its_bound(
            (mut values, width) in table(),
            kernel in kernels(),
            outlier in prop::sample::select(&[0.0, 1e3, 1e9]),
        ) {
            values[width] += outlier;
            let (context, rows) = (Context::default(), values.chunks(width).collect::<Vec<_>>());
            let (x, all) = (Matrix::dense(&values, rows.len(), width)?, indices(rows.len()));
            let gram = gram(kernel, &x, Storage::Double)?;
            let weights: Vec<f64> = all.iter().map(|&i| 1e3 * f64::from(i).sin()).collect();
            let product = |precision| gram.product(&context, precision, &all, &all, &weights);
            let exact = product(Precision::Exact)?;
            for precision in [gram.least_precision(), Precision::Double] {
                for (found, exact) in product(precision)?.iter().zip(&exact) {
                    prop_assert!((found.value - exact.value).abs() <= found.error + exact.error);
                }
            }
            let term = |(z, weight): (&&[f64], &f64)| weight * by_definition(kernel, rows[0], z);
            let plain: f64 = rows.iter().zip(&weights).map(term).sum();
            prop_assert!((plain - exact[0].value).abs() <= 1e3 * exact[0].error);
        }
    }

    #[test]
    fn a_square_by_halves_and_a_deep_sum_keep_their_bounds() -> Result<()> {
        let (context, all, values) = (Context::default(), indices(601), noise(601 * 150, 1));
        let (x, weights) = (Matrix::dense(&values, 601, 150)?, noise(601, 2));
        let cubic = Kernel::Polynomial { gamma: 0.02, coef0: 1.0, degree: 3 };
        for kernel in [Kernel::Rbf { gamma: 0.02 }, cubic] {
            let gram = gram(kernel, &x, Storage::Single)?;
            assert!(gram.halves_square(Precision::Double, all.len()));
            let product = |precision| gram.product(&context, precision, &all, &all, &weights);
            let (exact, mut square) = (product(Precision::Exact)?, vec![0.0f64; 601 * 601]);
            for precision in [Precision::Single, Precision::Double] {
                for (found, exact) in product(precision)?.iter().zip(&exact) {
                    assert!((found.value - exact.value).abs() <= found.error + exact.error);
                    assert!(precision == Precision::Single || found.error < 1e-9);
                }
            }
            gram.square(&context, Precision::Double, &all, Strided::new(&mut square, 601))?;
            for (line, exact) in square.chunks(601).zip(&exact) {
                assert!((dot(line, &weights) - exact.value).abs() < 1e-10);
            }
        }
        Ok(())
    }

    #[test]
    fn a_huge_cell_spoils_no_value_and_no_other_rows_bound() -> Result<()> {
        let (context, kernel, all) = (Context::default(), Kernel::Rbf { gamma: 0.1 }, indices(40));
        let mut values: Vec<f64> = (0..120).map(|i| f64::from(i).sin()).collect();
        (values[3], values[6], values[9]) = (1e9, 1e9, 1e4);
        let x = Matrix::dense(&values, 40, 3)?;
        let (gram, mut block) = (gram(kernel, &x, Storage::Single)?, vec![0.0f32; 1600]);
        gram.block(&context, Precision::Single, &all, &all, Strided::new(&mut block, 40))?;
        for (found, at) in block.into_iter().zip(0..) {
            let [x, z] = [at / 40, at % 40].map(|row| &values[3 * row..][..3]);
            assert!((f64::from(found) - by_definition(kernel, x, z)).abs() < 1e-5);
        }
        let sums = gram.product(&context, Precision::Single, &all, &all, &[1.0; 40])?;
        assert!(sums.iter().all(|sum| sum.error < 1e-3));
        Ok(())
    }
}
