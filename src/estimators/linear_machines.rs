//! The builders of the linear machines, in LIBLINEAR's conventions.

use super::{Classes, Common, Model, Values, common_methods, encode, setters, stratified_folds};
use crate::model::{Basis, Hyperplanes, Parts, Scheme};
use crate::plan::Settings;
use crate::svm::{self, Formulation, LinearFit, LinearOptions, LinearSpec, Loss, Targets};
use crate::{Intercept, Matrix, Penalty, Result};

/// Defines the setters that the linear machines share.
macro_rules! linear_methods {
    () => {
        common_methods!();

        setters! {
            /// The price of slack; one by default. Squared slack costs C·ξ².
            c(c: f64) |this| this.c = c;
            /// How slack is paid for.
            loss(loss: Loss) |this| this.loss = loss;
            /// How the weights are paid for; L2 by default.
            penalty(penalty: Penalty) |this| this.spec.penalty = penalty;
            /// By default the intercept is penalised like the weight of a feature that is always
            /// one.
            intercept(intercept: Intercept) |this| this.spec.intercept = intercept;
        }
    };
}

const DEFAULT_SPEC: LinearSpec = LinearSpec {
    penalty: Penalty::L2,
    intercept: Intercept::Penalised(1.0),
    crammer_singer: false,
};

fn default_common() -> Common {
    Common { settings: Settings { tol: 1e-4, ..Settings::default() }, ..Common::default() }
}

/// Linear classification, one class against the rest. The default loss is the squared hinge.
#[derive(Debug, Clone)]
pub struct LinearSvc {
    common: Common,
    spec: LinearSpec,
    c: f64,
    loss: Loss,
    probability: bool,
}

impl Default for LinearSvc {
    fn default() -> Self {
        Self {
            common: default_common(),
            spec: DEFAULT_SPEC,
            c: 1.0,
            loss: Loss::Squared,
            probability: false,
        }
    }
}

impl LinearSvc {
    linear_methods!();

    setters! {
        /// Fits all classes at once, as Crammer and Singer do. The loss and the penalty are
        /// ignored.
        crammer_singer() |this| this.spec.crammer_singer = true;
        /// Calibrates [`Model::probabilities`], by Platt scaling on out-of-fold scores.
        probability() |this| this.probability = true;
    }

    /// Fits a model to rows and their labels.
    pub fn fit<L: Ord + Clone>(&self, x: &Matrix, y: &[L]) -> Result<Model<Classes<L>>> {
        let (classes, labels) = encode(y);
        let folds = self.probability.then(|| stratified_folds(&labels));
        let targets = Targets::Classes { labels: &labels, count: classes.len() };
        let formulation = Formulation::Classifier { c: self.c, loss: self.loss };
        fit(&self.common, self.spec, formulation, x, targets, folds.as_deref(), Classes(classes))
    }
}

/// Linear regression. By default the loss is the absolute error.
#[derive(Debug, Clone)]
pub struct LinearSvr {
    common: Common,
    spec: LinearSpec,
    c: f64,
    loss: Loss,
    epsilon: f64,
}

impl Default for LinearSvr {
    fn default() -> Self {
        Self {
            common: default_common(),
            spec: DEFAULT_SPEC,
            c: 1.0,
            loss: Loss::Linear,
            epsilon: 0.0,
        }
    }
}

impl LinearSvr {
    linear_methods!();

    setters! {
        /// The half-width of the tube within which errors are free; zero by default.
        epsilon(epsilon: f64) |this| this.epsilon = epsilon;
    }

    /// Fits a model to rows and their values.
    pub fn fit(&self, x: &Matrix, y: &[f64]) -> Result<Model<Values>> {
        let formulation =
            Formulation::Regressor { c: self.c, epsilon: self.epsilon, loss: self.loss };
        fit(&self.common, self.spec, formulation, x, Targets::Values(y), None, Values)
    }
}

fn fit<T>(
    common: &Common,
    spec: LinearSpec,
    formulation: Formulation,
    x: &Matrix,
    targets: Targets,
    folds: Option<&[u8]>,
    task: T,
) -> Result<Model<T>> {
    let options = LinearOptions { settings: common.settings, folds, ..LinearOptions::default() };
    let fit =
        common.run(formulation, x.rows(), svm::linear_fit_work(x, &targets), |context, run| {
            svm::fit_linear(context, x, targets, run, spec, &options)
        })?;
    let LinearFit { weights, intercepts, sigmoids, outcomes, .. } = fit;
    let basis = Basis::Hyperplanes(Hyperplanes::by_feature(weights));
    let parts = Parts { basis, intercepts, scheme: Scheme::OneAgainstRest };
    Model::new(task, parts, sigmoids, Vec::new(), outcomes, common.threads)
}
