//! Lets Ctrl-C stop long work.
//!
//! A long loop ends early once its call's [`Interrupt`] is requested. Whoever started the call then
//! discards the result, by a last [`Interrupt::check`].

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::{Error, Result};

/// How many requests there were, how many of them were judged, and the last that was granted.
static REQUESTS: AtomicUsize = AtomicUsize::new(0);
static JUDGED: AtomicUsize = AtomicUsize::new(0);
static GRANTED: AtomicUsize = AtomicUsize::new(0);

/// Asks to stop the calls that are running, and no later ones. A signal handler may call this.
pub fn request() {
    REQUESTS.fetch_add(1, Relaxed);
}

/// The number of requests when a call began, and the judge of later ones.
/// The default is never requested.
#[derive(Debug, Clone, Copy, Default)]
pub struct Interrupt(Option<(usize, Judge)>);

/// Says whether a request is meant to stop the running calls.
type Judge = fn() -> bool;

impl Interrupt {
    pub fn from_now(is_meant: Judge) -> Self {
        Self(Some((REQUESTS.load(Relaxed), is_meant)))
    }

    #[inline]
    pub fn is_requested(self) -> bool {
        self.0.is_some_and(|(before, is_meant)| {
            REQUESTS.load(Relaxed) != before && granted(is_meant) > before
        })
    }

    pub fn check(self) -> Result<()> {
        if self.is_requested() { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// The last request that was granted. Judging happens here, as a signal handler may not do it.
#[cold]
fn granted(is_meant: Judge) -> usize {
    let latest = REQUESTS.load(Relaxed);
    if JUDGED.load(SeqCst) < latest {
        GRANTED.fetch_max(if is_meant() { latest } else { 0 }, SeqCst);
        JUDGED.fetch_max(latest, SeqCst);
    }
    GRANTED.load(SeqCst)
}
