//! The extents of a grid or block, as `--block` spells them.

pub fn extents(text: &str) -> Result<[u32; 3], String> {
    let numbers: Option<Vec<u32>> = text
        .split([',', 'x'])
        .map(|word| word.trim().parse().ok())
        .collect();
    let numbers = numbers
        .filter(|numbers| numbers.len() <= 3)
        .ok_or("give one to three whole numbers, such as 256 or 32,8")?;
    Ok(std::array::from_fn(|axis| {
        numbers.get(axis).copied().unwrap_or(1)
    }))
}

pub fn shape_text(extents: [u32; 3]) -> String {
    let shown = extents.iter().rposition(|&extent| extent != 1).unwrap_or(0) + 1;
    extents[..shown]
        .iter()
        .map(u32::to_string)
        .collect::<Vec<_>>()
        .join(",")
}
