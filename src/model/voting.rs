//! From the scores of class pairs to a class. The most votes win, and ties go to the earliest
//! class, as in LIBSVM.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::pairs;

/// The winner, given every pair's score.
pub fn vote(classes: usize, scores: &[f64]) -> usize {
    if let [score] = *scores {
        return usize::from(score <= 0.0);
    }
    let mut votes = vec![0; classes];
    pairs(classes)
        .zip(scores)
        .for_each(|((i, j), &score)| votes[if score > 0.0 { i } else { j }] += 1);
    first_maximum(&votes)
}

pub fn first_maximum<T: PartialOrd>(values: &[T]) -> usize {
    (0..values.len()).fold(0, |best, index| if values[index] > values[best] { index } else { best })
}

/// scikit-learn's one-against-the-rest view of the pairs' scores: each class's votes, plus its
/// summed scores squeezed into (−⅓, ⅓).
pub fn soft_votes(scores: &[f64], votes: &mut [f64]) {
    let mut sums = vec![0.0; votes.len()];
    votes.fill(0.0);
    for ((i, j), &score) in pairs(votes.len()).zip(scores) {
        votes[if score < 0.0 { j } else { i }] += 1.0;
        (sums[i], sums[j]) = (sums[i] + score, sums[j] - score);
    }
    votes.iter_mut().zip(sums).for_each(|(votes, sum)| *votes += sum / (3.0 * (sum.abs() + 1.0)));
}

/// The winner, from as few pairs as will show it. `first_wins` plays a pair, and may be unsure.
/// The result is None if that leaves the winner in doubt.
///
/// The most votes are the fewest losses. A class that loses to no other shows itself in 2k pairs.
/// Otherwise each class plays on only while no other has fewer losses so far.
pub fn tournament(
    classes: usize,
    first_wins: impl Fn((usize, usize)) -> Option<bool>,
) -> Option<usize> {
    let beats = |class: usize, other: usize| {
        first_wins((class.min(other), class.max(other))).map(|first| first == (class < other))
    };
    // In a knockout, each champion has beaten many, so the later ones are the strongest opponents.
    let (mut champion, mut dethroned, mut unbeaten) = (0, Vec::new(), true);
    for challenger in 1..classes {
        match beats(champion, challenger) {
            Some(true) => {}
            Some(false) => {
                dethroned.push(champion);
                (champion, unbeaten) = (challenger, true);
            }
            None => unbeaten = false,
        }
    }
    if unbeaten && (0..champion).all(|other| beats(champion, other) == Some(true)) {
        return Some(champion);
    }
    let others =
        (0..classes).filter(|class| *class != champion && dethroned.binary_search(class).is_err());
    let opponents: Vec<usize> =
        [champion].into_iter().chain(dethroned.iter().rev().copied()).chain(others).collect();
    let (mut played, mut unsure) = (vec![0; classes], vec![false; classes]);
    let mut standings: BinaryHeap<_> = (0..classes).map(|class| Reverse((0, class))).collect();
    while let Some(Reverse((losses, class))) = standings.pop() {
        let loses = |&other: &usize| {
            let result = if other == class { Some(true) } else { beats(class, other) };
            unsure[class] |= result.is_none();
            result == Some(false)
        };
        let Some(games) = opponents[played[class]..].iter().position(loses) else {
            return (!unsure[class]).then_some(class);
        };
        played[class] += games + 1;
        standings.push(Reverse((losses + 1, class)));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::pair_index;
    use crate::testing::noise;

    #[test]
    fn a_tournament_finds_the_winner_of_the_full_vote_or_admits_its_doubt() {
        for (classes, seed) in (2..12).flat_map(|classes| (0..50).map(move |seed| (classes, seed)))
        {
            let scores = noise(classes * (classes - 1) / 2, seed);
            let play = |doubt: f64| {
                tournament(classes, |pair| {
                    let score = scores[pair_index(classes, pair)];
                    (score.abs() > doubt).then_some(score > 0.0)
                })
            };
            let winner = vote(classes, &scores);
            assert_eq!(play(0.0), Some(winner));
            assert!(play(0.2).is_none_or(|class| class == winner));
        }
    }
}
