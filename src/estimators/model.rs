//! A fitted model, with the methods that its task allows.

use crate::error::require;
use crate::model::{Output, Parts, Predictor, Sigmoid};
use crate::runtime::{self, Threads};
use crate::{Matrix, Outcome, Result, Status};

/// The task of a classifier, with its labels in ascending order.
#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Classes<L>(pub(super) Vec<L>);

/// The task of a regressor.
#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Values;

/// The task of a one-class machine.
#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Novelty;

/// A fitted model. It owns all that it needs to predict.
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Model<Task> {
    task: Task,
    predictor: Predictor<'static>,
    sigmoids: Vec<Sigmoid>,
    support: Vec<u32>,
    outcomes: Vec<Outcome>,
    #[cfg_attr(feature = "serde", serde(skip))]
    threads: Threads,
}

impl<Task> Model<Task> {
    pub(super) fn new(
        task: Task,
        parts: Parts<'static>,
        sigmoids: Vec<Sigmoid>,
        support: Vec<u32>,
        outcomes: Vec<Outcome>,
        threads: Threads,
    ) -> Result<Self> {
        Ok(Self { task, predictor: Predictor::new(parts)?, sigmoids, support, outcomes, threads })
    }

    /// The same model, predicting on these threads.
    #[must_use]
    pub fn threads(self, threads: Threads) -> Self {
        Self { threads, ..self }
    }

    /// How the fit ended: the worst ending of its binary problems.
    pub fn status(&self) -> Status {
        self.outcomes.iter().map(|outcome| outcome.status).max().unwrap_or_default()
    }

    /// How each binary problem ended.
    pub fn outcomes(&self) -> &[Outcome] {
        &self.outcomes
    }

    /// The training rows that are support vectors, class by class. A linear machine lists none.
    pub fn support(&self) -> &[u32] {
        &self.support
    }

    /// The scores of each row in turn, in float64.
    ///
    /// A kernel classifier has one for each pair of classes, in the order (0, 1), (0, 2), …, which
    /// is positive for the earlier class. A linear one has one for each class, or with two classes
    /// one that is positive for the later. Any other model has one.
    pub fn scores(&self, x: &Matrix) -> Result<Vec<f64>> {
        self.evaluate(x, Output::Scores)
    }

    fn evaluate(&self, x: &Matrix, output: Output) -> Result<Vec<f64>> {
        let predictor = &self.predictor;
        runtime::run(self.threads, predictor.work(x), &|_| true, |context| {
            predictor.evaluate(context, x, output)
        })
    }

    fn class_numbers(&self, x: &Matrix) -> Result<Vec<u32>> {
        let predictor = &self.predictor;
        runtime::run(self.threads, predictor.work(x), &|_| true, |context| {
            predictor.classes(context, x)
        })
    }
}

impl<L: Clone> Model<Classes<L>> {
    /// The labels, in ascending order.
    pub fn classes(&self) -> &[L] {
        &self.task.0
    }

    /// Each row's label.
    pub fn predict(&self, x: &Matrix) -> Result<Vec<L>> {
        let classes = self.classes();
        require!(
            classes.len() == self.predictor.width(Output::Votes),
            "the model's labels do not match its scores"
        );
        Ok(self
            .class_numbers(x)?
            .into_iter()
            .map(|class| classes[class as usize].clone())
            .collect())
    }

    /// Each class's probability, for each row in turn. The fit must have calibrated them.
    pub fn probabilities(&self, x: &Matrix) -> Result<Vec<f64>> {
        require!(
            !self.sigmoids.is_empty(),
            "the model has no probabilities; fit it with `probability()`"
        );
        self.evaluate(x, Output::Probabilities(&self.sigmoids))
    }
}

impl Model<Values> {
    /// Each row's value.
    pub fn predict(&self, x: &Matrix) -> Result<Vec<f64>> {
        self.scores(x)
    }
}

impl Model<Novelty> {
    /// Whether each row is an inlier.
    pub fn predict(&self, x: &Matrix) -> Result<Vec<bool>> {
        Ok(self.class_numbers(x)?.into_iter().map(|class| class == 0).collect())
    }
}
