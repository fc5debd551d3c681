//! Prediction from a fitted model's arrays.

use numpy::{IntoPyArray, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arguments::{CoefficientsSpec, KernelSpec, Rows, elements, sigmoids};
use super::results::{Array1, Array2};
use super::running::{Load, guarded, run};
use crate::data::{Matrix, indices};
use crate::model::{self, Basis, Hyperplanes, Output, Parts, Scheme};
use crate::runtime::Context;

/// The native side of a kernel machine, with copies of its arrays.
#[pyclass(frozen, module = "margrave._margrave")]
pub struct Predictor(model::Predictor<'static>);

#[pymethods]
impl Predictor {
    /// `support` are the support vectors' columns in a precomputed kernel of this `width`.
    #[new]
    fn new(
        kernel: KernelSpec,
        coef: Option<Rows>,
        coefficients: CoefficientsSpec,
        support: PyReadonlyArray1<u32>,
        width: usize,
        vectors: Rows,
        intercepts: PyReadonlyArray1<f64>,
    ) -> PyResult<Self> {
        let copy = |matrix: Matrix| {
            let matrix = matrix.validated(&Context::default())?;
            matrix.take(&indices(matrix.rows()))
        };
        let (kernel, coefficients, vectors) =
            (kernel.kernel()?, coefficients.coefficients()?, vectors.unchecked()?);
        let coef = coef.as_ref().map(Rows::unchecked).transpose()?;
        let (columns, intercepts) = ((elements(&support)?, width), elements(&intercepts)?.to_vec());
        guarded(|| {
            let basis = Basis::of_kernel_machine(
                kernel,
                coef.map(copy).transpose()?,
                coefficients,
                columns,
                || copy(vectors),
            )?;
            model::Predictor::new(Parts { basis, intercepts, scheme: Scheme::OneAgainstOne })
                .map(Self)
        })
    }

    fn classes<'py>(
        &self,
        py: Python<'py>,
        x: Rows,
        n_jobs: Option<i64>,
    ) -> PyResult<Array1<'py, u32>> {
        classes(py, &self.0, &x, n_jobs)
    }

    fn scores<'py>(&self, py: Python<'py>, x: Rows, n_jobs: Option<i64>) -> PyResult<Array2<'py>> {
        evaluate(py, &self.0, &x, Output::Scores, n_jobs)
    }

    fn votes<'py>(&self, py: Python<'py>, x: Rows, n_jobs: Option<i64>) -> PyResult<Array2<'py>> {
        evaluate(py, &self.0, &x, Output::Votes, n_jobs)
    }

    fn probabilities<'py>(
        &self,
        py: Python<'py>,
        x: Rows,
        slopes_and_offsets: PyReadonlyArray2<f64>,
        n_jobs: Option<i64>,
    ) -> PyResult<Array2<'py>> {
        evaluate(py, &self.0, &x, Output::Probabilities(&sigmoids(&slopes_and_offsets)?), n_jobs)
    }
}

/// A linear model as (weights, whether they have a row for each feature, intercepts). Its arrays
/// are read where they are, so an edit to them always takes effect.
#[derive(FromPyObject)]
pub struct LinearModel<'py>(Rows<'py>, bool, PyReadonlyArray1<'py, f64>);

impl LinearModel<'_> {
    fn predictor(&self) -> PyResult<model::Predictor<'_>> {
        let (weights, by_feature, intercepts) =
            (self.0.unchecked()?, self.1, elements(&self.2)?.to_vec());
        guarded(|| {
            let weights = weights.validated(&Context::default())?;
            let hyperplanes = if by_feature {
                Hyperplanes::by_feature(weights)
            } else {
                Hyperplanes::by_output(weights)?
            };
            model::Predictor::new(Parts {
                basis: Basis::Hyperplanes(hyperplanes),
                intercepts,
                scheme: Scheme::OneAgainstRest,
            })
        })
    }
}

#[pyfunction]
pub fn linear_classes<'py>(
    py: Python<'py>,
    model: LinearModel,
    x: Rows,
    n_jobs: Option<i64>,
) -> PyResult<Array1<'py, u32>> {
    classes(py, &model.predictor()?, &x, n_jobs)
}

/// The scores, or with sigmoids the probabilities.
#[pyfunction]
#[pyo3(signature = (model, x, n_jobs, slopes_and_offsets = None))]
pub fn linear_scores<'py>(
    py: Python<'py>,
    model: LinearModel,
    x: Rows,
    n_jobs: Option<i64>,
    slopes_and_offsets: Option<PyReadonlyArray2<f64>>,
) -> PyResult<Array2<'py>> {
    let sigmoids = slopes_and_offsets.as_ref().map(sigmoids).transpose()?;
    evaluate(
        py,
        &model.predictor()?,
        &x,
        sigmoids.as_deref().map_or(Output::Scores, Output::Probabilities),
        n_jobs,
    )
}

fn classes<'py>(
    py: Python<'py>,
    predictor: &model::Predictor,
    x: &Rows,
    n_jobs: Option<i64>,
) -> PyResult<Array1<'py, u32>> {
    let x = x.unchecked()?;
    let load = Load { n_jobs, work: predictor.work(&x) };
    Ok(run(py, load, None, |context| predictor.classes(context, &x.validated(context)?))?
        .into_pyarray(py))
}

fn evaluate<'py>(
    py: Python<'py>,
    predictor: &model::Predictor,
    x: &Rows,
    output: Output,
    n_jobs: Option<i64>,
) -> PyResult<Array2<'py>> {
    let x = x.unchecked()?;
    let (load, shape) =
        (Load { n_jobs, work: predictor.work(&x) }, [x.rows(), predictor.width(output)]);
    let values =
        run(py, load, None, |context| predictor.evaluate(context, &x.validated(context)?, output))?;
    values.into_pyarray(py).reshape(shape)
}
