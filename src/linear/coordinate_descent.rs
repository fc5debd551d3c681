//! Dual coordinate descent (Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008).
//!
//! It keeps w = Xᵀβ, so that the exact minimum over one row's variables costs that row's nonzeros.
//! A penalised intercept is one more weight. A free one is the multiplier of an augmented
//! Lagrangian, b = b₀ + ρ(Σβ − total), whose b₀ is updated every so many steps.
//!
//! Variables that rest on a bound are shrunk. Each time the gap of the others has fallen well, a
//! certificate scores all rows and chooses the active ones anew.
//!
//! A pass takes the active rows in a random order. Nearly equal rows undo one another's steps, and
//! so need many more than the rest. So the rows that gained far more than the average are then
//! visited again, while they still do.

use super::coordinate_steps::{Descent, Pass};
use super::{Certificate, Counter, Phase, Program, State};
use crate::Result;
use crate::data::{indices, shuffle};
use crate::plan::Plan;
use crate::plan::cost::LinearSize;
use crate::plan::tuning::{CHECK_FALL, MOST_REVISITS, REVISITED_GAIN, SHRINK_MARGIN};
use crate::runtime::Context;

/// Rows between two updates of a free intercept's multiplier, and two checks of the clock.
const BATCH_ROWS: usize = 1024;
/// The share of `tol` at which the passes aim. The gap that they see is that of a moving point.
const AIM: f64 = 0.8;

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
    let (mut active_rows, mut gap) = (indices(size.rows), race.least_gap());
    // Earlier passes may have left little or nothing to do, so after them a check comes first.
    let (mut target, mut next_check) = (AIM * tol, (race.passes > 0).then_some(f64::INFINITY));
    while !counter.is_out_of_steps() || gap <= target {
        if next_check.is_some_and(|next_check| gap <= target.max(next_check)) {
            let certificate =
                Certificate::issue(context, program, descent.point, descent.beta, tol)?;
            counter.work.certificates += 1;
            if certificate.bound <= tol {
                return Ok(Some(certificate));
            }
            active_rows = descent.activate(&certificate);
            race.spend(program.variables.len() as f64 * plan.row_cycles());
            target *= if gap <= target { AIM } else { 1.0 };
            (gap, next_check) = (f64::INFINITY, Some(CHECK_FALL * certificate.violation));
            continue;
        }
        let visited = active_rows.len();
        let pass = make_pass(context, &mut active_rows, &mut descent, race.passes)?;
        descent.margin = SHRINK_MARGIN * pass.gap();
        gap = pass.gap().max(descent.equality_gap());
        next_check.get_or_insert(CHECK_FALL * gap);
        race.record(plan.coordinate_pass(visited, pass.products), gap);
        counter.steps += 1;
        counter.work.coordinate_passes += 1;
        context.report(|progress| progress.violation = gap);
        if !gap.is_finite() || (gap > target && race.is_lost(plan, size, pass.free, target)) {
            *phase = Phase::Switching { gap: gap.max(tol), free: pass.free };
            break;
        }
    }
    Ok(None)
}

/// Makes a pass, and drops the rows that need not stay active.
fn make_pass(
    context: &Context,
    active_rows: &mut Vec<u32>,
    descent: &mut Descent,
    seed: u32,
) -> Result<Pass> {
    let (mut rows, mut pass) = (std::mem::take(active_rows), Pass::EMPTY);
    let mut gains = Vec::with_capacity(rows.len());
    shuffle(&mut rows, seed);
    for rows in rows.chunks(BATCH_ROWS) {
        context.check_interrupt()?;
        for (&row, visit) in rows.iter().zip(descent.visit(rows, &mut pass)) {
            active_rows.extend(visit.stays_active.then_some(row));
            gains.push(visit.gain);
        }
        descent.update_multipliers();
    }
    pass.products += revisit(context, descent, rows, gains, seed)?;
    Ok(pass)
}

/// Given a pass's rows and their gains, visits the best again. Returns the products taken.
fn revisit(
    context: &Context,
    descent: &mut Descent,
    mut rows: Vec<u32>,
    mut gains: Vec<f64>,
    seed: u32,
) -> Result<usize> {
    let least_gain = REVISITED_GAIN * gains.iter().sum::<f64>() / rows.len() as f64;
    let (mut pass, mut visits_left) = (Pass::EMPTY, MOST_REVISITS * rows.len());
    loop {
        let mut gain_of = std::mem::take(&mut gains).into_iter();
        rows.retain(|_| gain_of.next() > Some(least_gain));
        if rows.is_empty() || rows.len() > visits_left {
            return Ok(pass.products);
        }
        visits_left -= rows.len();
        shuffle(&mut rows, seed ^ visits_left as u32);
        for rows in rows.chunks(BATCH_ROWS) {
            context.check_interrupt()?;
            gains.extend(descent.visit(rows, &mut pass).iter().map(|visit| visit.gain));
        }
    }
}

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

    fn spend(&mut self, cycles: f64) {
        self.now.0 += cycles;
    }

    fn least_gap(&self) -> f64 {
        self.now.1
    }

    /// Whether Newton's method should take over, after a pass that left so many variables free.
    fn is_lost(&self, plan: &Plan, size: LinearSize, free: usize, target: f64) -> bool {
        plan.prefers_newton(size, free, self.now.0, self.remaining(target))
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
