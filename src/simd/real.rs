//! The two floating-point types.

use bytemuck::Pod;
use fearless_simd::SimdFloatElement;

/// `f32` or `f64`.
pub trait Real: SimdFloatElement + Pod + Send + Sync {
    /// Whether this is `f32`.
    const IS_SINGLE: bool = size_of::<Self>() == 4;
    /// The relative error of one rounding.
    const ROUNDOFF: f64;
    /// The stored bits of the significand.
    const FRACTION_BITS: u32;
    /// The stored exponent of one.
    const EXPONENT_BIAS: f64;
    /// Powers of two under this exponent count as zero, which keeps slow subnormals away.
    const LEAST_EXPONENT: f64;
    /// A Chebyshev fit of (2ᶠ − 1)/f on [−½, ½], highest power first.
    const EXP2_COEFFICIENTS: &'static [f64];

    /// Rounds to this type.
    fn from_f64(value: f64) -> Self;
    /// Widens exactly.
    fn to_f64(self) -> f64;
}

impl Real for f32 {
    const ROUNDOFF: f64 = f32::EPSILON as f64 / 2.0;
    const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;
    const EXPONENT_BIAS: f64 = (f32::MAX_EXP - 1) as f64;
    const LEAST_EXPONENT: f64 = -100.0;
    const EXP2_COEFFICIENTS: &'static [f64] = &[
        0.0013381302537320797,
        0.009666368515385448,
        0.05550381013796457,
        0.2402234903802036,
        std::f64::consts::LN_2,
    ];

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn to_f64(self) -> f64 {
        f64::from(self)
    }
}

impl Real for f64 {
    const ROUNDOFF: f64 = f64::EPSILON / 2.0;
    const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    const EXPONENT_BIAS: f64 = (f64::MAX_EXP - 1) as f64;
    const LEAST_EXPONENT: f64 = -960.0;
    const EXP2_COEFFICIENTS: &'static [f64] = &[
        4.4549605981865186e-10,
        7.072585949269223e-09,
        1.0178062445845774e-07,
        1.321544258792169e-06,
        1.525273382983612e-05,
        0.0001540353044173605,
        0.0013333558146416936,
        0.009618129107606888,
        0.0555041086648216,
        0.24022650695910097,
        std::f64::consts::LN_2,
    ];

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self
    }
}
