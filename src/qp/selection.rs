//! Which variables a round's blocks take, and which rows can be shrunk beside them.

use super::iterate::{Extremes, Freedom, Iterate};
use super::neighbourhood::nearest;
use super::working_set::{Violations, near_margin};
use crate::Result;
use crate::data::indices;
use crate::kernel::Precision;
use crate::plan::{BlockPlan, Filling};
use crate::runtime::Context;

pub struct Selection {
    /// The variables of the latest blocks, which share none. Each has its violators first.
    pub blocks: Vec<Vec<u32>>,
    /// Whether each variable is in one of them.
    is_taken: Vec<bool>,
}

impl Selection {
    pub fn new(variables: usize) -> Self {
        Self { blocks: Vec::new(), is_taken: vec![false; variables] }
    }

    /// The variables of all the blocks.
    pub fn variables(&self) -> impl Iterator<Item = u32> {
        self.blocks.iter().flatten().copied()
    }

    /// Chooses the next blocks: the violators, and then the plan's filling.
    pub fn select(
        &mut self,
        context: &Context,
        iterate: &Iterate,
        precision: Precision,
        violations: &Violations,
        plan: BlockPlan,
    ) -> Result<()> {
        let Some(wanted) = &violations.wanted else {
            self.blocks = vec![indices(self.is_taken.len())];
            return Ok(());
        };
        let violators = violations.dealt(plan.blocks);
        let fillings = match plan.filling {
            Filling::LastBlock => {
                vec![self.variables().filter(|&v| iterate.freedom(v as usize).is_free()).collect()]
            }
            Filling::Margin => vec![near_margin(iterate, &wanted.levels, plan.size)],
            Filling::Neighbours => {
                let mut centres = vec![violations.worst(wanted.round)];
                let turn = |own: &Vec<u32>| own[wanted.round as usize % 2 * (own.len() - 1)];
                centres.extend(violators[1..].iter().map(turn));
                let room = plan.size - plan.violators / plan.blocks;
                nearest(context, iterate, precision, &wanted.levels, &centres, room)?
            }
        };
        let last = std::mem::replace(&mut self.blocks, vec![Vec::new(); violators.len()]);
        last.into_iter().flatten().for_each(|v| self.is_taken[v as usize] = false);
        for candidates in [violators, fillings] {
            for (block, candidates) in self.blocks.iter_mut().zip(candidates) {
                let is_new = |v: &u32| !std::mem::replace(&mut self.is_taken[*v as usize], true);
                block.extend(candidates.into_iter().filter(is_new).take(plan.size - block.len()));
            }
        }
        self.blocks.retain(|block| !block.is_empty());
        Ok(())
    }

    /// The active rows whose variables all rest on a bound and violate nothing. The blocks' rows
    /// are not among them, since a block is built from their scores and kept columns.
    pub fn settled_rows(
        &self,
        context: &Context,
        iterate: &Iterate,
        extremes: &[Extremes],
    ) -> Result<Vec<u32>> {
        // A variable that can fall must score above the top, and one that can rise below the
        // bottom.
        let settled_scores = Freedom::all().map(|case| {
            let Extremes { top, bottom } = *extremes.get(case.group()).unwrap_or(&Extremes::NONE);
            let above = if case.can_fall() { top } else { f64::NEG_INFINITY };
            (above, if case.can_rise() { bottom } else { f64::INFINITY })
        });
        context.filter(iterate.scores.active(), |row| {
            iterate.problem.of_row(row).fold(true, |settled, v| {
                let ((above, below), score) =
                    (settled_scores[iterate.freedom(v).case()], iterate.score(v));
                settled & !self.is_taken[v] & (above < score) & (score < below)
            })
        })
    }
}
