//! Finds a third label in another batch of a query.
//!
//! A streaming `group_by` on sorted keys hands a fit a few groups at a time, and gives the calls no
//! common state. So the non-event of each expression is remembered until it is planned again.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use polars::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::options::FitRequest;
use crate::calibration::predict::cache::{CACHE, CacheKey};
use crate::plugin::input::labels::not_binary;

type NonEvent = OnceLock<String>;

fn key(request: &FitRequest, label: &str) -> Option<CacheKey> {
    Some(CacheKey::NonEvent { expression: request.expression?, label: xxh3_64(label.as_bytes()) })
}

pub fn forget(request: &FitRequest, label: &str) {
    if let Some(key) = key(request, label) {
        CACHE.insert(key, Arc::new(NonEvent::new()), 1 << 10, Instant::now());
    }
}

pub fn check(request: &FitRequest, label: &str, non_event: Option<String>) -> PolarsResult<()> {
    let known = key(request, label).and_then(|key| CACHE.get::<NonEvent>(key, Instant::now()));
    let (Some(known), Some(found), Some(event)) = (known, non_event, &request.event) else {
        return Ok(());
    };
    match known.get_or_init(|| found.clone()) {
        first if *first == found => Ok(()),
        first => Err(not_binary(label, event, vec![first.clone(), found])),
    }
}
