//! Passes Ctrl-C on to the work that is running.
//!
//! Python runs its own handlers only between its instructions, and Jupyter sets the process's
//! handler again before each cell. So ours goes in front of the current one for each call.

use polars::prelude::*;
use pyo3::prelude::*;

use crate::calibration::interrupt::Interrupt;

/// Runs `work`, and discards its result if Ctrl-C was pressed meanwhile.
pub fn interruptible<T>(work: impl FnOnce(Interrupt) -> PolarsResult<T>) -> PolarsResult<T> {
    let (_listener, interrupt) =
        (handler::Listener::new(), Interrupt::from_now(raises_keyboard_interrupt));
    let result = work(interrupt);
    interrupt.check()?;
    result
}

/// A program that handles Ctrl-C itself, as a server does to shut down, expects its work to finish.
fn raises_keyboard_interrupt() -> bool {
    let is_default = |py: Python| -> PyResult<bool> {
        let signal = py.import("signal")?;
        let handler = signal.call_method1("getsignal", (signal.getattr("SIGINT")?,))?;
        Ok(handler.is(signal.getattr("default_int_handler")?))
    };
    Python::try_attach(|py| is_default(py).unwrap_or(true)).unwrap_or(true)
}

#[cfg(unix)]
mod handler {
    use std::sync::atomic::Ordering::SeqCst;
    use std::sync::atomic::{AtomicBool, AtomicUsize};
    use std::sync::{Mutex, PoisonError};
    use std::{mem, ptr};

    use libc::{SA_SIGINFO, SIG_DFL, SIG_IGN, SIGINT, c_int, c_void, sigaction, siginfo_t};

    use crate::calibration::interrupt;

    type Plain = extern "C" fn(c_int);
    type WithInfo = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

    /// How many calls are listening, and the action that ours stands in front of.
    static STATE: Mutex<(usize, Option<sigaction>)> = Mutex::new((0, None));
    /// That action's handler, or 0, in the one of these that has its type.
    static NEXT_PLAIN: AtomicUsize = AtomicUsize::new(0);
    static NEXT_WITH_INFO: AtomicUsize = AtomicUsize::new(0);

    extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        // A handler that was set while we listened may call ours in its turn.
        static IS_RUNNING: AtomicBool = AtomicBool::new(false);
        interrupt::request();
        if IS_RUNNING.swap(true, SeqCst) {
            return;
        }
        // SAFETY: each holds 0 or the address of a handler of that type, and 0 becomes `None`.
        let (plain, with_info) = unsafe {
            (
                mem::transmute::<usize, Option<Plain>>(NEXT_PLAIN.load(SeqCst)),
                mem::transmute::<usize, Option<WithInfo>>(NEXT_WITH_INFO.load(SeqCst)),
            )
        };
        plain.inspect(|next| next(signal));
        with_info.inspect(|next| next(signal, info, context));
        IS_RUNNING.store(false, SeqCst);
    }

    fn handler_address() -> usize {
        handle as WithInfo as usize
    }

    /// Sets the action for Ctrl-C, if there is a `new` one, and gives the one before.
    fn swap(new: Option<&sigaction>) -> sigaction {
        // SAFETY: zeros are a valid action, and each new one is the system's own or has `handle`.
        unsafe {
            let mut old = mem::zeroed();
            let status = sigaction(SIGINT, new.map_or(ptr::null(), ptr::from_ref), &mut old);
            debug_assert_eq!(status, 0);
            old
        }
    }

    pub struct Listener;

    impl Listener {
        pub fn new() -> Self {
            let mut state = STATE.lock().unwrap_or_else(PoisonError::into_inner);
            let current = swap(None);
            // A Ctrl-C that is ignored, or that ends the process, stays so.
            if ![SIG_IGN, SIG_DFL, handler_address()].contains(&current.sa_sigaction) {
                let takes_info = current.sa_flags & SA_SIGINFO != 0;
                NEXT_PLAIN.store(if takes_info { 0 } else { current.sa_sigaction }, SeqCst);
                NEXT_WITH_INFO.store(if takes_info { current.sa_sigaction } else { 0 }, SeqCst);
                let mut action = current;
                (action.sa_sigaction, action.sa_flags) =
                    (handler_address(), current.sa_flags | SA_SIGINFO);
                state.1 = Some(swap(Some(&action)));
            }
            state.0 += 1;
            Self
        }
    }

    impl Drop for Listener {
        fn drop(&mut self) {
            let mut state = STATE.lock().unwrap_or_else(PoisonError::into_inner);
            state.0 -= 1;
            if state.0 == 0 && swap(None).sa_sigaction == handler_address() {
                swap(state.1.as_ref());
            }
        }
    }
}

/// CPython sets its handler again after each signal, which would evict one of ours. But the console
/// has a list of handlers, and calls the latest first.
#[cfg(windows)]
mod handler {
    use std::sync::Once;

    use windows_sys::Win32::System::Console::{CTRL_C_EVENT, SetConsoleCtrlHandler};

    /// Gives 0, so that the console goes on to Python's handler.
    extern "system" fn handle(event: u32) -> i32 {
        if event == CTRL_C_EVENT {
            crate::calibration::interrupt::request();
        }
        0
    }

    pub struct Listener;

    impl Listener {
        pub fn new() -> Self {
            static ONCE: Once = Once::new();
            // SAFETY: `handle` only updates an atomic, and Python never unloads this library.
            ONCE.call_once(|| _ = unsafe { SetConsoleCtrlHandler(Some(handle), 1) });
            Self
        }
    }
}
