//! What a plan knows of the data.

use std::fmt;

use crate::Result;
use crate::data::{Layout, Matrix, Rows};
use crate::kernel::{Kernel, Precision, entry_cost};

/// The cost of picking a precomputed entry from its row, which misses the CPU's caches.
const PRECOMPUTED_COST: usize = 120;

/// The sizes of a fit's binary problems.
#[derive(Debug, Clone, Copy)]
pub struct Shape {
    /// The rows of all classes.
    pub rows: usize,
    /// The classes; one where there are none.
    pub classes: usize,
    pub problems: usize,
    /// The rows of the largest problem.
    pub largest_rows: usize,
    pub largest_class: usize,
    pub squared_class_sizes: usize,
    /// The variables of each row.
    pub per_row: usize,
    /// How often each problem is solved, as for the folds of a calibration or a search.
    pub solves: usize,
}

impl Shape {
    /// A problem for each pair of classes, or one problem if there is one class.
    pub fn one_against_one(class_sizes: &[usize], per_row: usize, solves: usize) -> Self {
        let (classes, mut sizes) = (class_sizes.len(), class_sizes.to_vec());
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        Self {
            rows: sizes.iter().sum(),
            classes,
            problems: (classes * (classes - 1) / 2).max(1),
            largest_rows: sizes.iter().take(2).sum(),
            largest_class: sizes[0],
            squared_class_sizes: sizes.iter().map(|size| size * size).sum(),
            per_row,
            solves,
        }
    }

    /// One problem, solved once, with a variable for each row.
    pub fn single(rows: usize) -> Self {
        Self::one_against_one(&[rows], 1, 1)
    }

    /// The variables of the largest problem.
    pub fn variables(&self) -> usize {
        self.largest_rows * self.per_row
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Profile {
    pub kernel: Kernel,
    pub shape: Shape,
    /// The features that occur.
    pub features: usize,
    /// The values stored for a typical row.
    pub row_terms: usize,
    pub sparse: bool,
    /// The cost of one kernel value, in multiply-adds.
    pub entry_cost: usize,
    /// The share of rows, in a sample, whose kernel values float32 cannot compute.
    pub unfit_share: f64,
}

impl Profile {
    /// The profile of the given rows of `x`, held in that layout.
    pub fn of(
        kernel: Kernel,
        shape: Shape,
        layout: &Layout,
        x: &Matrix,
        rows: &[u32],
    ) -> Result<Self> {
        // Only an RBF's error grows with a row's norm. A small sample leaves the choice to the
        // other terms of the plan, since it comes from a small problem.
        let sample =
            Some(Layout::sample(rows)).filter(|sample| kernel.is_rbf() && sample.len() > 32);
        let sample = Rows::<f32>::prepare(layout, kernel.scale(), x, &sample.unwrap_or_default())?;
        let fit_for = || sample.iter().map(|row| Precision::fit_for(kernel, row.size));
        let unfit = fit_for().filter(|&precision| precision > Precision::Single).count();
        Ok(Self {
            kernel,
            shape,
            features: layout.slots,
            row_terms: layout.row_terms,
            sparse: layout.sparse,
            entry_cost: entry_cost(layout),
            unfit_share: unfit as f64 / fit_for().count().max(1) as f64,
        })
    }

    pub fn precomputed(shape: Shape) -> Self {
        let (kernel, entry_cost) = (Kernel::Precomputed, PRECOMPUTED_COST);
        Self {
            kernel,
            shape,
            features: 0,
            row_terms: 0,
            sparse: false,
            entry_cost,
            unfit_share: 0.0,
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { kernel, shape, features, row_terms, .. } = *self;
        write!(out, "{} kernel; {} rows", kernel.name(), shape.rows)?;
        match kernel {
            Kernel::Precomputed => {}
            _ if self.sparse => {
                write!(out, ", sparse, with about {row_terms} of {features} features")?
            }
            _ => write!(out, ", dense, with {features} features")?,
        }
        write!(out, "; {} problem(s) of up to {} rows", shape.problems, shape.largest_rows)
    }
}
