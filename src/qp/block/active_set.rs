//! The active-set method: Newton steps on a face of the box, for blocks on which first-order
//! methods crawl (a large C, unscaled features, low rank).
//!
//! Each group has an *anchor*, which absorbs the moves of the others and so keeps the sum. The
//! *members* move freely; over them the reduced matrix Hᵢⱼ − Hᵢₐ − Hₐⱼ + Hₐₐ is positive definite
//! and factored. A variable that would make it singular moves along the flat direction until
//! some variable meets a bound, as in the simplex method.

use super::cholesky::UpdatableCholesky;
use super::{Block, Ending, Tally};
use crate::Result;
use crate::simd::slices::add_scaled;
use crate::simd::{Real, vectorized};

/// Curvature under this many roundings of the diagonal is taken for none.
const FLAT_ROUNDINGS: f64 = 8.0;
/// Steps in a row that may achieve nothing before the method gives up.
const IDLE_STEPS: usize = 24;
/// A flat direction is a ray only if the objective falls this fast along it; less is rounding.
const RAY_SLOPE: f64 = 1e-4;

/// Lowers the gap to `tolerance`.
pub fn solve<T: Real>(block: &mut Block<T>, tolerance: f64, tally: &mut Tally) -> Result<Ending> {
    let mut face = Face::new(block, tally)?;
    let mut product = vec![0.0; block.len()];
    let (mut idle, mut flat_member) = (0, None);
    for _ in 0..100 + 20 * block.len() {
        tally.context.check_interrupt()?;
        if tally.is_out_of_steps() {
            return Ok(Ending::Done);
        }
        let moves = face.newton_direction(block);
        block.multiply(tally.context, &moves, &mut product)?;
        let Some((slope, curvature, best)) = line_search(block, &moves, &product) else {
            return Ok(Ending::Ray);
        };
        let (length, blocker) = if best > 0.0 { block.advance(&moves, best) } else { (0.0, None) };
        if length > 0.0 {
            vectorized!(_ => add_scaled(&mut block.scores, -length, &product));
            tally.step(length * (slope - 0.5 * length * curvature));
        }
        let outsider = flat_member.take().inspect(|_| face.pop());
        idle += 1;
        if let Some(index) = blocker {
            face.release(block, index, outsider, tally)?;
            idle = if length > 0.0 { 0 } else { idle };
        } else {
            let gap = block.gap();
            tally.observe(gap);
            if gap <= tolerance {
                return Ok(Ending::Done);
            }
            if let Some(entering) = face.worst_outsider(block, gap / 4.0) {
                flat_member = (!face.push(block, entering)).then_some(entering);
                idle = if length > 0.0 && outsider.is_none() { 0 } else { idle };
            }
        }
        if idle > IDLE_STEPS {
            break;
        }
    }
    Ok(Ending::OverBudget)
}

/// The slope and the curvature along d, given H·d, and the best step if the box allowed it.
/// None if there is no end to the descent.
fn line_search<T: Real>(
    block: &Block<T>,
    moves: &[(usize, f64)],
    product: &[f64],
) -> Option<(f64, f64, f64)> {
    let (mut slope, mut curvature, mut noise, mut size, mut open) = (0.0, 0.0, 0.0, 0.0, false);
    for &(i, direction) in moves.iter().filter(|(_, direction)| *direction != 0.0) {
        slope += direction * block.scores[i];
        curvature += direction * product[i];
        noise += FLAT_ROUNDINGS * T::ROUNDOFF * direction * direction * block.entry(i, i).abs();
        size += direction.abs();
        open |= block.bound_toward(i, direction).is_infinite();
    }
    if slope <= 0.0 || !(slope + curvature + noise).is_finite() {
        return Some((0.0, 0.0, 0.0));
    }
    let best = if curvature < -noise { f64::INFINITY } else { slope / curvature.max(noise) };
    let flat = open && curvature <= noise && (slope >= RAY_SLOPE * size || best.is_infinite());
    let endless = flat && block.room_along(moves).0 >= best;
    (!endless).then_some((slope, curvature, best))
}

struct Face {
    /// The anchor of each variable's group.
    anchors: Vec<usize>,
    members: Vec<usize>,
    factor: UpdatableCholesky,
}

impl Face {
    fn new<T: Real>(block: &Block<T>, tally: &mut Tally) -> Result<Self> {
        let mut face =
            Self { anchors: Vec::new(), members: Vec::new(), factor: UpdatableCholesky::default() };
        for group in &block.groups {
            face.anchors.resize(group.end, roomiest(block, group.clone()).unwrap_or(0));
        }
        let mut free: Vec<usize> = (0..block.len()).filter(|&i| block.room(i) > 0.0).collect();
        // Those likely to leave come last, where leaving is cheapest.
        free.sort_by(|&i, &j| block.room(j).total_cmp(&block.room(i)));
        face.extend(block, free, tally)?;
        Ok(face)
    }

    /// Admits each candidate that brings curvature.
    fn extend<T: Real>(
        &mut self,
        block: &Block<T>,
        candidates: Vec<usize>,
        tally: &mut Tally,
    ) -> Result<()> {
        for candidate in candidates {
            tally.context.check_interrupt()?;
            if candidate != self.anchors[candidate] && !self.push(block, candidate) {
                self.pop();
            }
        }
        Ok(())
    }

    /// Admits a variable, and returns whether it brings curvature.
    fn push<T: Real>(&mut self, block: &Block<T>, j: usize) -> bool {
        let a = self.anchors[j];
        let reduced = |i: usize| {
            let b = self.anchors[i];
            (block.entry(j, i) - block.entry(j, b)) - (block.entry(a, i) - block.entry(a, b))
        };
        let height = block.entry(j, j).abs() + block.entry(a, a).abs();
        let floor = if height > 0.0 { FLAT_ROUNDINGS * T::ROUNDOFF * height } else { f64::EPSILON };
        let sound =
            self.factor.push(self.members.iter().map(|&i| reduced(i)).collect(), reduced(j), floor);
        self.members.push(j);
        sound
    }

    fn pop(&mut self) {
        self.members.pop();
        self.factor.remove(self.members.len());
    }

    /// Removes a variable that met a bound. `outsider`, which had no curvature, may now have some.
    /// If the variable was an anchor, another takes its place and the factor is built anew.
    fn release<T: Real>(
        &mut self,
        block: &Block<T>,
        index: usize,
        outsider: Option<usize>,
        tally: &mut Tally,
    ) -> Result<()> {
        let mut candidates = Vec::from_iter(outsider.filter(|&outsider| outsider != index));
        if let Some(place) = self.members.iter().position(|&member| member == index) {
            self.members.remove(place);
            self.factor.remove(place);
        } else if self.anchors[index] == index {
            candidates.splice(0..0, std::mem::take(&mut self.members));
            self.factor = UpdatableCholesky::default();
            let peers = candidates.iter().copied().filter(|&peer| self.anchors[peer] == index);
            let successor = roomiest(block, peers).unwrap_or(index);
            self.anchors
                .iter_mut()
                .filter(|anchor| **anchor == index)
                .for_each(|anchor| *anchor = successor);
        }
        self.extend(block, candidates, tally)
    }

    /// The move to the minimum of the face, as (variable, change), anchors included.
    fn newton_direction<T: Real>(&self, block: &Block<T>) -> Vec<(usize, f64)> {
        let lead = |&i: &usize| block.scores[i] - block.scores[self.anchors[i]];
        let mut changes: Vec<f64> = self.members.iter().map(lead).collect();
        self.factor.solve(&mut changes);
        let mut moves: Vec<_> = self.members.iter().copied().zip(changes).collect();
        for group in block.groups.iter().filter(|group| !group.is_empty()) {
            let sum: f64 =
                moves.iter().filter(|(i, _)| group.contains(i)).map(|(_, change)| change).sum();
            moves.push((self.anchors[group.start], -sum));
        }
        moves
    }

    /// The non-member that most wants to move against its anchor, if by more than `least`.
    fn worst_outsider<T: Real>(&self, block: &Block<T>, least: f64) -> Option<usize> {
        let (mut worst, mut most) = (None, least);
        for i in 0..block.len() {
            let lead = block.scores[i] - block.scores[self.anchors[i]];
            if lead.abs() > most {
                let open = if lead > 0.0 {
                    block.beta[i] < block.upper[i]
                } else {
                    block.beta[i] > block.lower[i]
                };
                if open && !self.members.contains(&i) {
                    (worst, most) = (Some(i), lead.abs());
                }
            }
        }
        worst
    }
}

/// The candidate farthest from its bounds. One that is fixed comes last.
fn roomiest<T: Real>(block: &Block<T>, candidates: impl Iterator<Item = usize>) -> Option<usize> {
    let room = |i: usize| if block.lower[i] < block.upper[i] { block.room(i) } else { -1.0 };
    candidates.max_by(|&i, &j| room(i).total_cmp(&room(j)))
}
