//! Counts a solve's steps, enforces its limits and keeps its history.

use std::time::Instant;

use super::{Settings, Status};
use crate::Result;
use crate::runtime::Context;

/// The state of a solve after some steps.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Record {
    /// The steps taken.
    pub step: u64,
    /// The dual objective.
    pub objective: f64,
    /// The gap over the rows in play.
    pub violation: f64,
}

pub struct Meter<'a> {
    pub context: &'a Context<'a>,
    /// Whether some block has needed the active-set method, as later ones then will.
    pub needed_newton: bool,
    pub steps: u64,
    pub objective: f64,
    pub history: Option<Vec<Record>>,
    /// Whether a block's gap is the whole problem's, and so belongs in the history.
    pub sees_every_step: bool,
    max_steps: u64,
    deadline: Option<Instant>,
    late: bool,
}

impl<'a> Meter<'a> {
    pub fn new(context: &'a Context<'a>, settings: &Settings) -> Self {
        Self {
            context,
            needed_newton: false,
            steps: 0,
            objective: 0.0,
            history: settings.history.then(Vec::new),
            sees_every_step: false,
            max_steps: settings.max_steps.unwrap_or(u64::MAX),
            deadline: settings.deadline,
            late: false,
        }
    }

    /// Counts a step that lowered the objective by `decrease`.
    #[inline(always)]
    pub fn step(&mut self, decrease: f64) {
        self.steps += 1;
        self.objective -= decrease;
    }

    /// Notes the gap of the block being solved.
    #[inline(always)]
    pub fn observe_block(&mut self, violation: f64) {
        if self.sees_every_step {
            self.observe(violation);
        }
    }

    /// Notes the problem's gap. It replaces an earlier note at the same step.
    pub fn observe(&mut self, violation: f64) {
        if let Some(history) = &mut self.history {
            history.pop_if(|last| last.step == self.steps);
            let violation = violation.max(0.0);
            history.push(Record { step: self.steps, objective: self.objective, violation });
        }
    }

    /// Looks at the clock, and fails if the job was interrupted.
    pub fn look_up(&mut self) -> Result<()> {
        self.late = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        self.context.check()
    }

    /// The limit that has been reached, if any.
    #[inline(always)]
    pub fn limit(&self) -> Option<Status> {
        if self.steps >= self.max_steps {
            Some(Status::OutOfSteps)
        } else {
            self.late.then_some(Status::OutOfTime)
        }
    }
}
