//! Fitted models and their prediction. A [`Predictor`] needs nothing from the training data.
//!
//! Classes meet one against one in the order (0, 1), (0, 2), …, (1, 2), …, and a positive score
//! means the earlier class of its pair. One against the rest, a positive score means its own
//! class, and with two classes there is a single score, for class 1.

mod coefficients;
mod expansion;
mod hyperplanes;
mod predictor;
mod probabilities;
mod screen;
mod voting;

pub use coefficients::Coefficients;
pub use hyperplanes::Hyperplanes;
pub use predictor::{Basis, Output, Parts, Predictor, Scheme};
pub use probabilities::Sigmoid;
pub use voting::first_maximum;

/// The pairs of so many classes, in order.
pub fn pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| (first, second)))
}

/// The place of a pair in that order.
#[inline(always)]
fn pair_index(classes: usize, (first, second): (usize, usize)) -> usize {
    first * (2 * classes - first - 1) / 2 + second - first - 1
}
