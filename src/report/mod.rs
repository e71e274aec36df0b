//! From runs to an answer.
