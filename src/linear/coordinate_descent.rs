//! Dual coordinate descent for a linear problem with many features, such as text.
//!
//! It keeps w = Xᵀβ, so that one variable's step costs its row's nonzeros (Hsieh, Chang, Lin,
//! Keerthi and Sundararajan, 2008). Each group's sum is held by an augmented Lagrangian, with
//! level b + ρ(Σβ − total), which leaves the intercept free. The outer loop finishes the job.

use super::Problem;
use super::iterate::Extremes;
use super::meter::Meter;
use super::problem::{MOST_GROUPS, scramble};
use super::projection::clip;
use crate::Result;
use crate::data::{gather, indices};
use crate::kernel::Features;
use crate::simd::vectorized;

/// ρ, as a share of the mean squared norm. More holds the sums tighter and shortens each step.
const PENALTY: f64 = 0.05;
/// Passes within which the gap must halve, or the blocks of the outer loop will do better.
const PATIENCE: usize = 25;
/// Steps between looks at the clock.
const LOOK_STEPS: usize = 1024;

/// Lowers the gap of the feasible point `beta` toward `tol`. The sums end up nearly right.
pub fn improve(
    features: Features,
    members: &[u32],
    problem: &Problem,
    beta: &mut [f64],
    tol: f64,
    meter: &mut Meter,
) -> Result<()> {
    let coefficients = problem.coefficients(beta);
    let support: Vec<u32> = indices(members.len())
        .into_iter()
        .filter(|&row| coefficients[row as usize] != 0.0)
        .collect();
    let mut w = features.combine(&gather(members, &support), &gather(&coefficients, &support))?;
    let norms: Vec<f64> = members.iter().map(|&row| features.squared_norm(row)).collect();
    let penalty = (PENALTY * norms.iter().sum::<f64>() / norms.len() as f64).max(1e-300);
    let (mut levels, mut excess) = ([0.0; MOST_GROUPS], [0.0; MOST_GROUPS]);
    let mut active = indices(beta.len());
    let (mut last_gap, mut best_gap, mut fruitless) = (f64::INFINITY, f64::INFINITY, 0);
    for pass in 0u32.. {
        let complete = active.len() == beta.len();
        for i in 1..active.len() {
            let random = u64::from(scramble(scramble(pass).wrapping_add(i as u32)));
            active.swap(i, ((random * (i as u64 + 1)) >> 32) as usize);
        }
        let mut extremes = [Extremes { top: 0.0, bottom: 0.0 }; MOST_GROUPS];
        let mut kept = Vec::with_capacity(active.len());
        for steps in active.chunks(LOOK_STEPS) {
            meter.look_up()?;
            vectorized!(_ => for &v in steps {
                if meter.limit().is_some() {
                    break;
                }
                let (variable, old) = (&problem.variables[v as usize], beta[v as usize]);
                let row = problem.row(v as usize);
                let (line, group) = (features.line(members[row]), usize::from(variable.group));
                let level = levels[group] + penalty * excess[group];
                let score = variable.linear - variable.ridge * old - line.dot(&w) - level;
                let curvature = norms[row] + variable.ridge + penalty;
                let new = clip(old + score / curvature, variable.lower, variable.upper);
                if new != old {
                    meter.step(0.0);
                    line.add_to(&mut w, new - old);
                    (beta[v as usize], excess[group]) = (new, excess[group] + (new - old));
                    let Extremes { top, bottom } = extremes[group];
                    extremes[group] = Extremes { top: top.max(score), bottom: bottom.min(score) };
                }
                if new != old || score.abs() <= 0.5 * last_gap {
                    kept.push(v);
                }
            });
            levels.iter_mut().zip(excess).for_each(|(level, excess)| *level += penalty * excess);
        }
        last_gap = Extremes::gap(&extremes);
        meter.context.report(|progress| progress.violation = last_gap);
        (best_gap, fruitless) =
            if last_gap < 0.5 * best_gap { (last_gap, 0) } else { (best_gap, fruitless + 1) };
        let solved = last_gap <= 0.7 * tol;
        if (solved && complete)
            || fruitless > PATIENCE
            || meter.limit().is_some()
            || !last_gap.is_finite()
        {
            break;
        }
        active = if solved { indices(beta.len()) } else { kept };
    }
    Ok(())
}
