//! The instructions that each back end provides, and two that need no back end.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// The few operations that the compiler does not vectorise well by itself. The defaults are
/// portable.
///
/// # Safety
///
/// [`Simd::count`] must be exact, since the search in a tree indexes by it without a check.
pub unsafe trait Simd: Copy {
    /// Runs `work` with these instructions, as far as the compiler inlines it.
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    /// Gathers the highest bit of each value.
    fn top_bits(self, values: &[u32; 16]) -> u16;

    /// Counts the edges that are at most the score.
    fn count(self, edges: &[f64; 8], score: f64) -> u32;

    #[inline(always)]
    fn transpose(self, rows: [&[f64; 4]; 8]) -> [[f64; 8]; 4] {
        std::array::from_fn(|column| rows.map(|row| row[column]))
    }

    /// Writes past the cache where it can, which spares reading what is about to be overwritten.
    /// Nothing may read `out` until the fence is dropped.
    #[inline(always)]
    fn stream(self, out: &mut [MaybeUninit<f64>; 8], values: [f64; 8], _fence: &StreamFence) {
        *out = values.map(MaybeUninit::new);
    }
}

/// When it is dropped, what this thread wrote by [`Simd::stream`] becomes visible to other code.
/// It orders only its own thread's stores, so the pointer keeps it from going to another.
#[derive(Default)]
pub struct StreamFence(PhantomData<*const ()>);

impl Drop for StreamFence {
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 CPU has SSE.
        unsafe {
            std::arch::x86_64::_mm_sfence();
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
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch may name any address, and changes nothing that a program can see.
    unsafe {
        std::arch::asm!(
            "prfm pldl1keep, [{}]",
            in(reg) address,
            options(nostack, readonly, preserves_flags),
        );
    }
    let _ = address;
}
