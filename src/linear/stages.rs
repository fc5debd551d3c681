//! The proximal method of multipliers (Rockafellar, 1976; for SVMs, Yan and Li, 2020).
//!
//! Each *stage* [smooths](super::smoothing) the loss around a centre, and minimises the result by
//! [Newton's method](super::newton). The next stage is centred on the β found, or is narrower, or
//! both, until the smoothing no longer shows in the certificate.
//!
//! *Bold* stages narrow every time and end early, so their number does not depend on C. Where
//! C·‖x‖² nears 1/ε, rounding can defeat them. *Careful* stages then start over. They begin well
//! conditioned, narrow only when they must, and end only at their exact minimum.
//!
//! A step's *reach* is the most that it moves a score; see [`Step`].

use super::newton::{Newton, Step};
use super::{Certificate, Counter, Penalty, Phase, Program, State};
use crate::Result;
use crate::plan::Plan;
use crate::plan::tuning::{CENTRED_WIDTH, NARROWING};
use crate::qp::Variable;
use crate::runtime::Context;

/// The steps that a stage may take, or that may pass between two certificates.
const MOST_STEPS: usize = 100;
/// The stages and certificates of one attempt.
const MOST_STAGES: usize = 200;
/// An attempt has stalled after so many certificates in a row that are above this share of its
/// best.
const MOST_STALLS: usize = 4;
const PROGRESS: f64 = 0.8;
/// The share of `tol` that the smoothing may cause. It acts on both ends of the gap.
const SMOOTHING_SHARE: f64 = 0.3;
/// The narrowest width, relative to the scores. A narrower one would only resolve their rounding.
const NARROWEST: f64 = 1e-11;
/// The share of its width to which a stage is solved. A coarser end leaves long moves to narrow
/// stages, which make them in many short steps.
const RESOLUTION: f64 = 0.1;
/// The widths by which a line search's first trial moves a score, at most.
const FIRST_TRIAL: f64 = 10.0;
/// The share of a Newton equation's residual that may remain: at first, after a full step, and in
/// careful stages.
const ROUGH_ACCURACY: f64 = 0.1;
const FINE_ACCURACY: f64 = 0.01;
const CAREFUL_ACCURACY: f64 = 1e-8;
/// The condition number of the first careful stage.
const FIRST_CONDITION: f64 = 100.0;
/// A careful stage that shrinks the violation by this factor keeps its width.
const GOOD_FALL: f64 = 0.1;

#[derive(Debug, Clone)]
pub struct Stage {
    /// The range of scores over which a variable crosses its box.
    width: f64,
    /// Empty for zero.
    centre: Vec<f64>,
    careful: bool,
}

impl Stage {
    pub fn bold(width: f64) -> Self {
        Self { width, centre: Vec::new(), careful: false }
    }

    /// A stage around a point that is nearly optimal, where scores have this `scale`.
    pub fn around(centre: Vec<f64>, scale: f64) -> Self {
        Self { width: CENTRED_WIDTH * scale, centre, careful: false }
    }

    fn first_careful(program: &Program) -> Self {
        let unit = Self { careful: true, ..Self::bold(1.0) };
        let least = program.variables.iter().map(|v| unit.stiffness(v)).fold(f64::MAX, f64::min);
        let width = program.largest_squared_norm() / (FIRST_CONDITION * least);
        Self { width: width.clamp(2.0 * program.score_scale(), f64::MAX), ..unit }
    }

    /// β₀ for each variable.
    pub fn centres(&self) -> impl Iterator<Item = f64> {
        self.centre.iter().copied().chain(std::iter::repeat(0.0))
    }

    /// 1/σ. A careful stage smooths a squared loss too, as if its box were 1/D wide.
    #[inline(always)]
    pub fn stiffness(&self, variable: &Variable) -> f64 {
        self.width / variable.width() + if self.careful { self.width * variable.ridge } else { 0.0 }
    }

    /// The length that a line search tries first, for a step with this reach.
    pub fn first_length(&self, reach: f64) -> f64 {
        (FIRST_TRIAL * self.width / reach).min(1.0)
    }

    /// How far the length of a step with this reach may be from the best.
    pub fn length_tolerance(&self, length: f64, reach: f64) -> f64 {
        if self.careful {
            1e-9 * length.abs()
        } else {
            (0.05 * length.abs()).min(0.01 * self.width / reach)
        }
    }

    /// A step that moves no score further than this is taken whole.
    pub fn least_searched_reach(&self) -> f64 {
        1e-9 * if self.careful { self.width.min(1e-3) } else { self.width }
    }
}

/// Runs if the state is in this method's phase. Returns a certificate unless the steps run out.
pub fn solve(
    context: &Context,
    program: &Program,
    plan: &Plan,
    state: &mut State,
    counter: &mut Counter,
) -> Result<Option<Certificate>> {
    let mut best: Option<Checked> = None;
    let scale = program.score_scale();
    while let (Phase::Newton(stage), false) = (&state.phase, counter.is_out_of_steps()) {
        let (mut stage, careful) = (stage.clone(), stage.careful);
        if !careful {
            stage.width = stage.width.min(2.0 * scale);
        }
        context.check_interrupt_only()?;
        let mut newton = Newton::new(context, program, plan, &state.point, stage)?;
        let attempt =
            Attempt { program, newton: &mut newton, best: &mut best, scale }.run(context, counter);
        *state = State {
            beta: newton.beta,
            point: newton.point,
            phase: Phase::Newton(newton.smoothing.stage),
        };
        attempt?;
        let Some(Checked { certificate, point, beta }) = best.as_ref() else { break };
        let is_certified = certificate.bound <= counter.goal.tol;
        if is_certified || careful {
            // A failed certificate may have moved the point far, toward a poor Xᵀβ.
            state.point.clone_from(if is_certified { &certificate.point } else { point });
            state.beta.clone_from(beta);
            return Ok(best.map(|best| best.certificate));
        }
        if !counter.is_out_of_steps() {
            state.phase = Phase::Newton(Stage::first_careful(program));
        }
    }
    Ok(None)
}

/// A point and its dual variables, with their certificate.
struct Checked {
    certificate: Certificate,
    point: Vec<f64>,
    beta: Vec<f64>,
}

/// A series of stages, all bold or all careful.
struct Attempt<'a, 'b> {
    program: &'a Program<'a>,
    newton: &'b mut Newton<'a>,
    /// The point with the best certificate so far.
    best: &'b mut Option<Checked>,
    /// The size of the scores at the start.
    scale: f64,
}

impl Attempt<'_, '_> {
    /// Goes on until it is certified, stalls, or has no steps left.
    fn run(mut self, context: &Context, counter: &mut Counter) -> Result<()> {
        let (tol, careful) = (counter.goal.tol, self.newton.smoothing.stage.careful);
        let narrowest = (SMOOTHING_SHARE * tol).max(NARROWEST * self.scale);
        let (mut is_new, mut last_smoothed, mut least_bound, mut stalls) =
            (false, f64::INFINITY, f64::INFINITY, 0);
        for stage in 1..=MOST_STAGES {
            let Some(smoothed) = self.minimise(context, counter, is_new, narrowest)? else { break };
            context.report(|progress| progress.violation = 2.0 * smoothed);
            if smoothed <= narrowest || stage == MOST_STAGES {
                let bound = self.certify(context, counter)?;
                stalls = if bound < PROGRESS * least_bound { 0 } else { stalls + 1 };
                least_bound = least_bound.min(bound);
                if bound <= tol || stalls > MOST_STALLS {
                    break;
                }
                // Running sums and scores keep the rounding errors of their largest past terms.
                // New scores shake β, so they are the second resort.
                if stalls == 2 {
                    self.newton.refresh(context)?;
                }
                self.newton.resum(context)?;
            }
            is_new = careful || smoothed > narrowest;
            if is_new {
                let keeps_width = careful && smoothed < narrowest.max(GOOD_FALL * last_smoothed);
                self.advance(if keeps_width { 1.0 } else { NARROWING }, narrowest);
            }
            last_smoothed = smoothed;
        }
        Ok(())
    }

    /// Minimises the present stage, and returns the violation that its smoothing causes, unless the
    /// attempt must end. A stage that `is_new` starts on the last one's face.
    fn minimise(
        &mut self,
        context: &Context,
        counter: &mut Counter,
        is_new: bool,
        narrowest: f64,
    ) -> Result<Option<f64>> {
        let Stage { width, careful, .. } = self.newton.smoothing.stage;
        let mut last_length = 0.0;
        for count in 0..MOST_STEPS {
            if counter.is_out_of_steps() {
                return Ok(None);
            }
            // After a full step the free set has settled, and accuracy then pays.
            let accuracy = match (careful, last_length == 1.0) {
                (true, _) => CAREFUL_ACCURACY,
                (false, true) => FINE_ACCURACY,
                (false, false) => ROUGH_ACCURACY,
            };
            let predicts = is_new && count == 0;
            let step = self.newton.step(context, predicts, accuracy, counter.work)?;
            last_length = step.length;
            counter.steps += 1;
            counter.work.newton_steps += 1;
            // The first test is the cheaper one, and most steps fail it.
            if !predicts && self.is_settled(step, width.max(narrowest)) {
                let smoothed = self.newton.smoothing.violation(&self.newton.beta);
                let coarse = RESOLUTION * if careful { smoothed } else { width };
                if self.is_settled(step, if smoothed <= narrowest { narrowest } else { coarse }) {
                    return Ok(Some(smoothed));
                }
            }
        }
        // A bold stage that does not settle would only hand a worse start to the next.
        if !careful && self.program.penalty == Penalty::L2 {
            self.certify(context, counter)?;
            return Ok(None);
        }
        Ok(Some(self.newton.smoothing.violation(&self.newton.beta)))
    }

    /// Whether the stage's minimum has been found, to within `resolution` in the scores. A short
    /// step that changes the face may hide a long one, so it is not trusted once a certificate has
    /// failed.
    fn is_settled(&self, Step { reach, length, kept_face }: Step, resolution: f64) -> bool {
        let is_near = reach <= 0.5 * resolution && self.newton.is_stationary(resolution);
        let is_stuck = kept_face && length.abs() * reach <= 1e-9 * resolution;
        is_stuck || (is_near && (kept_face || self.best.is_none()))
    }

    /// Begins the next stage.
    fn advance(&mut self, narrowing: f64, narrowest: f64) {
        let Stage { width, careful, .. } = self.newton.smoothing.stage;
        let width = (width / narrowing).max(0.5 * narrowest);
        let follows = careful || width < CENTRED_WIDTH * self.scale;
        let centre = if follows { self.newton.beta.clone() } else { Vec::new() };
        self.newton.smoothing.begin(Stage { width, centre, careful });
    }

    /// Issues a certificate, keeps it if it is the best, and returns its bound.
    fn certify(&mut self, context: &Context, counter: &mut Counter) -> Result<f64> {
        let Newton { point, beta, .. } = &*self.newton;
        let certificate = Certificate::issue(context, self.program, point, beta, counter.goal.tol)?;
        counter.work.certificates += 1;
        let bound = certificate.bound;
        if self.best.as_ref().is_none_or(|best| bound < best.certificate.bound) {
            *self.best = Some(Checked { certificate, point: point.clone(), beta: beta.clone() });
        }
        Ok(bound)
    }
}
