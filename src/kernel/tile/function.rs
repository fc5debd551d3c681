//! The kernel function on a strip of dot products: k = g(xᵀz + offset(x) + offset(z)).

use fearless_simd::prelude::*;

use super::Strip;
use crate::kernel::Kernel;
use crate::simd::{
    Real, Vector, constant, lanes_at, load, load_all, math, splat, store, vectorized,
};

/// Vectors that go through g in step, since each one's way is a long chain of dependent
/// instructions.
const IN_STEP: usize = 4;

/// Turns the strip's products into kernel values.
pub fn apply<T: Real>(kernel: Kernel, strip: &mut Strip<T>, of_rows: &[T], of_columns: &[T]) {
    let offsets = [&of_rows[strip.rows.clone()], &of_columns[strip.columns.clone()]];
    match kernel {
        Kernel::Rbf { .. } => apply_function(Exponential, strip, offsets),
        Kernel::Sigmoid { .. } => apply_function(Tanh, strip, offsets),
        Kernel::Polynomial { degree, .. } => apply_function(Power(degree), strip, offsets),
        Kernel::Linear | Kernel::Precomputed => {}
    }
}

/// A kernel's g.
trait Function: Copy {
    fn of<T: Real, S: Simd, const N: usize>(
        self,
        simd: S,
        arguments: [Vector<T, S>; N],
    ) -> [Vector<T, S>; N];
}

#[derive(Clone, Copy)]
struct Exponential;

impl Function for Exponential {
    #[inline(always)]
    fn of<T: Real, S: Simd, const N: usize>(
        self,
        simd: S,
        mut arguments: [Vector<T, S>; N],
    ) -> [Vector<T, S>; N] {
        // Rounding can put −‖x − z‖² above zero.
        for argument in &mut arguments {
            *argument = argument.min(constant::<T, S>(simd, 0.0));
        }
        math::exp2::<T, S, N>(simd, arguments)
    }
}

#[derive(Clone, Copy)]
struct Tanh;

impl Function for Tanh {
    #[inline(always)]
    fn of<T: Real, S: Simd, const N: usize>(
        self,
        simd: S,
        arguments: [Vector<T, S>; N],
    ) -> [Vector<T, S>; N] {
        math::tanh::<T, S, N>(simd, arguments)
    }
}

#[derive(Clone, Copy)]
struct Power(u32);

impl Function for Power {
    #[inline(always)]
    fn of<T: Real, S: Simd, const N: usize>(
        self,
        simd: S,
        arguments: [Vector<T, S>; N],
    ) -> [Vector<T, S>; N] {
        math::power::<T, S, N>(simd, arguments, self.0)
    }
}

fn apply_function<T: Real>(g: impl Function, strip: &mut Strip<T>, offsets: [&[T]; 2]) {
    let [of_rows, of_columns] = offsets;
    vectorized!(simd => {
        let bulk = of_columns.len() - of_columns.len() % (IN_STEP * lanes_at::<T, _>(simd));
        for (index, &own) in of_rows.iter().enumerate() {
            let line = &mut strip.values[index * strip.stride..][..of_columns.len()];
            let (line, rest) = line.split_at_mut(bulk);
            apply_to_line::<T, _, IN_STEP>(simd, g, line, own, &of_columns[..bulk]);
            apply_to_line::<T, _, 1>(simd, g, rest, own, &of_columns[bulk..]);
        }
    });
}

#[inline(always)]
fn apply_to_line<T: Real, S: Simd, const N: usize>(
    simd: S,
    g: impl Function,
    line: &mut [T],
    own: T,
    offsets: &[T],
) {
    let (lanes, own) = (lanes_at::<T, S>(simd), splat(simd, own));
    for (part, offsets) in line.chunks_exact_mut(N * lanes).zip(offsets.chunks_exact(N * lanes)) {
        let mut arguments: [_; N] = load_all(simd, part);
        for (index, argument) in arguments.iter_mut().enumerate() {
            *argument += own + load(simd, offsets, index * lanes);
        }
        for (index, value) in g.of::<T, S, N>(simd, arguments).into_iter().enumerate() {
            store::<T, S>(value, part, index * lanes);
        }
    }
}
