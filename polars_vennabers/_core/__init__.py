"""What every job shares: columns, options, times, frames of calibrators and the calls into Rust."""
