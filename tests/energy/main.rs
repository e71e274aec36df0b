//! Energy, through the real binary and nvml-wrapper, against a simulated driver and a made-up sysfs.

#[path = "../support/mod.rs"]
mod support;

mod baseline;
mod devices;
mod doctor;
mod doubts;
mod exporters;
mod faults;
mod hardware;
mod host;
mod hostile;
mod lanes;
mod outside;
mod real;
mod rig;
mod settings;
mod windows;
