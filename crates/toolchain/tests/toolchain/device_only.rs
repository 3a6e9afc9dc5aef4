//! Each file in `device_only/` fails to compile as it is. Its first lines say what must become of it:
//! `// entry: X` for a kernel whose symbol holds X, `// cut: X` for host code that is left out, `// error: X` for a refusal.

use crate::Folder;
use std::path::Path;
use syncwise_toolchain::Cache;

#[test]
fn host_code_is_cut_and_device_code_never() {
    let files = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/toolchain/device_only")
        .read_dir()
        .unwrap();
    for path in files.map(|entry| entry.unwrap().path()) {
        let (folder, source) = (Folder::new(), std::fs::read_to_string(&path).unwrap());
        let expected = |mark: &str| -> Vec<&str> {
            source
                .lines()
                .filter_map(|line| line.strip_prefix(mark))
                .collect()
        };
        let (entries, errors) = (expected("// entry: "), expected("// error: "));
        match folder
            .write("k.cu", &source)
            .compile(&folder.flags(""), &Cache::default())
        {
            Err(error) => {
                let is_expected =
                    !errors.is_empty() && errors.iter().all(|part| error.0.contains(part));
                assert!(is_expected, "{}: {error}", path.display());
            }
            Ok((ptx, compiled)) => {
                let found: Vec<&str> = ptx.lines().filter(|line| line.contains(".entry")).collect();
                let has = |part: &&str| found.iter().any(|line| line.contains(part));
                assert!(
                    errors.is_empty() && found.len() == entries.len() && entries.iter().all(has),
                    "{}: {found:?}",
                    path.display()
                );
                let cuts: Vec<&str> = compiled
                    .left_out
                    .host_code
                    .iter()
                    .map(|cut| cut.2.as_str())
                    .collect();
                assert_eq!(cuts, expected("// cut: "), "{}", path.display());
            }
        }
    }
}
