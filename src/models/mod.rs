//! Model ids to limits and families.
