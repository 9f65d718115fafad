//! A local control plane, and the scenarios that lull is judged by.
