//! Why an object cannot be read or written.

/// Why bytes are not an eBPF object that can be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// There are no bytes.
    #[error("the file is empty")]
    Empty,
    /// The file is over [`Object::MAX_BYTES`](crate::Object::MAX_BYTES).
    #[error("the file is larger than the limit of {} MiB", crate::Object::MAX_BYTES >> 20)]
    TooLarge,
    /// The file does not start as an ELF file does.
    #[error("not an ELF file")]
    NotElf,
    /// The file is ELF, but not a relocatable 64-bit object for eBPF.
    #[error("not an eBPF object: {0}")]
    NotBpf(String),
    /// The named part lies beyond the end of the file.
    #[error("the file is cut off: {0} lies beyond its end")]
    Truncated(String),
    /// The ELF structure contradicts itself.
    #[error("corrupt object: {0}")]
    Corrupt(String),
    /// `.BTF` or `.BTF.ext` is malformed.
    #[error("corrupt BTF: {0}")]
    CorruptBtf(String),
    /// The object uses a part of ELF that eBPF loaders do not.
    #[error("unsupported object: {0}")]
    Unsupported(String),
}

/// Why a module cannot be written into an object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WriteError {
    /// The module is not a rewritten copy of the object's own.
    #[error("the module does not belong to this object: {0}")]
    ForeignModule(String),
    /// A function's blocks have no machine code.
    #[error("cannot encode function {function}: {cause}")]
    Unencodable {
        /// The function's name.
        function: String,
        /// What is wrong with it.
        cause: crate::EncodeError,
    },
    /// The named function refers to something that the object has no way to name from there.
    #[error("function {0} refers to a function, symbol or record that the object cannot name")]
    Unlinkable(String),
    /// The new code needs tables of relocations for which the section table has no room.
    #[error("the object would have more than 65,279 sections")]
    TooManySections,
}
