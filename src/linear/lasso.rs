//! The Newton direction under an L1 penalty.
//!
//! A block of weights is chosen: those that are not zero, and those that most want to leave zero.
//! Each keeps its sign for the step, so the penalty is linear in them, and the quadratic model of
//! the loss becomes a program with bounds and no equality. A block solver of [`crate::qp`] solves
//! it.

use super::certificate::l1_violation;
use super::face::Face;
use super::newton::Step;
use super::{Intercept, Program};
use crate::Result;
use crate::data::indices;
use crate::memory::Buffer;
use crate::plan::tuning::{FEWEST_VIOLATORS, LASSO_SHARE};
use crate::plan::{Method, Plan, Work};
use crate::qp::Variable;
use crate::qp::block::{Block, Ending, Request, matrix_shape};
use crate::runtime::Context;

/// The range of the damping, and the factor by which a step's success or failure changes it.
const DAMPING: std::ops::Range<f64> = 1e-12..1e3;
const DAMPING_FACTOR: f64 = 8.0;
/// It may fall this far while the face stays the same, as nearly parallel features need.
const LEAST_DAMPING: f64 = 1e-18;

/// A weight of the block.
struct Coordinate {
    /// Its place in a point.
    place: usize,
    /// The side of zero that it keeps to; zero for a free intercept.
    sign: f64,
    /// The penalty's slope on that side.
    slope: f64,
}

pub struct Lasso<'a> {
    program: &'a Program<'a>,
    plan: &'a Plan,
    /// The mean square of each feature, and one for the level.
    mean_squares: Vec<f64>,
    /// Levenberg's damping, in rows' worth of curvature. A hinge has too little of its own where
    /// few variables are free.
    damping: f64,
    /// Each weight's place in the block. All are past its end between steps.
    places: Vec<u32>,
    matrix: Buffer<f64>,
}

impl<'a> Lasso<'a> {
    pub fn new(context: &Context, program: &'a Program, plan: &'a Plan) -> Result<Self> {
        let share = (program.variables.len() as f64).recip();
        let mean_squares =
            Face::new(context, program, &indices(program.variables.len()), |_| share)?
                .diagonal(context)?;
        let places = vec![u32::MAX; program.len()];
        Ok(Self { program, plan, mean_squares, damping: 1e-3, places, matrix: Buffer::default() })
    }

    /// The value of the feature at a place in a point, by which its penalty is divided. It is
    /// infinite for a free intercept.
    #[inline(always)]
    fn scale(&self, place: usize) -> f64 {
        match self.program.intercept {
            _ if place < self.program.first_level() => 1.0,
            Intercept::Penalised(scaling) => scaling,
            _ => f64::INFINITY,
        }
    }

    #[inline(always)]
    fn violation(&self, place: usize, weight: f64, sum: f64) -> f64 {
        let scale = self.scale(place);
        if scale.is_finite() { l1_violation(weight, scale * sum) } else { sum.abs() }
    }

    /// The largest violation of any weight, given Xᵀβ.
    pub fn largest_violation(&self, point: &[f64], sums: &[f64]) -> f64 {
        let each =
            (0..).zip(point.iter().zip(sums)).map(|(i, (&w, &sum))| self.violation(i, w, sum));
        each.fold(0.0, f64::max)
    }

    /// Adapts the damping to the share of the last direction that the line search took.
    pub fn record(&mut self, Step { length, kept_face, reach }: Step) {
        let factor = match length {
            _ if length < 0.25 || reach == 0.0 => DAMPING_FACTOR,
            0.75.. => DAMPING_FACTOR.recip(),
            _ => 1.0,
        };
        let least = if kept_face && factor < 1.0 { LEAST_DAMPING } else { DAMPING.start };
        self.damping = (self.damping * factor).clamp(least, DAMPING.end);
    }

    fn select(&self, point: &[f64], sums: &[f64]) -> Vec<Coordinate> {
        let (mut nonzero, mut entering) = (Vec::new(), Vec::new());
        for (place, (&weight, &sum)) in point.iter().zip(sums).enumerate() {
            let violation = self.violation(place, weight, sum);
            if weight != 0.0 || self.scale(place).is_infinite() {
                nonzero.push((violation, place));
            } else if violation > 0.0 {
                entering.push((violation, place));
            }
        }
        let keep_worst = |list: &mut Vec<(f64, usize)>, count: usize| {
            if list.len() > count {
                list.select_nth_unstable_by(count, |a, b| b.0.total_cmp(&a.0));
                list.truncate(count);
            }
        };
        let largest = self.plan.largest_factor();
        keep_worst(&mut entering, nonzero.len().clamp(FEWEST_VIOLATORS, largest / 4));
        keep_worst(&mut nonzero, largest - entering.len());
        let mut places: Vec<usize> =
            nonzero.into_iter().chain(entering).map(|entry| entry.1).collect();
        places.sort_unstable();
        let coordinate = |place: usize| {
            let side = if point[place] != 0.0 { point[place] } else { sums[place] }.signum();
            let sign = if self.scale(place).is_finite() { side } else { 0.0 };
            Coordinate { place, sign, slope: sign / self.scale(place) }
        };
        places.into_iter().map(coordinate).collect()
    }

    /// The direction from `point`, given Xᵀβ there, and the penalty's slope along it. `gain` is
    /// that of a typical free variable, and `accuracy` the share of the violation that may remain.
    pub fn direction(
        &mut self,
        context: &Context,
        face: &Face,
        point: &[f64],
        sums: &[f64],
        (gain, accuracy): (f64, f64),
        work: &mut Work,
    ) -> Result<(Vec<f64>, f64)> {
        let (block, mut direction) = (self.select(point, sums), vec![0.0; point.len()]);
        if block.is_empty() {
            return Ok((direction, 0.0));
        }
        (0..).zip(&block).for_each(|(index, c)| self.places[c.place] = index);
        let curvature = face.matrix(context, block.len(), Some(&self.places));
        block.iter().for_each(|c| self.places[c.place] = u32::MAX);
        let mut curvature = curvature?;
        for (i, c) in block.iter().enumerate() {
            *curvature.entry_mut(i, i) += self.damping * gain * self.mean_squares[c.place];
        }

        // The block's variables are the weights in units that give its matrix a unit diagonal.
        let units: Vec<f64> =
            (0..block.len()).map(|i| curvature.entry(i, i).sqrt().recip()).collect();
        let (height, stride) = matrix_shape(block.len(), false);
        let matrix = self.matrix.reuse::<f64>(height * stride)?;
        for (i, row) in matrix.chunks_mut(stride).take(block.len()).enumerate() {
            for (j, (entry, unit)) in row.iter_mut().zip(&units).enumerate() {
                *entry = curvature.entry(i, j) * unit * units[i];
            }
        }
        // They count from the point, so that a step far smaller than a weight loses no digits.
        let parts = || block.iter().zip(&units);
        let variable = |(c, unit): (&Coordinate, &f64)| Variable {
            lower: if c.sign > 0.0 { -point[c.place] / unit } else { f64::NEG_INFINITY },
            upper: if c.sign < 0.0 { -point[c.place] / unit } else { f64::INFINITY },
            ..Variable::reaching(0.0, 0.0)
        };
        let variables: Vec<Variable> = parts().map(variable).collect();
        let scores: Vec<f64> = parts().map(|(c, unit)| (sums[c.place] - c.slope) * unit).collect();
        let request = Request {
            method: Method::Auto,
            newton: None,
            tolerance: LASSO_SHARE.min(accuracy)
                * scores.iter().fold(0.0, |most, score| score.abs().max(most)),
            patience: 1.0,
            max_steps: u64::MAX,
            full_precision: false,
            history: false,
        };
        let step = Block::new(matrix, &variables, vec![0.0; block.len()], scores, 0)
            .solve(context, request)?;
        *work += step.work;
        if step.ending == Ending::Ray {
            return Ok((direction, 0.0));
        }
        for (((c, unit), variable), change) in parts().zip(&variables).zip(step.beta) {
            direction[c.place] =
                if variable.is_free(change) { change * unit } else { -point[c.place] };
        }
        let slope = block.iter().map(|c| c.slope * direction[c.place]).sum();
        Ok((direction, slope))
    }
}
