//! The tuples and arrays that Python passes, as the core's types.

use std::time::Duration;

use numpy::ndarray::Dimension;
use numpy::{Element, PyReadonlyArray, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::model::{Coefficients, Sigmoid};
use crate::plan::{Method, Settings};
use crate::svm::{Formulation, Loss, Run, Targets};
use crate::{Kernel, Matrix, Real};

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

/// CSR arrays as (indptr, indices, data, columns).
type Csr<'py, T> =
    (PyReadonlyArray1<'py, i64>, PyReadonlyArray1<'py, i32>, PyReadonlyArray1<'py, T>, usize);

/// A dense array or CSR arrays, in either precision.
pub enum Rows<'py> {
    Dense(PyReadonlyArray2<'py, f64>),
    DenseSingle(PyReadonlyArray2<'py, f32>),
    Sparse(Csr<'py, f64>),
    SparseSingle(Csr<'py, f32>),
}

impl<'a, 'py> FromPyObject<'a, 'py> for Rows<'py> {
    type Error = PyErr;

    // A derived conversion would format an error for each variant that it passes over.
    fn extract(object: Borrowed<'a, 'py, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<pyo3::types::PyTuple>() {
            return object
                .extract()
                .map(Self::Sparse)
                .or_else(|_: PyErr| object.extract().map(Self::SparseSingle));
        }
        object.extract().map(Self::Dense).or_else(|_| object.extract().map(Self::DenseSingle))
    }
}

impl Rows<'_> {
    /// The matrix, of which only the sizes may be read until it is [`Matrix::validated`]. That can
    /// take long, and so happens where it can be interrupted.
    pub fn unchecked(&self) -> PyResult<Matrix<'_>> {
        fn dense<'a, T: Real + Element>(array: &'a PyReadonlyArray2<T>) -> PyResult<Matrix<'a>> {
            Ok(Matrix::dense(elements(array)?, array.shape()[0], array.shape()[1])?)
        }
        fn sparse<'a, T: Real + Element>(
            (starts, features, values, columns): &'a Csr<T>,
        ) -> PyResult<Matrix<'a>> {
            // A negative index becomes one that is out of range.
            let features = bytemuck::cast_slice(elements(features)?);
            Ok(Matrix::unchecked_sparse(elements(starts)?, features, elements(values)?, *columns))
        }
        match self {
            Self::Dense(array) => dense(array),
            Self::DenseSingle(array) => dense(array),
            Self::Sparse(arrays) => sparse(arrays),
            Self::SparseSingle(arrays) => sparse(arrays),
        }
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

/// (labels, number of classes), or regression targets.
#[derive(FromPyObject)]
pub enum TargetsSpec<'py> {
    Classes(PyReadonlyArray1<'py, u32>, usize),
    Values(PyReadonlyArray1<'py, f64>),
}

pub fn targets<'a>(spec: Option<&'a TargetsSpec>) -> PyResult<Targets<'a>> {
    Ok(match spec {
        Some(TargetsSpec::Classes(labels, count)) => {
            Targets::Classes { labels: elements(labels)?, count: *count }
        }
        Some(TargetsSpec::Values(values)) => Targets::Values(elements(values)?),
        None => Targets::Absent,
    })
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
    class_weights: Vec<f64>,
}

pub fn loss(squared: bool) -> Loss {
    if squared { Loss::Squared } else { Loss::Linear }
}

/// (machine, each row's weight)
#[derive(FromPyObject)]
pub struct RunSpec<'py>(MachineSpec, PyReadonlyArray1<'py, f64>);

impl RunSpec<'_> {
    pub fn run(&self) -> PyResult<Run<'_>> {
        let MachineSpec { ref name, c, nu, epsilon, squared, ref class_weights } = self.0;
        let formulation = match name.as_str() {
            "SVC" | "LinearSVC" => Formulation::Classifier { c, loss: loss(squared) },
            "NuSVC" => Formulation::NuClassifier { nu },
            "SVR" | "LinearSVR" => Formulation::Regressor { c, epsilon, loss: loss(squared) },
            "NuSVR" => Formulation::NuRegressor { c, nu },
            "OneClassSVM" => Formulation::OneClass { nu },
            _ => return Err(unknown("machine", name)),
        };
        Ok(Run { formulation, weights: elements(&self.1)?, class_weights })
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
    pub fn settings(&self) -> PyResult<Settings> {
        let method = match (self.solver.as_str(), self.lipschitz) {
            ("auto", _) => Method::Auto,
            ("smo", _) => Method::Smo,
            ("projected_gradient", None) => Method::ProjectedGradient,
            ("projected_gradient", Some(lipschitz)) => Method::PlainGradient { lipschitz },
            (name, _) => return Err(unknown("solver", name)),
        };
        Ok(Settings {
            method,
            tol: self.tol,
            max_steps: self.max_iter.try_into().ok(),
            max_time: self.max_time.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            block_size: self.block_size,
            shrinking: self.shrinking,
            cache_bytes: (self.cache_size * f64::from(1 << 20)) as usize,
            history: self.history,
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
        Ok(Coefficients::new(values, &self.1))
    }
}

/// The sigmoids in an array with a row (a, b) for each.
pub fn sigmoids(array: &PyReadonlyArray2<f64>) -> PyResult<Vec<Sigmoid>> {
    Ok(elements(array)?.as_chunks().0.iter().map(|&[a, b]| Sigmoid { a, b }).collect())
}
