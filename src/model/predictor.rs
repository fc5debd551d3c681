//! Scores, classes and probabilities for new rows.

use super::calibration::{Sigmoid, couple};
use super::expansion::Expansion;
use super::screening::{IN_DOUBT, Screen, first_maximum};
use super::{Coefficients, Model, TrainingSet, pairs};
use crate::data::{Matrix, SparseRows, indices};
use crate::error::require;
use crate::kernel::Kernel;
use crate::runtime::Context;
use crate::simd::vectorized;
use crate::{Error, Result, memory};

/// Multiply-adds in one task, where the tile does not decide.
const TASK_WORK: usize = 1 << 18;

/// What a model's scores are computed from.
pub enum Basis<'a> {
    /// A kernel function, the support vectors and their coefficients.
    Vectors(Kernel, &'a Matrix<'a>, Coefficients),
    /// For a precomputed kernel: the support vectors' columns, the input's width, the coefficients.
    Columns(Vec<u32>, usize, Coefficients),
    /// For a linear kernel: w as a dense matrix with a row for each pair, or as a sparse one with
    /// a row for each feature.
    Hyperplanes(&'a Matrix<'a>),
}

enum Source {
    Vectors(Box<Expansion>, Coefficients),
    Columns(Vec<u32>, Coefficients),
    Hyperplanes(Matrix<'static>),
}

/// What [`Predictor::evaluate`] writes for each row.
#[derive(Debug, Clone, Copy)]
pub enum Output<'a> {
    /// Each pair's score, or the one value of a model without classes.
    Scores,
    /// Each class's votes, with its summed scores squeezed into (−⅓, ⅓) to break ties.
    Votes,
    /// Each class's probability.
    Probabilities(&'a [Sigmoid]),
}

/// A model made ready to predict.
pub struct Predictor {
    source: Source,
    intercepts: Vec<f64>,
    features: usize,
    /// A model with one score counts as two classes.
    classes: usize,
}

impl Predictor {
    /// From a model's arrays.
    pub fn new(basis: Basis, intercepts: Vec<f64>) -> Result<Self> {
        let classes = (2 * intercepts.len()).isqrt() + 1;
        let suits = |coefficients: &Coefficients, count: usize| {
            coefficients.count() == count && coefficients.classes().max(2) == classes
        };
        let (sound, features, source) = match basis {
            Basis::Vectors(kernel, vectors, coefficients) => {
                let expansion = Box::new(Expansion::new(kernel, vectors.to_owned()?)?);
                (
                    suits(&coefficients, vectors.rows()),
                    vectors.columns(),
                    Source::Vectors(expansion, coefficients),
                )
            }
            Basis::Columns(columns, width, coefficients) => {
                let sound = suits(&coefficients, columns.len())
                    && columns.iter().all(|&j| (j as usize) < width);
                (sound, width, Source::Columns(columns, coefficients))
            }
            Basis::Hyperplanes(w) => {
                let shape = (w.rows(), w.columns());
                let (pairs, features) =
                    if w.dense_values().is_some() { shape } else { (shape.1, shape.0) };
                (pairs == intercepts.len(), features, Source::Hyperplanes(w.to_owned()?))
            }
        };
        let triangular = classes >= 2 && classes * (classes - 1) / 2 == intercepts.len();
        require!(sound && triangular, "the model's arrays do not match one another");
        Ok(Self { source, intercepts, features, classes })
    }

    /// From a model and the data that it was fitted on.
    pub fn of(model: &Model, data: &TrainingSet) -> Result<Self> {
        let (coefficients, intercepts) = (model.coefficients.clone(), model.intercepts.clone());
        let width = data.x.columns();
        if let Some(hyperplanes) = &model.hyperplanes {
            let (sparse, mut w) =
                (hyperplanes.matrix(width)?, memory::zeroed(intercepts.len() * width)?);
            w.chunks_mut(width.max(1))
                .enumerate()
                .for_each(|(pair, w)| sparse.line(pair).add_to(w, 1.0));
            return Self::new(
                Basis::Hyperplanes(&Matrix::dense(&w, sparse.rows(), width)?),
                intercepts,
            );
        }
        if data.kernel == Kernel::Precomputed {
            return Self::new(
                Basis::Columns(model.support.clone(), width, coefficients),
                intercepts,
            );
        }
        require!(
            model.support.iter().all(|&row| (row as usize) < data.x.rows()),
            "the model is not of these data"
        );
        let mut vectors = SparseRows::with_room(model.support.len() * data.x.row_cost())?;
        for &row in &model.support {
            let mut entries = Vec::new();
            data.x.line(row as usize).for_each(|feature, value| entries.push((feature, value)));
            vectors.push_row(entries);
        }
        Self::new(Basis::Vectors(data.kernel, &vectors.matrix(width)?, coefficients), intercepts)
    }

    /// A rough count of the multiply-adds to predict `x`, for [`crate::runtime::run`].
    pub fn work(&self, x: &Matrix) -> usize {
        x.rows().saturating_mul(self.row_work(x))
    }

    fn row_work(&self, x: &Matrix) -> usize {
        let reading = 16 * (x.row_cost() + self.intercepts.len());
        match &self.source {
            Source::Vectors(expansion, _) => reading + expansion.row_work(),
            Source::Columns(columns, _) => reading + columns.len() * (64 + self.classes),
            Source::Hyperplanes(_) => reading + 8 * x.row_cost() * self.intercepts.len(),
        }
    }

    /// The numbers that `output` takes for each row.
    pub fn width(&self, output: Output) -> usize {
        if let Output::Scores = output { self.intercepts.len() } else { self.classes }
    }

    /// Writes float64-accurate values for each row of `x`.
    pub fn evaluate(
        &self,
        context: &Context,
        x: &Matrix,
        output: Output,
        out: &mut [f64],
    ) -> Result<()> {
        self.check(x, out.len(), self.width(output))?;
        if let Output::Probabilities(sigmoids) = output {
            require!(
                sigmoids.len() == self.intercepts.len(),
                "the model needs a sigmoid for each pair"
            );
        }
        self.map_scores(context, (x, &indices(x.rows())), out, |scores, out| match output {
            Output::Scores => out.copy_from_slice(scores),
            Output::Votes => soft_votes(scores, out),
            Output::Probabilities(sigmoids) => couple(sigmoids, scores, out),
        })
    }

    /// Writes the class that float64 scores vote for. With one score, class 0 is the positive side.
    pub fn classes(&self, context: &Context, x: &Matrix, out: &mut [u32]) -> Result<()> {
        self.check(x, out.len(), 1)?;
        let mut rows = indices(x.rows());
        if let Source::Vectors(expansion, coefficients) = &self.source {
            let packed = expansion.packed(context, &expansion.single, coefficients)?;
            let screen = Screen { expansion, packed, coefficients, intercepts: &self.intercepts };
            let height = packed.columns.task_rows(context.threads(), rows.len());
            let tasks = rows.chunks(height).zip(out.chunks_mut(height));
            context.for_each(tasks, self.work(x), |(rows, out)| screen.classify(x, rows, out))?;
            rows.retain(|&row| out[row as usize] == IN_DOUBT);
        }
        let mut settled = vec![0; rows.len()];
        self.map_scores(context, (x, &rows), &mut settled, |scores, class| {
            class[0] = self.vote(scores)
        })?;
        rows.iter().zip(settled).for_each(|(&row, class)| out[row as usize] = class);
        Ok(())
    }

    fn check(&self, x: &Matrix, places: usize, width: usize) -> Result<()> {
        let (given, features) = (x.columns(), self.features);
        require!(given == features, "X has {given} features, but the model expects {features}");
        require!(places == x.rows() * width, "the output needs {width} places for each row");
        let dense = x.dense_values().is_some() || !matches!(self.source, Source::Columns(..));
        require!(dense, "Sparse precomputed kernels are not supported.");
        Ok(())
    }

    fn vote(&self, scores: &[f64]) -> u32 {
        if let [score] = *scores {
            return u32::from(score <= 0.0);
        }
        let mut votes = vec![0; self.classes];
        pairs(self.classes)
            .zip(scores)
            .for_each(|((i, j), &score)| votes[if score > 0.0 { i } else { j }] += 1);
        first_maximum(&votes) as u32
    }

    /// Lets `finish` turn each row's scores into its equal share of `out`.
    fn map_scores<R: Send>(
        &self,
        context: &Context,
        (x, rows): (&Matrix, &[u32]),
        out: &mut [R],
        finish: impl Fn(&[f64], &mut [R]) + Sync,
    ) -> Result<()> {
        let Some(width) = out.len().checked_div(rows.len()) else { return Ok(()) };
        let tiled = match &self.source {
            Source::Vectors(expansion, coefficients) => Some((
                expansion,
                expansion.packed(context, &expansion.double, coefficients)?,
                coefficients,
            )),
            _ => None,
        };
        let plain_height = TASK_WORK.div_ceil(self.row_work(x));
        let height = tiled.map_or(plain_height, |(_, packed, _)| {
            packed.columns.task_rows(context.threads(), rows.len())
        });
        let tasks = rows.chunks(height).zip(out.chunks_mut(height * width));
        context.for_each(tasks, rows.len().saturating_mul(self.row_work(x)), |(rows, out)| {
            let mut sums = memory::zeroed(self.intercepts.len())?;
            let mut visit = |index: usize, sums: &mut [f64]| {
                sums.iter_mut()
                    .zip(&self.intercepts)
                    .for_each(|(sum, intercept)| *sum += intercept);
                finish(sums, &mut out[index * width..][..width]);
                Ok(())
            };
            if let Some((expansion, packed, coefficients)) = tiled {
                return expansion.for_each_sums(
                    (context, packed, coefficients),
                    (x, rows),
                    &mut sums,
                    visit,
                );
            }
            rows.iter().enumerate().try_for_each(|(index, &row)| {
                self.plain_sums(x, row as usize, &mut sums)?;
                visit(index, &mut sums)
            })
        })
    }

    /// One row's sums, for the sources that need no kernel function.
    fn plain_sums(&self, x: &Matrix, row: usize, sums: &mut [f64]) -> Result<()> {
        let line = x.line(row);
        line.check()?;
        match &self.source {
            Source::Columns(columns, coefficients) => {
                coefficients.combine(&crate::data::gather(line.values(), columns), sums)
            }
            Source::Hyperplanes(w) if w.dense_values().is_some() => {
                vectorized!(_ => for (pair, sum) in sums.iter_mut().enumerate() {
                    *sum = line.dot(w.line(pair).values());
                });
            }
            Source::Hyperplanes(by_feature) => {
                sums.fill(0.0);
                line.for_each(|feature, value| {
                    by_feature.line(feature as usize).add_to(sums, value)
                });
            }
            Source::Vectors(..) => unreachable!("the tile computes these"),
        }
        if sums.iter().all(|sum| sum.is_finite()) { Ok(()) } else { Err(Error::Overflow) }
    }
}

/// scikit-learn's one-against-the-rest view of the pairs' scores.
fn soft_votes(scores: &[f64], votes: &mut [f64]) {
    let mut sums = vec![0.0; votes.len()];
    votes.fill(0.0);
    for ((i, j), &score) in pairs(votes.len()).zip(scores) {
        votes[if score < 0.0 { j } else { i }] += 1.0;
        (sums[i], sums[j]) = (sums[i] + score, sums[j] - score);
    }
    votes.iter_mut().zip(sums).for_each(|(votes, sum)| *votes += sum / (3.0 * (sum.abs() + 1.0)));
}
