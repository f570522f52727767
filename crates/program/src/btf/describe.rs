//! CO-RE records in words.

use std::fmt::Write;

use super::types::*;

/// What the access string of a record selects.
#[derive(Clone, Copy)]
enum Subject {
    Field,
    Type,
    Enumerator,
}

/// The kinds in the order of `enum bpf_core_relo_kind`, named as in libbpf's log.
const KINDS: [(&str, Subject); 13] = [
    ("byte_off", Subject::Field),
    ("byte_sz", Subject::Field),
    ("field_exists", Subject::Field),
    ("signed", Subject::Field),
    ("lshift_u64", Subject::Field),
    ("rshift_u64", Subject::Field),
    ("local_type_id", Subject::Type),
    ("target_type_id", Subject::Type),
    ("type_exists", Subject::Type),
    ("type_size", Subject::Type),
    ("enumval_exists", Subject::Enumerator),
    ("enumval_value", Subject::Enumerator),
    ("type_matches", Subject::Type),
];

impl Btf {
    /// Describes a CO-RE record, given the fields that follow its offset.
    pub fn describe_core(&self, [root, access, kind]: [u32; 3]) -> String {
        let type_name = self.type_name(root);
        let Some(&(kind, subject)) = KINDS.get(kind as usize) else {
            return format!("kind_{kind} {type_name}");
        };
        let access = self.lossy_string(access);
        let path = match subject {
            Subject::Type => Some(String::new()),
            Subject::Field => self.field_path(root, &access),
            Subject::Enumerator => self.enumerator(root, &access),
        };
        let path = path.unwrap_or_else(|| format!(" ({access})"));
        format!("{kind} {type_name}{path}")
    }

    fn lossy_string(&self, offset: u32) -> String {
        String::from_utf8_lossy(self.raw_string(offset).unwrap_or_default()).into_owned()
    }

    fn type_name(&self, id: u32) -> String {
        let Some(ty) = self.get(id).filter(|ty| ty.name != 0) else {
            return format!("type {id}");
        };
        let keyword = match ty.kind {
            STRUCT | FORWARD => "struct ",
            UNION => "union ",
            ENUM | ENUM64 => "enum ",
            _ => "",
        };
        format!("{keyword}{}", self.lossy_string(ty.name))
    }

    /// Turns `0:2:1` into `.inner.field`.
    fn field_path(&self, mut id: u32, access: &str) -> Option<String> {
        // libbpf's limit.
        const MAX_STEPS: usize = 64;
        let mut steps = access
            .splitn(MAX_STEPS, ':')
            .map(|step| step.parse::<usize>().ok());
        let mut path = match steps.next()?? {
            0 => String::new(),
            index => format!("[{index}]"),
        };
        for step in steps {
            let (index, ty) = (step?, self.resolve(id)?);
            match ty.kind {
                ARRAY => {
                    write!(path, "[{index}]").ok()?;
                    id = ty.tail[0];
                }
                STRUCT | UNION => {
                    let member = ty.entries().nth(index)?;
                    if member[0] != 0 {
                        write!(path, ".{}", self.lossy_string(member[0])).ok()?;
                    }
                    id = member[1];
                }
                _ => return None,
            }
        }
        Some(path)
    }

    fn enumerator(&self, id: u32, access: &str) -> Option<String> {
        let ty = self
            .resolve(id)
            .filter(|ty| matches!(ty.kind, ENUM | ENUM64))?;
        let entry = ty.entries().nth(access.parse().ok()?)?;
        Some(format!("::{}", self.lossy_string(entry[0])))
    }
}
