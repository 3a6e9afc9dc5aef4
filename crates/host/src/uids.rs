//! Inlining leaves one function with several variables of one name, so GCC is asked to number every name: `shapeD.4711`.
//!
//! Only local structs keep their numbers. Registers have versions of their own, and symbols and types are known by name.

use rustc_hash::FxHashSet;

const MARK: &str = "D.";

fn is_word_letter(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_' || letter == '$'
}

/// The number of the variable, if a line declares a struct: `  const struct ShapeD.12 shapeD.4711;`.
fn struct_number(line: &str) -> Option<&str> {
    let declaration = line.strip_prefix("  ")?.trim_start_matches("const ");
    let declaration = declaration.strip_prefix("struct ")?.strip_suffix(';')?;
    let (_, number) = declaration.rsplit_once(MARK)?;
    (!declaration.contains(['*', '&', '='])).then_some(number)
}

fn ends_in_string(text: &str) -> bool {
    let unescaped = || text.replace("\\\\", "").replace("\\\"", "");
    text.contains('"') && unescaped().matches('"').count() % 2 == 1
}

/// The number that follows a name, if the mark at this place in a line starts one.
fn number_at(line: &str, place: usize) -> Option<&str> {
    let (before, after) = (&line[..place], &line[place + MARK.len()..]);
    let number = after.split(|letter| !is_word_letter(letter)).next()?;
    // Without a name, the mark and the number are the name of a temporary.
    let follows_name = before.ends_with(is_word_letter) && !ends_in_string(before);
    (follows_name && number.parse::<u32>().is_ok()).then_some(number)
}

pub(crate) fn keep_for_structs(dump: &str) -> String {
    let structs: FxHashSet<&str> = dump.lines().filter_map(struct_number).collect();
    let mut text = String::with_capacity(dump.len());
    for line in dump.split_inclusive('\n') {
        let mut copied = 0;
        for (place, _) in line.match_indices(MARK) {
            if let Some(number) = number_at(line, place).filter(|number| !structs.contains(number))
            {
                text += &line[copied..place];
                copied = place + MARK.len() + number.len();
            }
        }
        text += &line[copied..];
    }
    text
}

#[test]
fn only_structs_keep_their_numbers_and_users_text_stays() {
    let dump = r#"  const struct ShapeD.1 shapeD.2;
  struct ShapeD.1 * pD.3;
  sizeD.31_2 = shapeD.2.blockD.4.D.5;
  fD.6 ("a\"2D.7.cu", &kD.8, D.9);"#;
    let expected = r#"  const struct Shape shapeD.2;
  struct Shape * p;
  sizeD.31_2 = shapeD.2.block.D.5;
  f ("a\"2D.7.cu", &k, D.9);"#;
    assert_eq!(keep_for_structs(dump), expected);
}
