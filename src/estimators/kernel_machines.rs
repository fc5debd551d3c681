//! The builders of the kernel machines.

use super::{
    Classes, Common, Model, Novelty, Values, common_methods, encode, setters, stratified_folds,
};
use crate::data::scale_gamma;
use crate::model::{Basis, Parts, Scheme};
use crate::svm::{self, Fit, Formulation, Loss, Options, Targets};
use crate::{Kernel, Matrix, Method, Result};

/// Defines the setters that the kernel machines share.
macro_rules! kernel_methods {
    () => {
        common_methods!();

        setters! {
            /// The kernel. By default it is the RBF with γ = 1/(features × variance).
            kernel(kernel: Kernel) |this| this.kernel = Some(kernel);
            /// The solver for each block.
            method(method: Method) |this| this.common.settings.method = method;
        }
    };
}

/// Support vector classification, one class against one.
#[derive(Debug, Clone, Default)]
pub struct Svc {
    common: Common,
    kernel: Option<Kernel>,
    c: Option<f64>,
    nu: Option<f64>,
    loss: Loss,
    probability: bool,
}

impl Svc {
    kernel_methods!();

    setters! {
        /// The price of slack; one by default. Infinity asks for a hard margin.
        c(c: f64) |this| this.c = Some(c);
        /// Solves the ν form, in which this share takes the place of C and of the loss.
        nu(nu: f64) |this| this.nu = Some(nu);
        /// How slack is paid for.
        loss(loss: Loss) |this| this.loss = loss;
        /// Calibrates [`Model::probabilities`], by Platt scaling on out-of-fold scores.
        probability() |this| this.probability = true;
    }

    /// Fits a model to rows and their labels.
    pub fn fit<L: Ord + Clone>(&self, x: &Matrix, y: &[L]) -> Result<Model<Classes<L>>> {
        let formulation = match self.nu {
            Some(nu) => Formulation::NuClassifier { nu },
            None => Formulation::Classifier { c: self.c.unwrap_or(1.0), loss: self.loss },
        };
        let (classes, labels) = encode(y);
        let folds = self.probability.then(|| stratified_folds(&labels));
        let targets = Targets::Classes { labels: &labels, count: classes.len() };
        fit(&self.common, self.kernel, formulation, x, targets, folds.as_deref(), Classes(classes))
    }
}

/// Support vector regression.
#[derive(Debug, Clone, Default)]
pub struct Svr {
    common: Common,
    kernel: Option<Kernel>,
    c: Option<f64>,
    epsilon: Option<f64>,
    nu: Option<f64>,
    loss: Loss,
}

impl Svr {
    kernel_methods!();

    setters! {
        /// The price of slack; one by default.
        c(c: f64) |this| this.c = Some(c);
        /// The half-width of the tube within which errors are free; 0.1 by default.
        epsilon(epsilon: f64) |this| this.epsilon = Some(epsilon);
        /// Solves the ν form, in which this share takes the place of ε and of the loss.
        nu(nu: f64) |this| this.nu = Some(nu);
        /// How slack is paid for.
        loss(loss: Loss) |this| this.loss = loss;
    }

    /// Fits a model to rows and their values.
    pub fn fit(&self, x: &Matrix, y: &[f64]) -> Result<Model<Values>> {
        let (c, epsilon) = (self.c.unwrap_or(1.0), self.epsilon.unwrap_or(0.1));
        let formulation = match self.nu {
            Some(nu) => Formulation::NuRegressor { c, nu },
            None => Formulation::Regressor { c, epsilon, loss: self.loss },
        };
        fit(&self.common, self.kernel, formulation, x, Targets::Values(y), None, Values)
    }
}

/// Novelty detection: a boundary around most of the data.
#[derive(Debug, Clone, Default)]
pub struct OneClassSvm {
    common: Common,
    kernel: Option<Kernel>,
    nu: Option<f64>,
}

impl OneClassSvm {
    kernel_methods!();

    setters! {
        /// The largest share of the training weight to reject; a half by default.
        nu(nu: f64) |this| this.nu = Some(nu);
    }

    /// Fits a model to rows.
    pub fn fit(&self, x: &Matrix) -> Result<Model<Novelty>> {
        let formulation = Formulation::OneClass { nu: self.nu.unwrap_or(0.5) };
        fit(&self.common, self.kernel, formulation, x, Targets::Absent, None, Novelty)
    }
}

fn fit<T>(
    common: &Common,
    kernel: Option<Kernel>,
    formulation: Formulation,
    x: &Matrix,
    targets: Targets,
    folds: Option<&[u8]>,
    task: T,
) -> Result<Model<T>> {
    let (kernel, fit) = common.run(formulation, x.rows(), svm::fit_work(x), |context, run| {
        let kernel = match kernel {
            Some(kernel) => kernel,
            None => Kernel::Rbf { gamma: scale_gamma(context, x, run.weights)? },
        };
        let options = Options { settings: common.settings, folds, ..Options::default() };
        Ok((kernel, svm::fit(context, x, kernel, targets, &[run], &options)?.fits.remove(0)))
    })?;
    let Fit { support, coefficients, intercepts, hyperplanes, sigmoids, outcomes, .. } = fit;
    let vectors = || x.take(&support);
    let basis = Basis::of_kernel_machine(
        kernel,
        hyperplanes,
        coefficients,
        (&support, x.columns()),
        vectors,
    )?;
    let parts = Parts { basis, intercepts, scheme: Scheme::OneAgainstOne };
    Model::new(task, parts, sigmoids, support, outcomes, common.threads)
}
