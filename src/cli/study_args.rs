//! The arguments that choose a study and change it for one run.
