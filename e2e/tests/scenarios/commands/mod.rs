//! `lull status`, `explain`, `wait` and `doctor`. What they say in each hold is checked in `fleet`, as is `approve`.

pub mod cli;
mod doctor;
mod requests;
mod source;
mod status;
mod unknown;
mod wait;
