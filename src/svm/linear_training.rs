//! Fits a linear model in LIBLINEAR's conventions: a hyperplane for each class, or one for two
//! classes or for regression.

use std::sync::Mutex;

use super::linear_machine::{Earlier, LinearMachine, LinearTrainer, Task};
use super::machine::Weights;
use super::schedule::{Queue, Turn, solve_all};
use super::{Formulation, Loss, Outcome, Run, Targets};
use crate::data::{Layout, Matrix, PreparedRows, Storage, gather, indices, ranges, scattered};
use crate::error::require;
use crate::kernel::{Features, Kernel};
use crate::linear::{Intercept, Penalty};
use crate::model::{Sigmoid, first_maximum};
use crate::plan::tuning::MOST_JUDGED_ROWS;
use crate::plan::{Plan, Profile, Settings, Shape, Work};
use crate::runtime::{Context, lock};
use crate::{Error, Result, memory};

/// The choices that a linear model has beside its [`Run`].
#[derive(Debug, Clone, Copy)]
pub struct LinearSpec {
    pub penalty: Penalty,
    pub intercept: Intercept,
    /// Whether all classes are fitted at once, under the hinge and the L2 penalty.
    pub crammer_singer: bool,
}

/// The machines of an earlier fit. A fit of the same problem goes on where they stopped, and any
/// other starts from them.
pub struct LinearCheckpoint {
    fingerprint: u128,
    machines: Vec<LinearMachine>,
}

#[derive(Clone, Copy, Default)]
pub struct LinearOptions<'a> {
    pub settings: Settings,
    pub keeps_checkpoint: bool,
    pub checkpoint: Option<&'a LinearCheckpoint>,
    /// Each row's fold, if a classifier is to be calibrated.
    pub folds: Option<&'a [u8]>,
}

pub struct LinearFit {
    /// A row for each feature, with a weight for each hyperplane.
    pub weights: Matrix<'static>,
    pub intercepts: Vec<f64>,
    pub sigmoids: Vec<Sigmoid>,
    /// One for each problem that was solved.
    pub outcomes: Vec<Outcome>,
    pub profile: Profile,
    pub work: Work,
    pub checkpoint: Option<LinearCheckpoint>,
}

impl LinearSpec {
    /// The methods that solve such a model, in words.
    #[cfg(feature = "python")]
    pub fn methods(&self) -> &'static str {
        match self.penalty {
            Penalty::L1 if !self.crammer_singer => "proximal Newton steps on blocks of weights",
            _ => "coordinate descent, then Newton's method once that is cheaper",
        }
    }
}

/// A rough count of the multiply-adds in a fit, for [`crate::runtime::run`].
pub fn linear_fit_work(x: &Matrix, targets: &Targets) -> usize {
    (128 * targets.classes()).saturating_mul(x.rows()).saturating_mul(x.row_cost() + 12)
}

/// Fits a linear model. In the run's formulation, squared slack costs C·ξ² here.
pub fn fit_linear(
    context: &Context,
    x: &Matrix,
    targets: Targets,
    mut run: Run,
    mut spec: LinearSpec,
    options: &LinearOptions,
) -> Result<LinearFit> {
    let (whole, LinearOptions { settings, folds, .. }) =
        (Turn::of_fit(context, options.settings.max_time), *options);
    run.check(&targets, x.rows())?;
    require!(run.formulation.c().is_finite(), "C must be finite for a linear model");
    require!(settings.tol > 0.0, "tol must be positive; got {}", settings.tol);
    require!(folds.is_none_or(|folds| folds.len() == x.rows()), "each row needs a fold");
    if let Intercept::Penalised(scaling) = spec.intercept {
        require!(
            scaling > 0.0 && scaling.powi(2).is_normal(),
            "intercept_scaling must be positive, with a square that float64 holds; got {scaling}"
        );
    }
    if spec.crammer_singer {
        // With two classes the hyperplanes are opposite, and their difference solves the usual
        // problem at twice the C.
        (spec.penalty, spec.crammer_singer) = (Penalty::L2, targets.classes() > 2);
        let c = run.formulation.c() * if spec.crammer_singer { 1.0 } else { 2.0 };
        run.formulation = Formulation::Classifier { c, loss: Loss::Linear };
    } else if let Formulation::Classifier { c, loss: Loss::Squared }
    | Formulation::Regressor { c, loss: Loss::Squared, .. } = run.formulation
    {
        run.formulation = run.formulation.with_c(2.0 * c);
    }
    let problems =
        if targets.classes() > 2 && !spec.crammer_singer { targets.classes() } else { 1 };
    let (prepared, plan) = prepare(context, x, run, problems, &settings)?;

    let mut fingerprint = 0;
    if options.keeps_checkpoint || options.checkpoint.is_some() {
        let choices = format!("{:?}", (spec, settings.tol));
        fingerprint = run.fingerprint(
            context,
            x,
            &targets,
            &[choices.as_bytes(), folds.unwrap_or_default()],
        )?;
    }
    let earlier = options.checkpoint.filter(|earlier| earlier.machines.len() == problems);
    let (mut queue, mut machines) =
        (Queue { fresh: indices(problems), unfinished: Vec::new() }, vec![None; problems]);
    if let Some(same) = earlier.filter(|earlier| earlier.fingerprint == fingerprint) {
        let restart = |machine: &LinearMachine| LinearMachine {
            outcome: Outcome { steps: 0, ..machine.outcome },
            ..machine.clone()
        };
        machines = same.machines.iter().map(restart).map(Some).collect();
        let early = queue
            .fresh
            .drain(..)
            .filter(|&number| same.machines[number as usize].outcome.status.is_early());
        queue.unfinished = early.map(|number| (number, ())).collect();
    }
    let members = indices(prepared.rows.len());
    let job = Job {
        prepared: &prepared,
        members: &members,
        plan: &plan,
        targets,
        run,
        spec,
        options,
        earlier,
        done: Mutex::new((machines, Work::default())),
    };
    context.report(|progress| progress.total = queue.fresh.len() + queue.unfinished.len());
    solve_all(
        whole,
        &plan,
        queue,
        |_| 1.0,
        |turn, number, resumed, _: &mut ()| {
            job.fit_problem(turn, number as usize, resumed.is_some())
        },
    )?;

    let (machines, work) = std::mem::take(&mut *lock(&job.done));
    let machines: Vec<LinearMachine> = machines.into_iter().flatten().collect();
    let mut fit = job.assemble(context, &machines)?;
    (fit.work, fit.checkpoint) =
        (work, options.keeps_checkpoint.then_some(LinearCheckpoint { fingerprint, machines }));
    Ok(fit)
}

/// The rows that have weight, in the input's own precision, and the plan for them.
fn prepare<'a>(
    context: &Context,
    x: &'a Matrix,
    run: Run,
    problems: usize,
    settings: &Settings,
) -> Result<(PreparedRows<'a>, Plan)> {
    let mut rows = indices(x.rows());
    rows.retain(|&row| run.weights[row as usize] > 0.0);
    if rows.len() < x.rows() {
        x.check_finite(context)?;
    }
    // A penalised intercept depends on the origin, so the rows are not shifted.
    let layout = Layout::choose(context, x, &rows, false)?;
    let shape = Shape { problems, ..Shape::single(rows.len()) };
    let plan =
        Plan::for_linear_methods(Profile::of(Kernel::Linear, shape, &layout, x, &rows)?, settings);
    let storage = if x.is_single() { Storage::Single } else { Storage::Double };
    let prepared = PreparedRows::new(context, x, rows, layout, 1.0, storage)?;
    if prepared.sizes().any(|size| size.squared_norm >= 1e290) {
        return Err(Error::Overflow);
    }
    Ok((prepared, plan))
}

struct Job<'a> {
    prepared: &'a PreparedRows<'a>,
    members: &'a [u32],
    plan: &'a Plan,
    targets: Targets<'a>,
    run: Run<'a>,
    spec: LinearSpec,
    options: &'a LinearOptions<'a>,
    earlier: Option<&'a LinearCheckpoint>,
    done: Mutex<(Vec<Option<LinearMachine>>, Work)>,
}

impl Job<'_> {
    /// Fits one problem, or goes on with it. Returns whether a limit stopped it.
    fn fit_problem(&self, turn: Turn, number: usize, resumed: bool) -> Result<Option<()>> {
        let Self { targets, run, plan, .. } = *self;
        let (rows, classes) = (&self.prepared.rows, targets.classes());
        let earlier = if resumed {
            let last = lock(&self.done).0[number].clone();
            last.and_then(|last| Some(Earlier::Same(last.state?, last.outcome.steps)))
        } else {
            self.earlier
                .and_then(|earlier| earlier.machines[number].state.clone())
                .map(Earlier::Similar)
        };
        // With two classes the one hyperplane is the second's. With more, LIBLINEAR applies only
        // the weight of the problem's own class.
        let own = if classes == 2 { 1 } else { number };
        let is_own = |row: u32| targets.class_of(row) == own;
        let weight = |&row: &u32| match plan.profile.shape.problems > 1 && !is_own(row) {
            true => run.weights[row as usize],
            false => run.weight(&targets, row),
        };
        let (values, labels);
        let task = match targets {
            Targets::Classes { labels: all, count } if self.spec.crammer_singer => {
                labels = gather(all, rows);
                Task::Coupled(&labels, count)
            }
            Targets::Values(all) => {
                values = gather(all, rows);
                Task::Separable(&values)
            }
            _ => {
                values = rows.iter().map(|&row| if is_own(row) { 1.0 } else { -1.0 }).collect();
                Task::Separable(&values)
            }
        };
        let slack: Vec<f64> = rows.iter().map(weight).collect();
        let calibration =
            self.options.folds.map(|folds| (gather(folds, rows), gather(run.weights, rows)));
        let weights = Weights {
            slack: &slack,
            calibration: calibration.as_ref().map(|(folds, weights)| (&folds[..], &weights[..])),
        };
        let (features, members, spec) = (Features::new(self.prepared), self.members, self.spec);
        let mut trainer = LinearTrainer {
            features,
            members,
            plan,
            spec,
            formulation: run.formulation,
            task,
            work: Work::default(),
        };
        let mut machine = trainer.fit(turn, weights, earlier)?;

        let early = machine.outcome.status.is_early();
        if !early && !self.options.keeps_checkpoint {
            machine.state = None;
        }
        turn.context.report(|progress| progress.done = progress.total.min(progress.done + 1));
        let mut done = lock(&self.done);
        done.0[number] = Some(machine);
        done.1 += trainer.work;
        Ok(early.then_some(()))
    }

    fn assemble(&self, context: &Context, machines: &[LinearMachine]) -> Result<LinearFit> {
        let (layout, features) = (&self.prepared.layout, self.prepared.x.columns());
        let hyperplanes: Vec<&[f64]> = (machines.iter())
            .flat_map(|machine| {
                (0..machine.intercepts.len())
                    .map(|output| &machine.weights[output * layout.slots..][..layout.slots])
            })
            .collect();
        let mut intercepts: Vec<f64> =
            machines.iter().flat_map(|machine| machine.intercepts.clone()).collect();
        let sigmoids: Vec<Sigmoid> =
            machines.iter().flat_map(|machine| machine.sigmoids.clone()).collect();
        let outcomes: Vec<Outcome> = machines.iter().map(|machine| machine.outcome).collect();
        let mut factor = 1.0;
        if outcomes.iter().any(|outcome| outcome.status.is_early())
            && let Some(shares) = self.shares_if_better(&hyperplanes, &intercepts)
        {
            (factor, intercepts) = (0.0, shares);
        }

        let outputs = hyperplanes.len();
        let mut weights: Vec<f64> = memory::zeroed(features.saturating_mul(outputs))?;
        let tasks = ranges(features, 4096).zip(weights.chunks_mut(4096 * outputs));
        context.for_each(tasks, 64 * layout.slots * outputs, |(features, out)| {
            for (feature, out) in features.zip(out.chunks_mut(outputs)) {
                let slot = layout.slot(feature as u32) as usize;
                if slot < layout.slots {
                    out.iter_mut()
                        .zip(&hyperplanes)
                        .for_each(|(out, w)| *out = factor * w[slot] + 0.0);
                }
            }
            Ok(())
        })?;
        if !hyperplanes.into_iter().flatten().chain(&intercepts).all(|value| value.is_finite()) {
            return Err(Error::Overflow);
        }
        let (weights, profile) = (Matrix::from_vec(weights, features, outputs), self.plan.profile);
        Ok(LinearFit {
            weights,
            intercepts,
            sigmoids,
            outcomes,
            profile,
            work: Work::default(),
            checkpoint: None,
        })
    }

    /// Each class's share of the weight, if predicting the largest beats these hyperplanes on a
    /// sample of the rows.
    fn shares_if_better(&self, hyperplanes: &[&[f64]], intercepts: &[f64]) -> Option<Vec<f64>> {
        let (Self { targets, run, prepared, .. }, features) = (self, Features::new(self.prepared));
        if hyperplanes.len() < 2 || self.spec.intercept == Intercept::Absent {
            return None;
        }
        let masses: Vec<f64> = (0..)
            .zip(run.class_masses(targets))
            .map(|(class, mass)| mass * run.class_weight(class))
            .collect();
        let (majority, total) = (first_maximum(&masses), masses.iter().sum::<f64>());
        let lead = |index: usize| {
            let scores =
                hyperplanes.iter().zip(intercepts).map(|(w, b)| features.dot(index as u32, w) + b);
            let (row, predicted) =
                (prepared.rows[index], first_maximum(&scores.collect::<Vec<f64>>()));
            let class = targets.class_of(row);
            run.weight(targets, row)
                * (f64::from(class == predicted) - f64::from(class == majority))
        };
        let lead: f64 = scattered(prepared.rows.len()).take(MOST_JUDGED_ROWS).map(lead).sum();
        (lead < 0.0 || lead.is_nan()).then(|| masses.iter().map(|mass| mass / total).collect())
    }
}
