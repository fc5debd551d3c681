//! Times the core: kernel tiles, the projection, both block solvers and whole fits.

use std::time::Duration;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use margrave::kernel::{Gram, Precision, Purpose, kernel_matrix};
use margrave::runtime::{self, Threads};
use margrave::solver::projection::{Slice, Values};
use margrave::solver::{Method, Settings};
use margrave::svm::{Formulation, Loss, Options, Run, Targets, TrainingSet, fit, solve_dual};
use margrave::{Context, Kernel, Matrix};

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

/// One core's fused product. Criterion's Gelem/s are kernel entries in one group, and GFLOP/s of
/// the dot products in the other.
fn tiles(criterion: &mut Criterion) {
    let (context, all) = (Context::default(), Vec::from_iter(0..2048));
    for (name, counts_flops) in [("tile entries", false), ("tile flops", true)] {
        let mut group = criterion.benchmark_group(name);
        for width in [16, 128, 784] {
            let (values, weights) = (noise(all.len() * width), noise(all.len()));
            let x = Matrix::dense(&values, all.len(), width).unwrap();
            let purpose = Purpose { balanced: true, variables: all.len(), repeated: false };
            let gram = Gram::new(&context, rbf(width), &x, all.clone(), purpose).unwrap();
            group.throughput(Throughput::Elements(
                (all.len().pow(2) * if counts_flops { 2 * width } else { 1 }) as u64,
            ));
            for precision in [Precision::Single, Precision::Double] {
                group.bench_function(format!("{precision:?}, {width} features"), |bencher| {
                    bencher.iter(|| {
                        gram.product(&context, precision, (&all, &all), &weights).unwrap()
                    });
                });
            }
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
                |point: &mut Vec<f64>| set.project(&Context::default(), point, 0.0).unwrap();
            bencher.iter_batched_ref(|| point.clone(), project, BatchSize::LargeInput);
        });
    }
}

fn block_solvers(criterion: &mut Criterion) {
    let (context, rows, values) = (Context::default(), 512, noise(512 * 8));
    let (x, mut entries) = (Matrix::dense(&values, rows, 8).unwrap(), vec![0.0; rows * rows]);
    kernel_matrix(&context, rbf(8), (&x, &x), &mut entries).unwrap();
    let kernel = Matrix::dense(&entries, rows, rows).unwrap();
    let signs: Vec<f64> =
        labels(&values, 8).into_iter().map(|label| 2.0 * f64::from(label) - 1.0).collect();
    let mut group = criterion.benchmark_group("one block of 512");
    for method in [Method::Smo, Method::ProjectedGradient] {
        for loss in [Loss::Linear, Loss::Squared] {
            let settings = Settings { method, block_size: Some(rows), ..Settings::default() };
            group.bench_function(format!("{method:?}, {loss:?} loss"), |bencher| {
                bencher.iter(|| {
                    solve_dual(&context, &kernel, &signs, (10.0, loss), &settings).unwrap()
                });
            });
        }
    }
}

fn fits(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("fit");
    for (rows, width, kernel) in
        [(10_000, 10, rbf(10)), (3000, 300, rbf(300)), (100_000, 20, Kernel::Linear)]
    {
        let (values, weights) = (noise(rows * width), vec![1.0; rows]);
        let targets = Targets::Classes { labels: &labels(&values, width), count: 2 };
        let data =
            TrainingSet { x: &Matrix::dense(&values, rows, width).unwrap(), kernel, targets };
        let runs = [Run {
            formulation: Formulation::Classifier { c: 1.0, loss: Loss::Linear },
            weights: &weights,
        }];
        let job = |context: &Context| fit(context, &data, &runs, &Options::default());
        group.bench_function(format!("{}, {rows} × {width}", kernel.name()), |bencher| {
            bencher.iter(|| runtime::run(Threads::Default, data.work(), &|_| true, job).unwrap());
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
