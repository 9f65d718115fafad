//! Crashes, failovers and a failing control plane.
