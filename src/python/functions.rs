//! The calls that need no model.

use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1};
use pyo3::prelude::*;

use super::arguments::{KernelSpec, Rows, elements};
use super::running::{Load, run};
use crate::projections::{Slice, Values};
use crate::{data, kernel, projections, svm};

/// The cost of projecting one entry, in multiply-adds.
const ENTRY_WORK: usize = 64;

/// A flat array to fill, in either precision.
#[derive(FromPyObject)]
pub enum Reals<'py> {
    Double(PyReadwriteArray1<'py, f64>),
    Single(PyReadwriteArray1<'py, f32>),
}

#[pyfunction]
pub fn kernel_matrix(
    py: Python,
    kernel: KernelSpec,
    x: Rows,
    z: Option<Rows>,
    out: Reals,
    n_jobs: Option<i64>,
) -> PyResult<()> {
    fn fill<T: crate::Real>(
        context: &crate::Context,
        kernel: crate::Kernel,
        x: data::Matrix,
        z: Option<data::Matrix>,
        out: &mut [T],
    ) -> crate::Result<()> {
        let (x, z) = (x.validated(context)?, z.map(|z| z.validated(context)).transpose()?);
        kernel::kernel_matrix(context, kernel, &x, z.as_ref().unwrap_or(&x), out)
    }
    let (kernel, x, z) =
        (kernel.kernel()?, x.unchecked()?, z.as_ref().map(Rows::unchecked).transpose()?);
    let entries = x.rows().saturating_mul(z.as_ref().unwrap_or(&x).rows());
    let load = Load { n_jobs, work: entries.saturating_mul(x.row_cost() + 16) };
    match out {
        Reals::Double(mut out) => {
            let out = out.as_slice_mut()?;
            run(py, load, None, |context| fill(context, kernel, x, z, out))
        }
        Reals::Single(mut out) => {
            let out = out.as_slice_mut()?;
            run(py, load, None, |context| fill(context, kernel, x, z, out))
        }
    }
}

#[pyfunction]
pub fn scale_gamma(
    py: Python,
    x: Rows,
    weights: PyReadonlyArray1<f64>,
    n_jobs: Option<i64>,
) -> PyResult<f64> {
    let (x, weights) = (x.unchecked()?, elements(&weights)?);
    run(py, Load { n_jobs, work: 16 * x.rows() * x.row_cost() }, None, |context| {
        data::scale_gamma(context, &x.validated(context)?, weights)
    })
}

#[pyfunction]
pub fn enclosing_radius_squared(
    py: Python,
    kernel: KernelSpec,
    x: Rows,
    rows: PyReadonlyArray1<u32>,
    n_jobs: Option<i64>,
) -> PyResult<f64> {
    let (kernel, x, rows) = (kernel.kernel()?, x.unchecked()?, elements(&rows)?.to_vec());
    run(py, Load { n_jobs, work: svm::fit_work(&x) }, None, |context| {
        svm::enclosing_radius_squared(context, kernel, &x.validated(context)?, rows)
    })
}

#[pyfunction]
pub fn simplex(
    py: Python,
    point: PyReadonlyArray1<f64>,
    total: f64,
    mut out: PyReadwriteArray1<f64>,
) -> PyResult<()> {
    let (point, out) = (elements(&point)?, out.as_slice_mut()?);
    run(py, Load { n_jobs: None, work: ENTRY_WORK * point.len() }, None, |context| {
        projections::simplex(context, point, total, out)
    })
}

/// An array of one value stands for that value everywhere.
fn values<'a>(array: &'a PyReadonlyArray1<f64>) -> PyResult<Values<'a>> {
    let values = elements(array)?;
    Ok(if let [value] = *values { Values::Constant(value) } else { Values::Each(values) })
}

#[pyfunction]
pub fn box_hyperplane(
    py: Python,
    mut point: PyReadwriteArray1<f64>,
    weights: PyReadonlyArray1<f64>,
    lower: PyReadonlyArray1<f64>,
    upper: PyReadonlyArray1<f64>,
    total: f64,
) -> PyResult<()> {
    let set =
        Slice { weights: values(&weights)?, lower: values(&lower)?, upper: values(&upper)?, total };
    let point = point.as_slice_mut()?;
    run(py, Load { n_jobs: None, work: ENTRY_WORK * point.len() }, None, |context| {
        projections::box_hyperplane(context, point, set)
    })
}

#[pyfunction]
pub fn polyhedron(
    py: Python,
    mut point: PyReadwriteArray1<f64>,
    a: PyReadonlyArray2<f64>,
    b: PyReadonlyArray1<f64>,
) -> PyResult<()> {
    let (point, a, b) = (point.as_slice_mut()?, elements(&a)?, elements(&b)?);
    run(py, Load { n_jobs: None, work: a.len().saturating_mul(b.len()) }, None, |context| {
        projections::polyhedron(context, point, a, b)
    })
}
