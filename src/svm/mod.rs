//! The estimators' mathematics: each fills in the solver's program and reads off a model.
//!
//! Classes meet one against one, in the order (0, 1), (0, 2), …, (1, 2), …. A positive score
//! always means the earlier class of its pair.

mod analysis;
mod calibration;
#[path = "../model/expansion.rs"]
mod expansion;
mod formulation;
mod machine;
#[path = "../model/coefficients.rs"]
mod model;
#[path = "../model/predictor.rs"]
mod predictor;
#[path = "../model/screening.rs"]
mod screening;
mod solving;
mod training;

pub use analysis::{enclosing_radius_squared, solve_dual};
pub use calibration::Sigmoid;
pub use formulation::{Formulation, Loss};
pub use machine::Outcome;
pub use model::{Coefficients, Model};
pub use predictor::{Basis, Output, Predictor};
pub use training::{MOST_CLASSES, Options, Run, Start, Targets, TrainingSet, fit};

/// The pairs of so many classes, in order.
fn pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| (first, second)))
}

/// The place of a pair in that order.
fn pair_index(classes: usize, (first, second): (usize, usize)) -> usize {
    first * (2 * classes - first - 1) / 2 + second - first - 1
}
