//! The curvature that the free variables give the primal objective.
//!
//! It is AᵀA, where A has a row √gain·(x, 1) for each free variable, placed at its unit's weights
//! and level. The free variables of a coupled row must keep their sum, so their rows are replaced
//! by orthonormal contrasts between them, which are one fewer.

use std::ops::Range;

use super::Program;
use crate::dense::{self, Symmetric};
use crate::plan::cost;
use crate::runtime::Context;
use crate::simd::vectorized;
use crate::{Result, memory};

/// Rows of A that are gathered for one dense product.
const GATHERED_ROWS: usize = 256;

/// A row of A, as a factor for each of some units.
pub type Factors = [(usize, f64)];

/// The free variables, by row.
pub struct Face<'a> {
    program: &'a Program<'a>,
    /// Each row that has any, with their places in `free`.
    rows: Vec<(usize, Range<usize>)>,
    /// Their units and gains.
    free: Vec<(usize, f64)>,
}

impl<'a> Face<'a> {
    /// From the free variables, ascending, and each variable's gain.
    pub fn new(
        context: &Context,
        program: &'a Program,
        variables: &[u32],
        gain: impl Fn(usize) -> f64,
    ) -> Result<Self> {
        let by_row = variables.chunk_by(|a, b| program.row(*a) == program.row(*b));
        let mut free = memory::reserved(variables.len())?;
        let rows = by_row.filter(|same| same.len() > usize::from(program.coupled)).map(|same| {
            let (row, first) = (program.row(same[0]), free.len());
            free.extend(same.iter().map(|&v| (program.unit(row, v as usize), gain(v as usize))));
            (row, first..free.len())
        });
        let rows = context.collect(variables.len().min(program.members.len()), rows)?;
        Ok(Self { program, rows, free })
    }

    /// The rows of A.
    pub fn rank(&self) -> usize {
        self.free.len() - if self.program.coupled { self.rows.len() } else { 0 }
    }

    /// The row at a place in `rows`, and its free variables, for a loop that goes on to the next.
    #[inline(always)]
    fn visit(&self, place: usize) -> (usize, &[(usize, f64)]) {
        self.program.prefetch(|steps| Some(self.rows.get(place + steps)?.0));
        let (row, free) = &self.rows[place];
        (*row, &self.free[free.clone()])
    }

    /// Visits every row of A, with the row of the data that it is made of.
    pub fn for_each(&self, visit: impl FnMut(usize, &Factors)) {
        self.for_each_in(0..self.rows.len(), visit);
    }

    #[inline(always)]
    fn for_each_in(&self, places: Range<usize>, mut visit: impl FnMut(usize, &Factors)) {
        let mut factors = Vec::new();
        for place in places {
            let (row, free) = self.visit(place);
            for (count, &(unit, gain)) in free.iter().enumerate().skip(self.program.coupled.into())
            {
                factors.clear();
                if self.program.coupled {
                    // Helmert's contrast: this variable against the mean of those before it.
                    let each = (gain / (count * (count + 1)) as f64).sqrt();
                    factors.extend(free[..count].iter().map(|&(unit, _)| (unit, -each)));
                    factors.push((unit, count as f64 * each));
                } else {
                    factors.push((unit, gain.sqrt()));
                }
                visit(row, &factors);
            }
        }
    }

    fn sum(
        &self,
        context: &Context,
        len: usize,
        add: impl Fn(Range<usize>, &mut [f64]) -> Result<()> + Sync,
    ) -> Result<Vec<f64>> {
        self.program.features.sum_rows(context, self.rows.len(), len, add, |sum, part| *sum += part)
    }

    /// AᵀA·vector
    pub fn multiply(&self, context: &Context, vector: &[f64]) -> Result<Vec<f64>> {
        let program = self.program;
        self.sum(context, vector.len(), |places, sums| {
            let mut predictions = Vec::new();
            vectorized!(_ => for place in places {
                let (row, free) = self.visit(place);
                predictions.clear();
                for &(unit, _) in free {
                    predictions.push(program.dot(row, unit, vector) + program.level(vector, unit));
                }
                let mean = || predictions.iter().sum::<f64>() / free.len() as f64;
                let level = if program.coupled { mean() } else { 0.0 };
                for (&(unit, gain), prediction) in free.iter().zip(&predictions) {
                    let factor = gain * (prediction - level);
                    program.for_each_in(row, unit, sums, |sum, x| *sum += factor * x);
                }
            });
            Ok(())
        })
    }

    /// The diagonal of AᵀA, or for a coupled program a bound on it.
    pub fn diagonal(&self, context: &Context) -> Result<Vec<f64>> {
        self.sum(context, self.program.len(), |places, sums| {
            vectorized!(_ => for place in places {
                let (row, free) = self.visit(place);
                for &(unit, gain) in free {
                    self.program.for_each_in(row, unit, sums, |sum, x| *sum += gain * x * x);
                }
            });
            Ok(())
        })
    }

    /// AᵀA over `size` entries of a point: all of them, or those to which `places` gives a place
    /// under `size`.
    pub fn matrix(
        &self,
        context: &Context,
        size: usize,
        places: Option<&[u32]>,
    ) -> Result<Symmetric> {
        let program = self.program;
        let is_plain = places.is_none() && !program.features.layout().sparse;
        let sums = self.sum(context, size * size, |span, lower| {
            let (mut gathered, mut entries) = (Vec::new(), Vec::new());
            for first in span.clone().step_by(GATHERED_ROWS) {
                gathered.clear();
                let rows = first..span.end.min(first + GATHERED_ROWS);
                vectorized!(_ => self.for_each_in(rows, #[inline(always)] |row, factors| {
                    if !is_plain {
                        self.list(row, factors, size, places, &mut entries);
                        if cost::prefers_sparse_outer_product(entries.len(), size) {
                            return add_outer_product(lower, size, &mut entries);
                        }
                    }
                    let start = gathered.len();
                    gathered.resize(start + size, 0.0);
                    let vector = &mut gathered[start..];
                    entries.iter().for_each(|&(place, value)| vector[place] = value);
                    for &(unit, factor) in factors.iter().filter(|_| is_plain) {
                        program.for_each_in(row, unit, vector, |entry, x| *entry = factor * x);
                    }
                }));
                dense::add_outer_products(context, lower, size, &gathered)?;
            }
            Ok(())
        })?;
        Ok(Symmetric::from_lower(sums, size))
    }

    /// Lists the nonzeros of a row of A by their places.
    #[inline(always)]
    fn list(
        &self,
        row: usize,
        factors: &Factors,
        size: usize,
        places: Option<&[u32]>,
        entries: &mut Vec<(usize, f64)>,
    ) {
        let program = self.program;
        entries.clear();
        let mut push = |entry: usize, value: f64| {
            let place =
                places.map_or(entry, |places| places.get(entry).map_or(size, |&at| at as usize));
            if place < size {
                entries.push((place, value));
            }
        };
        for &(unit, factor) in factors {
            let first = program.weights_of(unit).start;
            program
                .features
                .for_each(program.members[row], |slot, x| push(first + slot as usize, factor * x));
            push(program.first_level() + unit, factor);
        }
    }
}

fn add_outer_product(lower: &mut [f64], size: usize, entries: &mut [(usize, f64)]) {
    entries.sort_unstable_by_key(|entry| entry.0);
    for (count, &(j, value)) in entries.iter().enumerate() {
        let column = &mut lower[j * size..][..size];
        entries[count..].iter().for_each(|&(i, other)| column[i] += value * other);
    }
}
