//! Mehrotra's predictor-corrector method (1992), for a hinge loss on many features.
//!
//! [Newton's method](super::newton) sees only the curvature of the free variables, and so finds
//! them a few at a time. This method gives every variable some curvature. A step costs more, but
//! about 20 suffice. With a = β − lower, c = upper − β and multipliers y, z > 0, it follows
//!
//! ```text
//! score = z − y,   a·y = c·z = μ,   w = Xᵀβ
//! ```
//!
//! as μ falls. No variable ever reaches a bound, so a [stage](super::stages) of Newton's method
//! that is centred on the result finishes the solve.

use super::face::Face;
use super::newton_system::NewtonSystem;
use super::stages::Stage;
use super::{Counter, Phase, Program, State};
use crate::data::indices;
use crate::plan::Plan;
use crate::runtime::Context;
use crate::simd::slices::{add_scaled, maximum};
use crate::{Error, Result};

/// The duality gap, relative to the objective, at which the free variables stand out clearly.
const FINAL_GAP: f64 = 1e-6;
/// The method has failed if it takes more steps than this.
const MOST_STEPS: u32 = 60;
/// The share of the way to the nearest bound that a step may go.
const STEP_SHARE: f64 = 0.99;
/// The share of a Newton equation's residual that may remain.
const ACCURACY: f64 = 1e-3;

/// The multipliers y and z of each variable's two bounds, and the progress so far.
#[derive(Debug, Clone)]
pub struct Path {
    multipliers: Vec<[f64; 2]>,
    /// The share of the first point's infeasibility that remains.
    infeasibility: f64,
    steps: u32,
}

impl Path {
    /// Puts `beta` in the middle of its box, and makes all products a·y and c·z equal. From near
    /// the bounds, the variables that must cross their boxes would hold every step short.
    pub fn start(program: &Program, beta: &mut [f64]) -> Self {
        for (beta, variable) in beta.iter_mut().zip(program.variables) {
            *beta = 0.5 * (variable.lower + variable.upper);
        }
        let mass: f64 = program.variables.iter().map(|variable| 0.5 * variable.width()).sum();
        let product = program.score_scale() * mass / beta.len() as f64;
        let multipliers = (0..beta.len()).map(|v| rooms(program, beta, v).map(|a| product / a));
        Self { multipliers: multipliers.collect(), infeasibility: 1.0, steps: 0 }
    }
}

/// a and c
fn rooms(program: &Program, beta: &[f64], v: usize) -> [f64; 2] {
    [beta[v] - program.variables[v].lower, program.variables[v].upper - beta[v]]
}

/// Runs while the state is in this method's phase, and then leaves it to Newton's method.
pub fn solve(
    context: &Context,
    program: &Program,
    plan: &Plan,
    State { beta, point, phase }: &mut State,
    counter: &mut Counter,
) -> Result<()> {
    let Phase::Interior(path) = phase else { return Ok(()) };
    let mut open = indices(beta.len());
    open.retain(|&v| program.variables[v as usize].width() > 0.0);
    let (system, scale) = (NewtonSystem::new(program, plan), program.score_scale());
    let mut iterate = Iterate { program, open, beta, point, path, system };
    while !counter.is_out_of_steps() {
        let objective = scale * iterate.beta.iter().map(|beta| beta.abs()).sum::<f64>();
        let gap = iterate.complementarity(None);
        if (gap / objective).max(iterate.path.infeasibility) <= FINAL_GAP {
            *phase = Phase::Newton(Stage::around(beta.clone(), scale));
            return Ok(());
        } else if iterate.path.steps == MOST_STEPS || !iterate.step(context, gap, counter)? {
            point.fill(0.0);
            *phase = Phase::newton(f64::INFINITY);
            return Ok(());
        }
    }
    Ok(())
}

struct Iterate<'a> {
    program: &'a Program<'a>,
    /// The variables whose boxes have a width.
    open: Vec<u32>,
    beta: &'a mut [f64],
    point: &'a mut [f64],
    path: &'a mut Path,
    system: NewtonSystem<'a>,
}

/// The changes of all unknowns, and the share of them that keeps a, c, y and z positive.
struct Direction {
    point: Vec<f64>,
    beta: Vec<f64>,
    multipliers: Vec<[f64; 2]>,
    length: f64,
}

impl Iterate<'_> {
    fn open(&self) -> impl Iterator<Item = usize> {
        self.open.iter().map(|&v| v as usize)
    }

    /// Σ (a·y + c·z), which is the duality gap: now, or after a step.
    fn complementarity(&self, after: Option<&Direction>) -> f64 {
        let term = |v: usize| {
            let ([a, c], [y, z]) = (rooms(self.program, self.beta, v), self.path.multipliers[v]);
            let Some(Direction { beta, multipliers, length: t, .. }) = after else {
                return a * y + c * z;
            };
            let [dy, dz] = multipliers[v];
            (a + t * beta[v]) * (y + t * dy) + (c - t * beta[v]) * (z + t * dz)
        };
        self.open().map(term).sum()
    }

    /// Takes a step from a point with this duality gap, unless its arithmetic fails.
    fn step(&mut self, context: &Context, gap: f64, counter: &mut Counter) -> Result<bool> {
        let (program, mut gains) = (self.program, vec![0.0; self.beta.len()]);
        for v in self.open() {
            let ([a, c], [y, z]) = (rooms(program, self.beta, v), self.path.multipliers[v]);
            gains[v] = (y / a + z / c).recip();
        }
        let face = Face::new(context, program, &self.open, |v| gains[v])?;
        self.system.rescale(maximum(&gains));
        match self.system.refactor(context, &face, counter.work) {
            Err(Error::Overflow) => return Ok(false),
            other => other?,
        }
        let scores = program.scores(context, self.point)?;

        // The predictor aims at μ = 0. How far it gets sets the corrector's μ, and its neglected
        // second-order terms correct that one's aims.
        let mut direction = |aims: &dyn Fn(usize) -> [f64; 2]| {
            self.direction(context, &face, [&scores, &gains], aims, counter)
        };
        let predictor = direction(&|_| [0.0; 2])?;
        let fall = self.complementarity(Some(&predictor)) / gap;
        let mu = fall.powi(3) * gap / (2 * self.open.len()) as f64;
        let corrector = direction(&|v| {
            let (change, [dy, dz]) = (predictor.beta[v], predictor.multipliers[v]);
            [mu - change * dy, mu + change * dz]
        })?;

        let length = corrector.length;
        if !(length > 0.0 && corrector.point.iter().chain(&corrector.beta).all(|x| x.is_finite())) {
            return Ok(false);
        }
        add_scaled(self.point, length, &corrector.point);
        add_scaled(self.beta, length, &corrector.beta);
        let multipliers = self.path.multipliers.as_flattened_mut();
        add_scaled(multipliers, length, corrector.multipliers.as_flattened());
        self.path.infeasibility *= 1.0 - length;
        self.path.steps += 1;
        counter.steps += 1;
        counter.work.interior_steps += 1;
        Ok(true)
    }

    /// The Newton direction toward the given `aims` for each variable's a·y and c·z.
    fn direction(
        &self,
        context: &Context,
        face: &Face,
        [scores, gains]: [&[f64]; 2],
        aims: &dyn Fn(usize) -> [f64; 2],
        counter: &mut Counter,
    ) -> Result<Direction> {
        // Δβ = gain·(score + aim/a − aim/c − fall), where the fall is that of the score.
        let (program, mut beta) = (self.program, vec![0.0; self.beta.len()]);
        for v in self.open() {
            let ([a, c], [below, above]) = (rooms(program, self.beta, v), aims(v));
            beta[v] = gains[v] * (scores[v] + below / a - above / c);
        }
        let unfallen = (0..).zip(beta.iter().zip(&*self.beta).map(|(change, beta)| beta + change));
        let sums = program.combine(context, &unfallen.collect())?;
        let penalty = program.penalty_gradient(self.point);
        let descent = Vec::from_iter(sums.iter().zip(penalty).map(|(sum, p)| sum.value() - p));
        let point = self.system.solve_by_factor(context, face, &descent, ACCURACY, counter.work)?;

        let falls = program.predict(context, &point)?;
        let (mut multipliers, mut steepest) = (vec![[0.0; 2]; beta.len()], STEP_SHARE);
        for v in self.open() {
            beta[v] -= gains[v] * falls[v];
            let (rooms, aims) = (rooms(program, self.beta, v), aims(v));
            for (side, widening) in [beta[v], -beta[v]].into_iter().enumerate() {
                let old = self.path.multipliers[v][side];
                multipliers[v][side] = (aims[side] - old * widening) / rooms[side] - old;
                steepest = steepest.max(-widening / rooms[side]).max(-multipliers[v][side] / old);
            }
        }
        Ok(Direction { point, beta, multipliers, length: STEP_SHARE / steepest })
    }
}
