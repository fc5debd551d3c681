//! The kernel functions.

use std::f64::consts::LOG2_E;

use crate::Result;
use crate::data::Line;
use crate::error::require;
use crate::simd::vectorized;

/// A kernel k(x, z).
#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[allow(missing_docs, reason = "each variant's formula names its fields")]
pub enum Kernel {
    /// xᵀz
    Linear,
    /// (γ xᵀz + c)ᵈ
    Polynomial { gamma: f64, coef0: f64, degree: u32 },
    /// exp(−γ‖x − z‖²)
    Rbf { gamma: f64 },
    /// tanh(γ xᵀz + c)
    Sigmoid { gamma: f64, coef0: f64 },
    /// The data are kernel values already: entry j of a row is k(row, training row j).
    Precomputed,
}

impl Kernel {
    /// The name that scikit-learn gives this kernel.
    pub fn name(self) -> &'static str {
        match self {
            Self::Linear => "linear",
            Self::Polynomial { .. } => "poly",
            Self::Rbf { .. } => "rbf",
            Self::Sigmoid { .. } => "sigmoid",
            Self::Precomputed => "precomputed",
        }
    }

    /// Whether every matrix of this kernel is positive semidefinite.
    pub fn is_semidefinite(self) -> bool {
        match self {
            Self::Linear | Self::Rbf { .. } => true,
            Self::Polynomial { coef0, .. } => coef0 >= 0.0,
            Self::Sigmoid { .. } | Self::Precomputed => false,
        }
    }

    pub(crate) fn validate(self) -> Result<()> {
        let (gamma, coef0) = self.gamma_and_coef0();
        require!(
            (0.0..f64::INFINITY).contains(&gamma),
            "gamma must be finite and >= 0; got {gamma}"
        );
        require!(coef0.is_finite(), "coef0 must be finite; got {coef0}");
        Ok(())
    }

    fn gamma_and_coef0(self) -> (f64, f64) {
        match self {
            Self::Polynomial { gamma, coef0, .. } | Self::Sigmoid { gamma, coef0 } => {
                (gamma, coef0)
            }
            Self::Rbf { gamma } => (gamma, 0.0),
            Self::Linear | Self::Precomputed => (1.0, 0.0),
        }
    }

    pub(crate) fn is_rbf(self) -> bool {
        matches!(self, Self::Rbf { .. })
    }

    /// With rows multiplied by this, the kernel's argument is xᵀz + offset(x) + offset(z).
    /// For RBF that argument is a power of two.
    pub(crate) fn scale(self) -> f64 {
        let (gamma, _) = self.gamma_and_coef0();
        gamma.sqrt() * if self.is_rbf() { (2.0 * LOG2_E).sqrt() } else { 1.0 }
    }

    /// See [`Self::scale`].
    #[inline(always)]
    pub(crate) fn offset(self, squared_norm: f64) -> f64 {
        0.5 * if self.is_rbf() { -squared_norm } else { self.gamma_and_coef0().1 }
    }

    /// s(x), such that s(x)·s(z) bounds |k(x, z)| and, for a sigmoid, its argument.
    #[inline(always)]
    pub(crate) fn magnitude(self, squared_norm: f64) -> f64 {
        let root = (squared_norm + self.gamma_and_coef0().1.abs()).sqrt();
        match self {
            Self::Rbf { .. } => 1.0,
            Self::Polynomial { degree, .. } => root.powi(degree.min(i32::MAX as u32) as i32),
            _ => root,
        }
    }

    /// k(x, x) for a prepared row.
    pub(crate) fn of_self(self, squared_norm: f64) -> f64 {
        match self {
            Self::Rbf { .. } => 1.0,
            _ => self.of_argument(squared_norm + self.gamma_and_coef0().1),
        }
    }

    /// k(x, z) by its definition, on the caller's own rows.
    pub(crate) fn exact(self, x: Line, z: Line) -> f64 {
        let (gamma, coef0) = self.gamma_and_coef0();
        self.of_argument(match self {
            Self::Rbf { .. } => -gamma * vectorized!(_ => x.sum_with(z, |x, z| (x - z) * (x - z))),
            _ => gamma * vectorized!(_ => x.sum_with(z, |x, z| x * z)) + coef0,
        })
    }

    fn of_argument(self, argument: f64) -> f64 {
        match self {
            Self::Polynomial { degree, .. } => argument.powf(degree.into()),
            Self::Rbf { .. } => argument.exp(),
            Self::Sigmoid { .. } => argument.tanh(),
            Self::Linear | Self::Precomputed => argument,
        }
    }
}
