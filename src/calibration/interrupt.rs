//! Lets Ctrl-C stop long work.
//!
//! A long loop ends early if [`is_requested`], and [`watch`] then discards whatever it gave.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::Error;

/// Twice the number of calls under watch, plus one once they should stop.
static STATE: AtomicUsize = AtomicUsize::new(0);

/// Stops the calls that are running, and no later ones. A signal handler may call this.
pub fn request() {
    _ = STATE.fetch_update(Relaxed, Relaxed, |state| (state > 0).then_some(state | 1));
}

#[inline]
pub fn is_requested() -> bool {
    STATE.load(Relaxed) & 1 == 1
}

pub fn check() -> Result<(), Error> {
    if is_requested() { Err(Error::Interrupted) } else { Ok(()) }
}

pub fn watch<T, E: From<Error>>(work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    struct Watched;

    impl Drop for Watched {
        fn drop(&mut self) {
            _ = STATE.fetch_update(Relaxed, Relaxed, |state| {
                Some(if state < 4 { 0 } else { state - 2 })
            });
        }
    }

    STATE.fetch_add(2, Relaxed);
    let _watched = Watched;
    let result = work();
    check()?;
    result
}
