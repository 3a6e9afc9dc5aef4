//! Small pieces of English that every layer needs.

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The end of a sentence that offers the option closest to a mistyped word.
pub fn nearest<'a>(word: &str, options: impl Iterator<Item = &'a str>) -> String {
    options
        .min_by_key(|option| strsim::damerau_levenshtein(word, option))
        .map(|option| format!("; did you mean `{option}`?"))
        .unwrap_or_default()
}
