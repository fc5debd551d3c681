//! The steps of [coordinate descent](super::coordinate_descent): the minimum over one row's
//! variables.

use super::smoothing::row_level;
use super::{Certificate, Intercept, Program};
use crate::Result;
use crate::data::Nonzeros;
use crate::plan::tuning::{OVER_RELAXATION, SHRINK_MARGIN};
use crate::qp::Extremes;
use crate::runtime::Context;
use crate::simd::slices::{ExactSum, add_scaled, clip, largest_magnitude};
use crate::simd::{prefetch, vectorized};

/// What a visit to a row did.
pub struct Visit {
    pub stays_active: bool,
    /// About twice the fall of the objective.
    pub gain: f64,
}

/// What a pass has seen.
pub struct Pass {
    /// Those of the scores of the variables that moved.
    pub extremes: Extremes,
    /// The largest gap of a coupled row.
    pub row_gap: f64,
    /// The products of a row with a vector, and the additions of one.
    pub products: usize,
    pub free: usize,
}

impl Pass {
    pub const EMPTY: Self =
        Self { extremes: Extremes { top: 0.0, bottom: 0.0 }, row_gap: 0.0, products: 1, free: 0 };

    pub fn gap(&self) -> f64 {
        self.row_gap.max(Extremes::gap(&[self.extremes]))
    }
}

pub struct Descent<'a> {
    program: &'a Program<'a>,
    pub beta: &'a mut [f64],
    pub point: &'a mut [f64],
    /// How far a level moves for each unit of its Σβ: the scaling's square, or ρ.
    level_gain: f64,
    /// Σβ − total for each unit, if the intercept is free.
    excess: Vec<f64>,
    largest_squared_norm: f64,
    /// Whether each variable is active, in a coupled program.
    is_active: Vec<bool>,
    /// A variable on a bound is shrunk if its score presses it there by more than this.
    pub margin: f64,
}

impl<'a> Descent<'a> {
    pub fn new(
        context: &Context,
        program: &'a Program,
        beta: &'a mut [f64],
        point: &'a mut [f64],
    ) -> Result<Self> {
        let (level_gain, largest_squared_norm) =
            (program.level_gain(), program.largest_squared_norm());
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
            largest_squared_norm: largest_squared_norm.max(1.0),
            margin: f64::INFINITY,
        })
    }

    /// Minimises over each of these rows' variables in turn.
    pub fn visit(&mut self, rows: &[u32], pass: &mut Pass) -> Vec<Visit> {
        let (program, mut values) = (self.program, Vec::new());
        let mut visits = Vec::with_capacity(rows.len());
        vectorized!(_ => for (place, &row) in rows.iter().enumerate() {
            program.prefetch(#[inline(always)] |steps| {
                let row = *rows.get(place + steps)? as usize;
                prefetch(&program.variables[program.of_row(row)]);
                prefetch(&self.beta[program.of_row(row)]);
                Some(row)
            });
            visits.push(match program.coupled {
                true => self.minimise_coupled(row as usize, pass, &mut values),
                false => self.minimise(row as usize, pass),
            });
        });
        visits
    }

    /// Moves each free intercept by its augmented Lagrangian's rule.
    pub fn update_multipliers(&mut self) {
        add_scaled(&mut self.point[self.program.first_level()..], self.level_gain, &self.excess);
    }

    /// How far the scores may move once each unit's variables have their sum.
    pub fn equality_gap(&self) -> f64 {
        largest_magnitude(&self.excess) * self.largest_squared_norm.min(1e3 * self.level_gain)
    }

    /// Minimises over each variable of a row in turn.
    #[inline(always)]
    fn minimise(&mut self, row: usize, pass: &mut Pass) -> Visit {
        let program = self.program;
        let (norm, dot) = (program.squared_norm(row), program.dot(row, 0, self.point));
        let (mut change, mut gain, mut stays_active) = (0.0, 0.0, false);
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
                gain += (new - old) * score;
                pass.extremes = pass.extremes.including(score);
            }
            pass.free += usize::from(variable.is_free(new));
            stays_active |= new != old || (score.abs() <= self.margin && variable.width() > 0.0);
        }
        pass.products += 1 + usize::from(change != 0.0);
        if change != 0.0 {
            program.features.add_to(program.members[row], self.point, change);
        }
        Visit { stays_active, gain }
    }

    /// Minimises over a row's active variables at once, which keeps their sum (Keerthi,
    /// Sundararajan, Chang, Hsieh and Lin, 2008).
    #[inline(always)]
    fn minimise_coupled(
        &mut self,
        row: usize,
        pass: &mut Pass,
        unclipped: &mut Vec<(usize, f64)>,
    ) -> Visit {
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
        pass.row_gap = pass.row_gap.max(extremes.top - extremes.bottom);
        let mut active = 0;
        for (v, value) in unclipped.iter_mut() {
            self.is_active[*v] = self.may_move(*v, *value, extremes);
            active += usize::from(self.is_active[*v]);
            *value = self.beta[*v] + (*value - extremes.middle()) / curvature;
        }
        let mut gain = 0.0;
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
                    gain += curvature * (new - old) * (new - old);
                }
                pass.free += usize::from(variable.is_free(new));
            }
        }
        Visit { stays_active: active > 1, gain }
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

    /// Chooses the active variables from the scores of all, and returns their rows.
    pub fn activate(&mut self, certificate: &Certificate) -> Vec<u32> {
        let (program, scores) = (self.program, &certificate.scores);
        self.margin = SHRINK_MARGIN * certificate.violation;
        let mut active_rows = Vec::new();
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
            active_rows.extend((active > usize::from(program.coupled)).then_some(row as u32));
        }
        active_rows
    }
}
