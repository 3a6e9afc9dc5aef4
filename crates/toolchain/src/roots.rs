//! Takes the project's and the toolkit's places out of what is cached, so that other checkouts and machines can use it.

use std::path::Path;

const MARKS: [&str; 2] = ["<syncwise-project>/", "<syncwise-toolkit>/"];

/// Each place with a closing slash, and its mark. The longest comes first, since one may lie inside the other.
#[derive(Debug, Clone, Default)]
pub struct Roots(Vec<(String, &'static str)>);

/// The nearest directory above a file that holds a repository or a configuration, or else the file's own.
pub fn project_root(file: &Path) -> &Path {
    let is_root = |folder: &&Path| {
        [".git", "syncwise.toml"]
            .iter()
            .any(|name| folder.join(name).exists())
    };
    file.ancestors()
        .skip(1)
        .find(is_root)
        .or(file.parent())
        .unwrap_or(file)
}

impl Roots {
    pub fn new(source: &Path, toolkit: Option<&Path>) -> Roots {
        // PTX and JSON each escape other characters in their own way, so such a place stays as it is.
        let is_plain = |place: &str| {
            place.len() > 2
                && place
                    .bytes()
                    .all(|byte| matches!(byte, b' '..=b'~') && !b"\"'\\".contains(&byte))
        };
        let places = [Some(project_root(source)), toolkit].into_iter().zip(MARKS);
        let mut roots: Vec<_> = places
            .filter_map(|(place, mark)| {
                Some((format!("{}/", place?.to_str()?), mark)).filter(|root| is_plain(&root.0))
            })
            .collect();
        roots.sort_by_key(|(place, _)| std::cmp::Reverse(place.len()));
        Roots(roots)
    }

    pub fn portable(&self, text: &str) -> String {
        self.0
            .iter()
            .fold(text.into(), |text, (place, mark)| text.replace(place, mark))
    }

    pub fn local(&self, stored: &[u8]) -> String {
        self.0.iter().fold(
            String::from_utf8_lossy(stored).into(),
            |text, (place, mark)| text.replace(mark, place),
        )
    }
}
