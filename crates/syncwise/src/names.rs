//! Symbols as the source spells them.

use cpp_demangle::{DemangleOptions, Symbol};

/// With template arguments, and without parameters.
pub fn demangle(symbol: &str) -> String {
    readable(symbol, DemangleOptions::new().no_params().no_return_type())
}

/// With template arguments and parameters.
pub fn signature(symbol: &str) -> String {
    readable(symbol, DemangleOptions::new())
}

fn readable(symbol: &str, options: DemangleOptions) -> String {
    let readable = Some(symbol)
        .filter(|symbol| symbol.starts_with("_Z"))
        .and_then(|symbol| Symbol::new(symbol).ok())
        .and_then(|parsed| parsed.demangle_with_options(&options).ok());
    let name = readable.unwrap_or_else(|| symbol.into());
    // nvcc puts functions with internal linkage in a namespace whose name changes from one compilation to the next.
    let words = name.split_inclusive(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let marked: String = words
        .map(|word| {
            if has_internal_name(word) && word.ends_with(':') {
                "(anonymous namespace):"
            } else {
                word
            }
        })
        .collect();
    marked.replace("(anonymous namespace)::", "")
}

pub fn has_internal_name(symbol: &str) -> bool {
    symbol.contains("_INTERNAL_") || symbol.contains("_GLOBAL__N_")
}

/// Without namespaces or template arguments.
pub fn bare(name: &str) -> &str {
    let plain = name.split('<').next().unwrap_or(name);
    plain.rsplit("::").next().unwrap_or(plain)
}

/// The name that a call spells: `Sum` for `cub::BlockReduce<int, 128>::Sum`.
pub fn member(name: &str) -> String {
    let mut depth = 0;
    let is_outside = |letter: &char| {
        depth += i32::from(*letter == '<') - i32::from(*letter == '>');
        depth == 0 && *letter != '>'
    };
    bare(&name.chars().filter(is_outside).collect::<String>()).into()
}

/// Whether a pattern names a kernel: by its symbol, its full name or its bare name.
pub fn matches(pattern: &str, symbol: &str, name: &str) -> bool {
    let pattern = wildmatch::WildMatch::new(pattern);
    [
        symbol,
        name,
        bare(name),
        name.split('<').next().unwrap_or(name),
    ]
    .iter()
    .any(|spelling| pattern.matches(spelling))
}

/// The items of a list of parameters or template arguments.
pub fn split_list(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |letter: char| {
        depth += i32::from("<([".contains(letter)) - i32::from(">)]".contains(letter));
        letter == ',' && depth == 0
    };
    list.split(is_separator).map(str::trim).collect()
}

/// Empty for an `extern "C"` function, whose symbol does not have them.
pub fn parameter_types(symbol: &str) -> Vec<String> {
    let (name, whole) = (demangle(symbol), signature(symbol));
    let list = whole
        .split_once(&format!("{name}("))
        .and_then(|(_, rest)| rest.strip_suffix(')'));
    list.into_iter()
        .flat_map(split_list)
        .map(String::from)
        .collect()
}

/// A text in which symbols stand between backticks.
pub fn demangle_quoted(text: &str) -> String {
    let readable = |piece: &str| match piece.starts_with("_Z") {
        true => demangle(piece),
        false => piece.into(),
    };
    text.split('`').map(readable).collect::<Vec<_>>().join("`")
}
