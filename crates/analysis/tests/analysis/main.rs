//! What the analyses find in assembly text, and that it holds for random numbers and graphs.

mod alignment;
mod calls;
mod graphs;
mod helpers;
mod liveness;
mod numbers;
mod pointers;
mod scalars;
mod stack;
mod table;
