//! Reloader's annotations, flags and values.
