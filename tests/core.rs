//! The crate as a Rust user sees it, against the mathematics written out in plain loops.

use margrave::kernel::{Gram, Precision, Purpose, kernel_matrix};
use margrave::runtime::{self, Threads};
use margrave::solver::projection::{Slice, Values};
use margrave::solver::{Method, Settings, Status};
use margrave::svm::{
    Formulation, Loss, Model, Options, Output, Predictor, Run, Targets, TrainingSet, fit,
};
use margrave::{Context, Error, Kernel, Matrix};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const KERNELS: [Kernel; 4] = [
    Kernel::Linear,
    Kernel::Polynomial { gamma: 0.1, coef0: 1.0, degree: 3 },
    Kernel::Rbf { gamma: 0.1 },
    Kernel::Sigmoid { gamma: 0.1, coef0: -0.5 },
];

fn by_definition(kernel: Kernel, x: &[f64], z: &[f64]) -> f64 {
    let dot: f64 = x.iter().zip(z).map(|(x, z)| x * z).sum();
    match kernel {
        Kernel::Polynomial { gamma, coef0, degree } => (gamma * dot + coef0).powi(degree as i32),
        Kernel::Rbf { gamma } => {
            (-gamma * x.iter().zip(z).map(|(x, z)| (x - z).powi(2)).sum::<f64>()).exp()
        }
        Kernel::Sigmoid { gamma, coef0 } => (gamma * dot + coef0).tanh(),
        Kernel::Linear | Kernel::Precomputed => dot,
    }
}

/// (values, width): up to 200 rows, dense or mostly zero.
fn table() -> impl Strategy<Value = (Vec<f64>, usize)> {
    let shape = (
        4..200usize,
        prop::sample::select(vec![1, 5, 40, 300]),
        prop::sample::select(vec![0, 4, 100]),
    );
    shape.prop_flat_map(|(rows, width, zeros)| {
        let value =
            (0..=zeros, -2.0..2.0f64).prop_map(|(draw, value)| if draw == 0 { value } else { 0.0 });
        (prop::collection::vec(value, rows * width), Just(width))
    })
}

fn kernels() -> impl Strategy<Value = Kernel> {
    prop::sample::select(&KERNELS)
}

/// Two interleaved spirals, as (x, labels).
fn spirals(rows: usize) -> (Vec<f64>, Vec<u32>) {
    let point = |i: usize| {
        let (turn, side) =
            (9.0 * i as f64 / rows as f64, if i.is_multiple_of(2) { 1.0 } else { -1.0 });
        [
            side * turn * turn.cos() + (i as f64).sin(),
            side * turn * turn.sin() + (1.7 * i as f64).cos(),
        ]
    };
    ((0..rows).flat_map(point).collect(), (0..rows as u32).map(|i| i % 2).collect())
}

fn classify(
    context: &Context,
    data: &TrainingSet,
    c: f64,
    loss: Loss,
    settings: Settings,
) -> margrave::Result<Model> {
    let run = Run {
        formulation: Formulation::Classifier { c, loss },
        weights: &vec![1.0; data.x.rows()],
    };
    Ok(fit(context, data, &[run], &Options { settings, ..Options::default() })?.remove(0))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn kernel_values_match_the_definition((values, width) in table(), kernel in kernels()) {
        let rows: Vec<_> = values.chunks(width).collect();
        let x = Matrix::dense(&values, rows.len(), width)?;
        let mut single = vec![0.0f32; rows.len().pow(2)];
        let mut double = vec![0.0f64; rows.len().pow(2)];
        kernel_matrix(&Context::default(), kernel, (&x, &x), &mut single)?;
        kernel_matrix(&Context::default(), kernel, (&x, &x), &mut double)?;
        let pairs = rows.iter().flat_map(|x| rows.iter().map(move |z| (x, z)));
        let exact: Vec<f64> = pairs.map(|(x, z)| by_definition(kernel, x, z)).collect();
        let scale = exact.iter().fold(1.0f64, |most, value| most.max(value.abs()));
        for ((single, double), exact) in single.into_iter().zip(double).zip(exact) {
            prop_assert!((f64::from(single) - exact).abs() <= 1e-4 * scale);
            prop_assert!((double - exact).abs() <= 1e-12 * scale);
        }
    }

    #[test]
    fn a_products_error_lies_within_its_bound((values, width) in table(), kernel in kernels()) {
        let (context, rows) = (Context::default(), values.chunks(width).collect::<Vec<_>>());
        let x = Matrix::dense(&values, rows.len(), width)?;
        let all = Vec::from_iter(0..rows.len() as u32);
        let purpose = Purpose { balanced: false, variables: 1 << 20, repeated: false };
        let gram = Gram::new(&context, kernel, &x, all.clone(), purpose)?;
        let weights: Vec<f64> = all.iter().map(|&i| 1e3 * f64::from(i).sin()).collect();
        let exact = gram.product(&context, Precision::Exact, (&all, &all), &weights)?;
        for precision in [Precision::Single, Precision::Double] {
            let found = gram.product(&context, precision, (&all, &all), &weights)?;
            for (found, exact) in found.iter().zip(&exact) {
                prop_assert!((found.value - exact.value).abs() <= found.error + exact.error);
            }
        }
        let terms = rows.iter().zip(&weights).map(|(z, w)| w * by_definition(kernel, rows[0], z));
        let plain: f64 = terms.sum();
        prop_assert!((plain - exact[0].value).abs() <= 1e3 * exact[0].error);
    }

    #[test]
    fn a_projection_meets_its_optimality_conditions(
        entries in prop::collection::vec((-5.0..5.0f64, -2.0..2.0f64, 0.0..3.0f64), 1..300),
        guess in -1e6..1e6f64,
    ) {
        let (v, a, upper): (Vec<f64>, Vec<f64>, Vec<f64>) = entries.iter().copied().collect();
        let total = a.iter().zip(&upper).map(|(a, upper)| 0.3 * a * upper).sum();
        let (weights, lower) = (Values::Each(&a), Values::Constant(0.0));
        let set = Slice { weights, lower, upper: Values::Each(&upper), total };
        let mut x = v.clone();
        let multiplier = set.project(&Context::default(), &mut x, guess)?;
        prop_assert!((a.iter().zip(&x).map(|(a, x)| a * x).sum::<f64>() - total).abs() < 1e-10);
        for (x, (v, a, upper)) in x.iter().zip(entries) {
            prop_assert!((x - (v - multiplier * a).clamp(0.0, upper)).abs() < 1e-9);
        }
    }
}

#[test]
fn every_method_closes_the_duality_gap() -> margrave::Result<()> {
    let (context, (values, labels), c) = (Context::default(), spirals(700), 10.0);
    let (x, targets) =
        (Matrix::dense(&values, 700, 2)?, Targets::Classes { labels: &labels, count: 2 });
    for kernel in KERNELS.into_iter().filter(|kernel| kernel.is_semidefinite()) {
        for method in [Method::Auto, Method::Smo, Method::ProjectedGradient] {
            for loss in [Loss::Linear, Loss::Squared] {
                let data = TrainingSet { x: &x, kernel, targets };
                let model = classify(
                    &context,
                    &data,
                    c,
                    loss,
                    Settings { method, tol: 1e-7, ..Settings::default() },
                )?;
                let mut scores = vec![0.0; 700];
                Predictor::of(&model, &data)?.evaluate(
                    &context,
                    &x,
                    Output::Scores,
                    &mut scores,
                )?;
                let terms = model.support.iter().zip(model.coefficients.line(0));
                let squared_norm: f64 = terms
                    .map(|(&row, beta)| beta * (scores[row as usize] - model.intercepts[0]))
                    .sum();
                let slacks = scores
                    .iter()
                    .zip(&labels)
                    .map(|(score, &label)| (1.0 - score * (1.0 - 2.0 * f64::from(label))).max(0.0));
                let cost: f64 = slacks
                    .map(|slack| if loss == Loss::Linear { slack } else { 0.5 * slack * slack })
                    .sum();
                let primal = 0.5 * squared_norm + c * cost;
                assert_eq!(model.outcomes[0].status, Status::Converged);
                assert!(
                    (primal + model.outcomes[0].objective).abs() < 1e-6 * primal,
                    "{kernel:?} {method:?} {loss:?}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn a_model_is_the_same_on_any_number_of_threads() -> margrave::Result<()> {
    let (values, labels) = spirals(6000);
    let targets = Targets::Classes { labels: &labels, count: 2 };
    let data = TrainingSet {
        x: &Matrix::dense(&values, 6000, 2)?,
        kernel: Kernel::Rbf { gamma: 0.5 },
        targets,
    };
    let job = |context: &Context| classify(context, &data, 1.0, Loss::Linear, Settings::default());
    assert_eq!(
        job(&Context::default())?,
        runtime::run(Threads::Exactly(3), usize::MAX, &|_| true, job)?
    );
    Ok(())
}

#[test]
fn a_watcher_interrupts_a_fit() -> margrave::Result<()> {
    let (values, labels) = spirals(200_000);
    let targets = Targets::Classes { labels: &labels, count: 2 };
    let data = TrainingSet {
        x: &Matrix::dense(&values, 200_000, 2)?,
        kernel: Kernel::Rbf { gamma: 50.0 },
        targets,
    };
    let job = |context: &Context| classify(context, &data, 1e6, Loss::Linear, Settings::default());
    for work in [0, usize::MAX] {
        assert_eq!(runtime::run(Threads::Default, work, &|_| false, job), Err(Error::Interrupted));
    }
    Ok(())
}

#[test]
fn a_broken_sparse_matrix_is_refused() {
    assert!(Matrix::sparse(&[0, 2], &[1, 0], &[1.0, 2.0], 2).is_ok());
    assert!(Matrix::sparse(&[0, 2], &[2, 0], &[1.0, 2.0], 2).is_err());
    assert!(Matrix::sparse(&[0, 3], &[0, 1], &[1.0, 2.0], 2).is_err());
    assert!(Matrix::sparse(&[0, 2, 1], &[0, 1], &[1.0, 2.0], 2).is_err());
}
