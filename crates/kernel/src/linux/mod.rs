//! Everything that needs Linux.

mod btf;
mod builtin;
mod elf;
mod host;
mod instance;
mod isolation;
#[cfg(feature = "libbpf")]
mod libbpf;
mod log;
mod map;
mod object;
mod program_type;
mod reader;
mod rodata;
mod slots;
mod sys;

pub use self::object::Object;
pub use host::check_privileges;
pub use instance::{Instance, LoadedProgram, TestRun};
pub use isolation::{add_interface, current_cpu, isolate_thread};
pub use map::{Map, MapDefinition, MapKind};
pub use program_type::{ProgramKind, ProgramType};
pub use reader::Reader;
