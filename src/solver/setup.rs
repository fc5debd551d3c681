//! From the caller's data to a plan, and a Gram matrix prepared as that plan says.

use crate::Result;
use crate::data::{Layout, Matrix, PreparedRows};
use crate::kernel::{Evaluator, Gram, Kernel, Precomputed};
use crate::plan::{Plan, Profile, Settings, Shape};
use crate::runtime::Context;

/// What all solvers of one fit share.
pub struct Setup<'a> {
    pub gram: Gram<'a>,
    pub plan: Plan,
}

/// The rows that take part in a fit, sorted by class.
pub struct Classes<'a> {
    pub rows: Vec<u32>,
    /// Where each class begins among them, and where the last ends.
    pub starts: &'a [u32],
    pub shape: Shape,
    /// Whether each problem's coefficients sum to zero. A linear kernel is then taken about a point
    /// within the data, which changes only the intercept and spares the scores a cancellation.
    pub balanced: bool,
}

impl<'a> Setup<'a> {
    pub fn new(
        context: &Context,
        kernel: Kernel,
        x: &'a Matrix,
        classes: Classes,
        settings: &Settings,
    ) -> Result<Self> {
        kernel.validate()?;
        let Classes { rows, starts, shape, balanced } = classes;
        if kernel == Kernel::Precomputed {
            let plan = Plan::new(Profile::precomputed(shape), settings);
            return Ok(Self { gram: Precomputed::new(context, x, rows)?.into(), plan });
        }
        // Preparing a row checks it, but a row that takes no part must be finite too.
        if rows.len() < x.rows() {
            x.check_finite(context)?;
        }
        let shift = kernel.is_rbf() || (kernel == Kernel::Linear && balanced);
        let layout = Layout::choose(context, x, &rows, shift)?;
        let plan = Plan::new(Profile::of(kernel, shape, &layout, x, &rows)?, settings);
        let prepared = PreparedRows::new(context, x, rows, layout, kernel.scale(), plan.storage)?;
        let mut evaluator = Evaluator::new(kernel, prepared)?;
        if plan.cells {
            evaluator = evaluator.with_cells(context, starts)?;
        }
        let mut gram = Gram::from(evaluator);
        if plan.shared_squares {
            gram.share_squares(context, starts)?;
        }
        Ok(Self { gram, plan })
    }

    /// The setup for one problem over the given rows.
    pub fn single(
        context: &Context,
        kernel: Kernel,
        x: &'a Matrix,
        rows: Vec<u32>,
        settings: &Settings,
        balanced: bool,
    ) -> Result<Self> {
        let (starts, shape) = (&[0, rows.len() as u32], Shape::single(rows.len()));
        Self::new(context, kernel, x, Classes { rows, starts, shape, balanced }, settings)
    }
}
