//! A fitted model, as plain arrays in LIBSVM's layout.

use std::ops::Range;

use super::machine::{Machine, Outcome};
use super::{Sigmoid, pairs};
use crate::data::{SparseRows, gather, indices};
use crate::error::require;
use crate::kernel::Gram;
use crate::simd::{slices, vectorized};
use crate::{Result, memory};

/// The coefficients of all pairs, with a column for each support vector, grouped by class.
///
/// With k classes there are k − 1 lines. In the pair (i, j), class i's coefficients stand in line
/// j − 1 and class j's in line i. A model without classes counts as one class, with one line.
#[derive(Debug, Clone, PartialEq)]
pub struct Coefficients {
    values: Vec<f64>,
    starts: Vec<usize>,
}

impl Coefficients {
    /// From the values, line by line, and each class's number of support vectors.
    pub fn new(values: Vec<f64>, class_sizes: &[usize]) -> Result<Self> {
        let mut starts = vec![0usize];
        class_sizes
            .iter()
            .for_each(|&size| starts.push(size.saturating_add(starts[starts.len() - 1])));
        let coefficients = Self { values, starts };
        let size = coefficients.count().checked_mul(coefficients.lines());
        require!(
            !class_sizes.is_empty() && size == Some(coefficients.values.len()),
            "the model's coefficients do not match its support vectors"
        );
        Ok(coefficients)
    }

    /// The number of classes, or one.
    pub fn classes(&self) -> usize {
        self.starts.len() - 1
    }

    /// The number of support vectors.
    pub fn count(&self) -> usize {
        self.starts[self.classes()]
    }

    /// The number of lines.
    pub fn lines(&self) -> usize {
        self.classes().saturating_sub(1).max(1)
    }

    /// Each class's number of support vectors.
    pub fn class_sizes(&self) -> Vec<usize> {
        self.starts.windows(2).map(|span| span[1] - span[0]).collect()
    }

    /// All values, line by line.
    pub fn into_values(self) -> Vec<f64> {
        self.values
    }

    /// One line.
    pub fn line(&self, line: usize) -> &[f64] {
        &self.values[line * self.count()..][..self.count()]
    }

    /// The columns and the line of each of a pair's two classes.
    #[inline(always)]
    pub(super) fn parts(&self, (first, second): (usize, usize)) -> [(Range<usize>, usize); 2] {
        let columns = |class: usize| self.starts[class]..self.starts[class + 1];
        if first == second {
            [(columns(0), 0), (0..0, 0)]
        } else {
            [(columns(first), second - 1), (columns(second), first)]
        }
    }

    /// Each pair's Σ coefficient × kernel value, given one row's kernel values.
    pub(super) fn combine(&self, kernel_values: &[f64], sums: &mut [f64]) {
        vectorized!(_ => if let [sum] = sums {
            *sum = slices::dot(self.line(0), kernel_values);
        } else {
            for (sum, pair) in sums.iter_mut().zip(pairs(self.classes())) {
                *sum = 0.0;
                for (columns, line) in self.parts(pair) {
                    *sum += slices::dot(&self.line(line)[columns.clone()], &kernel_values[columns]);
                }
            }
        });
    }
}

/// All that a fit finds. Lists run over the class pairs, or have one entry.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// The row of each support vector, grouped by class.
    pub support: Vec<u32>,
    /// The support vectors' coefficients.
    pub coefficients: Coefficients,
    /// The intercepts.
    pub intercepts: Vec<f64>,
    /// For a linear kernel: each pair's w.
    pub hyperplanes: Option<SparseRows>,
    /// Platt's sigmoids; empty unless folds were given.
    pub sigmoids: Vec<Sigmoid>,
    /// How each solve ended.
    pub outcomes: Vec<Outcome>,
}

impl Model {
    /// Joins the pairs' machines. `starts` tells where each class begins in the Gram matrix.
    pub(super) fn assemble(gram: &Gram, starts: &[u32], machines: Vec<Machine>) -> Result<Self> {
        let mut column_of = vec![u32::MAX; gram.rows().len()];
        machines
            .iter()
            .flat_map(|machine| &machine.support)
            .for_each(|&index| column_of[index as usize] = 0);
        let mut support = indices(column_of.len());
        support.retain(|&index| column_of[index as usize] == 0);

        let class_starts =
            starts.iter().map(|&start| support.partition_point(|&index| index < start));
        let mut coefficients = Coefficients { values: Vec::new(), starts: class_starts.collect() };
        for class in coefficients.starts.windows(2) {
            support[class[0]..class[1]].sort_by_key(|&index| gram.rows()[index as usize]);
        }
        (0..).zip(&support).for_each(|(column, &index)| column_of[index as usize] = column);
        let (classes, count) = (coefficients.classes(), support.len());
        coefficients.values = memory::zeroed(coefficients.lines() * count)?;
        for (machine, pair) in machines.iter().zip(pairs(classes).chain([(0, 0)])) {
            let [(first_columns, first_line), (_, second_line)] = coefficients.parts(pair);
            for (&index, &coefficient) in machine.support.iter().zip(&machine.coefficients) {
                let column = column_of[index as usize] as usize;
                let line = if first_columns.contains(&column) { first_line } else { second_line };
                coefficients.values[line * count + column] = coefficient;
            }
        }
        let mut hyperplanes =
            SparseRows::with_room(machines.iter().map(|machine| machine.hyperplane.len()).sum())?;
        machines
            .iter()
            .for_each(|machine| hyperplanes.push_row(machine.hyperplane.iter().copied()));
        Ok(Self {
            support: gather(gram.rows(), &support),
            coefficients,
            intercepts: machines.iter().map(|machine| machine.intercept).collect(),
            hyperplanes: gram.features().map(|_| hyperplanes),
            sigmoids: machines.iter().filter_map(|machine| machine.sigmoid).collect(),
            outcomes: machines.iter().map(|machine| machine.outcome).collect(),
        })
    }
}
