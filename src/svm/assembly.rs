//! Joins the pairs' machines into the arrays of one model.
//!
//! Two thousand classes have two million pairs, so each machine is written to its final place as
//! it is finished, and none is held on its own.

use super::machine::Machine;
use crate::data::{Matrix, SparseRows, gather, indices};
use crate::model::{Coefficients, Sigmoid};
use crate::plan::{Status, Work};
use crate::{Result, memory};

const NO_SLOT: u32 = u32::MAX;

/// How one binary problem ended.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Outcome {
    /// The ending.
    pub status: Status,
    /// The solver's steps.
    pub steps: u64,
    /// The KKT violation, on the scale of `tol`.
    #[cfg_attr(feature = "serde", serde(with = "by_bits"))]
    pub violation: f64,
    /// The violation with all that rounding may have hidden. It is infinite if the time ran out
    /// before all rows were measured, and the violation is then an estimate from a sample.
    #[cfg_attr(feature = "serde", serde(with = "by_bits"))]
    pub bound: f64,
    /// The dual objective, as minimised. It is NaN for a linear model.
    #[cfg_attr(feature = "serde", serde(with = "by_bits"))]
    pub objective: f64,
    /// Whether this is a ν-classifier whose optimum has no margin: ν is too small for the overlap.
    pub no_margin: bool,
}

/// Serialises a number as its bits, since formats such as JSON have no infinity or NaN.
#[cfg(feature = "serde")]
mod by_bits {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(value.to_bits())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        u64::deserialize(deserializer).map(f64::from_bits)
    }
}

/// All that a fit of a kernel machine finds. Lists run over the class pairs, or have one entry.
pub struct Fit {
    /// The row of each support vector, grouped by class.
    pub support: Vec<u32>,
    pub coefficients: Coefficients,
    pub intercepts: Vec<f64>,
    /// For a linear kernel: a row of weights for each pair, sparse if the data were.
    pub hyperplanes: Option<Matrix<'static>>,
    /// Empty unless folds were given.
    pub sigmoids: Vec<Sigmoid>,
    pub outcomes: Vec<Outcome>,
    pub work: Work,
}

#[derive(Clone)]
enum Hyperplanes {
    Absent,
    Dense(Vec<f64>),
    Sparse(Vec<Vec<(u32, f64)>>),
}

#[derive(Clone)]
pub struct Assembly {
    /// Where each class begins among the Gram matrix's indices, and where the last ends.
    class_starts: Vec<u32>,
    /// The lines of [`Coefficients`], each with room for all rows. A row takes the next slot when
    /// it first becomes a support vector, so the pages of the other slots are never written.
    lines: Vec<f64>,
    slot_of: Vec<u32>,
    slots: u32,
    features: usize,
    hyperplanes: Hyperplanes,
    intercepts: Vec<f64>,
    sigmoids: Vec<Sigmoid>,
    pub outcomes: Vec<Outcome>,
    pub work: Work,
}

impl Assembly {
    /// Room for every pair. `linear` is the data of a linear kernel.
    pub fn new(class_starts: &[u32], linear: Option<&Matrix>, calibrated: bool) -> Result<Self> {
        let (classes, rows) =
            (class_starts.len() - 1, class_starts[class_starts.len() - 1] as usize);
        let (pairs, features) =
            ((classes * (classes - 1) / 2).max(1), linear.map_or(0, Matrix::columns));
        Ok(Self {
            class_starts: class_starts.to_vec(),
            lines: memory::zeroed(rows * (classes - 1).max(1))?,
            slot_of: memory::filled(rows, NO_SLOT)?,
            slots: 0,
            features,
            hyperplanes: match linear {
                None => Hyperplanes::Absent,
                Some(x) if x.is_sparse() => Hyperplanes::Sparse(memory::filled(pairs, Vec::new())?),
                Some(_) => Hyperplanes::Dense(memory::zeroed(pairs * features)?),
            },
            intercepts: memory::zeroed(pairs)?,
            sigmoids: memory::filled(if calibrated { pairs } else { 0 }, Sigmoid::default())?,
            outcomes: memory::filled(pairs, Outcome::default())?,
            work: Work::default(),
        })
    }

    /// Enters the machine of the pair with this number, in place of any earlier one.
    pub fn insert(&mut self, number: usize, (first, second): (usize, usize), machine: Machine) {
        let (rows, Machine { support, intercept, hyperplane, sigmoid, outcome }) =
            (self.slot_of.len(), machine);
        let class = |class: usize| self.class_starts[class]..self.class_starts[class + 1];
        let (of_first, of_second) = (class(first), class(second));
        let line_start = |index: u32| {
            rows * if of_first.contains(&index) { second.saturating_sub(1) } else { first }
        };
        if self.outcomes[number].status.is_early() {
            for index in of_first.clone().chain(of_second) {
                let slot = self.slot_of[index as usize];
                if slot != NO_SLOT {
                    self.lines[line_start(index) + slot as usize] = 0.0;
                }
            }
        }
        for (index, coefficient) in support.iter() {
            let slot = &mut self.slot_of[index as usize];
            if *slot == NO_SLOT {
                (*slot, self.slots) = (self.slots, self.slots + 1);
            }
            self.lines[line_start(index) + *slot as usize] = coefficient;
        }
        match &mut self.hyperplanes {
            Hyperplanes::Absent => {}
            Hyperplanes::Sparse(all) => all[number] = hyperplane,
            Hyperplanes::Dense(all) => {
                let weights = &mut all[number * self.features..][..self.features];
                weights.fill(0.0);
                hyperplane.into_iter().for_each(|(feature, w)| weights[feature as usize] = w);
            }
        }
        (self.intercepts[number], self.outcomes[number]) = (intercept, outcome);
        if let Some(sigmoid) = sigmoid {
            self.sigmoids[number] = sigmoid;
        }
    }

    /// The model, given the row of the data at each of the Gram matrix's indices.
    pub fn finish(self, rows: &[u32]) -> Result<Fit> {
        let Self { class_starts, mut lines, slot_of, intercepts, sigmoids, outcomes, work, .. } =
            self;
        let mut is_used = vec![false; self.slots as usize];
        for line in lines.chunks(rows.len()) {
            is_used
                .iter_mut()
                .zip(line)
                .for_each(|(used, &coefficient)| *used |= coefficient != 0.0);
        }
        let (mut support, mut class_sizes) = (Vec::new(), Vec::new());
        for class in class_starts.windows(2) {
            let mut own = indices((class[1] - class[0]) as usize);
            own.iter_mut().for_each(|index| *index += class[0]);
            own.retain(|&index| is_used.get(slot_of[index as usize] as usize) == Some(&true));
            own.sort_by_key(|&index| rows[index as usize]);
            class_sizes.push(own.len());
            support.extend(own);
        }
        // Each line moves to its place within the same memory, which is never past its old one.
        let (slots, line_count) = (gather(&slot_of, &support), lines.len() / rows.len());
        for line in 0..line_count {
            let ordered = gather(&lines[line * rows.len()..], &slots);
            lines[line * slots.len()..][..slots.len()].copy_from_slice(&ordered);
        }
        lines.truncate(line_count * slots.len());
        lines.shrink_to_fit();

        let hyperplanes = match self.hyperplanes {
            Hyperplanes::Absent => None,
            Hyperplanes::Dense(all) => Some(Matrix::from_vec(all, intercepts.len(), self.features)),
            Hyperplanes::Sparse(all) => {
                let mut joined = SparseRows::with_capacity(all.iter().map(Vec::len).sum())?;
                all.into_iter().for_each(|entries| joined.push_row(entries));
                Some(joined.into_matrix(self.features))
            }
        };
        let (support, coefficients) =
            (gather(rows, &support), Coefficients::new(lines, &class_sizes));
        Ok(Fit { support, coefficients, intercepts, hyperplanes, sigmoids, outcomes, work })
    }
}
