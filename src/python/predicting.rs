//! The native side of a fitted model, rebuilt from its arrays.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arguments::{CoefficientsSpec, KernelSpec, Rows, elements};
use super::running::run;
use crate::memory;
use crate::svm::{self, Basis, Output, Sigmoid};

#[pyclass(frozen, module = "margrave._margrave")]
pub struct Predictor(svm::Predictor);

#[pymethods]
impl Predictor {
    #[staticmethod]
    fn from_vectors(
        kernel: KernelSpec,
        vectors: Rows,
        coefficients: CoefficientsSpec,
        intercepts: PyReadonlyArray1<f64>,
    ) -> PyResult<Self> {
        Self::new(
            Basis::Vectors(kernel.kernel()?, &vectors.matrix()?, coefficients.coefficients()?),
            &intercepts,
        )
    }

    #[staticmethod]
    fn from_columns(
        columns: PyReadonlyArray1<u32>,
        width: usize,
        coefficients: CoefficientsSpec,
        intercepts: PyReadonlyArray1<f64>,
    ) -> PyResult<Self> {
        Self::new(
            Basis::Columns(elements(&columns)?.to_vec(), width, coefficients.coefficients()?),
            &intercepts,
        )
    }

    #[staticmethod]
    fn from_hyperplanes(w: Rows, intercepts: PyReadonlyArray1<f64>) -> PyResult<Self> {
        Self::new(Basis::Hyperplanes(&w.matrix()?), &intercepts)
    }

    fn classes<'py>(
        &self,
        py: Python<'py>,
        x: Rows,
        n_jobs: Option<i64>,
    ) -> PyResult<Bound<'py, PyArray1<u32>>> {
        let x = x.matrix()?;
        let mut out = memory::zeroed(x.rows())?;
        run(py, (n_jobs, self.0.work(&x)), None, |context| self.0.classes(context, &x, &mut out))?;
        Ok(out.into_pyarray(py))
    }

    fn scores<'py>(
        &self,
        py: Python<'py>,
        x: Rows,
        n_jobs: Option<i64>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        self.evaluate(py, &x, Output::Scores, n_jobs)
    }

    fn votes<'py>(
        &self,
        py: Python<'py>,
        x: Rows,
        n_jobs: Option<i64>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        self.evaluate(py, &x, Output::Votes, n_jobs)
    }

    fn probabilities<'py>(
        &self,
        py: Python<'py>,
        x: Rows,
        sigmoids: PyReadonlyArray2<f64>,
        n_jobs: Option<i64>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let sigmoids: Vec<_> =
            elements(&sigmoids)?.as_chunks().0.iter().map(|&[a, b]| Sigmoid { a, b }).collect();
        self.evaluate(py, &x, Output::Probabilities(&sigmoids), n_jobs)
    }
}

impl Predictor {
    fn new(basis: Basis, intercepts: &PyReadonlyArray1<f64>) -> PyResult<Self> {
        Ok(Self(svm::Predictor::new(basis, elements(intercepts)?.to_vec())?))
    }

    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        x: &Rows,
        output: Output,
        n_jobs: Option<i64>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (x, width) = (x.matrix()?, self.0.width(output));
        let mut out = memory::zeroed(x.rows().saturating_mul(width))?;
        run(py, (n_jobs, self.0.work(&x)), None, |context| {
            self.0.evaluate(context, &x, output, &mut out)
        })?;
        out.into_pyarray(py).reshape([x.rows(), width])
    }
}
