//! Newton's method on the smoothed primal.
//!
//! With β a [smooth function](super::smoothing) of the scores p − Xw − b, the primal objective has
//!
//! ```text
//! ∇w = w − Xᵀβ,   ∇b = total − Σβ,   Hessian = M + AᵀA
//! ```
//!
//! under an L2 penalty and with a free intercept. A step's cost and effect do not depend on how the
//! features are scaled. The set of variables that β leaves unclipped is the *face*.

use super::face::Face;
use super::lasso::Lasso;
use super::newton_system::NewtonSystem;
use super::smoothing::{Response, Smoothing};
use super::stages::Stage;
use super::{Penalty, Program};
use crate::data::Nonzeros;
use crate::plan::{Plan, Work};
use crate::qp::root::{self, Sample};
use crate::runtime::Context;
use crate::simd::slices::{ExactSum, add_scaled, dot, largest_magnitude};
use crate::simd::vectorized;
use crate::{Error, Result};

/// A row is far from the margin if its score is this many times the size of the first scores.
const FAR_SCORES: f64 = 100.0;

enum Direction<'a> {
    L1(Lasso<'a>),
    L2(NewtonSystem<'a>),
}

pub struct Newton<'a> {
    program: &'a Program<'a>,
    pub smoothing: Smoothing<'a>,
    direction: Direction<'a>,
    pub point: Vec<f64>,
    /// p − Xw − b. Steps update these and do not recompute them, so that the rounding of w, which
    /// the gains would amplify, does not reach β.
    scores: Vec<f64>,
    pub beta: Vec<f64>,
    /// The variables that are not clipped.
    free: Vec<u32>,
    /// Xᵀβ and Σβ.
    sums: Vec<ExactSum>,
    score_scale: f64,
    is_smooth: bool,
}

/// What a step did.
#[derive(Clone, Copy)]
pub struct Step {
    /// The most that the full Newton step moves a score.
    pub reach: f64,
    /// The share of it that was taken.
    pub length: f64,
    /// Whether the same variables are free as before it.
    pub kept_face: bool,
}

impl<'a> Newton<'a> {
    pub fn new(
        context: &Context,
        program: &'a Program,
        plan: &'a Plan,
        point: &[f64],
        stage: Stage,
    ) -> Result<Self> {
        let finite = point.iter().all(|x| x.is_finite());
        let mut newton = Self {
            program,
            smoothing: Smoothing::new(context, program, stage)?,
            direction: match program.penalty {
                Penalty::L1 => Direction::L1(Lasso::new(context, program, plan)?),
                Penalty::L2 => Direction::L2(NewtonSystem::new(program, plan)),
            },
            point: if finite { point.to_vec() } else { vec![0.0; point.len()] },
            scores: Vec::new(),
            beta: vec![0.0; program.variables.len()],
            free: Vec::new(),
            sums: Vec::new(),
            score_scale: program.score_scale(),
            is_smooth: program.is_smooth(),
        };
        newton.refresh(context)?;
        Ok(newton)
    }

    /// Computes everything afresh from the point.
    pub fn refresh(&mut self, context: &Context) -> Result<()> {
        self.scores = self.program.scores(context, &self.point)?;
        self.beta.fill(0.0);
        self.sums = vec![ExactSum::default(); self.point.len()];
        self.respond(context)
    }

    /// Computes Xᵀβ and Σβ afresh.
    pub fn resum(&mut self, context: &Context) -> Result<()> {
        self.sums = self.program.combine(context, &Nonzeros::of(&self.beta))?;
        Ok(())
    }

    /// Whether the weights meet the L1 conditions to within `resolution`. Under an L2 penalty a
    /// step's reach tells all.
    pub fn is_stationary(&self, resolution: f64) -> bool {
        match &self.direction {
            Direction::L1(lasso) => {
                lasso.largest_violation(&self.point, &self.sum_values()) <= resolution
            }
            Direction::L2(_) => true,
        }
    }

    fn sum_values(&self) -> Vec<f64> {
        self.sums.iter().map(|sum| sum.value()).collect()
    }

    /// Brings β and its sums in line with the scores.
    fn respond(&mut self, context: &Context) -> Result<()> {
        if self.program.coupled {
            self.centre_rows();
        }
        let response = self.smoothing.respond(context, &self.scores, &mut self.beta)?;
        self.add(context, response)
    }

    /// Only differences matter among a coupled row's scores. Those of its free variables are moved
    /// to about zero, where float64 resolves them best.
    fn centre_rows(&mut self) {
        let program = self.program;
        for free in self.free.chunk_by(|a, b| program.row(*a) == program.row(*b)) {
            let level = self.scores[free[0] as usize];
            self.scores[program.of_row(program.row(free[0]))].iter_mut().for_each(|s| *s -= level);
        }
    }

    fn add(&mut self, context: &Context, Response { changes, free }: Response) -> Result<()> {
        let change = self.program.combine(context, &changes)?;
        self.sums.iter_mut().zip(change).for_each(|(sum, change)| sum.merge(change));
        self.free = free;
        Ok(())
    }

    /// One Newton step. The first of a stage `predicts` that the free set stays as it was.
    pub fn step(
        &mut self,
        context: &Context,
        predicts: bool,
        accuracy: f64,
        work: &mut Work,
    ) -> Result<Step> {
        if predicts {
            let response = self.smoothing.respond_on_face(&self.scores, &self.free, &mut self.beta);
            self.add(context, response)?;
        }
        let (direction, penalty) = self.direction(context, accuracy, work)?;
        let mut step = Step { reach: 0.0, length: 0.0, kept_face: true };
        if direction.iter().all(|x| x.is_finite()) {
            let falls = self.program.predict(context, &direction)?;
            step.reach = vectorized!(_ => self.reach(&falls));
            step.length = self.line_search(context, &falls, penalty, step.reach)?;
            vectorized!(_ => {
                add_scaled(&mut self.point, step.length, &direction);
                add_scaled(&mut self.scores, -step.length, &falls);
            });
        }
        let face = self.free.clone();
        self.respond(context)?;
        step.kept_face = face == self.free;
        if let Direction::L1(lasso) = &mut self.direction {
            lasso.record(step);
        }
        Ok(step)
    }

    /// The largest of these falls. That of a row far from the margin counts relative to its score.
    #[inline(always)]
    fn reach(&self, falls: &[f64]) -> f64 {
        let far = FAR_SCORES * self.score_scale;
        let each =
            falls.iter().zip(&self.scores).map(|(fall, score)| fall * far / score.abs().max(far));
        largest_magnitude(&each.collect::<Vec<f64>>())
    }

    /// The Newton direction, and how the penalty changes along it.
    fn direction(
        &mut self,
        context: &Context,
        accuracy: f64,
        work: &mut Work,
    ) -> Result<(Vec<f64>, Parabola)> {
        let (program, sums, gain) =
            (self.program, self.sum_values(), self.smoothing.largest_gain());
        let (face, point) =
            (Face::new(context, program, &self.free, |v| self.smoothing.gain[v])?, &self.point);
        let system = match &mut self.direction {
            Direction::L1(lasso) => {
                let (direction, slope) =
                    lasso.direction(context, &face, point, &sums, (gain, accuracy), work)?;
                return Ok((direction, Parabola { slope, curvature: 0.0 }));
            }
            Direction::L2(system) => system,
        };
        let gradient = program.penalty_gradient(point);
        let descent: Vec<f64> =
            sums.iter().zip(&gradient).map(|(sum, penalty)| sum - penalty).collect();
        system.rescale(gain);
        let mut direction = match system.solve(context, &face, &descent, accuracy, work) {
            Err(Error::Overflow) => vec![f64::NAN; point.len()],
            other => other?,
        };
        if program.coupled {
            program.balance(point, &mut direction);
        }
        let (of_weights, of_levels) = direction.split_at(program.first_level());
        let curvature =
            dot(of_weights, of_weights) + program.level_stiffness() * dot(of_levels, of_levels);
        let slope = dot(&gradient, &direction);
        Ok((direction, Parabola { slope, curvature }))
    }

    /// The best multiple of a direction that lowers the scores by `falls`. The derivative along
    /// it is piecewise linear. Under an L1 penalty it lies in [0, 1], where no weight changes sign.
    fn line_search(
        &self,
        context: &Context,
        falls: &[f64],
        penalty: Parabola,
        reach: f64,
    ) -> Result<f64> {
        // The terms of the derivative cancel, so a very short step is lost in their rounding.
        if reach <= self.smoothing.stage.least_searched_reach() {
            return Ok(1.0);
        }
        let limited = self.program.penalty == Penalty::L1;
        let (shortest, longest) = if limited { (0.0, 1.0) } else { (f64::MIN, f64::MAX) };
        let (length, _) = root::find(
            if self.is_smooth { 1.0 } else { self.smoothing.stage.first_length(reach) },
            f64::MAX,
            |length| {
                let (gained, rate) = self.smoothing.along(context, &self.scores, falls, length)?;
                let (value, fall) =
                    (gained - penalty.slope - length * penalty.curvature, rate + penalty.curvature);
                let at_end =
                    (length >= longest && value > 0.0) || (length <= shortest && value < 0.0);
                let tolerance = fall * self.smoothing.stage.length_tolerance(length, reach);
                Ok(Sample { value: if at_end { 0.0 } else { value }, fall, tolerance })
            },
        )?;
        Ok(length.clamp(shortest, longest))
    }
}

/// slope·t + ½·curvature·t²
#[derive(Clone, Copy)]
struct Parabola {
    slope: f64,
    curvature: f64,
}
