//! Each file in `fixtures/` is rewritten, and the proposals are compared with a snapshot.

use crate::annotated::Annotated;
use std::path::Path;

/// The first proposal in full, and what the others would do.
fn describe(fixture: &Annotated) -> String {
    let proposals = match fixture.proposals(fixture.text.as_bytes()) {
        Ok(proposals) => proposals,
        Err(reason) => return format!("refused: {reason}"),
    };
    let actions: Vec<String> = proposals
        .iter()
        .map(|(action, _)| format!("// {action}\n"))
        .collect();
    actions.concat() + &String::from_utf8_lossy(&proposals[0].1)
}

fn fixtures() -> Vec<(String, Annotated)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rewrite/fixtures");
    let paths = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let sources = paths.filter(|path| path.extension().is_some_and(|extension| extension == "cu"));
    let read = |path: std::path::PathBuf| {
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        (
            name,
            Annotated::read(&std::fs::read_to_string(path).unwrap()),
        )
    };
    sources.map(read).collect()
}

#[test]
fn proposals_match_their_snapshots() {
    insta::with_settings!({ snapshot_path => "fixtures", prepend_module_to_snapshot => false, omit_expression => true }, {
        for (name, fixture) in fixtures() {
            insta::assert_snapshot!(name, describe(&fixture));
        }
    });
}

#[test]
fn line_ends_and_encodings_pass_through() {
    let saved = |bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes).replace('\n', "\r\n");
        [text.as_bytes(), b"// caf\xe9"].concat()
    };
    for (name, fixture) in fixtures() {
        let plain = fixture.proposals(fixture.text.as_bytes());
        let expected = plain.map(|all| {
            all.into_iter()
                .map(|(action, bytes)| (action, saved(&bytes)))
                .collect()
        });
        assert!(
            fixture.proposals(&saved(fixture.text.as_bytes())) == expected,
            "{name}"
        );
    }
}
