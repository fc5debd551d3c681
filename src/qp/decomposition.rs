//! Solves a round's blocks side by side, all from the same scores, and takes their steps together.
//!
//! Each block ignores the others' steps, so together they may overshoot. The scores before and
//! after show by how much (compare Hsieh, Si and Dhillon, 2017).

use super::block::{self, Block, Request, Step};
use super::iterate::{Extremes, Iterate};
use crate::Result;
use crate::data::gather;
use crate::kernel::{Precision, Strided};
use crate::memory::Buffer;
use crate::runtime::Context;
use crate::simd::Real;
use crate::simd::slices::{clip, dot};

/// What all the blocks of a round share.
pub struct Shared<'a> {
    /// That of the blocks, and that of the updates of the scores.
    pub precisions: [Precision; 2],
    pub extremes: &'a [Extremes],
    pub request: Request,
}

/// Builds the blocks in `memory` and solves them. Each block's variables are put in its own order.
pub fn solve<T: Real>(
    context: &Context,
    iterate: &mut Iterate,
    blocks: &mut [Vec<u32>],
    memory: &mut Buffer<u64>,
    Shared { precisions, extremes, request }: Shared,
) -> Result<Vec<Step>> {
    let problem = iterate.problem;
    let squares = iterate.scores.prepare_squares::<T>(context, precisions)?;
    iterate.scores.work.block_entries += blocks.iter().map(|b| b.len().pow(2) as u64).sum::<u64>();
    let shape = |block: &[u32]| block::matrix_shape(block.len(), problem.has_equality());
    let len = |block: &Vec<u32>| shape(block).0 * shape(block).1;
    let mut memory = memory.reuse::<T>(blocks.iter().map(len).sum())?;
    let tasks = blocks.iter_mut().map(|block| {
        let matrix;
        (matrix, memory) = std::mem::take(&mut memory).split_at_mut(len(block));
        (block, matrix)
    });

    let iterate = &*iterate;
    context.map(tasks, usize::MAX, |(variables, matrix)| {
        let has_column = |v: u32| iterate.scores.has_column(problem.row(v as usize) as u32);
        variables.sort_by_cached_key(|&v| (iterate.freedom(v as usize).group(), has_column(v), v));
        let rows: Vec<u32> = variables.iter().map(|&v| problem.row(v as usize) as u32).collect();
        iterate.scores.square(context, squares, &rows, Strided::new(matrix, shape(variables).1))?;
        // Scores near zero lose the fewest digits, and with an equality a constant is immaterial.
        let centre = |v: usize| match problem.has_equality() {
            true => extremes[iterate.freedom(v).group()].middle(),
            false => 0.0,
        };
        let scores = variables.iter().map(|&v| iterate.score(v as usize) - centre(v as usize));
        let (parts, beta) =
            (gather(&problem.variables, variables), gather(iterate.beta(), variables));
        Block::new(matrix, &parts, beta, scores.collect(), problem.totals.len())
            .solve(context, request)
    })
}

/// What taking the blocks' steps did.
pub struct Move {
    /// The rows whose coefficients changed.
    pub rows: usize,
    /// How far the objective fell.
    pub decrease: f64,
}

/// Gives the blocks' variables their new values. If that raises the objective, goes back to the
/// best point on the way.
pub fn apply(
    context: &Context,
    iterate: &mut Iterate,
    precision: Precision,
    blocks: &[Vec<u32>],
    steps: &[Step],
) -> Result<Move> {
    let (variables, new) =
        (blocks.concat(), steps.iter().flat_map(|step| step.beta.iter().copied()));
    let values = variables.iter().copied().zip(new.clone());
    if let [step] = steps {
        return Ok(Move {
            rows: iterate.apply(context, precision, values)?,
            decrease: step.decrease,
        });
    }
    let old = gather(iterate.beta(), &variables);
    let changes: Vec<f64> = new.zip(&old).map(|(new, old)| new - old).collect();
    let slope = |iterate: &Iterate| {
        dot(&changes, &Vec::from_iter(variables.iter().map(|&v| iterate.score(v as usize))))
    };
    let before = slope(iterate);
    let rows = iterate.apply(context, precision, values)?;
    let after = slope(iterate);

    // The slope changes linearly along the step, so the objective fell by its mean.
    let decrease = 0.5 * (before + after);
    if decrease < 0.0 {
        let (problem, length) = (iterate.problem, clip(before / (before - after), 0.0, 1.0));
        let shortened =
            variables.iter().zip(old.iter().zip(&changes)).map(|(&v, (old, change))| {
                let variable = &problem.variables[v as usize];
                (v, clip(old + length * change, variable.lower, variable.upper))
            });
        iterate.apply(context, precision, shortened)?;
    }
    Ok(Move { rows, decrease })
}
