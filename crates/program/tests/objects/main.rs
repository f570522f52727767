//! Reading and writing objects.

mod corruption;
mod declarations;
mod encoding;
mod fixture;
mod model;
mod moving;
mod rewrite;
mod scale;
mod snapshot;
mod tools;
mod verbatim;
mod writing;
