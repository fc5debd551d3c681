//! The private extension module `margrave._margrave`: arrays in, arrays out.
//!
//! `python/margrave/_margrave.pyi` states its interface.

mod arguments;
mod fitting;
mod functions;
mod predicting;
mod results;
mod running;

use pyo3::prelude::*;

#[pymodule(name = "_margrave")]
fn extension(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("SIMD_LEVEL", crate::simd_level()?)?;
    module.add("MOST_CLASSES", crate::svm::MOST_CLASSES)?;
    module.add("MOST_FEATURES", crate::data::MOST_FEATURES)?;
    module
        .add("CACHED_ROW_VALUES", crate::plan::tuning::CACHE_COST - crate::kernel::FUNCTION_COST)?;
    module.add("MOST_ROWS", crate::data::MOST_ROWS)?;
    module.add_class::<fitting::Checkpoint>()?;
    module.add_class::<fitting::LinearCheckpoint>()?;
    module.add_class::<predicting::Predictor>()?;
    module.add_function(wrap_pyfunction!(fitting::check_run, module)?)?;
    module.add_function(wrap_pyfunction!(fitting::fit_linear, module)?)?;
    module.add_function(wrap_pyfunction!(predicting::linear_classes, module)?)?;
    module.add_function(wrap_pyfunction!(predicting::linear_scores, module)?)?;
    module.add_function(wrap_pyfunction!(running::panic_for_test, module)?)?;
    module.add_function(wrap_pyfunction!(fitting::fit, module)?)?;
    module.add_function(wrap_pyfunction!(fitting::solve_dual, module)?)?;
    module.add_function(wrap_pyfunction!(functions::box_hyperplane, module)?)?;
    module.add_function(wrap_pyfunction!(functions::enclosing_radius_squared, module)?)?;
    module.add_function(wrap_pyfunction!(functions::kernel_matrix, module)?)?;
    module.add_function(wrap_pyfunction!(functions::polyhedron, module)?)?;
    module.add_function(wrap_pyfunction!(functions::simplex, module)?)?;
    module.add_function(wrap_pyfunction!(functions::scale_gamma, module)?)?;
    module.add_function(wrap_pyfunction!(running::fork_seconds, module)?)?;
    module.add_function(wrap_pyfunction!(running::restart_trace, module)?)?;
    module.add_function(wrap_pyfunction!(running::thread_count, module)?)
}
