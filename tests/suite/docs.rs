//! Every policy that the project ships or shows loads as it is.

use std::fs;
use std::path::PathBuf;

use tollgate::config::{self, Config, Overrides};

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = paths.filter(|path| path.extension() == Some(extension.as_ref())).collect();
    assert!(!files.is_empty(), "{folder} has no .{extension} files");
    files
}

#[test]
fn the_shipped_policies_pass_check() {
    for path in files("policies", "yaml") {
        config::load(&path, &Overrides::default()).and_then(Config::for_proxy).unwrap();
    }
}

/// A block may leave out `upstream`, as a policy for the library does.
#[test]
fn every_yaml_block_in_the_docs_is_a_policy() {
    let mut loads = Vec::new();
    for path in files(".", "md").into_iter().chain(files("docs", "md")) {
        let page = fs::read_to_string(&path).unwrap();
        let mut lines = page.lines().enumerate();
        while let Some((fence, _)) = lines.find(|(_, line)| line.trim() == "```yaml") {
            let block =
                lines.by_ref().map(|(_, line)| line).take_while(|line| line.trim() != "```");
            // Blank lines in front make a mistake's line number that of the page.
            let yaml = "\n".repeat(fence + 1) + &block.collect::<Vec<_>>().join("\n");
            loads.push(config::from_str(&yaml, &path.display().to_string(), &Overrides::default()));
        }
    }
    assert!(!loads.is_empty());
    let errors: Vec<_> = loads.into_iter().filter_map(Result::err).collect();
    assert!(errors.is_empty(), "{errors:?}");
}
