//! The Cholesky factor of a large matrix, made and applied by many threads.

use std::ops::Range;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{self, LltRegularization};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::prelude::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par};

use super::STRIP;
use crate::data::ranges;
use crate::memory::{self, Buffer};
use crate::runtime::Context;
use crate::simd::vectorized;
use crate::{Error, Result};

/// The cost of reading an entry of a large factor, in multiply-adds.
const READ_COST: usize = 32;
/// A pivot under this share of its diagonal entry is rounding, and is raised to it.
const LEAST_PIVOT: f64 = 64.0 * f64::EPSILON;

/// Writes some rows of a column.
type Fill<'a> = &'a (dyn Fn(usize, Range<usize>, &mut [f64]) + Sync);

/// L with LLᵀ = SAS, where the diagonal matrix S gives A a unit diagonal.
///
/// It is held in strips of rows, each column by column up to the end of its diagonal tile.
pub struct Cholesky {
    values: Buffer<f64>,
    scales: Vec<f64>,
}

impl Cholesky {
    pub fn size(&self) -> usize {
        self.scales.len()
    }

    /// Factors a matrix with this positive `diagonal`. `fill` writes the entries below
    /// that. Pivots lost to rounding are raised.
    pub fn new(context: &Context, diagonal: &[f64], fill: Fill) -> Result<Self> {
        // With a unit diagonal, one floor suits all pivots however the features are scaled.
        let scales: Vec<f64> = diagonal.iter().map(|entry| entry.sqrt().recip()).collect();
        let size = diagonal.len();
        let len = ranges(size, STRIP).map(|rows| rows.len() * rows.end).sum();
        let mut values = Buffer::zeroed(len)?;
        let (mut rest, mut strips) = (&mut values[..], Vec::new());
        for rows in ranges(size, STRIP) {
            let strip;
            (strip, rest) = rest.split_at_mut(rows.len() * rows.end);
            strips.push((rows, strip));
        }
        let mut strips = context.map(strips, 8 * len, |(rows, strip)| {
            vectorized!(_ => for (j, column) in strip.chunks_mut(rows.len()).enumerate() {
                let first = rows.start.max(j + 1);
                let (above, below) = column.split_at_mut(first - rows.start);
                above.fill(0.0);
                above.last_mut().into_iter().for_each(|pivot| *pivot = 1.0 + LEAST_PIVOT);
                fill(j, first..rows.end, below);
                below.iter_mut().zip(&scales[first..]).for_each(|(x, scale)| *x *= scale * scales[j]);
            });
            let mut strip = MatMut::from_column_major_slice_mut(strip, rows.len(), rows.end);
            if rows.start == 0 {
                factor_corner(strip.rb_mut())?;
            }
            Ok(strip)
        })?;
        for finished in 1..strips.len() {
            let (above, below) = strips.split_at_mut(finished);
            let pivots = above[finished - 1].rb();
            let work = 2 * below.len() * STRIP * STRIP * pivots.ncols();
            context.for_each(below, work, |strip| eliminate(strip.rb_mut(), pivots))?;
        }
        Ok(Self { values, scales })
    }

    fn strips(&self) -> Vec<MatRef<'_, f64>> {
        let mut rest = &self.values[..];
        let strip = |rows: Range<usize>| {
            let strip;
            (strip, rest) = rest.split_at(rows.len() * rows.end);
            MatRef::from_column_major_slice(strip, rows.len(), rows.end)
        };
        ranges(self.size(), STRIP).map(strip).collect()
    }

    /// Replaces b by A⁻¹b.
    pub fn solve(&self, context: &Context, b: &mut [f64]) -> Result<()> {
        b.iter_mut().zip(&self.scales).for_each(|(b, scale)| *b *= scale);
        self.substitute_forward(context, column(b))?;
        self.substitute_back(context, b)
    }

    /// The panel for some of the rows, which ascend. The later they come, the less it costs.
    pub fn panel(&self, context: &Context, rows: &[usize]) -> Result<Panel> {
        let first = rows[0] / STRIP * STRIP;
        let height = self.size() - first;
        let mut values = memory::zeroed(height * rows.len())?;
        for (column, &row) in values.chunks_mut(height).zip(rows) {
            column[row - first] = self.scales[row];
        }
        let columns = MatMut::from_column_major_slice_mut(&mut values, height, rows.len());
        self.substitute_forward(context, columns)?;
        Ok(Panel { values, height })
    }

    /// Applies L⁻¹ to columns that are zero above the whole strips which `b` holds.
    fn substitute_forward(&self, context: &Context, mut b: MatMut<f64>) -> Result<()> {
        let (strips, mut parts) = (self.strips(), Vec::new());
        let strips = &strips[(self.size() - b.nrows()) / STRIP..];
        for strip in strips {
            let part;
            (part, b) = b.split_at_row_mut(strip.nrows());
            parts.push(part);
        }
        for (place, strip) in strips.iter().enumerate() {
            let rows = strip.ncols() - strip.nrows()..strip.ncols();
            let (own, later) = parts.split_at_mut(place + 1);
            let own = &mut own[place];
            solve_lower_triangular_in_place(strip.get(.., rows.clone()), own.rb_mut(), Par::Seq);
            let (own, work) =
                ((*own).rb(), later.len() * STRIP * STRIP * (READ_COST + 2 * own.ncols()));
            context.for_each(strips[place + 1..].iter().zip(later), work, |(strip, later)| {
                subtract_product(later.rb_mut(), strip.get(.., rows.clone()), own);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Applies SL⁻ᵀ.
    fn substitute_back(&self, context: &Context, b: &mut [f64]) -> Result<()> {
        let strips = self.strips();
        for strip in strips.iter().rev() {
            let rows = strip.ncols() - strip.nrows()..strip.ncols();
            let (earlier, own) = b[..rows.end].split_at_mut(rows.start);
            let corner = strip.get(.., rows.clone()).transpose();
            let mut own = column(own);
            solve_upper_triangular_in_place(corner, own.rb_mut(), Par::Seq);
            let tasks = ranges(rows.start, STRIP).zip(earlier.chunks_mut(STRIP));
            context.for_each(tasks, READ_COST * rows.start * STRIP, |(columns, earlier)| {
                subtract_product(column(earlier), strip.get(.., columns).transpose(), own.rb());
                Ok(())
            })?;
        }
        b.iter_mut().zip(&self.scales).for_each(|(b, scale)| *b *= scale);
        Ok(())
    }
}

/// Some columns of L⁻¹S, without their leading zeros. Their inner products are entries of A⁻¹.
pub struct Panel {
    values: Vec<f64>,
    height: usize,
}

impl Panel {
    pub fn width(&self) -> usize {
        self.values.len() / self.height
    }

    /// Writes the entries of A⁻¹ between this panel's rows and another's, for each of the first in
    /// turn.
    pub fn inverse_entries(&self, other: &Self, out: &mut [f64]) {
        let shared = self.height.min(other.height);
        let [right, left] = [self, other].map(|panel| {
            MatRef::from_column_major_slice(&panel.values, panel.height, panel.width())
                .subrows(panel.height - shared, shared)
        });
        let out = MatMut::from_column_major_slice_mut(out, other.width(), self.width());
        matmul(out, Accum::Replace, left.transpose(), right, 1.0, Par::Seq);
    }
}

fn column(values: &mut [f64]) -> MatMut<'_, f64> {
    let len = values.len();
    MatMut::from_column_major_slice_mut(values, len, 1)
}

/// out −= left · right
fn subtract_product(out: MatMut<f64>, left: MatRef<f64>, right: MatRef<f64>) {
    matmul(out, Accum::Add, left, right, -1.0, Par::Seq);
}

/// Computes the tile of a strip that lies under the diagonal tile of a finished strip, `pivots`.
/// If that is the strip's last before its own diagonal, it finishes the strip.
fn eliminate(strip: MatMut<f64>, pivots: MatRef<f64>) -> Result<()> {
    let (first, height) = (pivots.ncols() - STRIP, strip.nrows());
    let (known, rest) = strip.split_at_col_mut(first);
    let (mut tile, rest) = rest.split_at_col_mut(STRIP);
    // Lᵢⱼ = (Aᵢⱼ − Σₖ LᵢₖLⱼₖᵀ)Lⱼⱼ⁻ᵀ, and Aᵢᵢ loses LᵢⱼLᵢⱼᵀ.
    let (left, corner) = pivots.split_at_col(first);
    subtract_product(tile.rb_mut(), known.rb(), left.transpose());
    solve_lower_triangular_in_place(corner, tile.rb_mut().transpose_mut(), Par::Seq);
    let between = rest.ncols() - height;
    let mut own_corner = rest.subcols_mut(between, height);
    subtract_product(own_corner.rb_mut(), tile.rb(), tile.rb().transpose());
    if between == 0 { factor_corner(own_corner) } else { Ok(()) }
}

fn factor_corner(corner: MatMut<f64>) -> Result<()> {
    let (size, parameters) = (corner.nrows(), Default::default);
    let floor = LltRegularization {
        dynamic_regularization_delta: LEAST_PIVOT,
        dynamic_regularization_epsilon: LEAST_PIVOT,
    };
    let mut scratch =
        MemBuffer::new(factor::cholesky_in_place_scratch::<f64>(size, Par::Seq, parameters()));
    let stack = MemStack::new(&mut scratch);
    let factored = factor::cholesky_in_place(corner, floor, Par::Seq, stack, parameters());
    factored.map(drop).map_err(|_| Error::Overflow)
}
