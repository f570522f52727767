//! Turns assembly text into an object file, by putting it in place of a compiled object's code.

use bpfhone_program::{Module, Object};

/// The code of some of the template's functions: each one's name and lines.
pub type Code = Vec<(&'static str, Vec<String>)>;

pub struct Template {
    object: Object,
    /// The directives that declare its symbols and start its functions.
    directives: Vec<String>,
}

impl Template {
    pub fn compile() -> Option<Self> {
        let bytes = bpfhone_testkit::test_object("tests/generated/template.c", "v2")?;
        let object = Object::parse(&bytes).unwrap();
        let text = object.module().to_string();
        let directives = text.lines().filter(|line| line.starts_with('.'));
        let directives = directives.map(str::to_owned).collect();
        Some(Self { object, directives })
    }

    /// The object with this code, as read from a file. Functions that are left out return zero.
    pub fn assemble(&self, code: &Code) -> anyhow::Result<Object> {
        let mut module = self.object.module().clone();
        let mut text = String::new();
        for directive in &self.directives {
            text += &format!("{directive}\n");
            let name = directive.split(' ').nth(1).unwrap_or_default();
            if let Some((_, lines)) = code.iter().find(|(function, _)| *function == name) {
                text += &(lines.join("\n") + "\n");
            } else if module.functions.iter().any(|f| f.name == name) {
                text += "r0 = 0\nexit\n";
            }
        }
        let parsed: Module = text.parse()?;
        assert_eq!(parsed.symbols, module.symbols);
        for (function, parsed) in module.functions.iter_mut().zip(parsed.functions) {
            function.blocks = parsed.blocks;
        }
        Ok(Object::parse(&self.object.write(&module)?.bytes)?)
    }
}
