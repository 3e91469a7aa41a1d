//! Estimates from a small fitted table.
