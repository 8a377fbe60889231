//! The threads that all parallel work runs on.

use std::process;
use std::sync::LazyLock;

use polars_core::runtime::THREAD_POOL;
use rayon::ThreadPoolBuilder;

/// The process in which the pool started.
static OWNER: LazyLock<u32> = LazyLock::new(process::id);

/// Every use of rayon happens inside this. The pool is sized by `POLARS_MAX_THREADS`.
pub fn install<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    if *OWNER == process::id() {
        return THREAD_POOL.install(work);
    }
    // A forked child has the pool but none of its threads. Its siblings use the other cores.
    let pool = ThreadPoolBuilder::new().num_threads(1).build();
    pool.expect("a process can start one thread").install(work)
}
