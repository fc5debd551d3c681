//! Fixed pseudo-random orders. They keep sorted input from biasing a sample or a tie, and give the
//! same result on every run.

/// A bijection of the integers that hides their order.
#[inline(always)]
pub fn scramble(index: u32) -> u32 {
    let mixed = index.wrapping_mul(0x9E37_79B1);
    (mixed ^ (mixed >> 15)).wrapping_mul(0x85EB_CA6B)
}

/// Every index under `count`, once. Any prefix of the order spreads evenly over them, since the
/// stride is the golden section of the range.
pub fn scattered(count: usize) -> impl Iterator<Item = usize> {
    let span = count.next_power_of_two();
    let stride = (span as f64 * 0.618_033_988_75) as usize | 1;
    (0..span)
        .map(move |step| step.wrapping_mul(stride) & (span - 1))
        .filter(move |&index| index < count)
}

/// Fisher and Yates's shuffle.
pub fn shuffle<T>(items: &mut [T], seed: u32) {
    let salt = scramble(seed);
    for i in 1..items.len() {
        let random = u64::from(scramble(salt.wrapping_add(i as u32)));
        items.swap(i, ((random * (i as u64 + 1)) >> 32) as usize);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scattered_order_is_a_permutation_whose_prefix_is_spread_out() {
        for count in [0, 1, 7, 1000, 1024] {
            let mut order: Vec<usize> = scattered(count).collect();
            order.sort_unstable();
            assert!(order.into_iter().eq(0..count));
        }
        let in_first_half = scattered(1000).take(100).filter(|&index| index < 500).count();
        assert!((45..=55).contains(&in_first_half));
    }
}
