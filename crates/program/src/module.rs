//! All the code of an object, free of offsets.

use std::sync::Arc;

use crate::Function;

/// The byte order of the machine that an object is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Endian {
    /// `bpfel`
    #[default]
    Little,
    /// `bpfeb`
    Big,
}

/// A position in [`Module::functions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub u32);

impl FunctionId {
    /// The position, for indexing.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// A position in [`Module::symbols`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SymbolId(pub u32);

/// A position in [`Module::lines`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LineId(pub u32);

/// What a loader resolves a symbol to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    /// A map, from `.maps` or a legacy `maps` section, whose lookup surely returns a plain value:
    /// a hash, an array or a trie.
    Map,
    /// Any other map. Its lookup may return a socket, a device or another map, or its type cannot
    /// be read.
    ObjectMap,
    /// A variable in `.data*` or `.bss*`.
    Data,
    /// A variable in `.rodata*`, or an extern in `.kconfig`: the loader may set it.
    Setting,
    /// An undefined function.
    ExternFunction {
        /// How many registers carry its arguments, if BTF says so.
        arguments: Option<u8>,
    },
    /// Anything else: a ksym, an arena variable, a constant that the loader patches in.
    Other,
}

/// Something outside the code that an instruction names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Its name, or its section's name if it has none.
    pub name: String,
    /// What it resolves to.
    pub kind: SymbolKind,
    /// 1, 2, 4 or 8: what a variable's address is a multiple of after any linking. For a
    /// [`SymbolKind::Map`], the same for the addresses of its values.
    pub alignment: u8,
}

impl SymbolKind {
    /// The [`Symbol::alignment`] where nothing else is said.
    pub(crate) const fn usual_alignment(self) -> u8 {
        match self {
            Self::Map => 8,
            _ => 1,
        }
    }
}

/// A place in the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    /// The file's name.
    pub file: Arc<str>,
    /// The line's text.
    pub text: Arc<str>,
    /// The line's number, or zero for code that the compiler made up.
    pub line: u32,
    /// The column.
    pub column: u32,
}

impl SourceLine {
    /// `position` holds the line and the column as BTF packs them.
    pub(crate) fn at(file: Arc<str>, text: Arc<str>, position: u32) -> Self {
        const COLUMN_BITS: u32 = 10;
        Self {
            file,
            text,
            line: position >> COLUMN_BITS,
            column: position % (1 << COLUMN_BITS),
        }
    }
}

/// The functions of an object, and what their instructions refer to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Module {
    /// The byte order of memory.
    pub endian: Endian,
    /// Every function, in the object's order.
    pub functions: Vec<Function>,
    /// What [`SymbolId`]s name.
    pub symbols: Vec<Symbol>,
    /// What [`LineId`]s name.
    pub lines: Vec<SourceLine>,
    /// Whether the object declares an arena or casts to one. Any arithmetic is legal on an arena
    /// pointer, so there an operation no longer proves that its operand is a number.
    pub has_arena: bool,
}

impl Module {
    /// The size of all code, in 8-byte slots.
    pub fn slots(&self) -> usize {
        self.functions.iter().map(Function::slots).sum()
    }
}
