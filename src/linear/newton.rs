//! Newton's method on the smoothed primal, within the proximal method of multipliers (Rockafellar,
//! 1976; for SVMs, Yan and Li, 2020).
//!
//! With β a [smooth function](super::smoothing) of the scores p − Xw − b, the primal objective has
//!
//! ```text
//! ∇w = w − Xᵀβ,   ∇b = total − Σβ,   Hessian = M + AᵀA
//! ```
//!
//! under an L2 penalty and with a free intercept. Each *stage* minimises it. The next one is centred
//! on the β found, and is narrower. A step's cost and effect do not depend on how the features are
//! scaled, nor the number of stages on C.

use super::face::Face;
use super::lasso::Lasso;
use super::newton_system::NewtonSystem;
use super::smoothing::{Response, Smoothing};
use super::{Certificate, Counter, Intercept, Penalty, Phase, Program, State};
use crate::plan::tuning::NARROWING;
use crate::plan::{Plan, Work};
use crate::qp::root::{self, Sample};
use crate::runtime::Context;
use crate::simd::slices::{ExactSum, add_scaled, dot};
use crate::simd::vectorized;
use crate::{Error, Result};

/// The steps that a stage may take, or that may pass between two certificates.
const MOST_STEPS: usize = 100;
/// Certificates in a row that may fail to halve the violation before the solve counts as stalled.
const MOST_STALLS: usize = 4;
/// The share of `tol` that the smoothing may cause. It acts on both ends of the gap.
const SMOOTHING_SHARE: f64 = 0.3;
/// The narrowest width, relative to the scores. A narrower one would only resolve their rounding.
const NARROWEST: f64 = 1e-11;
/// A free level is damped by this share of the least curvature that one free variable gives it.
const LEVEL_DAMPING: f64 = 1e-3;

/// Runs if the state is in this method's phase. Returns a certificate unless the steps run out.
pub fn solve(
    context: &Context,
    program: &Program,
    plan: &Plan,
    state: &mut State,
    counter: &mut Counter,
) -> Result<Option<Certificate>> {
    let Phase::Newton { width } = state.phase else { return Ok(None) };
    if counter.is_out_of_steps() {
        return Ok(None);
    }
    let mut newton = Newton::new(context, program, plan, state, width)?;
    let certificate = newton.minimise(context, counter);
    let Newton { smoothing, point, response, .. } = newton;
    let beta = if let Ok(Some(_)) = certificate { response.beta } else { smoothing.centre };
    *state = State { beta, point, phase: Phase::Newton { width: smoothing.width } };
    certificate
}

enum Direction<'a> {
    L1(Lasso<'a>),
    L2(NewtonSystem<'a>),
}

struct Newton<'a> {
    program: &'a Program<'a>,
    smoothing: Smoothing<'a>,
    direction: Direction<'a>,
    point: Vec<f64>,
    /// p − Xw − b. Steps update these and do not recompute them, so that the rounding of w, which
    /// the gains would amplify, does not reach β.
    scores: Vec<f64>,
    response: Response,
    /// Xᵀβ and Σβ.
    sums: Vec<ExactSum>,
    largest_squared_norm: f64,
    /// The size of the scores at the start.
    scale: f64,
}

/// What a step did.
#[derive(Clone, Copy)]
struct Step {
    /// The most that the full Newton step moves a score.
    reach: f64,
    /// The share of it that was taken.
    length: f64,
}

impl<'a> Newton<'a> {
    fn new(
        context: &Context,
        program: &'a Program,
        plan: &'a Plan,
        state: &State,
        width: f64,
    ) -> Result<Self> {
        let largest_squared_norm = program.largest_squared_norm();
        let total: f64 = program.totals.iter().map(|total| total.abs()).sum();
        let linear = program.variables.iter().map(|variable| variable.linear.abs());
        let scale = linear.fold(total * largest_squared_norm, f64::max).max(f64::MIN_POSITIVE);
        let finite = state.point.iter().chain(&state.beta).all(|x| x.is_finite());
        let start = if finite { state.clone() } else { State::for_newton(program) };
        let mut newton = Self {
            program,
            smoothing: Smoothing::new(program, start.beta, width.min(2.0 * scale)),
            direction: match program.penalty {
                Penalty::L1 => Direction::L1(Lasso::new(context, program, plan)?),
                Penalty::L2 => Direction::L2(NewtonSystem::new(program, plan)),
            },
            point: start.point,
            scores: Vec::new(),
            response: Response { beta: Vec::new(), gains: Vec::new() },
            sums: Vec::new(),
            largest_squared_norm,
            scale,
        };
        newton.refresh(context)?;
        Ok(newton)
    }

    /// Computes everything afresh from the point.
    fn refresh(&mut self, context: &Context) -> Result<()> {
        self.scores = self.program.predict(context, &self.point)?;
        let linear = self.program.variables.iter().map(|variable| variable.linear);
        self.scores.iter_mut().zip(linear).for_each(|(score, linear)| *score = linear - *score);
        self.response = self.smoothing.respond(context, &self.scores)?;
        self.sums = self.program.combine(context, &self.response.beta)?;
        Ok(())
    }

    fn minimise(
        &mut self,
        context: &Context,
        counter: &mut Counter,
    ) -> Result<Option<Certificate>> {
        let (tol, smooth) = (counter.goal.tol, self.program.is_smooth());
        let narrowest = (SMOOTHING_SHARE * tol).max(NARROWEST * self.scale);
        let (mut steps, mut new_stage, mut last_length) = (0, false, 0.0);
        let (mut least_bound, mut stalls) = (f64::INFINITY, 0);
        while !counter.is_out_of_steps() {
            // After a full step the free set has settled, and accuracy then pays.
            let accuracy = if last_length == 1.0 { 0.01 } else { 0.1 };
            let predicts = std::mem::take(&mut new_stage);
            let step = self.step(context, predicts, accuracy, counter.work)?;
            (steps, last_length) = (steps + 1, step.length);
            counter.steps += 1;
            counter.work.newton_steps += 1;

            let smoothed = if smooth { 0.0 } else { self.smoothing.violation(&self.response.beta) };
            let is_last = smoothed <= narrowest;
            let resolution = if is_last { narrowest } else { self.smoothing.width };
            if predicts || (steps < MOST_STEPS && !self.is_settled(step, resolution)) {
                continue;
            }
            context.report(|progress| progress.violation = (2.0 * smoothed).max(step.reach));
            steps = 0;
            if !is_last {
                let width = (self.smoothing.width / NARROWING).max(0.5 * narrowest);
                self.smoothing.recentre(self.response.beta.clone(), width);
                new_stage = true;
                continue;
            }
            let certificate =
                Certificate::issue(context, self.program, &self.point, &self.response.beta, tol)?;
            counter.work.certificates += 1;
            stalls = if certificate.bound < 0.5 * least_bound { 0 } else { stalls + 1 };
            least_bound = least_bound.min(certificate.bound);
            if certificate.bound <= tol || stalls > MOST_STALLS {
                return Ok(Some(certificate));
            }
            // Running sums keep the rounding errors of their largest past terms.
            if stalls == 1 {
                self.refresh(context)?;
            }
        }
        Ok(None)
    }

    /// Whether the stage's minimum has been found, to within `resolution` in the scores.
    fn is_settled(&self, Step { reach, length }: Step, resolution: f64) -> bool {
        let stationary = match &self.direction {
            Direction::L1(lasso) => {
                lasso.largest_violation(&self.point, &self.sum_values()) <= resolution
            }
            Direction::L2(_) => true,
        };
        (reach <= 0.5 * resolution && stationary) || length.abs() * reach <= 1e-9 * resolution
    }

    fn sum_values(&self) -> Vec<f64> {
        self.sums.iter().map(|sum| sum.value()).collect()
    }

    fn set_response(&mut self, context: &Context, response: Response) -> Result<()> {
        let changes = response.beta.iter().zip(&self.response.beta).map(|(new, old)| new - old);
        let change = self.program.combine(context, &changes.collect::<Vec<f64>>())?;
        self.sums.iter_mut().zip(change).for_each(|(sum, change)| sum.merge(change));
        self.response = response;
        Ok(())
    }

    /// One Newton step. The first of a stage `predicts` that the free set stays as it was.
    fn step(
        &mut self,
        context: &Context,
        predicts: bool,
        accuracy: f64,
        work: &mut Work,
    ) -> Result<Step> {
        if predicts {
            self.set_response(context, self.smoothing.respond_on_face(&self.scores))?;
        }
        let (direction, penalty) = self.direction(context, accuracy, work)?;
        let mut step = Step { reach: 0.0, length: 0.0 };
        if direction.iter().all(|x| x.is_finite()) {
            let falls = self.program.predict(context, &direction)?;
            step.reach = falls.iter().fold(0.0, |most, fall| fall.abs().max(most));
            step.length = self.line_search(context, &falls, penalty, step.reach)?;
            vectorized!(_ => {
                add_scaled(&mut self.point, step.length, &direction);
                add_scaled(&mut self.scores, -step.length, &falls);
            });
        }
        if let Direction::L1(lasso) = &mut self.direction {
            lasso.record(step.length);
        }
        self.set_response(context, self.smoothing.respond(context, &self.scores)?)?;
        Ok(step)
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
        let (face, point) = (Face::new(program, &self.response.gains), &self.point);
        let system = match &mut self.direction {
            Direction::L1(lasso) => {
                let (direction, slope) =
                    lasso.direction(context, &face, point, &sums, gain, work)?;
                return Ok((direction, Parabola { slope, curvature: 0.0 }));
            }
            Direction::L2(system) => system,
        };
        // The penalty is ½‖w‖² + Σ(total·b + ½·stiffness·b²).
        let (stiffness, level_scale) = match program.intercept {
            Intercept::Penalised(scaling) => (scaling.powi(-2), scaling * scaling),
            _ => (0.0, (self.largest_squared_norm + gain.recip()) / LEVEL_DAMPING),
        };
        let (weights, levels) = point.split_at(program.first_level());
        let by_levels = levels.iter().zip(&program.totals).map(|(b, total)| total + stiffness * b);
        let gradient: Vec<f64> = weights.iter().copied().chain(by_levels).collect();
        let descent: Vec<f64> =
            sums.iter().zip(&gradient).map(|(sum, penalty)| sum - penalty).collect();
        system.rescale(level_scale, gain * self.largest_squared_norm.max(level_scale));
        let direction = match system.solve(context, &face, &descent, accuracy, work) {
            Err(Error::Overflow) => vec![f64::NAN; point.len()],
            other => other?,
        };
        let (of_weights, of_levels) = direction.split_at(program.first_level());
        let curvature = dot(of_weights, of_weights) + stiffness * dot(of_levels, of_levels);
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
        let limited = self.program.penalty == Penalty::L1;
        let (shortest, longest) = if limited { (0.0, 1.0) } else { (f64::MIN, f64::MAX) };
        let (length, _) = root::find(1.0, f64::MAX, |length| {
            let (gained, rate) = self.smoothing.along(context, &self.scores, falls, length)?;
            let (value, fall) =
                (gained - penalty.slope - length * penalty.curvature, rate + penalty.curvature);
            // The terms of the derivative cancel, so a very short step is lost in their rounding.
            let lost = reach <= 1e-9 * self.smoothing.width.min(self.scale);
            let at_end = (length >= longest && value > 0.0) || (length <= shortest && value < 0.0);
            let tolerance = fall * (0.05 * length.abs()).min(0.01 * self.smoothing.width / reach);
            Ok(Sample { value: if at_end || lost { 0.0 } else { value }, fall, tolerance })
        })?;
        Ok(length.clamp(shortest, longest))
    }
}

/// slope·t + ½·curvature·t²
#[derive(Clone, Copy)]
struct Parabola {
    slope: f64,
    curvature: f64,
}
