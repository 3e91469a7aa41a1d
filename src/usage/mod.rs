//! Reported usage, from responses and streams.
