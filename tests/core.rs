//! The crate as a Rust user sees it, against the mathematics written out in plain loops.

use std::time::Duration;

use margrave::runtime::{self, Threads};
use margrave::{
    Context, Error, Intercept, Kernel, LinearSvc, LinearSvr, Loss, Matrix, Method, OneClassSvm,
    Penalty, Result, Status, Svc, Svr, kernel_matrix,
};

const KERNELS: [Kernel; 3] = [
    Kernel::Linear,
    Kernel::Polynomial { gamma: 0.1, coef0: 1.0, degree: 3 },
    Kernel::Rbf { gamma: 0.1 },
];

/// Two interleaved spirals, as (x, labels).
fn spirals(rows: usize) -> (Vec<f64>, Vec<bool>) {
    let point = |i: usize| {
        let (turn, side) =
            (9.0 * i as f64 / rows as f64, if i.is_multiple_of(2) { 1.0 } else { -1.0 });
        [
            side * turn * turn.cos() + (i as f64).sin(),
            side * turn * turn.sin() + (1.7 * i as f64).cos(),
        ]
    };
    ((0..rows).flat_map(point).collect(), (0..rows).map(|i| i % 2 == 1).collect())
}

/// Three clusters, as (x, labels).
fn clusters(rows: usize) -> (Vec<f32>, Vec<char>) {
    let point = |i: usize| {
        [[4.0, 0.0], [0.0, 4.0], [-4.0, -4.0]][i % 3].map(|centre: f32| centre + (i as f32).sin())
    };
    ((0..rows).flat_map(point).collect(), (0..rows).map(|i| ['a', 'b', 'c'][i % 3]).collect())
}

#[test]
fn every_method_reaches_the_same_optimum() -> Result<()> {
    let ((values, labels), c) = (spirals(700), 10.0);
    let x = Matrix::dense(&values, 700, 2)?;
    for kernel in KERNELS {
        for method in [Method::Auto, Method::Smo, Method::ProjectedGradient] {
            for loss in [Loss::Linear, Loss::Squared] {
                let model = Svc::new()
                    .c(c)
                    .kernel(kernel)
                    .method(method)
                    .loss(loss)
                    .tol(1e-7)
                    .fit(&x, &labels)?;
                assert_eq!(model.status(), Status::Converged);
                // At the optimum α = Cξ under the squared loss, and the dual is then −(C/2)Σξ.
                // Under either loss the dual bounds the price of the slack.
                let margins = model
                    .scores(&x)?
                    .into_iter()
                    .zip(&labels)
                    .map(|(f, &y)| if y { -f } else { f });
                let slack: f64 = margins.map(|margin| (1.0 - margin).max(0.0)).sum();
                let primal = -model.outcomes()[0].objective;
                let reference =
                    Svc::new().c(c).kernel(kernel).loss(loss).tol(1e-7).fit(&x, &labels)?;
                assert!((primal + reference.outcomes()[0].objective).abs() < 1e-6 * primal);
                match loss {
                    Loss::Squared => assert!((primal - 0.5 * c * slack).abs() < 1e-6 * primal),
                    Loss::Linear => assert!(c * slack <= primal * (1.0 + 1e-6)),
                }
            }
        }
    }
    Ok(())
}

#[test]
fn every_machine_fits_float32_rows_and_outlives_them() -> Result<()> {
    let (values, labels) = clusters(600);
    let targets: Vec<f64> = values.chunks(2).map(|x| f64::from(x[0] - 2.0 * x[1])).collect();
    let (svc, linear, svr, linear_svr, novelty) = {
        let copy = values.clone();
        let x = Matrix::dense(&copy, 600, 2)?;
        (
            [
                Svc::new().probability().fit(&x, &labels)?,
                Svc::new().nu(0.2).kernel(Kernel::Linear).fit(&x, &labels)?,
            ],
            [
                LinearSvc::new().probability().fit(&x, &labels)?,
                LinearSvc::new().loss(Loss::Linear).penalty(Penalty::L1).fit(&x, &labels)?,
                LinearSvc::new().crammer_singer().intercept(Intercept::Free).fit(&x, &labels)?,
            ],
            Svr::new().c(100.0).fit(&x, &targets)?,
            LinearSvr::new().fit(&x, &targets)?,
            OneClassSvm::new().nu(0.1).fit(&x)?,
        )
    };
    let x = Matrix::dense(&values, 600, 2)?;
    for model in svc.iter().chain(&linear) {
        assert_eq!((model.status(), model.predict(&x)?), (Status::Converged, labels.clone()));
    }
    for model in [&svc[0], &linear[0]] {
        assert!(model.probabilities(&x)?.chunks(3).enumerate().all(|(row, p)| p[row % 3] > 0.9));
    }
    for model in [svr, linear_svr] {
        assert!(
            model
                .predict(&x)?
                .iter()
                .zip(&targets)
                .all(|(found, target)| (found - target).abs() < 0.11)
        );
    }
    assert!(
        (540..600).contains(&novelty.predict(&x)?.into_iter().filter(|&inlier| inlier).count())
    );
    Ok(())
}

#[test]
fn a_precomputed_kernel_gives_the_kernels_own_model() -> Result<()> {
    let ((values, labels), kernel, mut entries) = (spirals(400), KERNELS[2], vec![0.0f64; 160_000]);
    let x = Matrix::dense(&values, 400, 2)?;
    kernel_matrix(&Context::default(), kernel, &x, &x, &mut entries)?;
    let (matrix, svc) = (Matrix::dense(&entries, 400, 400)?, Svc::new().tol(1e-8));
    let expected = svc.clone().kernel(kernel).fit(&x, &labels)?.scores(&x)?;
    let found = svc.kernel(Kernel::Precomputed).fit(&matrix, &labels)?.scores(&matrix)?;
    assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-6));
    Ok(())
}

#[test]
fn a_model_is_the_same_on_any_number_of_threads() -> Result<()> {
    let (values, labels) = spirals(6000);
    let x = Matrix::dense(&values, 6000, 2)?;
    let scores = |count| Svc::new().threads(Threads::Exactly(count)).fit(&x, &labels)?.scores(&x);
    assert_eq!(scores(1)?, scores(3)?);
    Ok(())
}

#[test]
fn a_fit_without_time_gives_a_model_and_says_so() -> Result<()> {
    let (values, labels) = spirals(6000);
    let x = Matrix::dense(&values, 6000, 2)?;
    let model = Svc::new().max_time(Duration::ZERO).fit(&x, &labels)?;
    assert_eq!((model.status(), model.predict(&x)?.len()), (Status::OutOfTime, 6000));
    Ok(())
}

#[test]
fn a_watcher_interrupts_a_job() -> Result<()> {
    let (values, mut out) = (vec![0.5; 3000 * 3000], vec![0.0f64; 3000 * 3000]);
    let x = Matrix::dense(&values, 3000, 3000)?;
    for work in [0, usize::MAX] {
        let job = |context: &Context| {
            (0..1000).try_for_each(|_| kernel_matrix(context, KERNELS[1], &x, &x, &mut out))
        };
        assert_eq!(runtime::run(Threads::Default, work, &|_| false, job), Err(Error::Interrupted));
    }
    Ok(())
}

#[cfg(feature = "serde")]
#[test]
fn a_serialised_model_predicts_the_same_and_a_damaged_one_is_refused() -> Result<()> {
    type Classifier = margrave::Model<margrave::Classes<char>>;
    let (values, labels) = clusters(90);
    let x = Matrix::dense(&values, 90, 2)?;
    for model in [Svc::new().fit(&x, &labels)?, LinearSvc::new().fit(&x, &labels)?] {
        let text = serde_json::to_string(&model).unwrap();
        assert_eq!(
            serde_json::from_str::<Classifier>(&text).unwrap().scores(&x)?,
            model.scores(&x)?
        );
        assert!(
            serde_json::from_str::<Classifier>(&text.replace("\"rows\":", "\"rows\":1")).is_err()
        );
    }
    Ok(())
}
