//! The five machines as instances of one program, in signed variables.
//!
//! | Machine | p | box | D | sums |
//! |---|---|---|---|---|
//! | classifier | y | y·[0, Cw] | 0 | 0 |
//! | with squared loss | y | y·[0, ∞) | 1/(Cw) | 0 |
//! | ν-classifier | 0 | y·[0, w] | 0 | ±½νΣw for each class |
//! | regressor | y ∓ ε | ±[0, Cw] | 0 | 0 |
//! | with squared loss | y ∓ ε | ±[0, ∞) | 1/(Cw) | 0 |
//! | ν-regressor | y | ±[0, Cw] | 0 | ±½CνΣw for each side |
//! | one-class | 0 | [0, w] | 0 | νΣw |

use super::early_stop::Criterion;
use crate::Result;
use crate::data::scattered;
use crate::error::require;
use crate::qp::{Extremes, Problem, Variable};
use crate::runtime::Context;

/// A start's coefficients follow C if at least this share of their mass lies on the bound.
const BOUND_SHARE: f64 = 0.1;
/// A start's coefficient this near its bound, relatively, lay on it before it was rescaled.
const ON_BOUND: f64 = 1e-12;

/// How slack ξ is paid for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Loss {
    /// C·ξ: the hinge, or the ε-insensitive loss.
    #[default]
    Linear,
    /// ½C·ξ² in a kernel machine, and C·ξ² in a linear one.
    Squared,
}

/// Which machine to fit. `c` may be infinite for a hard margin.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Formulation {
    /// `SVC`
    Classifier { c: f64, loss: Loss },
    /// `NuSVC`. A pair that cannot reach ν takes the largest that it can.
    NuClassifier { nu: f64 },
    /// `SVR`
    Regressor { c: f64, epsilon: f64, loss: Loss },
    /// `NuSVR`
    NuRegressor { c: f64, nu: f64 },
    /// `OneClassSVM`
    OneClass { nu: f64 },
}

/// A program, and what was done to the targets to pose it.
pub struct Posed {
    pub formulation: Formulation,
    pub problem: Problem,
    /// The natural size of the scores. Where it is under one, `tol` tightens by it.
    pub spread: f64,
    /// What was subtracted from the targets.
    pub shift: f64,
    /// Each side's share of ν that had to be given up, because the side's weight cannot carry it.
    shortfalls: [f64; 2],
}

/// An earlier model's coefficients, by row, from which to start.
pub struct Seed {
    pub coefficients: Vec<f64>,
    pub scale: Scale,
}

/// What an earlier model's coefficients are proportional to.
#[derive(Clone, Copy)]
pub enum Scale {
    /// They are a solution for this C.
    C(f64),
    /// They are those of a finished ν-classifier.
    DividedByMargin,
}

impl Formulation {
    /// C, or one for the forms without it.
    pub(super) fn c(self) -> f64 {
        match self {
            Self::Classifier { c, .. }
            | Self::Regressor { c, .. }
            | Self::NuRegressor { c, .. } => c,
            Self::NuClassifier { .. } | Self::OneClass { .. } => 1.0,
        }
    }

    /// The same machine with another C.
    pub(super) fn with_c(mut self, new: f64) -> Self {
        if let Self::Classifier { c, .. }
        | Self::Regressor { c, .. }
        | Self::NuRegressor { c, .. } = &mut self
        {
            *c = new;
        }
        self
    }

    /// A ν-regressor whose tube has closed is a regressor without one. Other forms stay as they
    /// are.
    pub(super) fn without_tube(self) -> Self {
        match self {
            Self::NuRegressor { c, .. } => Self::Regressor { c, epsilon: 0.0, loss: Loss::Linear },
            other => other,
        }
    }

    pub(super) fn has_c(self) -> bool {
        !matches!(self, Self::NuClassifier { .. } | Self::OneClass { .. })
    }

    pub(super) fn classifies(self) -> bool {
        matches!(self, Self::Classifier { .. } | Self::NuClassifier { .. })
    }

    pub(super) fn criterion(self) -> Criterion {
        match self {
            Self::Classifier { .. } | Self::NuClassifier { .. } => Criterion::Errors,
            Self::Regressor { .. } | Self::NuRegressor { .. } => Criterion::SquaredError,
            Self::OneClass { nu } => Criterion::Rejects(nu),
        }
    }

    pub(super) fn validate(self) -> Result<()> {
        require!(self.c() > 0.0, "C must be positive; got {}", self.c());
        if let Self::NuClassifier { nu } | Self::NuRegressor { nu, .. } | Self::OneClass { nu } =
            self
        {
            require!(0.0 < nu && nu <= 1.0, "nu must be in (0, 1]; got {nu}");
            require!(self.c().is_finite(), "C must be finite for NuSVR");
        }
        if let Self::Regressor { epsilon, .. } = self {
            require!(
                (0.0..f64::INFINITY).contains(&epsilon),
                "epsilon must be finite and >= 0; got {epsilon}"
            );
        }
        Ok(())
    }

    /// The program for rows with these targets (±1 for classes) and weights, none negative. With a
    /// `free_intercept`, a regressor's targets are centred.
    pub(super) fn pose(
        self,
        context: &Context,
        targets: &[f64],
        weights: &[f64],
        free_intercept: bool,
    ) -> Result<Posed> {
        let rows = || targets.iter().copied().zip(weights.iter().copied());
        let mass: f64 = weights.iter().sum();
        let paired = matches!(self, Self::Regressor { .. } | Self::NuRegressor { .. });
        let (mut shift, mut scale, mut shortfalls) = (0.0, 1.0, [0.0; 2]);
        if paired {
            shift = rows().map(|(y, weight)| weight / mass * y).sum();
            let spread =
                rows().map(|(y, weight)| weight / mass * (y - shift).powi(2)).sum::<f64>().sqrt();
            // A spread within the targets' own rounding is a constant.
            scale = if spread > 64.0 * f64::EPSILON * shift.abs() { spread } else { 1.0 };
            shift = if free_intercept { shift } else { 0.0 };
        }
        let by_side =
            |variable: Variable, side: f64| Variable { group: u8::from(side < 0.0), ..variable };
        let both = |(y, weight): (f64, f64)| [1.0, -1.0].map(|side| (side, y - shift, weight));
        let len = targets.len() << u8::from(paired);
        let (variables, totals) = match self {
            Self::Classifier { c, loss } => {
                (context.collect(len, rows().map(|(y, w)| penalised(y, y, c, w, loss)))?, vec![0.0])
            }
            Self::Regressor { c, epsilon, loss } => {
                let variable =
                    |(side, y, w): (f64, f64, f64)| penalised(side, y - side * epsilon, c, w, loss);
                (context.collect(len, rows().flat_map(both).map(variable))?, vec![0.0])
            }
            Self::NuClassifier { nu } => {
                let class =
                    |side: f64| rows().filter(|row| row.0 == side).map(|row| row.1).sum::<f64>();
                shortfalls =
                    [1.0, -1.0].map(|side| (1.0 - class(side) / (0.5 * nu * mass)).max(0.0));
                let half = (0.5 * nu * mass).min(class(1.0)).min(class(-1.0));
                (
                    context.collect(
                        len,
                        rows().map(|(y, w)| by_side(Variable::reaching(y * w, 0.0), y)),
                    )?,
                    vec![half, -half],
                )
            }
            Self::NuRegressor { c, nu } => {
                let variable = |(side, y, w): (f64, f64, f64)| {
                    by_side(Variable::reaching(side * c * w, y), side)
                };
                (
                    context.collect(len, rows().flat_map(both).map(variable))?,
                    vec![0.5 * c * nu * mass, -0.5 * c * nu * mass],
                )
            }
            Self::OneClass { nu } => {
                scale = nu * mass;
                (
                    context.collect(len, weights.iter().map(|&w| Variable::reaching(w, 0.0)))?,
                    vec![nu * mass],
                )
            }
        };
        let problem = Problem { variables, paired, totals };
        Ok(Posed { formulation: self, problem, spread: scale, shift, shortfalls })
    }
}

impl Posed {
    pub fn is_finite(&self) -> bool {
        let ridges = self.problem.variables.iter().map(|variable| &variable.ridge);
        self.problem
            .totals
            .iter()
            .chain(ridges)
            .chain([&(self.shift + self.spread)])
            .all(|x| x.is_finite())
    }

    /// The caller's `tol` on the scale of this program's scores.
    pub fn tolerance(&self, tol: f64) -> f64 {
        (self.spread.min(1.0) * tol).max(f64::MIN_POSITIVE)
    }

    /// The start where there is no earlier model. A ν-regressor fills both sides of the same rows,
    /// which cancel, and so costs no kernel work.
    pub fn cold_start(&self) -> Option<Vec<f64>> {
        matches!(self.formulation, Formulation::NuRegressor { .. }).then(|| {
            let Problem { variables, totals, .. } = &self.problem;
            let (mut beta, mut missing) = (vec![0.0; variables.len()], totals[0]);
            for v in scattered(self.problem.rows()).map(|row| 2 * row) {
                let taken = variables[v].upper.min(missing);
                (beta[v], beta[v + 1], missing) = (taken, -taken, missing - taken);
                if missing <= 0.0 {
                    break;
                }
            }
            beta
        })
    }

    /// A start from an earlier model. Its coefficients follow a change of C if many lay on the
    /// bound.
    pub fn start_from(&self, Seed { coefficients, scale }: &Seed) -> Vec<f64> {
        let problem = &self.problem;
        let mass: f64 = coefficients.iter().map(|coefficient| coefficient.abs()).sum();
        let parts = || {
            problem
                .variables
                .iter()
                .enumerate()
                .map(|(v, part)| (part, coefficients[problem.row(v)]))
        };
        let growth = if let Scale::C(old) = scale { self.formulation.c() / old } else { 1.0 };
        let on_bound = |(variable, coefficient): &(&Variable, f64)| {
            (growth * coefficient).abs() >= (1.0 - ON_BOUND) * variable.width()
                && variable.width() > 0.0
        };
        let bound_mass = parts().filter(on_bound).map(|part| part.1.abs()).sum::<f64>()
            / problem.per_row() as f64;
        let factor = match (scale, self.formulation) {
            (Scale::DividedByMargin, _) => 2.0 * problem.totals[0] / mass,
            (_, Formulation::NuRegressor { .. }) => growth,
            _ if growth.is_normal() && bound_mass > BOUND_SHARE * mass => growth,
            _ => 1.0,
        };
        let seed = |(variable, coefficient): (&Variable, f64)| {
            let beta = factor * coefficient;
            let near = |bound: &f64| (beta / bound - 1.0).abs() < ON_BOUND;
            [variable.lower, variable.upper].into_iter().find(near).unwrap_or(beta)
        };
        parts().map(seed).collect()
    }

    /// The intercept, and the margin by which the model is divided, from the groups' levels.
    pub fn read(&self, levels: &[f64]) -> (f64, f64) {
        // A side that lies wholly on its bound allows any level beyond its own. The less of ν it
        // can carry, the further that level moves, and the boundary with it, as a C-classifier's
        // would.
        let mut levels = levels.to_vec();
        if let [positive, negative] = &mut levels[..] {
            let width = *negative - *positive;
            (*positive, *negative) =
                (*positive - self.shortfalls[0] * width, *negative + self.shortfalls[1] * width);
        }
        let mean = levels.iter().sum::<f64>() / levels.len() as f64;
        // Levels that cancel to within rounding, as on symmetric data, give exactly zero.
        let intercept =
            if mean.abs() < 256.0 * f64::EPSILON * levels[0].abs() { 0.0 } else { mean };
        let is_nu = matches!(self.formulation, Formulation::NuClassifier { .. });
        (intercept + self.shift, if is_nu { 0.5 * (levels[1] - levels[0]) } else { 1.0 })
    }
}

/// The one-class intercept: the inlier end of what the scores allow, and a little more, so that
/// rounding cannot reject a row on the boundary. `slack` is the part of `tol` left unused.
pub fn inlier_intercept(level: Extremes, slack: f64) -> f64 {
    let end = level.top.max(if level.bottom.is_finite() { level.bottom } else { level.top });
    end + (1e-10 * end.abs() + 1e-7 * slack).min(0.5 * slack).max(4.0 * f64::EPSILON * end.abs())
}

/// A variable on one `side` of zero, whose slack costs `c · weight` under the loss.
fn penalised(side: f64, linear: f64, c: f64, weight: f64, loss: Loss) -> Variable {
    match loss {
        _ if weight == 0.0 || c * weight == 0.0 => Variable::reaching(0.0, linear),
        Loss::Linear => Variable::reaching(side * c * weight, linear),
        Loss::Squared => Variable {
            ridge: 1.0 / (c * weight),
            ..Variable::reaching(side * f64::INFINITY, linear)
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIGNS: [f64; 4] = [1.0, 1.0, -1.0, -1.0];
    const WEIGHTS: [f64; 4] = [1.0, 3.0, 2.0, 2.0];

    #[test]
    fn a_weight_scales_a_hinges_box_and_a_squared_losss_ridge() {
        let second = |loss| {
            Formulation::Classifier { c: 2.0, loss }
                .pose(&Context::default(), &SIGNS, &WEIGHTS, true)
                .unwrap()
                .problem
                .variables[1]
        };
        assert_eq!(second(Loss::Linear), Variable::reaching(6.0, 1.0));
        let open = Variable::reaching(f64::INFINITY, 1.0);
        assert_eq!(second(Loss::Squared), Variable { ridge: 1.0 / 6.0, ..open });
    }

    #[test]
    fn nu_is_a_share_of_the_whole_weight() {
        let totals = |form: Formulation| {
            form.pose(&Context::default(), &SIGNS, &WEIGHTS, true).unwrap().problem.totals
        };
        assert_eq!(totals(Formulation::OneClass { nu: 0.25 }), [2.0]);
        assert_eq!(totals(Formulation::NuClassifier { nu: 0.25 }), [1.0, -1.0]);
    }
}
