//! How a data set's rows are held for kernel work. The values decide, never the container.
//!
//! Where the kernel allows, each feature is shifted by its commonest value, or else by its mean.
//! That removes offsets, on which the expanded form of a distance cancels, and it makes one-hot
//! or pixel columns sparse even after they have been standardised.

use super::{Line, Matrix};
use crate::runtime::Context;
use crate::{Result, memory};

/// Rows sampled to choose the shifts and to estimate the density.
const SAMPLE_ROWS: usize = 128;
/// Under this share of nonzeros, skipping the zeros beats the register-blocked dense product.
const SPARSE_DENSITY: f64 = 0.4;
/// In wide sparse data, a feature in at least one row of so many is worth a panel row.
const FREQUENT_ONE_IN: usize = 32;
/// Sparse data up to this width gives every feature a panel row: the panels still fit in L2.
const NARROW_FEATURES: usize = 1024;

/// The slot of a feature that no row of the data set holds.
pub const UNUSED: u32 = u32::MAX;

/// Maps features to slots. The first `frequent` slots live in dense panels, the rest in an index.
pub struct Layout {
    /// Whether rows list their nonzeros, or hold every slot.
    pub sparse: bool,
    /// The number of slots that panels hold.
    pub frequent: usize,
    /// The number of slots in all.
    pub slots: usize,
    /// The stored values of a typical row.
    pub row_terms: usize,
    /// Each feature's slot, if slots are not simply features. The bits are inverted, so that zero
    /// means [`UNUSED`] and the pages of features that never occur are never written.
    slot_of: Option<Vec<u32>>,
    /// The inverse of that.
    feature_of: Vec<u32>,
    shifted_features: Vec<u32>,
    shifts: Vec<f64>,
    /// The shift of every feature, if that takes no more room than a few rows.
    all_shifts: Option<Vec<f64>>,
}

impl Layout {
    /// The layout for the given rows of `x`. With `shift`, the origin may move.
    pub fn choose(context: &Context, x: &Matrix, rows: &[u32], shift: bool) -> Result<Self> {
        let columns = x.columns();
        let sample = Self::sample(rows);
        let mut widened = vec![Vec::new(); sample.len()];
        let lines = sample.iter().zip(&mut widened).map(|(&row, wide)| x.line(row as usize, wide));
        let sample: Vec<Line> = lines.collect();
        let (shifted_features, shifts) =
            if shift { choose_shifts(&sample, columns)? } else { Default::default() };
        let mut layout = Self {
            sparse: false,
            frequent: columns,
            slots: columns,
            row_terms: columns,
            slot_of: None,
            feature_of: Vec::new(),
            shifted_features,
            shifts,
            all_shifts: None,
        };
        if columns <= FREQUENT_ONE_IN * x.row_cost() {
            let mut all_shifts = memory::zeroed(columns)?;
            layout.shift().add_to(&mut all_shifts, 1.0);
            layout.all_shifts = Some(all_shifts);
        }
        let mut nonzeros = 0;
        for &line in &sample {
            layout.for_each_shifted(line, |_, value| nonzeros += usize::from(value != 0.0));
        }
        let terms = nonzeros / sample.len().max(1);
        if (terms as f64) < SPARSE_DENSITY * columns as f64 {
            (layout.sparse, layout.row_terms) = (true, terms + 1);
            if columns > (NARROW_FEATURES).min(2 * FREQUENT_ONE_IN * layout.row_terms) {
                layout.assign_slots(context, x, rows)?;
            }
        }
        Ok(layout)
    }

    /// The few of `rows` that stand for all in a choice.
    pub fn sample(rows: &[u32]) -> Vec<u32> {
        let step = (rows.len() / SAMPLE_ROWS).max((rows.len() / 8).clamp(1, 8));
        rows.iter().step_by(step).copied().collect()
    }

    /// Gives slots to the features that occur, the frequent ones first.
    fn assign_slots(&mut self, context: &Context, x: &Matrix, rows: &[u32]) -> Result<()> {
        let mut counts: Vec<u32> = memory::zeroed(x.columns())?;
        let (mut used, mut widened) = (Vec::new(), Vec::new());
        for rows in rows.chunks(SAMPLE_ROWS) {
            context.check_interrupt()?;
            for &row in rows {
                self.for_each_shifted(x.line(row as usize, &mut widened), |feature, value| {
                    let count = &mut counts[feature as usize];
                    if value != 0.0 {
                        used.extend((*count == 0).then_some(feature));
                        *count += 1;
                    }
                });
            }
        }
        let least = (rows.len() / FREQUENT_ONE_IN).max(2) as u32;
        let (mut frequent, mut rare): (Vec<u32>, Vec<u32>) =
            used.iter().partition(|&&feature| counts[feature as usize] >= least);
        frequent.sort_unstable();
        // Features that are about as common share cache lines, and so do those that one row
        // brought.
        rare.sort_by_key(|&feature| counts[feature as usize].leading_zeros());
        (self.frequent, self.slots) = (frequent.len(), used.len());
        self.feature_of = [frequent, rare].concat();
        for (slot, &feature) in (0u32..).zip(&self.feature_of) {
            counts[feature as usize] = !slot;
        }
        self.slot_of = Some(counts);
        Ok(())
    }

    /// What is subtracted from every row.
    pub fn shift(&self) -> Line<'_> {
        match &self.all_shifts {
            Some(all) => Line::Dense(all),
            None => Line::Sparse(&self.shifted_features, &self.shifts),
        }
    }

    /// Visits, in order, at least the features where the shifted row is not zero.
    #[inline(always)]
    pub fn for_each_shifted(&self, line: Line, mut visit: impl FnMut(u32, f64)) {
        let shift = match line {
            _ if self.shifts.is_empty() => return line.for_each(visit),
            Line::Dense(_) => self.shift(),
            Line::Sparse(..) => Line::Sparse(&self.shifted_features, &self.shifts),
        };
        line.for_each_with(shift, |feature, value, shift| visit(feature, value - shift));
    }

    /// Whether any feature is shifted.
    pub fn shifts(&self) -> bool {
        !self.shifts.is_empty()
    }

    /// Whether slots differ from features.
    pub fn renumbers(&self) -> bool {
        self.slot_of.is_some()
    }

    #[inline(always)]
    pub fn slot(&self, feature: u32) -> u32 {
        self.slot_of.as_ref().map_or(feature, |slot_of| !slot_of[feature as usize])
    }

    pub fn feature(&self, slot: u32) -> u32 {
        self.feature_of.get(slot as usize).copied().unwrap_or(slot)
    }
}

/// The features to shift, and by how much. A feature that is mostly zero stays as it is.
fn choose_shifts(sample: &[Line], columns: usize) -> Result<(Vec<u32>, Vec<f64>)> {
    let mut nonzeros: Vec<u8> = memory::zeroed(columns)?;
    let half = (sample.len() / 2 + 1) as u8;
    let mut features = Vec::new();
    for line in sample {
        line.for_each(|feature, value| {
            let count = &mut nonzeros[feature as usize];
            *count = count.saturating_add(u8::from(value != 0.0));
            if *count == half && value != 0.0 {
                features.push(feature);
            }
        });
    }
    features.sort_unstable();
    let shifted = features.into_iter().map(|feature| {
        let mut vote = Vote::default();
        sample.iter().for_each(|line| vote.count(line.value(feature)));
        (feature, vote.shift(sample.len()))
    });
    Ok(shifted.filter(|&(_, shift)| shift != 0.0).unzip())
}

/// Finds a feature's commonest value, by Boyer and Moore's majority vote. Only a value that equals
/// the one before it votes, so a common value wins even where most values are distinct.
#[derive(Clone, Copy, Default)]
struct Vote {
    previous: Option<f64>,
    leader: f64,
    lead: usize,
    sum: f64,
    squares: f64,
}

impl Vote {
    fn count(&mut self, value: f64) {
        self.sum += value;
        self.squares += value * value;
        if self.previous.replace(value) == Some(value) {
            if self.lead == 0 {
                self.leader = value;
            }
            self.lead = if value == self.leader { self.lead + 1 } else { self.lead - 1 };
        }
    }

    fn shift(&self, rows: usize) -> f64 {
        // A mean that is small beside the spread would only add a rounding.
        let mean = self.sum / rows as f64;
        let offset = 5.0 * mean * self.sum >= self.squares;
        if self.lead > rows / 16 {
            self.leader
        } else if offset {
            mean
        } else {
            0.0
        }
    }
}
