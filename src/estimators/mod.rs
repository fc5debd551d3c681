//! The interface for Rust programs: a builder for each machine, and the [`Model`] that it fits.

mod kernel_machines;
mod linear_machines;
mod model;

pub use kernel_machines::{OneClassSvm, Svc, Svr};
pub use linear_machines::{LinearSvc, LinearSvr};
pub use model::{Classes, Model, Novelty, Values};

use crate::Result;
use crate::data::{indices, shuffle};
use crate::plan::Settings;
use crate::runtime::{self, Context, Threads};
use crate::svm::{Formulation, Run};

/// The folds from which probabilities are calibrated.
const FOLDS: usize = 3;

/// The choices that every machine has.
#[derive(Debug, Clone, Default)]
struct Common {
    settings: Settings,
    threads: Threads,
    weights: Option<Vec<f64>>,
}

impl Common {
    /// Runs a fit of so many rows, with their weights. `work` estimates its multiply-adds.
    fn run<R: Send>(
        &self,
        formulation: Formulation,
        rows: usize,
        work: usize,
        fit: impl FnOnce(&Context, Run) -> Result<R> + Send,
    ) -> Result<R> {
        let weights = self.weights.clone().unwrap_or_else(|| vec![1.0; rows]);
        let run = Run { formulation, weights: &weights, class_weights: &[] };
        runtime::run(self.threads, work, &|_| true, |context| fit(context, run))
    }
}

/// The sorted classes, and each row's place among them.
fn encode<L: Ord + Clone>(y: &[L]) -> (Vec<L>, Vec<u32>) {
    let classes = Vec::from_iter(std::collections::BTreeSet::from_iter(y).into_iter().cloned());
    let labels =
        y.iter().map(|label| classes.partition_point(|class| class < label) as u32).collect();
    (classes, labels)
}

/// Each row's fold. They are dealt out in turn, class by class.
fn stratified_folds(labels: &[u32]) -> Vec<u8> {
    let (mut order, mut folds) = (indices(labels.len()), vec![0; labels.len()]);
    shuffle(&mut order, 0);
    order.sort_by_key(|&row| labels[row as usize]);
    order
        .into_iter()
        .enumerate()
        .for_each(|(turn, row)| folds[row as usize] = (turn % FOLDS) as u8);
    folds
}

/// Defines methods that each set one choice of a builder.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($($argument:ident: $type:ty),*) |$this:ident| $set:expr;)+) => {
        $(
            $(#[$doc])*
            #[must_use]
            pub fn $name(self, $($argument: $type),*) -> Self {
                let mut $this = self;
                $set;
                $this
            }
        )+
    };
}
use setters;

/// Defines `new`, and the setters of [`Common`].
macro_rules! common_methods {
    () => {
        /// The machine with scikit-learn's defaults.
        pub fn new() -> Self {
            Self::default()
        }

        setters! {
            /// The largest KKT violation that counts as optimal.
            tol(tol: f64) |this| this.common.settings.tol = tol;
            /// The most solver steps for one binary problem.
            max_steps(steps: u64) |this| this.common.settings.max_steps = Some(steps);
            /// The time after which the fit returns the best model that it has.
            max_time(time: std::time::Duration) |this| this.common.settings.max_time = Some(time);
            /// The memory for kept kernel columns and dense factors.
            cache_bytes(bytes: usize) |this| this.common.settings.cache_bytes = bytes;
            /// The threads for fitting and predicting. The result does not depend on them.
            threads(threads: crate::Threads) |this| this.common.threads = threads;
            /// Each row's weight. A whole weight equals that many copies, and zero drops the row.
            weights(weights: &[f64]) |this| this.common.weights = Some(weights.to_vec());
        }
    };
}
use common_methods;
