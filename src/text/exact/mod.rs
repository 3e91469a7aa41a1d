//! Exact counts from a real vocabulary.
