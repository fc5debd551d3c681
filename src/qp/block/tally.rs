//! Counts the steps of one block's solve, and keeps its history.

use crate::runtime::Context;

/// The state of a solve after some steps.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Record {
    pub step: u64,
    /// The objective. Within a block's history, it counts from the block's start.
    pub objective: f64,
    /// The gap over the active rows.
    pub violation: f64,
}

pub struct Tally<'a> {
    pub context: &'a Context<'a>,
    pub steps: u64,
    pub max_steps: u64,
    /// How far the objective has fallen.
    pub decrease: f64,
    pub history: Option<Vec<Record>>,
}

impl Tally<'_> {
    /// Counts a step that lowered the objective by `decrease`.
    #[inline(always)]
    pub fn step(&mut self, decrease: f64) {
        self.steps += 1;
        self.decrease += decrease;
    }

    /// Notes the block's gap.
    #[inline(always)]
    pub fn observe(&mut self, violation: f64) {
        if let Some(history) = &mut self.history {
            history.push(Record { step: self.steps, objective: -self.decrease, violation });
        }
    }

    #[inline(always)]
    pub fn is_out_of_steps(&self) -> bool {
        self.steps >= self.max_steps
    }
}
