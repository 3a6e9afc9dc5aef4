//! The built-in types that arrays are made of.

/// Each type as NumPy names it, its size, and its spellings in C++.
const TYPES: [(&str, u64, &str); 8] = [
    (
        "int8",
        1,
        "char|signed char|unsigned char|int8_t|uint8_t|bool",
    ),
    ("int16", 2, "short|unsigned short|int16_t|uint16_t|ushort"),
    (
        "int32",
        4,
        "int|unsigned|unsigned int|uint|int32_t|uint32_t",
    ),
    (
        "int64",
        8,
        "long|unsigned long|long long|unsigned long long|int64_t|uint64_t|size_t",
    ),
    ("float16", 2, "half|__half|c10::Half|at::Half"),
    (
        "bfloat16",
        2,
        "nv_bfloat16|__nv_bfloat16|c10::BFloat16|at::BFloat16",
    ),
    ("float32", 4, "float"),
    ("float64", 8, "double"),
];

const QUALIFIERS: [&str; 7] = [
    "const",
    "volatile",
    "extern",
    "static",
    "__shared__",
    "__device__",
    "__constant__",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Element {
    /// NumPy's, and signed whether or not the type is.
    pub name: &'static str,
    pub bytes: u64,
}

impl Element {
    /// From a type such as `const unsigned int`.
    pub fn of(spelling: &str) -> Option<Element> {
        let is_type = |word: &&str| !QUALIFIERS.contains(word) && !word.contains('(');
        let words: Vec<&str> = spelling.split_whitespace().filter(is_type).collect();
        let plain = words.join(" ").replace("std::", "");
        let (name, bytes, _) = TYPES
            .into_iter()
            .find(|known| known.2.split('|').any(|other| other == plain))?;
        Some(Element { name, bytes })
    }

    /// Whether an array of a NumPy type can be meant as an array of these. Bytes can be meant as anything.
    pub fn fits(self, given: &str) -> bool {
        let given = match given.trim_start_matches('u') {
            "complex64" => "float32",
            "complex128" => "float64",
            // NumPy has no bfloat16, so its bits travel as integers.
            "int16" if self.bytes == 2 => self.name,
            other => other,
        };
        let is_wide = |name: &str| TYPES.iter().any(|known| known.0 == name && known.1 > 1);
        given == self.name || !is_wide(given) || !is_wide(self.name)
    }
}
