//! Arithmetic that holds for floats of any size.

/// The point `share` of the way from `low` up to `high`, which may lie beyond them but is finite.
pub fn along(low: f64, high: f64, share: f64) -> f64 {
    let point = match high - low {
        gap if gap.is_finite() => low + share * gap,
        _ => (1.0 - share) * low + share * high,
    };
    point.clamp(f64::MIN, f64::MAX)
}

/// The same, never beyond them.
pub fn between(low: f64, high: f64, share: f64) -> f64 {
    along(low, high, share).clamp(low, high)
}

/// How far `point` lies from `low` to `high`, as a share.
pub fn share(low: f64, high: f64, point: f64) -> f64 {
    match high - low {
        gap if gap.is_finite() => (point - low) / gap,
        _ => (point / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0),
    }
}

// Stored numbers go through `libm`, which gives the same bits on every platform.
pub fn logistic(log_odds: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-log_odds))
}

pub fn logit(probability: f64) -> f64 {
    libm::log(probability / (1.0 - probability))
}

/// An integer that orders as the score does, and is the same for both zeros.
pub fn to_key(score: f64) -> i64 {
    let magnitude = score.abs().to_bits() as i64;
    if score.is_sign_negative() { -magnitude } else { magnitude }
}

pub fn from_key(key: i64) -> f64 {
    f64::from_bits(key.unsigned_abs() | (key as u64 & 1 << 63))
}
