//! Scores, classes and probabilities for new rows.

use super::expansion::Expansion;
use super::probabilities::{Sigmoid, couple, normalise};
use super::screen::Screen;
use super::voting::{first_maximum, soft_votes, vote};
use super::{Coefficients, Hyperplanes};
use crate::data::{Matrix, gather, indices};
use crate::error::require;
use crate::kernel::Kernel;
use crate::runtime::Context;
use crate::{Error, Result, memory};

/// Multiply-adds in one task, where the tile does not decide.
const TASK_WORK: usize = 1 << 22;
/// The rows of one task of a linear model at least, if their scores fit in so many values.
const LINEAR_TASK_ROWS: usize = 96;
const LINEAR_TASK_SCORES: usize = 1 << 19;
/// The class of a row that has yet to be scored in float64.
pub(super) const IN_DOUBT: u32 = u32::MAX;

/// What a model's scores are computed from.
#[derive(Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Basis<'a> {
    /// A kernel function and the support vectors.
    Vectors {
        kernel: Kernel,
        vectors: Matrix<'a>,
        coefficients: Coefficients,
    },
    /// For a precomputed kernel: the support vectors' columns in an input of this width.
    Columns {
        columns: Vec<u32>,
        width: usize,
        coefficients: Coefficients,
    },
    Hyperplanes(Hyperplanes<'a>),
}

impl<'a> Basis<'a> {
    /// The basis for a kernel machine's arrays. `support` are rows of the training data, which had
    /// `width` columns; `vectors` gives those rows, and is called only if they are needed.
    pub fn of_kernel_machine(
        kernel: Kernel,
        hyperplanes: Option<Matrix<'a>>,
        coefficients: Coefficients,
        (support, width): (&[u32], usize),
        vectors: impl FnOnce() -> Result<Matrix<'a>>,
    ) -> Result<Self> {
        Ok(match (hyperplanes, kernel) {
            (Some(weights), _) => Self::Hyperplanes(Hyperplanes::by_output(weights)?),
            (_, Kernel::Precomputed) => {
                Self::Columns { columns: support.to_vec(), width, coefficients }
            }
            _ => Self::Vectors { kernel, vectors: vectors()?, coefficients },
        })
    }
}

/// How scores decide between classes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Scheme {
    OneAgainstOne,
    OneAgainstRest,
}

/// The arrays that define a model.
#[derive(Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Parts<'a> {
    pub basis: Basis<'a>,
    /// One for each score.
    pub intercepts: Vec<f64>,
    pub scheme: Scheme,
}

/// What [`Predictor::evaluate`] writes for each row.
#[derive(Debug, Clone, Copy)]
pub enum Output<'a> {
    Scores,
    /// See [`soft_votes`].
    Votes,
    /// Each class's probability, from a sigmoid for each score.
    Probabilities(&'a [Sigmoid]),
}

/// A model made ready to predict. Its parts have been checked against one another.
pub struct Predictor<'a> {
    parts: Parts<'a>,
    /// Present for support vectors.
    expansion: Option<Box<Expansion>>,
    features: usize,
    /// A model with one score counts as two classes.
    classes: usize,
}

impl<'a> Predictor<'a> {
    pub fn new(Parts { basis, intercepts, scheme }: Parts<'a>) -> Result<Self> {
        let (context, outputs) = (Context::default(), intercepts.len());
        let classes = match scheme {
            Scheme::OneAgainstOne => (2 * outputs).isqrt() + 1,
            Scheme::OneAgainstRest => outputs.max(2),
        };
        let paired = scheme == Scheme::OneAgainstOne && classes * (classes - 1) / 2 == outputs;
        let suit = |coefficients: &Coefficients, count: usize| {
            let sound = paired && coefficients.is_sound();
            sound && coefficients.count() == count && coefficients.classes().max(2) == classes
        };
        let mut expansion = None;
        let (sound, features, basis) = match basis {
            Basis::Vectors { kernel, vectors, coefficients } => {
                let vectors = vectors.validated(&context)?;
                expansion = Some(Box::new(Expansion::new(kernel, &vectors)?));
                let sound = suit(&coefficients, vectors.rows());
                (sound, vectors.columns(), Basis::Vectors { kernel, vectors, coefficients })
            }
            Basis::Columns { columns, width, coefficients } => {
                let sound = suit(&coefficients, columns.len())
                    && columns.iter().all(|&j| (j as usize) < width);
                (sound, width, Basis::Columns { columns, width, coefficients })
            }
            Basis::Hyperplanes(hyperplanes) => {
                let hyperplanes = hyperplanes.validated()?;
                let sound = hyperplanes.outputs() == outputs
                    && (paired || scheme == Scheme::OneAgainstRest);
                (sound, hyperplanes.features(), Basis::Hyperplanes(hyperplanes))
            }
        };
        require!(sound && outputs > 0, "the model's arrays do not match one another");
        Ok(Self { parts: Parts { basis, intercepts, scheme }, expansion, features, classes })
    }

    /// A rough count of the multiply-adds to predict `x`, for [`crate::runtime::run`].
    pub fn work(&self, x: &Matrix) -> usize {
        x.rows().saturating_mul(self.row_work(x))
    }

    fn row_work(&self, x: &Matrix) -> usize {
        let outputs = self.parts.intercepts.len();
        let reading = 16 * (x.row_cost() + outputs);
        match (&self.parts.basis, &self.expansion) {
            (Basis::Columns { columns, .. }, _) => reading + columns.len() * (64 + self.classes),
            (_, Some(expansion)) => reading + expansion.row_work(),
            _ => reading + 8 * x.row_cost() * outputs,
        }
    }

    /// The numbers that `output` takes for each row.
    pub fn width(&self, output: Output) -> usize {
        if let Output::Scores = output { self.parts.intercepts.len() } else { self.classes }
    }

    /// Float64-accurate values for each row of `x` in turn.
    pub fn evaluate(&self, context: &Context, x: &Matrix, output: Output) -> Result<Vec<f64>> {
        self.check(x)?;
        if let Output::Probabilities(sigmoids) = output {
            require!(
                sigmoids.len() == self.parts.intercepts.len(),
                "the model needs a sigmoid for each score"
            );
        }
        let mut out = memory::zeroed(x.rows().saturating_mul(self.width(output)))?;
        self.map_scores(context, x, &indices(x.rows()), &mut out, |scores, out| {
            match (output, self.parts.scheme) {
                (Output::Scores, _) => match (out, scores) {
                    // A copy of any length is a call, which would take as long as a short row's
                    // score.
                    ([out], [score]) => *out = *score,
                    (out, _) => out.copy_from_slice(scores),
                },
                (Output::Votes, _) => soft_votes(scores, out),
                (Output::Probabilities(sigmoids), Scheme::OneAgainstOne) => {
                    couple(sigmoids, scores, out)
                }
                (Output::Probabilities(sigmoids), Scheme::OneAgainstRest) => {
                    normalise(sigmoids, scores, out)
                }
            }
        })?;
        Ok(out)
    }

    /// The class that float64 scores give each row.
    pub fn classes(&self, context: &Context, x: &Matrix) -> Result<Vec<u32>> {
        self.check(x)?;
        let (mut out, mut rows) = (memory::zeroed(x.rows())?, indices(x.rows()));
        if self.screen(context, x, &rows, &mut out)? {
            rows.retain(|&row| out[row as usize] == IN_DOUBT);
        }
        let mut settled = vec![0; rows.len()];
        self.map_scores(context, x, &rows, &mut settled, |scores, class| {
            class[0] = match (self.parts.scheme, scores) {
                (Scheme::OneAgainstOne, _) => vote(self.classes, scores),
                (Scheme::OneAgainstRest, [score]) => usize::from(*score > 0.0),
                (Scheme::OneAgainstRest, _) => first_maximum(scores),
            } as u32;
        })?;
        rows.iter().zip(settled).for_each(|(&row, class)| out[row as usize] = class);
        Ok(out)
    }

    /// Writes the classes that float32 can settle, and [`IN_DOUBT`] for the other rows. Returns
    /// false if the model has no such shortcut.
    fn screen(&self, context: &Context, x: &Matrix, rows: &[u32], out: &mut [u32]) -> Result<bool> {
        let Parts { basis, intercepts, scheme } = &self.parts;
        match (basis, &self.expansion) {
            (Basis::Vectors { vectors, coefficients, .. }, Some(expansion)) => {
                let packed = expansion.packed(context, &expansion.single, vectors, coefficients)?;
                let screen = Screen { expansion, packed, coefficients, intercepts };
                let height = packed.columns.task_rows(context.threads(), rows.len());
                let tasks = rows.chunks(height).zip(out.chunks_mut(height));
                context.for_each(tasks, self.work(x), |(rows, out)| {
                    screen.classify(context, x, rows, out)
                })?;
            }
            (Basis::Hyperplanes(hyperplanes), _)
                if *scheme == Scheme::OneAgainstOne
                    && hyperplanes.suits_tournament(self.classes, x) =>
            {
                context.for_each(
                    rows.chunks(8).zip(out.chunks_mut(8)),
                    self.work(x),
                    |(rows, out)| {
                        let mut widened = Vec::new();
                        for (&row, out) in rows.iter().zip(out) {
                            let row = x.line(row as usize, &mut widened).values();
                            *out = hyperplanes
                                .winner(self.classes, intercepts, row)
                                .map_or(IN_DOUBT, |c| c as u32);
                        }
                        Ok(())
                    },
                )?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn check(&self, x: &Matrix) -> Result<()> {
        let (given, features) = (x.columns(), self.features);
        require!(given == features, "X has {given} features, but the model expects {features}");
        let precomputed = matches!(self.parts.basis, Basis::Columns { .. });
        require!(!(precomputed && x.is_sparse()), "Sparse precomputed kernels are not supported.");
        Ok(())
    }

    /// Lets `finish` turn each row's scores into its equal share of `out`.
    fn map_scores<R: Send>(
        &self,
        context: &Context,
        x: &Matrix,
        rows: &[u32],
        out: &mut [R],
        finish: impl Fn(&[f64], &mut [R]) + Sync,
    ) -> Result<()> {
        let Some(width) = out.len().checked_div(rows.len()) else { return Ok(()) };
        let (Parts { basis, intercepts, .. }, outputs) = (&self.parts, self.parts.intercepts.len());
        let mut height = TASK_WORK.div_ceil(self.row_work(x));
        let mut scorer = None;
        if let (Basis::Vectors { vectors, coefficients, .. }, Some(expansion)) =
            (basis, &self.expansion)
        {
            let scorer = scorer.insert(expansion.scorer(context, vectors, coefficients)?);
            height = scorer.task_rows(context.threads(), rows.len());
        } else if let Basis::Hyperplanes(_) = basis {
            height = height.max(LINEAR_TASK_ROWS.min(LINEAR_TASK_SCORES / outputs));
        }
        let tasks = rows.chunks(height).zip(out.chunks_mut(height * width));
        context.for_each(tasks, rows.len().saturating_mul(self.row_work(x)), |(rows, out)| {
            let mut visit = |index: usize, sums: &mut [f64]| {
                sums.iter_mut().zip(intercepts).for_each(|(sum, intercept)| *sum += intercept);
                if !sums.iter().all(|sum| sum.is_finite()) {
                    x.line(rows[index] as usize, &mut Vec::new()).check_finite()?;
                    return Err(Error::Overflow);
                }
                finish(sums, &mut out[index * width..][..width]);
                Ok(())
            };
            match (basis, &scorer) {
                (_, Some(scorer)) => scorer.for_each(context, x, rows, visit),
                (Basis::Hyperplanes(hyperplanes), _) => {
                    let (mut sums, mut first) = (memory::zeroed(rows.len() * outputs)?, 0);
                    for run in rows.chunk_by(|a, b| a + 1 == *b) {
                        let span = run[0] as usize..run[0] as usize + run.len();
                        hyperplanes.sums(x, span, &mut sums[first..first + run.len() * outputs])?;
                        first += run.len() * outputs;
                    }
                    sums.chunks_mut(outputs)
                        .enumerate()
                        .try_for_each(|(index, sums)| visit(index, sums))
                }
                (Basis::Columns { columns, coefficients, .. }, _) => {
                    let (mut sums, mut widened) = (memory::zeroed(outputs)?, Vec::new());
                    rows.iter().enumerate().try_for_each(|(index, &row)| {
                        let line = x.line(row as usize, &mut widened);
                        line.check_finite()?;
                        coefficients.combine(&gather(line.values(), columns), &mut sums);
                        visit(index, &mut sums)
                    })
                }
                (Basis::Vectors { .. }, None) => unreachable!("support vectors have an expansion"),
            }
        })
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Predictor<'_> {
    fn serialize<S: serde::Serializer>(
        &self,
        serializer: S,
    ) -> std::result::Result<S::Ok, S::Error> {
        self.parts.serialize(serializer)
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for Predictor<'_> {
    fn deserialize<D: serde::Deserializer<'de>>(
        deserializer: D,
    ) -> std::result::Result<Self, D::Error> {
        Self::new(Parts::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
