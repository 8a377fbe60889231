//! Arithmetic that holds for floats of any size.

/// The point `share` of the way from `low` up to `high`.
pub fn between(low: f64, high: f64, share: f64) -> f64 {
    let point = match high - low {
        gap if gap.is_finite() => low + share * gap,
        _ => (1.0 - share) * low + share * high,
    };
    point.clamp(low, high)
}

/// An integer that orders as the score does, and is the same for both zeros.
pub fn to_key(score: f64) -> i64 {
    let magnitude = score.abs().to_bits() as i64;
    if score.is_sign_negative() { -magnitude } else { magnitude }
}

pub fn from_key(key: i64) -> f64 {
    f64::from_bits(key.unsigned_abs() | (key as u64 & 1 << 63))
}
