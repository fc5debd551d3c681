//! The private extension module `margrave._margrave`: arrays in, arrays out.
//!
//! `python/margrave/_margrave.pyi` states its interface.

mod arguments;
mod fitting;
mod functions;
mod predicting;
mod running;

use pyo3::prelude::*;

#[pymodule(name = "_margrave")]
fn extension(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("SIMD_LEVEL", crate::simd_level()?)?;
    module.add("MOST_CLASSES", crate::svm::MOST_CLASSES)?;
    module.add("MOST_FEATURES", crate::data::MOST_FEATURES)?;
    module.add_class::<predicting::Predictor>()?;
    module.add_function(wrap_pyfunction!(fitting::fit, module)?)?;
    module.add_function(wrap_pyfunction!(fitting::solve_dual, module)?)?;
    module.add_function(wrap_pyfunction!(functions::box_hyperplane, module)?)?;
    module.add_function(wrap_pyfunction!(functions::enclosing_radius_squared, module)?)?;
    module.add_function(wrap_pyfunction!(functions::kernel_matrix, module)?)?;
    module.add_function(wrap_pyfunction!(functions::polyhedron, module)?)?;
    module.add_function(wrap_pyfunction!(functions::simplex, module)?)?;
    module.add_function(wrap_pyfunction!(functions::weighted_variance, module)?)?;
    module.add_function(wrap_pyfunction!(running::thread_count, module)?)
}
