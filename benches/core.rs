//! Times the core: kernel tiles, the projection, both block solvers and whole fits.

use std::time::Duration;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use margrave::projections::{Slice, Values, box_hyperplane};
use margrave::{
    Context, Kernel, LinearSvc, Loss, Matrix, Method, OneClassSvm, Svc, Threads, kernel_matrix,
};

/// Values in (−1, 1) from a fixed linear congruential sequence.
fn noise(count: usize) -> Vec<f64> {
    let next = |state: &u64| {
        Some(state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407))
    };
    let states = std::iter::successors(Some(1), next).skip(1).take(count);
    states.map(|state| (state >> 11) as f64 / 2f64.powi(52) - 1.0).collect()
}

/// Two overlapping classes, decided by the first three features.
fn labels(values: &[f64], width: usize) -> Vec<u32> {
    let rows = values.chunks(width).zip(0u32..);
    rows.map(|(x, i)| u32::from(x[0] * x[1] + 0.5 * x[2] + 0.2 * f64::from(i).sin() > 0.0))
        .collect()
}

fn rbf(width: usize) -> Kernel {
    Kernel::Rbf { gamma: 3.0 / width as f64 }
}

/// One core's fused product, through a model in which every row is a support vector: `predict`
/// works in float32, and `scores` in float64. Criterion's Gelem/s are kernel entries in one group,
/// and GFLOP/s of the dot products in the other.
fn tiles(criterion: &mut Criterion) {
    let rows = 2048;
    for (name, counts_flops) in [("tile entries", false), ("tile flops", true)] {
        let mut group = criterion.benchmark_group(name);
        for width in [16, 128, 784] {
            let values = noise(2 * rows * width);
            let [x, new] = [0, 1].map(|half| {
                Matrix::dense(&values[half * rows * width..][..rows * width], rows, width).unwrap()
            });
            let model = OneClassSvm::new()
                .nu(1.0)
                .kernel(rbf(width))
                .threads(Threads::Exactly(1))
                .fit(&x)
                .unwrap();
            let each = if counts_flops { 2 * width } else { 1 };
            group.throughput(Throughput::Elements((rows * rows * each) as u64));
            group.bench_function(format!("float32, {width} features"), |bencher| {
                bencher.iter(|| model.predict(&new).unwrap())
            });
            group.bench_function(format!("float64, {width} features"), |bencher| {
                bencher.iter(|| model.scores(&new).unwrap())
            });
        }
    }
}

fn projection(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("projection");
    let (lower, upper) = (Values::Constant(0.0), Values::Constant(0.5));
    for count in [512, 1 << 20] {
        let (point, set) = (
            noise(count),
            Slice { weights: Values::Constant(1.0), lower, upper, total: 0.1 * count as f64 },
        );
        group.throughput(Throughput::Elements(count as u64));
        group.bench_function(count.to_string(), |bencher| {
            let project =
                |point: &mut Vec<f64>| box_hyperplane(&Context::default(), point, set).unwrap();
            bencher.iter_batched_ref(|| point.clone(), project, BatchSize::LargeInput);
        });
    }
}

fn block_solvers(criterion: &mut Criterion) {
    let (rows, values) = (320, noise(320 * 8));
    let (x, mut entries) = (Matrix::dense(&values, rows, 8).unwrap(), vec![0.0f64; rows * rows]);
    kernel_matrix(&Context::default(), rbf(8), &x, &x, &mut entries).unwrap();
    let (kernel, y) = (Matrix::dense(&entries, rows, rows).unwrap(), labels(&values, 8));
    let mut group = criterion.benchmark_group("one block of 320");
    for method in [Method::Smo, Method::ProjectedGradient] {
        for loss in [Loss::Linear, Loss::Squared] {
            let svc = Svc::new().c(10.0).kernel(Kernel::Precomputed).method(method).loss(loss);
            group.bench_function(format!("{method:?}, {loss:?} loss"), |bencher| {
                bencher.iter(|| svc.fit(&kernel, &y).unwrap())
            });
        }
    }
}

fn fits(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("fit");
    for (rows, width, kernel) in
        [(10_000, 10, rbf(10)), (3000, 300, rbf(300)), (100_000, 20, Kernel::Linear)]
    {
        let values = noise(rows * width);
        let (x, y) = (Matrix::dense(&values, rows, width).unwrap(), labels(&values, width));
        group.bench_function(format!("Svc, {}, {rows} × {width}", kernel.name()), |bencher| {
            bencher.iter(|| Svc::new().kernel(kernel).fit(&x, &y).unwrap());
        });
        group.bench_function(format!("LinearSvc, {rows} × {width}"), |bencher| {
            bencher.iter(|| LinearSvc::new().fit(&x, &y).unwrap());
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2));
    targets = tiles, projection, block_solvers, fits
}
criterion_main!(benches);
