//! The calls that solve.

use numpy::{IntoPyArray, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arguments::{
    CoefficientsSpec, KernelSpec, MachineSpec, Rows, SolverSpec, elements, loss,
};
use super::running::run;
use crate::Kernel;
use crate::svm::{self, Model, Options, Run, Start, Targets, TrainingSet};

/// (labels, number of classes), or regression targets.
#[derive(FromPyObject)]
pub enum TargetsSpec<'py> {
    Classes(PyReadonlyArray1<'py, u32>, usize),
    Values(PyReadonlyArray1<'py, f64>),
}

#[pyfunction]
#[pyo3(signature = (
    x, kernel, targets, runs, solver, *, n_jobs, start = None, folds = None, watch = None
))]
#[allow(clippy::too_many_arguments, reason = "they are a Python signature")]
pub fn fit<'py>(
    py: Python<'py>,
    x: Rows<'py>,
    kernel: KernelSpec,
    targets: Option<TargetsSpec<'py>>,
    runs: Vec<(MachineSpec, PyReadonlyArray1<'py, f64>)>,
    solver: SolverSpec,
    n_jobs: Option<i64>,
    start: Option<(PyReadonlyArray1<'py, u32>, CoefficientsSpec<'py>, f64)>,
    folds: Option<PyReadonlyArray1<'py, u8>>,
    watch: Option<Py<PyAny>>,
) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let targets = match &targets {
        Some(TargetsSpec::Classes(labels, count)) => {
            Targets::Classes { labels: elements(labels)?, count: *count }
        }
        Some(TargetsSpec::Values(values)) => Targets::Values(elements(values)?),
        None => Targets::Absent,
    };
    let data = TrainingSet { x: &x.matrix()?, kernel: kernel.kernel()?, targets };
    let runs = runs.iter().map(|(machine, weights)| {
        Ok(Run { formulation: machine.formulation()?, weights: elements(weights)? })
    });
    let runs = runs.collect::<PyResult<Vec<_>>>()?;
    let coefficients = start.as_ref().map(|start| start.1.coefficients()).transpose()?;
    let start = match start.as_ref().zip(coefficients.as_ref()) {
        Some(((support, _, c), coefficients)) => {
            Some(Start { support: elements(support)?, coefficients, c: *c })
        }
        None => None,
    };
    let options = Options {
        settings: solver.settings()?,
        start,
        folds: folds.as_ref().map(elements).transpose()?,
    };
    let work = data.work().saturating_mul(runs.len());
    let models = run(py, (n_jobs, work), watch.as_ref(), |context| {
        svm::fit(context, &data, &runs, &options)
    })?;
    models.into_iter().map(|model| arrays(py, model)).collect()
}

fn arrays(py: Python, model: Model) -> PyResult<Bound<PyDict>> {
    let Model { support, coefficients, intercepts, hyperplanes, sigmoids, outcomes } = model;
    let arrays = PyDict::new(py);
    let shape = [coefficients.lines(), coefficients.count()];
    arrays.set_item(
        "support",
        Vec::from_iter(support.iter().map(|&row| row as i32)).into_pyarray(py),
    )?;
    arrays.set_item("class_sizes", coefficients.class_sizes())?;
    arrays.set_item("dual_coef", coefficients.into_values().into_pyarray(py).reshape(shape)?)?;
    arrays.set_item("intercept", intercepts.into_pyarray(py))?;
    let csr = hyperplanes.map(|w| {
        (w.values.into_pyarray(py), w.features.into_pyarray(py), w.starts.into_pyarray(py))
    });
    arrays.set_item("coef", csr)?;
    let slopes_and_offsets =
        Vec::from_iter(sigmoids.iter().flat_map(|sigmoid| [sigmoid.a, sigmoid.b]));
    arrays
        .set_item("sigmoids", slopes_and_offsets.into_pyarray(py).reshape([sigmoids.len(), 2])?)?;
    arrays.set_item(
        "status",
        Vec::from_iter(outcomes.iter().map(|o| o.status as i32)).into_pyarray(py),
    )?;
    arrays.set_item(
        "n_iter",
        Vec::from_iter(outcomes.iter().map(|o| o.steps as i64)).into_pyarray(py),
    )?;
    arrays.set_item(
        "violation",
        Vec::from_iter(outcomes.iter().map(|o| o.violation)).into_pyarray(py),
    )?;
    arrays.set_item(
        "objective",
        Vec::from_iter(outcomes.iter().map(|o| o.objective)).into_pyarray(py),
    )?;
    arrays.set_item("degenerate", outcomes.iter().filter(|o| o.degenerate).count())?;
    Ok(arrays)
}

#[pyfunction]
pub fn solve_dual<'py>(
    py: Python<'py>,
    kernel: Rows<'py>,
    signs: PyReadonlyArray1<'py, f64>,
    c: f64,
    squared: bool,
    solver: SolverSpec,
    n_jobs: Option<i64>,
) -> PyResult<Bound<'py, PyDict>> {
    let (x, signs, settings) = (&kernel.matrix()?, elements(&signs)?, solver.settings()?);
    let work = TrainingSet { x, kernel: Kernel::Precomputed, targets: Targets::Absent }.work();
    let solution = run(py, (n_jobs, work), None, |context| {
        svm::solve_dual(context, x, signs, (c, loss(squared)), &settings)
    })?;
    let records = &solution.history;
    let history = (
        Vec::from_iter(records.iter().map(|record| record.step as i64)).into_pyarray(py),
        Vec::from_iter(records.iter().map(|record| record.objective)).into_pyarray(py),
        Vec::from_iter(records.iter().map(|record| record.violation)).into_pyarray(py),
    );
    let result = PyDict::new(py);
    result.set_item("history", history)?;
    result.set_item("intercept", solution.levels[0].value)?;
    result.set_item("objective", solution.objective)?;
    result.set_item("violation", solution.violation)?;
    result.set_item("n_iter", solution.steps)?;
    result.set_item("status", solution.status as i32)?;
    result.set_item("beta", solution.beta.into_pyarray(py))?;
    Ok(result)
}
