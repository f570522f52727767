//! Finds the functions that must keep their code because of what surrounds them.

use std::collections::BTreeSet;

use super::file::Place;
use super::layout::Layout;
use super::references::{Form, instruction_form, slots, stands_alone};
use crate::encoding::Slot;

struct Hazards<'a> {
    layout: &'a Layout,
    /// By function.
    reasons: Vec<Option<String>>,
    /// By section: why nothing in it may move.
    frozen: Vec<Option<&'static str>>,
}

/// For each function, the reason why it must keep its code, if there is one.
pub(super) fn find(layout: &Layout) -> Vec<Option<String>> {
    let mut hazards = Hazards {
        layout,
        reasons: vec![None; layout.extents.0.len()],
        frozen: vec![None; layout.file.sections.len()],
    };
    hazards.check_jump_tables();
    hazards.check_references();
    hazards.check_callee_offsets();
    hazards.check_symbols();
    hazards.check_relocations();
    hazards.check_records();
    hazards.check_control_flow();
    let Hazards {
        reasons, frozen, ..
    } = hazards;
    let with_extents = reasons.into_iter().zip(&layout.extents.0);
    with_extents
        .map(|(reason, extent)| reason.or_else(|| frozen[extent.section].map(str::to_owned)))
        .collect()
}

impl Hazards<'_> {
    fn keep(&mut self, function: Option<usize>, reason: impl FnOnce() -> String) {
        if let Some(function) = function {
            self.reasons[function].get_or_insert_with(reason);
        }
    }

    fn freeze(&mut self, section: usize, reason: &'static str) {
        self.frozen[section].get_or_insert(reason);
    }

    fn check_jump_tables(&mut self) {
        let Layout {
            jump_tables,
            extents,
            ..
        } = self.layout;
        for &user in &jump_tables.users {
            self.keep(Some(user), || "it uses a jump table (gotox)".to_owned());
            if jump_tables.are_irregular {
                self.freeze(
                    extents.0[user].section,
                    "its section has a jump table that cannot be moved",
                );
            }
        }
    }

    fn check_references(&mut self) {
        let Layout {
            references,
            extents,
            ..
        } = self.layout;
        for &(from, section) in &references.untraceable {
            self.keep(extents.containing(from), || {
                "it refers to code at a place where no instruction starts".to_owned()
            });
            self.freeze(
                section,
                "something refers to its section in a way that cannot be followed",
            );
        }
        for reference in &references.all {
            if let Some(function) = extents.interrupted_by(reference.target) {
                let reason = match reference.form {
                    Form::Slots => "a call goes into its middle",
                    Form::Bytes => "code takes an address in its middle",
                    Form::Data(_) => "data points into its middle",
                };
                self.keep(Some(function), || reason.to_owned());
                self.keep(extents.containing(reference.from), || {
                    "it refers to the middle of a function".to_owned()
                });
            }
            let base = reference
                .symbol
                .and_then(|symbol| self.layout.file.code_place(symbol));
            self.keep(base.and_then(|base| extents.interrupted_by(base)), || {
                "a relocation names a label inside it".to_owned()
            });
        }
    }

    /// aya tells callees apart by their offsets alone, whatever their sections, so two must not
    /// come to share one. A section's first function stays at zero, and no other gets there.
    fn check_callee_offsets(&mut self) {
        let sections: BTreeSet<usize> = (self.layout.references.all.iter())
            .filter(|reference| !matches!(reference.form, Form::Data(_)))
            .filter(|reference| reference.target.offset > 0)
            .map(|reference| reference.target.section)
            .collect();
        if sections.len() > 1 {
            for section in sections {
                self.freeze(
                    section,
                    "aya could confuse a function that moved in its section with one in another",
                );
            }
        }
    }

    fn check_symbols(&mut self) {
        let Layout { file, extents, .. } = self.layout;
        for (index, symbol) in file.symbols.iter().enumerate() {
            let Some(start) = file.code_place(index).filter(|_| !symbol.is_local_label()) else {
                continue;
            };
            let end = Place {
                offset: start.offset + symbol.size as usize,
                ..start
            };
            for (place, verb) in [(start, "starts"), (end, "ends")] {
                self.keep(extents.interrupted_by(place), || {
                    format!("symbol {:?} {verb} inside it", symbol.name)
                });
            }
        }
    }

    fn check_relocations(&mut self) {
        let Layout { file, extents, .. } = self.layout;
        for (index, section) in file.code_sections() {
            for (position, &relocation) in section.relocations.iter().enumerate() {
                let symbol = &file.symbols[relocation.symbol];
                let is_code = file.code_place(relocation.symbol).is_some();
                let is_understood = stands_alone(section, position)
                    && match instruction_form(section, relocation, file.endian) {
                        Some((Form::Slots, _)) => is_code || symbol.is_undefined,
                        form => form.is_some(),
                    };
                if !is_understood {
                    let place = Place {
                        section: index,
                        offset: relocation.offset,
                    };
                    self.keep(extents.containing(place), || {
                        format!(
                            "it has a relocation of type {} that does not fit its instruction",
                            relocation.kind
                        )
                    });
                }
            }
        }
    }

    fn check_records(&mut self) {
        let Layout {
            records, extents, ..
        } = self.layout;
        for &section in &records.untraceable {
            self.freeze(
                section,
                "its section has .BTF.ext records that cannot be moved",
            );
        }
        for (section, records) in records.sections.iter().enumerate() {
            for record in &records.functions {
                let place = Place {
                    section,
                    offset: record.offset,
                };
                self.keep(extents.interrupted_by(place), || {
                    "BTF says that a function starts inside it".to_owned()
                });
            }
        }
    }

    fn check_control_flow(&mut self) {
        let Layout { file, extents, .. } = self.layout;
        for (function, extent) in extents.0.iter().enumerate() {
            let count = (extent.bytes.len() / Slot::BYTES) as i64;
            let mut falls_through = false;
            for (next, slot) in (1..).zip(slots(extent.code(file), file.endian)) {
                if slot
                    .jump_distance()
                    .is_some_and(|distance| !(0..count).contains(&(next + i64::from(distance))))
                {
                    self.keep(Some(function), || {
                        format!("instruction {} jumps out of it", next - 1)
                    });
                    self.freeze(
                        extent.section,
                        "its section has a jump that leaves its function",
                    );
                }
                falls_through = slot.falls_through();
            }
            // A function that ends in a call which never returns does not run into the next one.
            // Without a function symbol, though, the next may be no more than a label.
            let next = extents.containing(Place {
                section: extent.section,
                offset: extent.bytes.end,
            });
            let is_function = |next: usize| {
                extents.0[next]
                    .symbols
                    .first()
                    .is_some_and(|&symbol| file.symbols[symbol].is_function())
            };
            self.keep(
                next.filter(|&next| falls_through && !is_function(next)),
                || "the code before it runs into it".to_owned(),
            );
        }
    }
}
