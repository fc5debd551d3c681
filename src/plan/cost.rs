//! What the methods cost, in rough CPU cycles. Only the ratios matter.

use super::tuning::*;
use super::{Plan, Shape, Work};
use crate::kernel::{Precision, sum_parts};

/// The cycles for one multiply-add in a large dense product or factorisation.
const DENSE_CYCLES: f64 = 0.09;

/// The part of a Newton step that takes as long on any problem.
const NEWTON_STEP_CYCLES: f64 = 8000.0;

/// One SMO step on a block whose rows have so many bytes.
pub fn smo_step(row_bytes: usize) -> f64 {
    120.0 + row_bytes as f64 / 8.0
}

/// A product of so many of a block's rows with a vector.
pub fn block_product(len: usize, rows: usize) -> f64 {
    len as f64 * rows as f64 / 6.0
}

/// One projected-gradient step that moves so many variables.
pub fn gradient_step(len: usize, moved: usize) -> f64 {
    600.0 + 8.0 * len as f64 + block_product(len, moved)
}

/// The active-set method on a block of `len` variables, from a point with so many free.
pub fn active_set(len: usize, free: usize) -> f64 {
    let (free, len) = (free as f64, len as f64);
    let step = 500.0 + 3.0 * len + free * (40.0 + free / 2.0 + len / 5.0);
    // Beside the free variables that must leave, a share of all may have yet to enter.
    free * free * (20.0 + free / 18.0) + (10.0 + free / 2.0 + len / 2.0) * step
}

/// The steps that a block of so many variables has taken, but for Newton's.
pub fn block_steps(work: Work, len: usize, precision: Precision) -> f64 {
    let row_bytes = len * if precision == Precision::Single { 4 } else { 8 };
    work.smo_steps as f64 * smo_step(row_bytes)
        + (work.gradient_steps + work.active_set_steps) as f64 * gradient_step(len, len / 2)
}

/// Newton steps on a block: its factor, and the entries of the inverse that its bounds need.
pub fn newton_block(len: usize) -> f64 {
    let len = len as f64;
    len * len * (60.0 + DENSE_CYCLES * len / 4.0)
}

/// Whether the outer product of a vector with so many nonzeros among `len` entries is cheaper entry
/// by entry than within a dense product.
#[inline]
pub fn prefers_sparse_outer_product(nonzeros: usize, len: usize) -> bool {
    3.0 * (nonzeros as f64).powi(2) < DENSE_CYCLES * (len as f64).powi(2)
}

/// The two ways to factor the Newton matrix I + AᵀA of a linear problem.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Factor {
    /// As it stands, with a row for each weight.
    OverWeights,
    /// Through I + AAᵀ, with a row for each free variable.
    OverVariables,
}

/// The sizes of a linear problem that its costs depend on.
#[derive(Debug, Clone, Copy)]
pub struct LinearSize {
    pub rows: usize,
    pub variables: usize,
    /// The hyperplanes that are solved together.
    pub outputs: usize,
    /// Whether the loss is differentiable.
    pub smooth: bool,
    /// Whether it is a hinge, for one hyperplane under an L2 penalty.
    pub allows_interior_point: bool,
}

impl Plan {
    /// Updating so many rows' scores in float64, after so many coefficients have changed.
    pub fn update_cycles(&self, rows: usize, changes: usize) -> f64 {
        rows as f64 * changes as f64 * self.profile.entry_cost as f64 * DENSE_CYCLES
    }

    /// One row's product with a vector, or its addition to one.
    pub fn row_cycles(&self) -> f64 {
        30.0 + self.profile.row_terms as f64 * if self.profile.sparse { 2.0 } else { 0.4 }
    }

    /// A pass of coordinate descent that visits so many rows and takes so many products. Its
    /// random order misses the CPU's caches on each row.
    pub fn coordinate_pass(&self, rows: usize, products: usize) -> f64 {
        150.0 * rows as f64 + products as f64 * self.row_cycles()
    }

    fn weights(&self, outputs: usize) -> usize {
        outputs * (self.profile.features + 1)
    }

    /// The cheaper factor for so many free variables, and its cost, if either fits in memory.
    /// The one over the variables loses about as many digits as `condition` has.
    pub fn factor(&self, outputs: usize, free: usize, condition: f64) -> Option<(Factor, f64)> {
        let weights = self.weights(outputs);
        let (w, m, terms) = (weights as f64, free as f64, self.profile.row_terms as f64);
        let cholesky = |size: f64| 2000.0 + size * size * (4.0 + DENSE_CYCLES * size / 6.0);
        let outer_product =
            match self.profile.sparse && prefers_sparse_outer_product(terms as usize, weights) {
                true => 1.5 * terms * terms,
                false => w * (2.0 + DENSE_CYCLES * (w + 128.0) / 2.0),
            };
        let over_weights = (weights <= self.largest_factor())
            .then(|| (Factor::OverWeights, m * (50.0 + outer_product) + cholesky(w)));
        let inner_products = m * m * DENSE_CYCLES * self.profile.entry_cost as f64;
        let accurate = condition < 1e13 || over_weights.is_none();
        let over_variables = (free <= self.largest_factor() && accurate).then(|| {
            (Factor::OverVariables, inner_products + cholesky(m) + 8.0 * m * self.row_cycles())
        });
        over_weights.into_iter().chain(over_variables).min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// One conjugate-gradient step on the Newton matrix, without its preconditioner.
    pub fn conjugate_step(&self, outputs: usize, free: usize) -> f64 {
        2.0 * free as f64 * self.row_cycles() + 6.0 * self.weights(outputs) as f64
    }

    /// Applying a factor of this size, and so many rows of the data twice.
    pub fn triangular_solves(&self, size: usize, rows: usize) -> f64 {
        0.5 * (size * size) as f64 + 2.0 * rows as f64 * self.row_cycles()
    }

    /// A whole solve by Newton's method, with about so many free variables.
    pub fn newton_cycles(&self, size: LinearSize, free: usize) -> f64 {
        let steps = if size.smooth { SMOOTH_CONJUGATE_STEPS } else { HINGE_CONJUGATE_STEPS };
        let iterative = steps * self.conjugate_step(size.outputs, free);
        let system = self.factor(size.outputs, free, 1.0).map_or(iterative, |f| f.1.min(iterative));
        let pass = (size.rows * size.outputs) as f64 * self.row_cycles();
        let found = free.min(self.weights(size.outputs)).min(self.largest_factor()) as f64;
        let hinge_steps = HINGE_NEWTON_STEPS + found / FOUND_IN_A_STEP;
        (NEWTON_STEP_CYCLES + pass + system)
            * if size.smooth { SMOOTH_NEWTON_STEPS } else { hinge_steps }
    }

    /// A whole solve by the interior-point method; infinite where it cannot run.
    fn interior_point_cycles(&self, size: LinearSize) -> f64 {
        let factor = self.factor(1, size.variables, 1.0).filter(|_| size.allows_interior_point);
        let passes = size.variables as f64 * (300.0 + 8.0 * self.row_cycles());
        factor.map_or(f64::INFINITY, |(_, cycles)| INTERIOR_STEPS * (cycles + passes))
    }

    /// Whether the interior-point method should run before Newton's.
    pub fn prefers_interior_point(&self, size: LinearSize, free: usize) -> bool {
        // However many are free now, Newton's stages soon bring them down to about the weights.
        let free = free.min(STAGE_FREE_PER_WEIGHT * self.weights(1));
        self.interior_point_cycles(size) < self.newton_cycles(size, free)
    }

    /// Whether Newton's method costs so few passes of coordinate descent that none is worth trying.
    pub fn starts_with_newton(&self, size: LinearSize) -> bool {
        let pass = self.coordinate_pass(size.rows, size.rows * size.outputs);
        let free = if size.smooth { size.variables } else { size.variables / HINGE_ROWS_PER_FREE };
        self.newton_cycles(size, free) / self.newton_sharing(size) < FEWEST_PASSES * pass
    }

    /// The gain of Newton's steps from the threads that the other problems leave idle. It grows
    /// with the parts into which a sum over the rows can be cut.
    fn newton_sharing(&self, size: LinearSize) -> f64 {
        let values = size.rows * self.profile.row_terms;
        let parts =
            sum_parts(values, self.weights(size.outputs)).min(values / FEWEST_SHARED_VALUES) as f64;
        let ([least, most], problems) = (NEWTON_SHARING, self.profile.shape.problems);
        let most = if problems == 1 { most } else { THREADS_FOR_SEVERAL };
        (parts.clamp(least, most) / problems as f64).max(1.0)
    }

    /// Whether coordinate descent should give way to Newton's method, given the cycles that it has
    /// `spent` and those that `remain` at its present rate.
    pub fn prefers_newton(&self, size: LinearSize, free: usize, spent: f64, remain: f64) -> bool {
        let newton = self.newton_cycles(size, free).min(self.interior_point_cycles(size));
        let newton = newton / self.newton_sharing(size);
        // The worse its prospects, the sooner it gives way.
        let excess = (remain / newton).min(COORDINATE_HASTE);
        spent > COORDINATE_LIMIT * newton
            || (excess > 1.0 && excess * spent > COORDINATE_SHARE * newton)
    }

    /// The seconds that ending a solve over so many rows takes, at most.
    pub fn closing_seconds(&self, rows: usize) -> f64 {
        CLOSING_SECONDS * (rows * self.profile.shape.per_row) as f64
    }

    /// The rows of the sample that must stand for a problem, if `seconds` are too few even to begin
    /// and end its solves.
    pub fn sample_within(&self, seconds: f64, rows: usize) -> Option<usize> {
        let Shape { per_row, solves, .. } = self.profile.shape;
        let affordable =
            seconds / ((OPENING_SECONDS + CLOSING_SECONDS) * (per_row * solves) as f64);
        let sample = ((SAMPLE_HANDLING_SHARE * affordable) as usize).max(MOST_JUDGED_ROWS);
        (affordable < rows as f64 && THINNING as usize * sample < rows).then_some(sample)
    }

    /// The rows on which to compare models with so many support vectors in all, within `seconds`.
    pub fn judged_rows(&self, support: usize, seconds: Option<f64>) -> usize {
        let row_cost = (support * self.profile.entry_cost).max(1) as f64;
        let affordable = seconds.map_or(usize::MAX, |time| (time * SLOW_RATE / row_cost) as usize);
        affordable.clamp(FEWEST_JUDGED_ROWS, MOST_JUDGED_ROWS)
    }
}
