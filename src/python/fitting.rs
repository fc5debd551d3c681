//! The calls that solve.

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arguments::{
    CoefficientsSpec, KernelSpec, Rows, RunSpec, SolverSpec, TargetsSpec, elements, loss, targets,
};
use super::results::{Array1, Array2, Endings, FitArrays, MatrixArrays, array, sigmoid_array};
use super::running::{Load, run};
use crate::linear::{Intercept, Penalty};
use crate::svm::{self, EarlierModel, LinearOptions, LinearSpec, Options};

/// Where a limit stopped a kernel machine's fit.
#[pyclass(frozen, module = "margrave._margrave")]
pub struct Checkpoint(svm::Checkpoint);

/// Where a linear model's fit ended.
#[pyclass(frozen, module = "margrave._margrave")]
pub struct LinearCheckpoint(svm::LinearCheckpoint);

/// Raises what `fit` would about the targets and the weights, before there is a kernel matrix.
#[pyfunction]
pub fn check_run(targets_spec: Option<TargetsSpec>, run: RunSpec, rows: usize) -> PyResult<()> {
    Ok(run.run()?.check(&targets(targets_spec.as_ref())?, rows)?)
}

#[pyfunction]
#[pyo3(signature = (
    x, kernel, y, runs, solver, *, n_jobs, start = None, checkpoint = None,
    keep_checkpoint = false, folds = None, watch = None, report = false
))]
#[allow(clippy::too_many_arguments, reason = "they are a Python signature")]
pub fn fit<'py>(
    py: Python<'py>,
    x: Rows<'py>,
    kernel: KernelSpec,
    y: Option<TargetsSpec<'py>>,
    runs: Vec<RunSpec<'py>>,
    solver: SolverSpec,
    n_jobs: Option<i64>,
    start: Option<(PyReadonlyArray1<'py, u32>, CoefficientsSpec<'py>, f64)>,
    checkpoint: Option<Bound<'py, Checkpoint>>,
    keep_checkpoint: bool,
    folds: Option<PyReadonlyArray1<'py, u8>>,
    watch: Option<Py<PyAny>>,
    report: bool,
) -> PyResult<Vec<FitArrays<'py>>> {
    let (x, kernel, targets) = (x.unchecked()?, kernel.kernel()?, targets(y.as_ref())?);
    let runs = runs.iter().map(RunSpec::run).collect::<PyResult<Vec<_>>>()?;
    let coefficients = start.as_ref().map(|start| start.1.coefficients()).transpose()?;
    let earlier = match start.as_ref().zip(coefficients.as_ref()) {
        Some(((support, _, c), coefficients)) => {
            Some(EarlierModel { support: elements(support)?, coefficients, c: *c })
        }
        None => None,
    };
    let options = Options {
        settings: solver.settings()?,
        earlier,
        keeps_checkpoint: keep_checkpoint,
        checkpoint: checkpoint.as_ref().map(|checkpoint| &checkpoint.get().0),
        folds: folds.as_ref().map(elements).transpose()?,
    };
    let load = Load { n_jobs, work: svm::fit_work(&x).saturating_mul(runs.len()) };
    let found = run(py, load, watch.as_ref(), |context| {
        svm::fit(context, &x.validated(context)?, kernel, targets, &runs, &options)
    })?;
    let plan = report.then(|| found.plan.to_string());
    let mut checkpoint =
        found.checkpoint.map(|state| Bound::new(py, Checkpoint(state))).transpose()?;
    let arrays =
        |fit| FitArrays::new(py, fit, plan.as_deref(), checkpoint.take().map(Bound::into_any));
    found.fits.into_iter().map(arrays).collect()
}

/// (whether the penalty is L1, the intercept's scaling or None, whether it is Crammer and Singer's)
#[derive(FromPyObject)]
pub struct LinearChoices(bool, Option<f64>, bool);

#[derive(IntoPyObject)]
pub struct LinearArrays<'py> {
    /// With a row for each feature.
    coef: MatrixArrays<'py>,
    intercept: Array1<'py, f64>,
    sigmoids: Array2<'py>,
    endings: Endings<'py>,
    checkpoint: Option<LinearCheckpoint>,
}

#[pyfunction]
#[pyo3(signature = (
    x, y, machine, choices, solver, *, n_jobs, checkpoint = None, keep_checkpoint = false,
    folds = None, watch = None, report = false
))]
#[allow(clippy::too_many_arguments, reason = "they are a Python signature")]
pub fn fit_linear<'py>(
    py: Python<'py>,
    x: Rows<'py>,
    y: TargetsSpec<'py>,
    machine: RunSpec<'py>,
    choices: LinearChoices,
    solver: SolverSpec,
    n_jobs: Option<i64>,
    checkpoint: Option<Bound<'py, LinearCheckpoint>>,
    keep_checkpoint: bool,
    folds: Option<PyReadonlyArray1<'py, u8>>,
    watch: Option<Py<PyAny>>,
    report: bool,
) -> PyResult<LinearArrays<'py>> {
    let (x, targets, machine) = (x.unchecked()?, targets(Some(&y))?, machine.run()?);
    let LinearChoices(l1, scaling, crammer_singer) = choices;
    let intercept = match scaling {
        None => Intercept::Absent,
        Some(f64::INFINITY) => Intercept::Free,
        Some(scaling) => Intercept::Penalised(scaling),
    };
    let spec = LinearSpec {
        penalty: if l1 { Penalty::L1 } else { Penalty::L2 },
        intercept,
        crammer_singer,
    };
    let options = LinearOptions {
        settings: solver.settings()?,
        keeps_checkpoint: keep_checkpoint,
        checkpoint: checkpoint.as_ref().map(|checkpoint| &checkpoint.get().0),
        folds: folds.as_ref().map(elements).transpose()?,
    };
    let load = Load { n_jobs, work: svm::linear_fit_work(&x, &targets) };
    let fit = run(py, load, watch.as_ref(), |context| {
        svm::fit_linear(context, &x.validated(context)?, targets, machine, spec, &options)
    })?;
    let plan = report.then(|| format!("data: {}\nplan: {}", fit.profile, spec.methods()));
    Ok(LinearArrays {
        coef: MatrixArrays::new(py, fit.weights)?,
        intercept: fit.intercepts.into_pyarray(py),
        sigmoids: sigmoid_array(py, &fit.sigmoids)?,
        endings: Endings::new(py, &fit.outcomes, plan.as_deref(), fit.work),
        checkpoint: fit.checkpoint.map(LinearCheckpoint),
    })
}

#[derive(IntoPyObject)]
pub struct DualArrays<'py> {
    beta: Array1<'py, f64>,
    intercept: f64,
    objective: f64,
    violation: f64,
    bound: f64,
    n_iter: u64,
    status: u8,
    /// The steps, objectives and violations.
    history: (Array1<'py, i64>, Array1<'py, f64>, Array1<'py, f64>),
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
) -> PyResult<DualArrays<'py>> {
    let (kernel, signs, settings) = (kernel.unchecked()?, elements(&signs)?, solver.settings()?);
    let solution = run(py, Load { n_jobs, work: svm::fit_work(&kernel) }, None, |context| {
        svm::solve_dual(context, &kernel.validated(context)?, signs, c, loss(squared), &settings)
    })?;
    let (records, certificate) = (solution.history.iter(), solution.certificate);
    Ok(DualArrays {
        history: (
            array(py, records.clone().map(|record| record.step as i64)),
            array(py, records.clone().map(|record| record.objective)),
            array(py, records.map(|record| record.violation)),
        ),
        beta: solution.beta.into_pyarray(py),
        intercept: certificate.levels[0].value,
        objective: certificate.objective.value,
        violation: certificate.gap,
        bound: certificate.bound,
        n_iter: solution.steps,
        status: solution.status as u8,
    })
}
