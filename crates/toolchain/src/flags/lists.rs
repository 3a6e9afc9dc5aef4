//! nvcc's own ways of cutting text into words and lists. `tests/flags.rs` holds them against nvcc itself.

/// Cuts at each separator outside double quotes. A backslash makes the next character plain.
fn cut(text: &str, is_separator: fn(char) -> bool, strips_quotes: bool) -> Vec<String> {
    let (mut items, mut item, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => item.extend(letters.next()),
            '"' => {
                is_quoted = !is_quoted;
                if !strips_quotes {
                    item.push(letter);
                }
            }
            _ if is_separator(letter) && !is_quoted => items.push(std::mem::take(&mut item)),
            _ => item.push(letter),
        }
    }
    items.push(item);
    items.retain(|item| !item.is_empty());
    items
}

/// The items of a list. Brackets do not protect a comma.
pub(super) fn split(value: &str, strips_quotes: bool) -> Vec<String> {
    cut(value, |letter| letter == ',', strips_quotes)
}

/// An options file has no single quotes and no comments.
pub(super) fn options_file_words(text: &str) -> Vec<String> {
    cut(text, char::is_whitespace, true)
}

/// nvcc pastes the items of `-Xcompiler` into a shell command.
pub(super) fn host_words(value: &str, strips_quotes: bool) -> Vec<String> {
    let items = split(value, strips_quotes);
    let words = items.iter().filter_map(|item| shlex::split(item));
    words.flatten().collect()
}

/// Where nvcc would cut one macro into pieces that define nothing, as in `T=pair<int,float>`, it stays whole.
pub(super) fn rejoin_macros(items: Vec<String>) -> Vec<String> {
    let starts_macro = |item: &str| {
        let name = item.split(['=', '(']).next().unwrap_or(item);
        let is_part = |letter: char| letter.is_alphanumeric() || letter == '_';
        !name.starts_with(char::is_numeric) && name.chars().all(is_part)
    };
    let is_open = |text: &str| text.matches('(').count() > text.matches(')').count();
    let mut macros: Vec<String> = Vec::new();
    for item in items {
        match macros.last_mut() {
            Some(last) if is_open(last) || !starts_macro(&item) => *last = format!("{last},{item}"),
            _ => macros.push(item),
        }
    }
    macros
}
