//! Dual coordinate descent (Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008).
//!
//! It keeps w = Xᵀβ, so that the exact minimum over one row's variables costs that row's nonzeros.
//! A penalised intercept is one more weight. A free one is the multiplier of an augmented
//! Lagrangian, b = b₀ + ρ(Σβ − total), whose b₀ is updated every so many steps.
//!
//! Variables that rest on a bound are shrunk. Each time the gap of the others has fallen well, a
//! certificate scores all rows and chooses the active ones anew.

use super::smoothing::row_level;
use super::{Certificate, Counter, Intercept, Phase, Program, State};
use crate::Result;
use crate::data::{Nonzeros, indices, shuffle};
use crate::plan::Plan;
use crate::plan::tuning::{CHECK_FALL, EQUALITY_PENALTY, OVER_RELAXATION, SHRINK_MARGIN};
use crate::qp::Extremes;
use crate::runtime::Context;
use crate::simd::slices::{ExactSum, clip};
use crate::simd::vectorized;

/// Rows between two updates of the multipliers, and two checks of the clock.
const BATCH_ROWS: usize = 1024;
/// The share of `tol` at which the passes aim. The gap that they see is that of a moving point.
const AIM: f64 = 0.8;

/// The progress of coordinate descent, by which the plan judges it against Newton's method.
#[derive(Debug, Clone, Copy)]
pub struct Race {
    passes: u32,
    /// The cycles spent, and the least gap so far.
    now: (f64, f64),
    /// The same at two earlier times, the later of which has at least twice the cycles.
    earlier: [(f64, f64); 2],
}

impl Default for Race {
    fn default() -> Self {
        Self { passes: 0, now: (0.0, f64::INFINITY), earlier: [(0.0, f64::INFINITY); 2] }
    }
}

impl Race {
    fn record(&mut self, cycles: f64, gap: f64) {
        self.passes += 1;
        self.now = (self.now.0 + cycles, self.now.1.min(gap));
        if self.now.0 >= 2.0 * self.earlier[1].0 {
            self.earlier = [self.earlier[1], self.now];
        }
    }

    /// The cycles that it would take to reach `target` at the recent rate.
    fn remaining(&self, target: f64) -> f64 {
        let ((spent, gap), (earlier_spent, earlier_gap)) = (self.now, self.earlier[0]);
        match earlier_gap.is_finite() {
            true => {
                (spent - earlier_spent) * (gap / target).ln().max(0.1) / (earlier_gap / gap).ln()
            }
            false => f64::INFINITY,
        }
    }
}

/// Runs while the state is in this method's phase. Returns a certificate if it meets the goal.
pub fn solve(
    context: &Context,
    program: &Program,
    plan: &Plan,
    state: &mut State,
    counter: &mut Counter,
) -> Result<Option<Certificate>> {
    let State { beta, point, phase } = state;
    let Phase::Coordinates(race) = phase else { return Ok(None) };
    let (tol, size) = (counter.goal.tol, program.size());
    let mut descent = Descent::new(context, program, beta, point)?;
    let (mut target, mut next_check) = (AIM * tol, None);
    while !counter.is_out_of_steps() {
        let visited = descent.active_rows.len();
        let pass = descent.pass(context, race.passes)?;
        race.record(plan.coordinate_pass(visited, pass.products), pass.gap);
        counter.steps += 1;
        counter.work.coordinate_passes += 1;
        context.report(|progress| progress.violation = pass.gap);

        if pass.gap <= target.max(*next_check.get_or_insert(CHECK_FALL * pass.gap)) {
            let certificate =
                Certificate::issue(context, program, descent.point, descent.beta, tol)?;
            counter.work.certificates += 1;
            if certificate.bound <= tol {
                return Ok(Some(certificate));
            }
            descent.activate(&certificate);
            race.now.0 += program.variables.len() as f64 * plan.row_cycles();
            target *= if pass.gap <= target { AIM } else { 1.0 };
            next_check = Some(CHECK_FALL * certificate.violation);
        }
        let (spent, remaining) = (race.now.0, race.remaining(target));
        if !pass.gap.is_finite() || plan.prefers_newton(size, pass.free, spent, remaining) {
            *phase = Phase::newton(pass.gap.max(tol));
            break;
        }
    }
    Ok(None)
}

struct Descent<'a> {
    program: &'a Program<'a>,
    beta: &'a mut [f64],
    point: &'a mut [f64],
    /// How far a level moves for each unit of its Σβ: the scaling's square, or ρ.
    level_gain: f64,
    /// Σβ − total for each unit, if the intercept is free.
    excess: Vec<f64>,
    largest_squared_norm: f64,
    active_rows: Vec<u32>,
    /// Whether each variable is active, in a coupled program.
    is_active: Vec<bool>,
    /// A variable on a bound is shrunk if its score presses it there by more than this.
    margin: f64,
}

/// What a pass has seen.
struct Pass {
    extremes: Extremes,
    gap: f64,
    /// The products of a row with a vector, and the additions of one.
    products: usize,
    free: usize,
}

impl<'a> Descent<'a> {
    fn new(
        context: &Context,
        program: &'a Program,
        beta: &'a mut [f64],
        point: &'a mut [f64],
    ) -> Result<Self> {
        let norms = (0..program.members.len()).map(|row| program.squared_norm(row));
        let (sum, largest) =
            norms.fold((0.0, 0.0f64), |(sum, most), norm| (sum + norm, most.max(norm)));
        let level_gain = match program.intercept {
            Intercept::Absent => 0.0,
            Intercept::Penalised(scaling) => scaling * scaling,
            Intercept::Free => (EQUALITY_PENALTY * sum / program.members.len() as f64).max(1e-300),
        };
        let sums: Vec<f64> = program
            .combine(context, &Nonzeros::of(beta))?
            .into_iter()
            .map(ExactSum::value)
            .collect();
        let (weights, levels) = point.split_at_mut(program.first_level());
        let (combination, sums) = sums.split_at(program.first_level());
        weights.copy_from_slice(combination);
        let mut excess = Vec::new();
        match program.intercept {
            Intercept::Free => {
                excess.extend(sums.iter().zip(&program.totals).map(|(s, total)| s - total))
            }
            _ => levels.iter_mut().zip(sums).for_each(|(level, sum)| *level = level_gain * sum),
        }
        Ok(Self {
            program,
            is_active: vec![true; if program.coupled { beta.len() } else { 0 }],
            beta,
            point,
            level_gain,
            excess,
            largest_squared_norm: largest.max(1.0),
            active_rows: indices(program.members.len()),
            margin: f64::INFINITY,
        })
    }

    /// Visits each active row once, in a random order.
    fn pass(&mut self, context: &Context, seed: u32) -> Result<Pass> {
        let mut rows = std::mem::take(&mut self.active_rows);
        shuffle(&mut rows, seed);
        let mut pass =
            Pass { extremes: Extremes::NONE.including(0.0), gap: 0.0, products: 1, free: 0 };
        let mut values = Vec::new();
        for rows in rows.chunks(BATCH_ROWS) {
            context.check_interrupt()?;
            vectorized!(_ => for &row in rows {
                let stays = match self.program.coupled {
                    true => self.minimise_coupled(row as usize, &mut pass, &mut values),
                    false => self.minimise(row as usize, &mut pass),
                };
                self.active_rows.extend(stays.then_some(row));
            });
            let levels = &mut self.point[self.program.first_level()..];
            levels
                .iter_mut()
                .zip(&self.excess)
                .for_each(|(b, excess)| *b += self.level_gain * excess);
        }
        let excess = self.excess.iter().fold(0.0f64, |most, excess| most.max(excess.abs()));
        let scores_gap = pass.gap.max(Extremes::gap(&[pass.extremes]));
        self.margin = SHRINK_MARGIN * scores_gap;
        Ok(Pass {
            gap: scores_gap.max(excess * self.largest_squared_norm.min(1e3 * self.level_gain)),
            ..pass
        })
    }

    /// Minimises over each variable of a row in turn. Returns whether the row stays active.
    #[inline(always)]
    fn minimise(&mut self, row: usize, pass: &mut Pass) -> bool {
        let program = self.program;
        let (norm, dot) = (program.squared_norm(row), program.dot(row, 0, self.point));
        let (mut change, mut stays) = (0.0, false);
        for v in program.of_row(row) {
            let (variable, old, unit) = (&program.variables[v], self.beta[v], program.unit(row, v));
            let prediction = dot + change * norm + program.level(self.point, unit);
            let score = variable.linear - variable.ridge * old - prediction;
            // An empty row has no curvature, and its variable goes to a bound.
            let curvature = (norm + variable.ridge + self.level_gain).max(f64::MIN_POSITIVE);
            let new =
                clip(old + OVER_RELAXATION * score / curvature, variable.lower, variable.upper);
            if new != old {
                self.set(v, unit, new);
                change += new - old;
                pass.extremes = pass.extremes.including(score);
            }
            pass.free += usize::from(variable.is_free(new));
            stays |= new != old || (score.abs() <= self.margin && variable.width() > 0.0);
        }
        pass.products += 1 + usize::from(change != 0.0);
        if change != 0.0 {
            program.features.add_to(program.members[row], self.point, change);
        }
        stays
    }

    /// Minimises over a row's active variables at once, which keeps their sum (Keerthi,
    /// Sundararajan, Chang, Hsieh and Lin, 2008). Returns whether the row stays active.
    #[inline(always)]
    fn minimise_coupled(
        &mut self,
        row: usize,
        pass: &mut Pass,
        unclipped: &mut Vec<(usize, f64)>,
    ) -> bool {
        let program = self.program;
        let curvature = (program.squared_norm(row) + self.level_gain).max(1e-100);
        let (mut extremes, mut total) = (Extremes::NONE, 0.0);
        unclipped.clear();
        for v in program.of_row(row).filter(|&v| self.is_active[v]) {
            let (variable, old, unit) = (&program.variables[v], self.beta[v], program.unit(row, v));
            let score = variable.linear
                - program.dot(row, unit, self.point)
                - program.level(self.point, unit);
            extremes.top =
                if old < variable.upper { extremes.top.max(score) } else { extremes.top };
            extremes.bottom =
                if old > variable.lower { extremes.bottom.min(score) } else { extremes.bottom };
            unclipped.push((v, score));
            total += old;
        }
        pass.products += unclipped.len();
        pass.gap = pass.gap.max(extremes.top - extremes.bottom);
        let mut active = 0;
        for (v, value) in unclipped.iter_mut() {
            self.is_active[*v] = self.may_move(*v, *value, extremes);
            active += usize::from(self.is_active[*v]);
            *value = self.beta[*v] + (*value - extremes.middle()) / curvature;
        }
        if extremes.top > extremes.bottom {
            let bounded = unclipped.iter().map(|&(v, value)| (value, &program.variables[v]));
            let level = row_level(bounded, total);
            for &(v, value) in unclipped.iter() {
                let (variable, old, unit) =
                    (&program.variables[v], self.beta[v], program.unit(row, v));
                let new = clip(value - level, variable.lower, variable.upper);
                if new != old {
                    self.set(v, unit, new);
                    let weights = &mut self.point[program.weights_of(unit)];
                    program.features.add_to(program.members[row], weights, new - old);
                    pass.products += 1;
                }
                pass.free += usize::from(variable.is_free(new));
            }
        }
        active > 1
    }

    /// Whether a variable of a coupled row is within the margin of forming a violating pair.
    #[inline(always)]
    fn may_move(&self, v: usize, score: f64, row: Extremes) -> bool {
        let (variable, beta) = (&self.program.variables[v], self.beta[v]);
        (beta < variable.upper && score >= row.bottom - self.margin)
            || (beta > variable.lower && score <= row.top + self.margin)
    }

    /// Sets a variable, and moves its unit's level.
    #[inline(always)]
    fn set(&mut self, v: usize, unit: usize, new: f64) {
        let change = new - std::mem::replace(&mut self.beta[v], new);
        if let Some(level) = self.point.get_mut(self.program.first_level() + unit) {
            *level += self.level_gain * change;
        }
        if let Some(excess) = self.excess.get_mut(unit) {
            *excess += change;
        }
    }

    /// Chooses the active rows and variables from the scores of all.
    fn activate(&mut self, certificate: &Certificate) {
        let (program, scores) = (self.program, &certificate.scores);
        self.margin = SHRINK_MARGIN * certificate.violation;
        self.active_rows.clear();
        for row in 0..program.members.len() {
            let mut extremes =
                if program.coupled { Extremes::NONE } else { Extremes::NONE.including(0.0) };
            for v in program.of_row(row).filter(|_| program.coupled) {
                let (variable, beta) = (&program.variables[v], self.beta[v]);
                extremes.top =
                    if beta < variable.upper { extremes.top.max(scores[v]) } else { extremes.top };
                extremes.bottom = if beta > variable.lower {
                    extremes.bottom.min(scores[v])
                } else {
                    extremes.bottom
                };
            }
            let mut active = 0;
            for v in program.of_row(row) {
                let may_move = self.may_move(v, scores[v], extremes);
                active += usize::from(may_move);
                if program.coupled {
                    self.is_active[v] = may_move;
                }
            }
            self.active_rows.extend((active > usize::from(program.coupled)).then_some(row as u32));
        }
    }
}
