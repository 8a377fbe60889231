//! Chooses the instruction set.

use std::sync::LazyLock;

#[cfg(target_arch = "aarch64")]
use super::neon::Neon;
#[cfg(target_arch = "x86_64")]
use super::{avx2, avx512};
use crate::calibration::{Error, Result};

const VARIABLE: &str = "POLARS_VENNABERS_BACKEND";

/// An instruction set that this CPU has.
#[derive(Debug, Clone, Copy)]
pub enum Backend {
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon),
    Portable,
}

impl Backend {
    /// Lists the back ends that this CPU can run, with their names, fastest first.
    pub fn available() -> Vec<(&'static str, Self)> {
        let all = [
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(|cpu| ("avx512", Self::Avx512(cpu))),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(|cpu| ("avx2", Self::Avx2(cpu))),
            #[cfg(target_arch = "aarch64")]
            Some(("neon", Self::Neon(Neon))),
            Some(("portable", Self::Portable)),
        ];
        all.into_iter().flatten().collect()
    }

    /// Chooses the fastest back end, unless the environment names another.
    pub fn current() -> Result<Self> {
        static CURRENT: LazyLock<Result<Backend>> = LazyLock::new(|| {
            let wanted = std::env::var(VARIABLE).unwrap_or_default();
            let available = Backend::available();
            match available.iter().find(|(name, _)| wanted.is_empty() || *name == wanted) {
                Some(&(_, backend)) => Ok(backend),
                None => Err(Error::Backend {
                    variable: VARIABLE,
                    wanted,
                    available: available.iter().map(|backend| backend.0).collect(),
                }),
            }
        });
        CURRENT.clone()
    }

    /// Chooses as [`Self::current`] does, for work that need not report a bad name because its
    /// result does not depend on the back end.
    pub fn fastest() -> Self {
        Self::current().unwrap_or(Self::Portable)
    }

    /// Runs `work` with this back end's instructions, as far as the compiler inlines it.
    #[inline(always)]
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        with_simd!(self, |_simd| work())
    }
}

/// Compiles an expression for each back end, and runs it with the [`Simd`] of the given one.
macro_rules! with_simd {
    ($backend:expr, |$simd:ident| $work:expr) => {{
        use $crate::calibration::lookup::{Backend, Portable, Simd};
        match $backend {
            #[cfg(target_arch = "x86_64")]
            Backend::Avx512($simd) => $simd.run(
                #[inline(always)]
                || $work,
            ),
            #[cfg(target_arch = "x86_64")]
            Backend::Avx2($simd) => $simd.run(
                #[inline(always)]
                || $work,
            ),
            #[cfg(target_arch = "aarch64")]
            Backend::Neon($simd) => $simd.run(
                #[inline(always)]
                || $work,
            ),
            Backend::Portable => {
                let $simd = Portable;
                $simd.run(
                    #[inline(always)]
                    || $work,
                )
            }
        }
    }};
}
pub(crate) use with_simd;
