//! What the calls that solve return, as dicts of arrays.

use numpy::{Element, IntoPyArray, PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;

use crate::data::{Matrix, SparseRows};
use crate::model::Sigmoid;
use crate::plan::Work;
use crate::svm::{Fit, Outcome};

pub type Array1<'py, T> = Bound<'py, PyArray1<T>>;
pub type Array2<'py> = Bound<'py, PyArray2<f64>>;

pub fn array<T: Element>(py: Python<'_>, values: impl IntoIterator<Item = T>) -> Array1<'_, T> {
    Vec::from_iter(values).into_pyarray(py)
}

pub fn sigmoid_array<'py>(py: Python<'py>, sigmoids: &[Sigmoid]) -> PyResult<Array2<'py>> {
    array(py, sigmoids.iter().flat_map(|sigmoid| [sigmoid.a, sigmoid.b]))
        .reshape([sigmoids.len(), 2])
}

/// An array, or CSR arrays as (data, indices, indptr).
#[derive(IntoPyObject)]
pub enum MatrixArrays<'py> {
    Dense(Array2<'py>),
    Sparse(Array1<'py, f64>, Array1<'py, u32>, Array1<'py, i64>),
}

impl<'py> MatrixArrays<'py> {
    pub fn new(py: Python<'py>, matrix: Matrix) -> PyResult<Self> {
        let (shape, is_sparse) = ([matrix.rows(), matrix.columns()], matrix.is_sparse());
        let SparseRows { starts, features, values } = matrix.into_arrays();
        Ok(match is_sparse {
            true => Self::Sparse(
                values.into_pyarray(py),
                features.into_pyarray(py),
                starts.into_pyarray(py),
            ),
            false => Self::Dense(values.into_pyarray(py).reshape(shape)?),
        })
    }
}

/// How the binary problems ended.
#[derive(IntoPyObject)]
pub struct Endings<'py> {
    /// The worst status.
    status: u8,
    n_iter: Array1<'py, i32>,
    violation: Array1<'py, f64>,
    objective: Array1<'py, f64>,
    /// The largest violation with all that rounding may hide; infinite if one is an estimate.
    bound: f64,
    /// The number of ν-classifiers without a margin.
    no_margin: usize,
    /// The plan and the work, in words, if they were asked for.
    report: Option<String>,
}

impl<'py> Endings<'py> {
    pub fn new(py: Python<'py>, outcomes: &[Outcome], plan: Option<&str>, work: Work) -> Self {
        Self {
            status: outcomes.iter().map(|outcome| outcome.status).max().unwrap_or_default() as u8,
            n_iter: array(
                py,
                outcomes.iter().map(|outcome| outcome.steps.try_into().unwrap_or(i32::MAX)),
            ),
            violation: array(py, outcomes.iter().map(|outcome| outcome.violation)),
            objective: array(py, outcomes.iter().map(|outcome| outcome.objective)),
            bound: outcomes.iter().map(|outcome| outcome.bound).fold(0.0, f64::max),
            no_margin: outcomes.iter().filter(|outcome| outcome.no_margin).count(),
            report: plan.map(|plan| format!("{plan}\n{work}")),
        }
    }
}

#[derive(IntoPyObject)]
pub struct FitArrays<'py> {
    support: Array1<'py, i32>,
    class_sizes: Vec<usize>,
    dual_coef: Array2<'py>,
    intercept: Array1<'py, f64>,
    coef: Option<MatrixArrays<'py>>,
    sigmoids: Array2<'py>,
    endings: Endings<'py>,
    checkpoint: Option<Bound<'py, PyAny>>,
}

impl<'py> FitArrays<'py> {
    pub fn new(
        py: Python<'py>,
        fit: Fit,
        plan: Option<&str>,
        checkpoint: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Self> {
        let Fit { support, coefficients, intercepts, hyperplanes, sigmoids, outcomes, work } = fit;
        let shape = [coefficients.lines(), coefficients.count()];
        Ok(Self {
            support: array(py, support.iter().map(|&row| row as i32)),
            class_sizes: coefficients.class_sizes(),
            dual_coef: coefficients.into_values().into_pyarray(py).reshape(shape)?,
            intercept: intercepts.into_pyarray(py),
            coef: hyperplanes.map(|weights| MatrixArrays::new(py, weights)).transpose()?,
            sigmoids: sigmoid_array(py, &sigmoids)?,
            endings: Endings::new(py, &outcomes, plan, work),
            checkpoint,
        })
    }
}
