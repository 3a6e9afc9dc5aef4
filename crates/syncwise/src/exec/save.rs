//! Writes out a launch with its memory, so that `run` can repeat it without the program.

use super::launches::extents;
use crate::argument::Array;
use crate::findings::Witness;
use crate::paths::shown;
use crate::{Error, Result};
use std::ops::Range;
use std::path::Path;
use syncwise_ir::Space;
use syncwise_runtime::Faulty;

struct Saver<'a> {
    folder: &'a Path,
    launch: &'a Faulty<'a>,
    /// What each parameter's buffer holds, if it has one.
    buffers: Vec<(usize, Range<u64>)>,
}

impl Saver<'_> {
    /// Gives the file's path, as an argument.
    fn write(&self, name: &str, bytes: &[u8]) -> Result<String> {
        let path = self.folder.join(name);
        let written =
            std::fs::create_dir_all(self.folder).and_then(|()| std::fs::write(&path, bytes));
        written.map_err(|error| Error(format!("{}: {error}", path.display())))?;
        Ok(shown(&path))
    }

    fn array(&self, stem: &str, range: Range<u64>) -> Result<String> {
        let bytes = self.launch.memory.contents(range).unwrap_or_default();
        let array = Array {
            dtype: "|u1"
                .parse()
                .map_err(|_| Error("NumPy has no type for bytes".into()))?,
            shape: vec![bytes.len() as u64],
            order: npyz::Order::C,
        };
        self.write(&format!("{stem}.npy"), &array.encode(&bytes))
    }

    /// From the address to the end of its allocation, or `None` if the word is no address.
    fn pointee(&self, word: &[u8]) -> Option<Range<u64>> {
        let address = u64::from_le_bytes(word.try_into().ok()?);
        Some(address..self.launch.memory.range_at(address)?.end)
    }

    fn pointer(&self, stem: &str, range: Range<u64>) -> Result<String> {
        let mut buffers = self.buffers.iter();
        match buffers.find(|(_, buffer)| buffer.contains(&range.start)) {
            Some((index, buffer)) => Ok(format!("alias:{index}:{}", range.start - buffer.start)),
            None => self.array(stem, range),
        }
    }

    fn structure(&self, index: usize, bytes: &[u8]) -> Result<String> {
        let mut fields = Vec::new();
        for (offset, word) in (0..).step_by(8).zip(bytes.chunks(8)) {
            match (self.pointee(word), word.try_into()) {
                (Some(range), _) => {
                    fields.push(self.pointer(&format!("arg{index}_{offset}"), range)?)
                }
                (None, Ok(whole)) => fields.push(format!("u64:{:#x}", u64::from_le_bytes(whole))),
                (None, Err(_)) => fields.extend(word.iter().map(|byte| format!("u8:{byte}"))),
            }
        }
        Ok(format!("struct:{}", fields.join(",")))
    }

    fn arguments(&mut self) -> Result<Vec<String>> {
        let (params, values) = (&self.launch.kernel.params, &self.launch.launch.params);
        let mut specs = crate::argument::specs(self.launch.launch, params);
        let scalars = (0..values.len()).filter(|&index| params[index].ty.is_some());
        let mut pointers: Vec<(usize, Range<u64>)> = scalars
            .filter_map(|index| Some((index, self.pointee(&values[index])?)))
            .collect();
        // The lowest pointer into an allocation gets the file, and the others are offsets from it.
        pointers.sort_by_key(|(_, range)| range.start);
        for (index, range) in pointers {
            specs[index] = self.pointer(&format!("arg{index}"), range.clone())?;
            self.buffers.push((index, range));
        }
        for index in (0..values.len()).filter(|&index| params[index].ty.is_none()) {
            specs[index] = self.structure(index, &values[index])?;
        }
        Ok(specs)
    }
}

pub fn save(folder: &Path, faulty: &Faulty, shape: String) -> Result<Witness> {
    let mut saver = Saver {
        folder,
        launch: faulty,
        buffers: Vec::new(),
    };
    let (kernel, launch) = (faulty.kernel, faulty.launch);
    let mut replay = vec![
        "run".into(),
        saver.write("module.ptx", faulty.ptx.as_bytes())?,
    ];
    let mut add = |option: &str, value: String| replay.extend([option.into(), value]);
    add("--kernel", kernel.symbol.clone());
    add("--grid", extents(launch.grid));
    add("--block", extents(launch.block));
    if launch.cluster != [1; 3] {
        add("--cluster", extents(launch.cluster));
    }
    if launch.dynamic_shared > 0 {
        add("--shared", launch.dynamic_shared.to_string());
    }
    saver
        .arguments()?
        .into_iter()
        .for_each(|spec| add("--arg", spec));
    for (number, object) in kernel.objects.iter().enumerate() {
        let kept = faulty
            .variables
            .iter()
            .find(|(name, _)| *name == object.name);
        if let (Some((name, range)), Space::Global | Space::Const) = (kept, object.space) {
            add(
                "--set",
                format!(
                    "{name}={}",
                    saver.array(&format!("variable{number}"), range.clone())?
                ),
            );
        }
    }
    Ok(Witness {
        replay,
        launch: shape,
        outcome: faulty.outcome.name().into(),
        story: None,
    })
}
