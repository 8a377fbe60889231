//! Keeps what is costly to build between the calls of a streaming query.

use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use polars::prelude::PolarsResult;

const BUDGET: usize = 256 << 20;
/// Entries that stay whatever their size, so that a query does not evict its own.
const ALWAYS_KEPT: usize = 4;

struct State<K, V> {
    entries: LruCache<K, (Arc<V>, usize)>,
    bytes: usize,
}

pub struct Cache<K, V>(Mutex<State<K, V>>);

impl<K: Hash + Eq, V> Cache<K, V> {
    pub fn new() -> Self {
        Self(Mutex::new(State { entries: LruCache::unbounded(), bytes: 0 }))
    }

    fn lock(&self) -> MutexGuard<'_, State<K, V>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        self.lock().entries.get(key).map(|(value, _)| value.clone())
    }

    /// `build` runs outside the lock, so two threads may both build a missing value.
    pub fn get_or_build(
        &self,
        key: K,
        build: impl FnOnce() -> PolarsResult<V>,
        size: impl FnOnce(&V) -> usize,
    ) -> PolarsResult<Arc<V>> {
        if let Some(value) = self.get(&key) {
            return Ok(value);
        }
        let value = Arc::new(build()?);
        let size = size(&value);
        let mut state = self.lock();
        state.bytes += size;
        let mut evicted = state.entries.put(key, (value.clone(), size));
        loop {
            state.bytes -= evicted.map_or(0, |(_, size)| size);
            if state.bytes <= BUDGET || state.entries.len() <= ALWAYS_KEPT {
                return Ok(value);
            }
            evicted = state.entries.pop_lru().map(|(_, entry)| entry);
        }
    }
}
