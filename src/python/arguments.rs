//! The tuples and arrays that Python passes, as the core's types.

use std::time::{Duration, Instant};

use numpy::{
    Element, PyReadonlyArray, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods,
    ndarray::Dimension,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::solver::{Method, Settings};
use crate::svm::{Coefficients, Formulation, Loss};
use crate::{Kernel, Matrix};

/// The elements of a C-contiguous array. `as_slice` alone would also take Fortran order.
pub fn elements<'a, T: Element, D: Dimension>(
    array: &'a PyReadonlyArray<T, D>,
) -> PyResult<&'a [T]> {
    if !array.is_c_contiguous() {
        return Err(PyValueError::new_err("the array must be C-contiguous"));
    }
    Ok(array.as_slice()?)
}

fn unknown(what: &str, name: &str) -> PyErr {
    PyValueError::new_err(format!("unknown {what} {name:?}"))
}

/// A dense array, or CSR arrays as (indptr, indices, data, columns).
#[derive(FromPyObject)]
pub enum Rows<'py> {
    Dense(PyReadonlyArray2<'py, f64>),
    Sparse(
        PyReadonlyArray1<'py, i64>,
        PyReadonlyArray1<'py, i32>,
        PyReadonlyArray1<'py, f64>,
        usize,
    ),
}

impl Rows<'_> {
    pub fn matrix(&self) -> PyResult<Matrix<'_>> {
        Ok(match self {
            Self::Dense(array) => {
                Matrix::dense(elements(array)?, array.shape()[0], array.shape()[1])?
            }
            // A negative index becomes one that is out of range.
            Self::Sparse(starts, features, values, columns) => Matrix::sparse(
                elements(starts)?,
                bytemuck::cast_slice(elements(features)?),
                elements(values)?,
                *columns,
            )?,
        })
    }
}

/// (name, gamma, coef0, degree)
#[derive(FromPyObject)]
pub struct KernelSpec(String, f64, f64, u32);

impl KernelSpec {
    pub fn kernel(&self) -> PyResult<Kernel> {
        let Self(ref name, gamma, coef0, degree) = *self;
        let kernels = [
            Kernel::Linear,
            Kernel::Polynomial { gamma, coef0, degree },
            Kernel::Rbf { gamma },
            Kernel::Sigmoid { gamma, coef0 },
            Kernel::Precomputed,
        ];
        kernels
            .into_iter()
            .find(|kernel| kernel.name() == name)
            .ok_or_else(|| unknown("kernel", name))
    }
}

/// A dict with these keys.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct MachineSpec {
    name: String,
    #[pyo3(item("C"))]
    c: f64,
    nu: f64,
    epsilon: f64,
    squared: bool,
    capped: bool,
}

pub fn loss(squared: bool) -> Loss {
    if squared { Loss::Squared } else { Loss::Linear }
}

impl MachineSpec {
    pub fn formulation(&self) -> PyResult<Formulation> {
        let Self { ref name, c, nu, epsilon, squared, capped } = *self;
        Ok(match name.as_str() {
            "SVC" => Formulation::Classifier { c, loss: loss(squared) },
            "NuSVC" => Formulation::NuClassifier { nu, capped },
            "SVR" => Formulation::Regressor { c, epsilon, loss: loss(squared) },
            "NuSVR" => Formulation::NuRegressor { c, nu },
            "OneClassSVM" => Formulation::OneClass { nu },
            _ => return Err(unknown("machine", name)),
        })
    }
}

/// An object with these attributes.
#[derive(FromPyObject)]
pub struct SolverSpec {
    solver: String,
    tol: f64,
    max_iter: i64,
    max_time: Option<f64>,
    shrinking: bool,
    cache_size: f64,
    block_size: Option<usize>,
    lipschitz: Option<f64>,
    history: bool,
}

impl SolverSpec {
    /// The settings for a solve that starts now.
    pub fn settings(&self) -> PyResult<Settings> {
        let method = match (self.solver.as_str(), self.lipschitz) {
            ("auto", _) => Method::Auto,
            ("smo", _) => Method::Smo,
            ("projected_gradient", None) => Method::ProjectedGradient,
            ("projected_gradient", Some(lipschitz)) => Method::PlainGradient { lipschitz },
            (name, _) => return Err(unknown("solver", name)),
        };
        let allowed = self.max_time.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Ok(Settings {
            method,
            tol: self.tol,
            max_steps: self.max_iter.try_into().ok(),
            deadline: allowed.and_then(|allowed| Instant::now().checked_add(allowed)),
            block_size: self.block_size,
            shrinking: self.shrinking,
            cache_bytes: (self.cache_size * f64::from(1 << 20)) as usize,
            history: self.history,
            ..Settings::default()
        })
    }
}

/// (dual coefficients, support vectors of each class)
#[derive(FromPyObject)]
pub struct CoefficientsSpec<'py>(PyReadonlyArray2<'py, f64>, Vec<usize>);

impl CoefficientsSpec<'_> {
    pub fn coefficients(&self) -> PyResult<Coefficients> {
        let mut values = crate::memory::reserved(self.0.len())?;
        values.extend_from_slice(elements(&self.0)?);
        Ok(Coefficients::new(values, &self.1)?)
    }
}
