//! The coefficients of a kernel machine, in LIBSVM's layout.

use std::ops::Range;

use super::pairs;
use crate::simd::{slices, vectorized};

/// The coefficients of all pairs, with a column for each support vector, grouped by class.
///
/// With k classes there are k − 1 lines. In the pair (i, j), class i's coefficients stand in line
/// j − 1 and class j's in line i. A model without classes counts as one class, with one line.
#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Coefficients {
    values: Vec<f64>,
    starts: Vec<usize>,
}

impl Coefficients {
    /// From the values, line by line, and each class's number of support vectors.
    pub fn new(values: Vec<f64>, class_sizes: &[usize]) -> Self {
        let mut starts = vec![0usize];
        class_sizes
            .iter()
            .for_each(|&size| starts.push(size.saturating_add(starts[starts.len() - 1])));
        Self { values, starts }
    }

    /// Whether there is a value for each line and support vector. Nothing else may be read if not.
    pub fn is_sound(&self) -> bool {
        let spans = self.starts.len() > 1 && self.starts[0] == 0 && self.starts.is_sorted();
        spans && self.count().checked_mul(self.lines()) == Some(self.values.len())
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
    pub fn parts(&self, (first, second): (usize, usize)) -> [(Range<usize>, usize); 2] {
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
