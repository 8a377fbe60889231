//! Chooses the instruction set.

use std::sync::LazyLock;

use super::{Index, Query, Ranks, portable};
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
    Portable,
}

impl Backend {
    /// The back ends that this CPU can run, with their names, fastest first.
    pub fn available() -> Vec<(&'static str, Self)> {
        let all = [
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(|cpu| ("avx512", Self::Avx512(cpu))),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(|cpu| ("avx2", Self::Avx2(cpu))),
            Some(("portable", Self::Portable)),
        ];
        all.into_iter().flatten().collect()
    }

    /// The fastest back end, unless the environment names another.
    pub fn current() -> Result<Self> {
        static CURRENT: LazyLock<Result<Backend>> = LazyLock::new(|| {
            let wanted = std::env::var(VARIABLE).unwrap_or_default();
            let available = Backend::available();
            match available.iter().find(|(name, _)| wanted.is_empty() || *name == wanted) {
                Some(&(_, backend)) => Ok(backend),
                None => Err(Error::Backend {
                    variable: VARIABLE,
                    wanted,
                    available: available.iter().map(|found| found.0).collect(),
                }),
            }
        });
        CURRENT.clone()
    }

    /// Runs `work` with this back end's instructions, as far as the compiler inlines it.
    #[inline(always)]
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(cpu) => cpu.run(work),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(cpu) => cpu.run(work),
            Self::Portable => work(),
        }
    }

    /// Writes how many edges of `index(row)` are at most the score of each row.
    pub fn rank<'a>(self, index: impl Fn(usize) -> &'a Index, query: Query, ranks: &mut Ranks) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(cpu) => cpu.rank(index, query, ranks),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(cpu) => cpu.rank(index, query, ranks),
            Self::Portable => portable::rank(index, query, ranks),
        }
    }
}

/// Asks for memory that is needed soon. Unlike a load, this holds up nothing that follows.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE, and a prefetch may name any address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}
