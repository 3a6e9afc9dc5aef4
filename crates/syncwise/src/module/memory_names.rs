//! Names a place in memory as the source would: `tile[1][3]`, or `out + 68 bytes`.

use super::Module;
use crate::elements::Element;
use crate::names::{demangle, split_list};
use crate::source_text::SourceText;
use syncwise_ir::{Kernel, Object};
use syncwise_sim::faults::{Holder, Race};
use syncwise_sim::{Launch, buffer_address};
use syncwise_source::Expression;

/// How far above an access its array's declaration is looked for.
const MAX_LINES_BACK: u32 = 2000;
const MAX_CONSTANT_DEPTH: u32 = 4;

/// An array's declaration, as it is spelled.
struct Declaration<'a> {
    element: &'a str,
    extents: Vec<&'a str>,
}

fn is_name_part(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The text before and after each use of a name.
fn around<'a>(line: &'a str, name: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let sides = line
        .match_indices(name)
        .map(|(at, name)| (&line[..at], &line[at + name.len()..]));
    sides.filter(|(before, after)| {
        !before.ends_with(is_name_part) && !after.starts_with(is_name_part)
    })
}

fn declaration<'a>(line: &'a str, name: &str) -> Option<Declaration<'a>> {
    let declares = |statement: &&str| {
        statement.contains("__shared__")
            || (statement.contains("__device__") && !statement.contains('('))
    };
    let (before, mut after) = line
        .split([';', '{'])
        .filter(declares)
        .find_map(|statement| around(statement, name).next())?;
    // In `float a[4], b[4]`, the type ends where the first name starts.
    let element = match before.split_once([',', '[']) {
        Some((first, _)) => first.trim_end().trim_end_matches(is_name_part),
        None => before,
    };
    let mut extents = Vec::new();
    while let Some(rest) = after.trim_start().strip_prefix('[') {
        let extent;
        (extent, after) = rest.split_once(']')?;
        extents.push(extent);
    }
    Some(Declaration { element, extents })
}

/// The lines that may hold a declaration, the nearest first.
fn lines_above(source: &SourceText, line: u32) -> impl Iterator<Item = &str> {
    (line.saturating_sub(MAX_LINES_BACK)..=line)
        .rev()
        .filter_map(|number| source.line(number))
}

/// Follows `#define NAME VALUE` and `NAME = VALUE`. The caller checks the result against the array's size.
fn evaluate(text: &str, source: &SourceText, line: u32, depth: u32) -> Option<i64> {
    let constant = |name: &str| {
        let mut uses = lines_above(source, line).flat_map(|line| around(line, name));
        let value =
            uses.find_map(
                |(before, after)| match before.trim_end().ends_with("define") {
                    true => Some(after),
                    false => after
                        .trim_start()
                        .strip_prefix('=')
                        .filter(|_| before.contains("const")),
                },
            )?;
        let value = value.split("//").next()?.split([';', ',']).next()?;
        evaluate(value, source, line, depth.checked_sub(1)?)
    };
    Expression::parse(text)?.evaluate(&constant)
}

/// One extent may be unknown, since the count of all elements gives it.
fn subscripts(extents: &[Option<u64>], count: u64, mut index: u64) -> Option<String> {
    let known = extents
        .iter()
        .flatten()
        .try_fold(1u64, |all, &extent| all.checked_mul(extent))?;
    let rest = count
        .checked_div(known)
        .filter(|rest| *rest > 0 && rest * known == count)?;
    let unknowns = extents.iter().filter(|extent| extent.is_none()).count();
    if unknowns > 1 || (unknowns == 0 && rest != 1) {
        return None;
    }
    let mut text = String::new();
    for extent in extents.iter().rev().map(|extent| extent.unwrap_or(rest)) {
        text.insert_str(0, &format!("[{}]", index % extent));
        index /= extent;
    }
    Some(text)
}

/// For `T tile[N]`: a type argument of the kernel that is as wide as both accesses.
fn template_element(kernel: &Kernel, race: &Race) -> Option<Element> {
    let name = demangle(&kernel.symbol);
    let arguments = split_list(name.strip_suffix('>')?.split_once('<')?.1);
    let is_as_wide = |element: &Element| {
        race.accesses
            .iter()
            .all(|access| access.bytes.map(u64::from) == Some(element.bytes))
    };
    arguments
        .into_iter()
        .filter_map(Element::of)
        .find(is_as_wide)
}

impl Module<'_> {
    /// `None` for memory that has no name.
    pub fn raced_place(&self, kernel: &Kernel, launch: &Launch, race: &Race) -> Option<String> {
        let offset = race.location.offset;
        let name = match race.location.holder {
            Holder::Other => return None,
            Holder::TensorMemory => return Some(format!("column {offset}")),
            Holder::Buffer(index) => {
                let address = buffer_address(index).to_le_bytes();
                let parameter = launch.params.iter().position(|bytes| *bytes == address)?;
                self.parameters(kernel).swap_remove(parameter).name
            }
            Holder::Object(id) => {
                let object = &kernel.objects[id.index()];
                let qualified = demangle(&object.name);
                let name = qualified
                    .rsplit("::")
                    .next()
                    .filter(|name| !name.is_empty())?;
                match self.element_of(kernel, object, name, race) {
                    Some(subscripts) => return Some(format!("{name}{subscripts}")),
                    None => name.to_string(),
                }
            }
        };
        Some(format!("{name} + {offset} bytes"))
    }

    fn element_of(
        &self,
        kernel: &Kernel,
        object: &Object,
        name: &str,
        race: &Race,
    ) -> Option<String> {
        let offset = u64::try_from(race.location.offset).ok()?;
        let frames = race
            .accesses
            .iter()
            .flat_map(|access| self.locator.user_frames(kernel, access.pos).0);
        for frame in frames {
            let Some(source) = frame.file.and_then(SourceText::of) else {
                continue;
            };
            let Some(declared) =
                lines_above(&source, frame.line).find_map(|line| declaration(line, name))
            else {
                continue;
            };
            let is_named_type = declared
                .element
                .split_whitespace()
                .any(|word| word.contains(['<', '*']));
            let element = Element::of(declared.element)
                .or_else(|| template_element(kernel, race).filter(|_| !is_named_type))?;
            if element.bytes == 1 && race.accesses.iter().any(|access| access.bytes != Some(1)) {
                return None;
            } else if object.is_dynamic && declared.extents.len() == 1 {
                return Some(format!("[{}]", offset / element.bytes));
            }
            let extent = |text: &&str| {
                u64::try_from(evaluate(text, &source, frame.line, MAX_CONSTANT_DEPTH)?).ok()
            };
            let extents: Vec<Option<u64>> = declared.extents.iter().map(extent).collect();
            return subscripts(
                &extents,
                race.location.holder_bytes / element.bytes,
                offset / element.bytes,
            );
        }
        None
    }
}
